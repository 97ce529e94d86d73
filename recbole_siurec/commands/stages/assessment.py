"""Scoring the lists that a run serves, beside the baselines."""

import copy
import logging
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.config.settings import Settings, trained_splits
from recbole_siurec.data.events import SIGNAL
from recbole_siurec.data.logs.likes import Signal, pair_keys, rejected_rows
from recbole_siurec.data.logs.log import Log
from recbole_siurec.evaluation.baselines import NAMES, Popularity, baseline_lists
from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.evaluation.holdout_lists import MODEL, HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics, sign_of
from recbole_siurec.evaluation.ranking import ranking_vectors
from recbole_siurec.inference.batch_recommender import SOURCES, BatchRecommender, RequestHistories
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.run_files import RunArrays
from recbole_siurec.inference.scorers.base import Barred, Lists, Scorer, UserBatch
from recbole_siurec.inference.torch_adapter.rebuilt import Rebuilt
from recbole_siurec.inference.torch_adapter.scorer import scorer_of
from recbole_siurec.models.auto.cross_fitting import CrossFitted
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.loop import LoopTrainer
from recbole_siurec.training.setup import TrainingSetup

logger = logging.getLogger(__name__)


def as_stored(training: TrainingSetup, data: RunData, refit: bool | str) -> RunArrays:
    """`refit` says which parts the model was trained on."""
    run = RunArrays(training.settings.updated({"refit": refit}, "refit"), data)
    if vectors := ranking_vectors(training.model):
        run.vectors = vectors[0].float().numpy(force=True), vectors[1].float().numpy(force=True)
    run.fitted = getattr(training.model, "_fitted", None) or {}
    return run


def served_by(training: TrainingSetup, run: RunArrays) -> Scorer:
    """As if the model were stored and loaded."""
    rebuilt = Rebuilt(run, str(training.config["device"]))
    rebuilt.model, rebuilt.dataset = training.model, training.loaders.parts["train"]
    return scorer_of(rebuilt)


class _CrossFittedScorer(Scorer):
    """Lists without rules, each from a ranker that did not learn from its user."""

    def __init__(self, scorer: Scorer, cross_fitted: CrossFitted) -> None:
        super().__init__(scorer.pack)
        self.users_per_block = scorer.users_per_block
        self.cross_fitted = cross_fitted

    def top(self, asked: UserBatch, count: int, barred: Barred) -> Lists:
        assert asked.events is not None
        hidden = pair_matrix(*asked.hidden, asked.shape)
        scores, items = self.cross_fitted.top(asked.places, asked.events, hidden, count)
        return scores, items.astype(np.int64)


def make_validation_scorer(training: TrainingSetup, run: RunArrays) -> Scorer:
    """Return the scorer that is served or, if that one learned from validation, its stand-in."""
    scorer = served_by(training, run)
    cross_fitted = getattr(training.trainer, "cross_fitted", None)
    return _CrossFittedScorer(scorer, cross_fitted) if cross_fitted else scorer


def trial_of(
    run: RunArrays,
    lister: BatchRecommender,
    truth: sp.csr_array,
    known: tuple[str, ...],
    length: int,
) -> HoldoutLists:
    """The baselines learn from the `known` parts."""
    hidden = pair_matrix(*lister.hidden(), (len(lister.places), run.shape[1]))
    lists = baseline_lists(run.events(known), run.timeline, lister.places, hidden, length)
    lists = {MODEL: lister.lists(length).astype(np.int32)} | lists
    is_new = SOURCES[lister.sources()] == "popular"
    window = run.timeline.length(run.timeline.window) if run.timeline else None
    return HoldoutLists(truth, is_new, lists, run.trained_pairs.sum(0), window)


def trial_on(part: str, run: RunArrays, scorer: Scorer, length: int) -> HoldoutLists:
    """On the part that follows those that the model was trained on."""
    truth, pack = run.pairs((part,)), scorer.pack
    places = np.flatnonzero(np.diff(truth.indptr))
    rejected = RequestHistories(_rejected_before(part, run), places)
    exclude = 0 if pack.repeats else pack.trained_on
    lister = BatchRecommender(scorer, places, exclude, rejected=(rejected,), as_tested=True)
    return trial_of(run, lister, truth[places], trained_splits(run.settings), length)


def _rejected_before(part: str, run: RunArrays) -> UserHistories:
    """Return each user's items that a list would have left out as disliked when the part began."""
    users, items = np.zeros((2, 0), np.int64)
    if "signals" in run.data.log:
        log = Log.from_stored(run.data.log, run.settings.data)
        if run.timeline and log.times is not None:
            start = run.timeline.test_from if part == "test" else run.timeline.valid_from
            log = log[log.times < start]
        is_against = log.column(SIGNAL) >= Signal.FILTERED
        log = log[rejected_rows(pair_keys(log.users, log.items), is_against, log.likes())]
        users = pd.Index(run.user_ids).get_indexer(log.users)
        items = pd.Index(run.item_ids).get_indexer(log.items)
    rows = np.flatnonzero((users > 0) & (items > 0))
    rows = rows[users[rows].argsort()]
    return UserHistories.of(users[rows], run.shape[0], items[rows])


def held_out_figures(
    training: TrainingSetup, parts: Splits, refit: bool | str = False
) -> dict[str, Any]:
    """`test` and `baselines`, under the run's own protocol. `parts` are as they were split."""
    if not (test := training.test()):
        return {"test": {}, "baselines": {}}
    if "baselines" in (own := training.summary()):  # it has a protocol of its own
        return {"test": test, "baselines": own["baselines"]}
    train, held_out = training.loaders.parts["train"], training.loaders.held_out("test")
    if isinstance(held_out, FullRanking):
        places, trained = held_out.users.numpy(), train.inter_feat[train.uid_field].numpy()
        if not np.isin(places, trained).all():  # their vectors were never trained, nor are served
            run = as_stored(training, parts.to_values(), refit)
            scorer, judge = (
                served_by(training, run),
                ListMetrics(training.config, run.trained_pairs.sum(0)),
            )
            lister = BatchRecommender(scorer, places, scorer.pack.tested_without, as_tested=True)
            test = judge.metrics(lister.lists(judge.length), held_out.positives)
    windows = {"popularity": None} | (
        {"recent_popularity": train.timeline.window} if train.timeline else {}
    )
    stand_in, baselines = copy.copy(training.trainer), {}
    for name, window in windows.items():
        stand_in.model = Popularity(train, window)
        training.repeat_negatives()
        baselines[name] = LoopTrainer.evaluate(stand_in, held_out, load_best_model=False)
    figures: dict[str, Any] = {"test": test, "baselines": baselines}
    if train.timeline:
        figures["recent_window"] = train.timeline.length(train.timeline.window)
    return figures


def warn_if_beaten(result: dict[str, Any], settings: Settings) -> None:
    metric, test = settings.scoring.valid_metric.lower(), result["test"]
    metric = metric if metric in test else next(iter(test), "")
    sign = sign_of(metric)
    rivals = {name: x[metric] for name, x in result["baselines"].items() if name in NAMES and x}
    best = max(rivals, key=lambda name: sign * rivals[name], default=None)
    if best and sign * test[metric] < sign * rivals[best]:
        logger.warning(
            "%s is below %s on the test: %s %.4f against %.4f.",
            *(settings.model.label, NAMES[best], metric, test[metric], rivals[best]),
        )
