"""Scoring the lists that a run serves on held-out events, beside the baselines' lists."""

import copy
import logging
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.config.settings import Settings, trained_splits
from recbole_siurec.data.events import SIGNAL, Events
from recbole_siurec.data.logs.likes import Signal, pair_keys, rejected_rows
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.evaluation.baselines import Popularity, make_baseline_lists
from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.evaluation.holdout_lists import BASELINE_LABELS, MODEL_KEY, HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics, Metrics, metric_sign
from recbole_siurec.evaluation.ranking import ranking_vectors
from recbole_siurec.inference.batch_recommender import (
    LIST_SOURCES,
    BatchRecommender,
    RequestHistories,
)
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.run_arrays import RunArrays, find_fitted
from recbole_siurec.inference.scorers.base import BlockedItems, ScoredLists, Scorer, UserBatch
from recbole_siurec.inference.torch_adapter.choice import make_scorer
from recbole_siurec.inference.torch_adapter.model import TorchModel
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.loop import LoopTrainer
from recbole_siurec.training.setup import TrainingSetup

logger = logging.getLogger(__name__)


def make_run_arrays(training: TrainingSetup, data: RunData, refit: bool | str) -> RunArrays:
    """Return the arrays that a run would have if its model were stored now.

    Args:
        training: A training that has ended.
        data: The run's data, as it was split.
        refit: What the model was trained on, as the setting `refit` says it: False for the
            training split, `valid` for validation as well, and True for everything.
    """
    model = training.model
    run = RunArrays(training.settings.with_layer({"refit": refit}, "refit"), data)
    if vectors := ranking_vectors(model):
        users, items = vectors
        run.vectors = (users.float().numpy(force=True), items.float().numpy(force=True))
    if isinstance(model, PluginRecommender):
        run.fitted = find_fitted(model.other_parameter())
    return run


def make_served_scorer(training: TrainingSetup, run: RunArrays) -> Scorer:
    """Return the scorer that would serve the model of `training`, whose arrays are `run`."""
    return make_scorer(run, TorchModel(training.model, training.loaders.splits["train"]))


class CrossFittedRankers(Protocol):
    """Rankers of which, for every user, one has not learned from that user.

    A trainer whose ranker learned from the validation split offers them as `cross_fitted`.
    """

    def top(
        self,
        users: NDArray[np.int64],
        events: Events,
        excluded: sp.csr_array,
        count: int,
        attributes: Attributes | None,
        /,
    ) -> tuple[Floats, NDArray[np.integer]]:
        """Return the best scores and their items, each shaped (users, count).

        Args:
            users: The users' indices in the run.
            events: Their events, in which a user is a position among `users`.
            excluded: For each user, a sparse row of the items to leave out.
            count: The length of a list.
            attributes: Their labels in the user table, if there is one.
        """


class _CrossFittedScorer(Scorer):
    """Makes lists without rules, each with a ranker that did not learn from its user."""

    def __init__(self, served_scorer: Scorer, rankers: CrossFittedRankers) -> None:
        super().__init__(served_scorer.serving_arrays)
        self.users_per_block = served_scorer.users_per_block
        self.reads_attributes = served_scorer.reads_attributes
        self._rankers = rankers

    @override
    def top(self, batch: UserBatch, count: int, blocked: BlockedItems) -> ScoredLists:
        assert batch.events is not None
        excluded = pair_matrix(*batch.excluded, batch.shape)
        scores, items = self._rankers.top(
            batch.users, batch.events, excluded, count, batch.attributes
        )
        return scores, items.astype(np.int64)


def make_validation_scorer(training: TrainingSetup, run: RunArrays) -> Scorer:
    """Return the scorer that would be served or, if that learned from validation, its stand-in.

    Args:
        training: The training on the training split, which has ended.
        run: Its arrays.
    """
    scorer = make_served_scorer(training, run)
    rankers: CrossFittedRankers | None = getattr(training.trainer, "cross_fitted", None)
    return _CrossFittedScorer(scorer, rankers) if rankers else scorer


def make_holdout_lists(
    run: RunArrays,
    recommender: BatchRecommender,
    truth: sp.csr_array,
    known_splits: tuple[str, ...],
    length: int,
) -> HoldoutLists:
    """Return the model's and the baselines' lists for the same users, with what followed.

    Args:
        run: The run's arrays.
        recommender: Makes the model's lists. It also says who the users are, and what their lists
            leave out.
        truth: For each of those users, a sparse row of the items that they took next.
        known_splits: The splits that the baselines learn from.
        length: The length of a list.
    """
    users = recommender.user_indices
    timeline = run.timeline
    excluded = pair_matrix(*recommender.excluded_pairs(), (len(users), len(run.item_ids)))
    baselines = make_baseline_lists(run.events(known_splits), timeline, users, excluded, length)
    lists = {MODEL_KEY: recommender.top_items(length).astype(np.int32)} | baselines
    is_new_user = LIST_SOURCES[recommender.source_codes()] == "popular"
    recent_window = timeline.format_duration(timeline.window) if timeline else None
    return HoldoutLists(truth, is_new_user, lists, run.trained_pairs.sum(0), recent_window)


