"""A finished run's test lists, looked at by user, by item and by layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from recbole.evaluator import Evaluator
from recbole.evaluator.base_metric import TopkMetric
from recbole.evaluator.metrics import Recall

from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.config.settings import evaluation_modes
from recbole_siurec.evaluation.list_metrics import by_user, hits_of
from recbole_siurec.inference.batch_recommender import BatchRecommender
from recbole_siurec.inference.torch_adapter.rebuilt import StoredRun
from recbole_siurec.inference.torch_adapter.scorer import scorer_of
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.nn.losses import alignment
from recbole_siurec.recbole_adapter.checkpoint import TENSORS
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.setup import TrainingSetup

GROUPS = 5
_SAMPLED_PAIRS = 2048


@dataclass(frozen=True)
class Analysis:
    per_user: pd.DataFrame  # a column a metric, indexed by the users' own ids
    figures: dict[str, Any]
    result: dict[str, Any]  # the run's own


def _groups(sizes: NDArray[Any]) -> NDArray[np.int64]:
    """About equally many entries in each of GROUPS, from small to large; ties stay together."""
    return np.searchsorted(np.quantile(sizes, np.arange(1, GROUPS) / GROUPS), sizes)


def _means(values: NDArray[Any], sizes: NDArray[Any]) -> dict[str, float]:
    groups = _groups(sizes)
    return {
        "–".join(map(str, sorted({sizes[own].min(), sizes[own].max()}))): float(values[own].mean())
        for own in (groups == group for group in np.unique(groups))
    }


@torch.no_grad()
def _geometry(model: GraphRecommender) -> dict[str, list[float]]:
    """Each layer's alignment of training pairs, and the uniformity of their users and items."""
    drawn = np.random.default_rng(0).permutation(model.interactions.nnz)[:_SAMPLED_PAIRS]
    users, items = (torch.from_numpy(ids[drawn]).long() for ids in model.interactions.nonzero())
    sides, layers = (users, items + model.n_users), model.layers(Rows.everything(model.table))
    return {
        "alignment": [alignment(x[sides[0]], x[sides[1]]).item() for x in layers],
        "uniformity": [
            sum(model.kernels.uniformity(x[ids.unique()]).item() for ids in sides) / 2
            for x in layers
        ],
    }


def _sampled_hits(run: StoredRun) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The users, their hits and their numbers of test items, among the test's own negatives."""
    here = {"use_gpu": False, "backend": "auto", "check_memory": False}
    settings = run.settings.updated(here | {"metrics": ["Recall"]}, "analysis")
    training = TrainingSetup(settings, Splits.from_values(build_config(settings), run.data))
    training.trainer.load_weights(run.weights.value(TENSORS))
    collected: dict[str, Any] = {}

    def keep(data: Any) -> dict[str, float]:
        collected["hits"] = data.get("rec.topk")
        return {}

    training.trainer.evaluator.evaluate = keep
    training.test()
    table, test = collected["hits"].numpy(), training.loaders.parts["test"]
    return np.unique(test.inter_feat[test.uid_field]), table[:, :-1].astype(bool), table[:, -1]


def _per_user(run: StoredRun, *ranked: NDArray[Any]) -> pd.DataFrame:
    """Each of the run's metrics that has a value for one user, under the run's own protocol."""
    kinds = Evaluator(run.dataset.config).metric_class
    kinds = {name: kind for name, kind in kinds.items() if isinstance(kind, TopkMetric)}
    is_sampled = kinds and evaluation_modes(run.settings.data.eval_args)["test"] != "full"
    users, hits, wanted = _sampled_hits(run) if is_sampled else ranked
    tables = {name: by_user(kind, hits, wanted) for name, kind in kinds.items()}
    return pd.DataFrame(
        {
            f"{name}@{k}": x[:, k - 1]
            for name, x in tables.items()
            for k in run.settings.scoring.topk
        },
        index=run.user_ids[users],
        dtype=np.float64,
    )


def analyse(folder: Path, given: type | None = None) -> Analysis:
    """The figures rank all items, whatever the run's own mode of evaluation."""
    run = StoredRun(folder, "cpu", given)
    model, scoring = run.model, run.settings.scoring
    config, test, trained = run.dataset.config, run.pairs(("test",)), run.trained_pairs
    users = np.flatnonzero(np.diff(test.indptr))
    scorer = scorer_of(run)
    lists = BatchRecommender(scorer, users, scorer.pack.tested_without, as_tested=True).lists(
        max(scoring.topk)
    )
    hits = hits_of(lists, test[users])
    wanted = np.diff(test.indptr)[users]
    k = 20 if 20 in scoring.topk else scoring.topk[0]
    recall = by_user(Recall(config), hits, wanted)[:, k - 1]
    pair_users, pair_items = test[users].nonzero()
    found = (lists[pair_users, :k] == pair_items[:, None]).any(1)
    figures = {
        "cutoff": k,
        "recall": recall.mean(),
        "recall_by_activity": _means(recall, np.diff(trained.indptr)[users]),
        "recall_by_popularity": _means(found, trained.sum(0)[pair_items]),
        "coverage": np.count_nonzero(np.unique(lists[:, :k])) / (test.shape[1] - 1),
    }
    # The layers of a blend's part are not those of what is served.
    layers = _geometry(model) if isinstance(model, GraphRecommender) else {}
    return Analysis(_per_user(run, users, hits, wanted), figures | layers, run.result)
