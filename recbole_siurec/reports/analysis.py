"""A finished run's test lists, looked at by user, by item and by layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from recbole.evaluator.collector import DataStruct

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.config.settings import evaluation_modes
from recbole_siurec.evaluation.list_metrics import USER_METRICS, find_hits
from recbole_siurec.inference.batch_recommender import BatchRecommender
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.nn.losses import alignment
from recbole_siurec.recbole_adapter.checkpoint import TORCH_BUILDERS
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.setup import TrainingSetup

_N_GROUPS = 5  # of users by activity, and of items by popularity
_PREFERRED_CUTOFF = 20
_SAMPLED_PAIRS = 2048


@dataclass(frozen=True)
class Analysis:
    """What a study's tests and charts need of one run.

    Attributes:
        per_user: A row for each test user, indexed by id, and a column for each of the run's
            metrics that has a value for one user. They follow the run's mode of evaluation.
        figures: The `cutoff`, and at it `recall`, `recall_by_activity`, `recall_by_popularity` and
            `coverage`. These rank all items, whatever the run's mode. A graph model also has each
            layer's `alignment` and `uniformity`.
        result: The run's result.
    """

    per_user: pd.DataFrame
    figures: dict[str, Any]
    result: dict[str, Any]


@dataclass(frozen=True)
class _Hits:
    """How the test users' lists fared.

    Attributes:
        users: The users' indices.
        is_hit: Whether each rank of each list holds a test item, shaped (users, length).
        n_test_items: How many test items each user has.
    """

    users: NDArray[np.integer]
    is_hit: NDArray[np.bool_]
    n_test_items: NDArray[np.integer]


def analyse(folder: Path, model_cls: type | None = None) -> Analysis:
    """Analyse the lists of a run's test.

    Args:
        folder: The folder of a finished run.
        model_cls: The class of a user's model, if the run is of one.
    """
    run = OpenRun(folder, model=model_cls)
    test_pairs = run.arrays.pairs(("test",))
    n_test_items = np.diff(test_pairs.indptr)
    users = np.flatnonzero(n_test_items)
    recommender = BatchRecommender(
        run.scorer, users, run.serving_arrays.test_excluded_splits, as_tested=True
    )
    lists = recommender.top_items(max(run.arrays.settings.scoring.topk))
    hits = _Hits(users, find_hits(lists, test_pairs[users]), n_test_items[users])
    figures = _break_down_recall(run, lists, hits)
    model = run.torch_model.model
    # A blend is left out, as the layers of its graph part are not those of what is served.
    if isinstance(model, GraphRecommender):
        figures |= _measure_layers(model)
    return Analysis(_tabulate_per_user(run, hits), figures, run.result)


def _break_down_recall(run: OpenRun, lists: NDArray[np.int64], hits: _Hits) -> dict[str, Any]:
    """Return the recall overall and by group, and the share of items that the lists hold."""
    arrays = run.arrays
    topk = arrays.settings.scoring.topk
    cutoff = _PREFERRED_CUTOFF if _PREFERRED_CUTOFF in topk else topk[0]
    lists = lists[:, :cutoff]
    recall = USER_METRICS["recall"](hits.is_hit, hits.n_test_items)[:, cutoff - 1]
    activity = np.diff(arrays.trained_pairs.indptr)[hits.users]
    test_rows, test_items = arrays.pairs(("test",))[hits.users].nonzero()
    is_listed = (lists[test_rows] == test_items[:, None]).any(1)
    popularity = arrays.trained_pairs.sum(0)[test_items]
    return {
        "cutoff": cutoff,
        "recall": recall.mean(),
        "recall_by_activity": _average_by_size(recall, activity),
        "recall_by_popularity": _average_by_size(is_listed, popularity),
        "coverage": np.count_nonzero(np.unique(lists)) / (len(arrays.item_ids) - 1),
    }


def _average_by_size(values: NDArray[Any], sizes: NDArray[np.integer]) -> dict[str, float]:
    """Return the mean value in each group of sizes, under its range, such as `5–8`.

    The groups go from small to large, with about equally many entries. Equal sizes stay together.
    """
    boundaries = np.quantile(sizes, np.arange(1, _N_GROUPS) / _N_GROUPS)
    groups = np.searchsorted(boundaries, sizes)
    means = {}
    for group in np.unique(groups):
        in_group = groups == group
        smallest = sizes[in_group].min()
        largest = sizes[in_group].max()
        label = str(smallest) if smallest == largest else f"{smallest}–{largest}"
        means[label] = float(values[in_group].mean())
    return means


@torch.no_grad()
def _measure_layers(model: GraphRecommender) -> dict[str, list[float]]:
    """Return each layer's alignment of training pairs, and the uniformity of their two sides."""
    sample = np.random.default_rng(0).permutation(model.interactions.nnz)[:_SAMPLED_PAIRS]
    users, items = model.interactions.nonzero()
    user_nodes = torch.from_numpy(users[sample]).long()
    item_nodes = torch.from_numpy(items[sample]).long() + model.n_users
    alignments = []
    uniformities = []
    for layer in model.layers(Rows.everything(model.table)):
        alignments.append(alignment(layer[user_nodes], layer[item_nodes]).item())
        of_users = model.kernels.uniformity(layer[user_nodes.unique()]).item()
        of_items = model.kernels.uniformity(layer[item_nodes.unique()]).item()
        uniformities.append((of_users + of_items) / 2)
    return {"alignment": alignments, "uniformity": uniformities}


def _tabulate_per_user(run: OpenRun, hits: _Hits) -> pd.DataFrame:
    """Return `Analysis.per_user`. `hits` are among all items, so a sampled test is repeated."""
    settings = run.arrays.settings
    metrics = [name for name in map(str.lower, settings.scoring.metrics) if name in USER_METRICS]
    if metrics and evaluation_modes(settings.data.eval_args)["test"] != "full":
        hits = _repeat_sampled_test(run)
    columns = {}
    for name in metrics:
        values_by_cutoff = USER_METRICS[name](hits.is_hit, hits.n_test_items)
        for cutoff in settings.scoring.topk:
            columns[f"{name}@{cutoff}"] = values_by_cutoff[:, cutoff - 1]
    return pd.DataFrame(columns, index=run.arrays.user_ids[hits.users], dtype=np.float64)


def _repeat_sampled_test(run: OpenRun) -> _Hits:
    """Return the hits among the same negatives that the run's test drew."""
    changes = {"use_gpu": False, "backend": "auto", "check_memory": False, "metrics": ["Recall"]}
    settings = run.arrays.settings.with_layer(changes, "analysis")
    training = TrainingSetup(
        settings, Splits.from_run_data(build_config(settings), run.arrays.data)
    )
    training.trainer.load_weights(run.weights.value(TORCH_BUILDERS))
    collected = []

    def keep_hits(data: DataStruct) -> dict[str, float]:
        collected.append(data.get("rec.topk"))
        return {}

    # RecBole hands the users' hits only to its evaluator, which would average them.
    training.trainer.evaluator.evaluate = keep_hits
    training.test()
    table = collected[-1].numpy()  # a user's hits, followed by their number of test items
    test_split = training.loaders.splits["test"]
    users = np.unique(test_split.inter_feat[test_split.uid_field])
    return _Hits(users, table[:, :-1].astype(bool), table[:, -1])