def make_split_lists(split: str, run: RunArrays, scorer: Scorer, length: int) -> HoldoutLists:
    """Return the lists for the users of a held-out split, as they were when that split began.

    Args:
        split: The split that follows those that the model was trained on.
        run: The run's arrays.
        scorer: The model's scorer.
        length: The length of a list.
    """
    truth = run.pairs((split,))
    users = np.flatnonzero(np.diff(truth.indptr))
    rejected = RequestHistories(_find_rejected_before(split, run), users)
    excluded_splits = (
        0 if scorer.serving_arrays.allows_repeats else scorer.serving_arrays.trained_splits
    )
    recommender = BatchRecommender(
        scorer, users, excluded_splits, rejected=(rejected,), as_tested=True, held_out=split
    )
    return make_holdout_lists(run, recommender, truth[users], trained_splits(run.settings), length)


def _find_rejected_before(split: str, run: RunArrays) -> UserHistories:
    """Return each user's items that a list would have left out as disliked when the split began."""
    n_users = len(run.user_ids)
    if "signals" not in run.data.log:
        nothing = np.zeros(0, np.int64)
        return UserHistories.from_sorted(nothing, n_users, nothing)
    log = Log.from_stored(run.data.log, run.settings.data)
    if run.timeline and log.times is not None:
        start = run.timeline.test_from if split == "test" else run.timeline.valid_from
        log = log[log.times < start]
    is_against = log.column(SIGNAL) >= Signal.FILTERED
    log = log[rejected_rows(pair_keys(log.users, log.items), is_against, log.likes())]
    users = pd.Index(run.user_ids).get_indexer(log.users)
    items = pd.Index(run.item_ids).get_indexer(log.items)
    known_rows = np.flatnonzero((users > 0) & (items > 0))
    known_rows = known_rows[users[known_rows].argsort()]
    return UserHistories.from_sorted(users[known_rows], n_users, items[known_rows])


def score_test_split(
    training: TrainingSetup, splits: Splits, refit: bool | str = False
) -> dict[str, Any]:
    """Score a model and the baselines on the test split, under the run's protocol.

    Args:
        training: A training that has ended.
        splits: The data as it was split, before any splits were merged for a refit.
        refit: False for a model of the training split, or `valid` if it also had validation.

    Returns:
        The result's `test` and `baselines`, and for a split by date its `recent_window`.
    """
    test_metrics = training.test()
    if not test_metrics:
        return {"test": {}, "baselines": {}}
    summary = training.summary()
    if "baselines" in summary:  # this training has its own protocol, as that of `baskets` does
        return {"test": test_metrics, "baselines": summary["baselines"]}
    train_split = training.loaders.splits["train"]
    test_data = training.loaders.held_out("test")
    if isinstance(test_data, FullRanking):
        trained_users = train_split.inter_feat[train_split.uid_field].numpy()
        if not np.isin(test_data.users.numpy(), trained_users).all():
            # The trainer has scored such users by vectors that were never trained, nor are served.
            run = make_run_arrays(training, splits.to_run_data(), refit)
            test_metrics = _score_served_lists(training, run, test_data)
    figures = {"test": test_metrics, "baselines": _score_popularity(training, test_data)}
    if timeline := train_split.timeline:
        return figures | {"recent_window": timeline.format_duration(timeline.window)}
    return figures


def _score_served_lists(training: TrainingSetup, run: RunArrays, test_data: FullRanking) -> Metrics:
    scorer = make_served_scorer(training, run)
    metrics = ListMetrics(training.config, run.trained_pairs.sum(0))
    users = test_data.users.numpy()
    recommender = BatchRecommender(
        scorer, users, scorer.serving_arrays.test_excluded_splits, as_tested=True
    )
    return metrics.metrics(recommender.top_items(metrics.length), test_data.positives)


def _score_popularity(training: TrainingSetup, test_data: object) -> dict[str, Any]:
    """Return the test metrics of each popularity baseline, by its name."""
    train_split = training.loaders.splits["train"]
    windows = {"popularity": None}
    if train_split.timeline:
        windows["recent_popularity"] = train_split.timeline.window
    # A copy of the trainer has the run's protocol, and can be given another model.
    trainer = copy.copy(training.trainer)
    metrics_by_name = {}
    for name, window in windows.items():
        trainer.model = Popularity(train_split, window)
        training.repeat_negatives()
        metrics_by_name[name] = LoopTrainer.evaluate(trainer, test_data, load_best_model=False)
    return metrics_by_name


def warn_if_beaten(result: dict[str, Any], settings: Settings) -> None:
    """Log a warning if a baseline did better on the test than the model.

    Args:
        result: The run's result.
        settings: Its settings. They are compared by `valid_metric`, or else by the first metric.
    """
    test_metrics = result["test"]
    metric = settings.scoring.valid_metric.lower()
    if metric not in test_metrics:
        metric = next(iter(test_metrics), "")
    baselines = {
        name: metrics[metric]
        for name, metrics in result["baselines"].items()
        if name in BASELINE_LABELS and metrics
    }
    if not baselines:
        return
    sign = metric_sign(metric)
    best = max(baselines, key=lambda name: sign * baselines[name])
    if sign * test_metrics[metric] < sign * baselines[best]:
        logger.warning(
            "%s is below %s on the test: %s %.4f against %.4f.",
            settings.model.label,
            BASELINE_LABELS[best],
            metric,
            test_metrics[metric],
            baselines[best],
        )
