"""The two ways to train `Auto`'s ranker: on the periods of a split by date, or on validation."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.data.events import Events
from recbole_siurec.data.splits.timeline import N_JUDGED_PERIODS, just_after
from recbole_siurec.data.users.labels import select_users
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.models.auto import choices
from recbole_siurec.models.auto.candidates import Candidates
from recbole_siurec.models.auto.cross_fitting import CrossFitted
from recbole_siurec.models.auto.folds import RankerFold, UserMetrics, build_fold, label_weights
from recbole_siurec.models.auto.model import Auto
from recbole_siurec.models.auto.pipeline import (
    KNOWN_USERS,
    NEW_USERS,
    RANKER,
    Pipeline,
    split_into_blocks,
)
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.ranker_training import fit_ranker, init_ranker
from recbole_siurec.models.auto.sources import BUILTIN_SOURCES
from recbole_siurec.models.auto.sources.base import CandidateSource
from recbole_siurec.models.auto.sources.fixed import BUY_AGAIN, POPULARITY, RECENT_POPULARITY
from recbole_siurec.models.auto.state import SourceState

logger = logging.getLogger(__name__)

_SHORTEST_PAST = 0.5  # in periods, before one that the ranker learns from
_N_FOLDS = 5  # of the validation users, when the ranker learns from them
_FEWEST_USERS_TO_JUDGE_BY = 2000  # in a fold; with fewer, chance would decide which vectors go


class RankerProtocol:
    """The steps that both ways share.

    Attributes:
        model: The model that is trained. A protocol drops sources from it, and sets its `findings`.
        metrics: Scores lists by the validation metric.
        seed: The run's seed.
    """

    def __init__(self, model: Auto, metrics: ListMetrics, seed: int) -> None:
        self.model = model
        self.metrics = metrics
        self.seed = seed
        self._dropped_sources: list[CandidateSource] = []

    def train(self, state: SourceState, validation: Events) -> Pipeline:
        """Train the ranker, and choose the sources and the lists that are served.

        Args:
            state: The sources, fitted to all training events.
            validation: The validation events, if there are any.
        """
        raise NotImplementedError

    def _build_fold(
        self, state: SourceState, past: Events, later: Events, most_users: int | None = None
    ) -> RankerFold | None:
        """Return what `build_fold` does, without the features that the settings rule out."""
        settings = self.model.settings
        most_users = most_users or settings.lesson_users
        fold = build_fold(state, past, later, self.metrics, most_users, self.model.attributes)
        if not fold or settings.degree_features:
            return fold
        degree_features = {
            f"{source.name}.{name}" for source in state.sources for name in source.degree_features
        }
        return fold.without_features(lambda name: name in degree_features)

    def _init_ranker(self, fold: RankerFold) -> Ranker:
        return init_ranker(fold.dataset, self.model.settings.ranker_units, self.seed)

    def _train_in_order(self, folds: list[RankerFold]) -> tuple[Ranker, list[UserMetrics]]:
        """Train a new ranker on one more fold at a time.

        Returns:
            The ranker, and how it did on each fold but the first before it learned from that.
        """
        settings = self.model.settings
        datasets = [fold.dataset for fold in folds]
        ranker = self._init_ranker(folds[-1])
        fold_metrics = []
        for index, fold in enumerate(folds):
            if index:
                fold_metrics.append(fold.per_user_metric(ranker, self.metrics))
            steps = settings.ranker_steps
            if index == len(folds) - 1:  # however few the folds are, the steps add up to the same
                steps *= 1 + max(0, settings.n_periods - len(folds))
            ranker = fit_ranker(ranker, datasets[: index + 1], steps, self.seed + index)
        return ranker, fold_metrics

    def _choose_sources(
        self,
        folds: list[RankerFold],
        held_out: RankerFold,
        keeps: Callable[[CandidateSource, bool], bool],
    ) -> dict[str, dict[str, Any]]:
        """Weigh the sources, and drop from the model those that are not worth their time.

        Args:
            folds: What a trial ranker learns from.
            held_out: What it is scored on.
            keeps: Says whether a source stays, given whether it pays on `held_out`. It is not asked
                about those that the user has listed.

        Returns:
            The entry `sources` of the run's result.
        """
        model = self.model
        steps = model.settings.ranker_steps
        datasets = [fold.dataset for fold in folds]
        ranker = fit_ranker(self._init_ranker(folds[-1]), datasets, 2 * steps, self.seed)
        worths = choices.weigh_sources(
            ranker, model.sources, datasets, held_out, self.metrics, max(1, steps // 2)
        )
        findings: dict[str, dict[str, Any]] = {}
        for source in model.sources:
            worth = worths[source.name]
            is_kept = model.settings.sources is not None or keeps(source, worth.pays)
            findings[source.name] = {"adds": worth.gain, "alone": worth.best_list, "kept": is_kept}
            if source.name not in BUILTIN_SOURCES:  # the report cannot look this one up
                findings[source.name]["description"] = source.description
            if not is_kept:
                self._dropped_sources.append(source)
        model.keep_sources([name for name, finding in findings.items() if finding["kept"]])
        return findings

    def _is_dropped(self, name: str) -> bool:
        """Return whether the feature or list of this name belongs to a source that was dropped."""
        return any(source.owns(name) for source in self._dropped_sources)

    def _confirm_lists(
        self, pipeline: Pipeline, validation: Events, earlier: Sequence[RankerFold] = ()
    ) -> Pipeline:
        """Return the pipeline, switched to a plain list wherever that does better on validation.

        Args:
            pipeline: What would be served.
            validation: The validation events.
            earlier: Periods that count beside them, with `RANKER` among their `list_metrics`.
        """
        model = self.model
        shape = (model.n_users, model.n_items)
        truth = label_weights(model.events, validation, shape, model.context.lists_repeats)
        truth = truth.astype(bool)
        is_new_blocks = []
        metric_blocks = defaultdict(list)
        for block in split_into_blocks(np.flatnonzero(np.diff(truth.indptr))):
            events = model.events.select_users(block)
            attributes = select_users(model.attributes, block)
            candidates = Candidates(pipeline.state, events, len(block), attributes)
            is_new_blocks.append(candidates.batch.is_new)
            lists = candidates.standalone_lists(self.metrics.length)
            lists[RANKER] = pipeline.top_candidates(candidates, self.metrics.length)
            for name, items in lists.items():
                metric_blocks[name].append(self.metrics.per_user(items, truth[block]))
        # A fold holds only so many of its period's users, and validation must not outweigh it.
        weight = min(1, model.settings.lesson_users / sum(map(len, is_new_blocks)))
        list_metrics = {
            name: np.concatenate(
                [weight * np.concatenate(blocks), *(fold.list_metrics[name] for fold in earlier)]
            )
            for name, blocks in metric_blocks.items()
        }
        is_new = np.concatenate([*is_new_blocks, *(fold.is_new for fold in earlier)])
        best = choices.choose_lists(list_metrics, is_new)
        # Here `RANKER` stands for whatever the pipeline serves, and it may have no ranker.
        better = {group: name for group, name in best.items() if name != RANKER}
        return replace(pipeline, ranked_by=pipeline.ranked_by | better)


class ByPeriods(RankerProtocol):
    """The ranker learns from the periods before validation, which only makes the choices.

    Attributes:
        folds: One for each period so far in which anyone took anything, oldest first.
        periods_done: How many periods have been gone through.
    """

    def __init__(self, model: Auto, metrics: ListMetrics, seed: int) -> None:
        super().__init__(model, metrics, seed)
        self.folds: list[RankerFold] = []
        self.periods_done = 0

    def build_folds(self, period: float, after_period: Callable[[], None]) -> None:
        """Make a fold of each remaining period, with the sources fitted to the events before it.

        If the training events are too short for one period and a past before it, their later half
        is the only period.

        Args:
            period: The length of a period.
            after_period: Is called after each, to save a checkpoint.
        """
        events = self.model.events
        n_periods = self.model.settings.n_periods
        first_time = events.times.min()
        last_time = events.times.max()
        if last_time - first_time < (1 + _SHORTEST_PAST) * period:
            period = (last_time - first_time) / 2
        for index in range(self.periods_done, n_periods):
            start = last_time - (n_periods - index) * period
            is_past = events.times < just_after(start)
            later = events[~is_past & (events.times < just_after(start + period))]
            if start - first_time >= _SHORTEST_PAST * period and len(later):
                logger.debug("Period %d of %d", index + 1, n_periods)
                past = events[is_past]
                self._add_fold(self.model.fit_sources(past), past, later)
            self.periods_done = index + 1
            after_period()

    def _add_fold(self, state: SourceState, past: Events, later: Events) -> None:
        fold = self._build_fold(state, past, later)
        if fold:
            self.folds.append(fold)

    @override
    def train(self, state: SourceState, validation: Events) -> Pipeline:
        held_out = self._build_fold(state, self.model.events, validation)

        def keeps(source: CandidateSource, pays: bool) -> bool:
            # Without validation the figures are those of a period that the ranker has seen. They
            # prove nothing, so only the sources that must prove a gain are dropped.
            return pays if held_out else not source.min_gain

        source_findings = self._choose_sources(self.folds, held_out or self.folds[-1], keeps)
        self.folds = [fold.without_features(self._is_dropped) for fold in self.folds]
        ranker, fold_metrics = self._train_in_order(self.folds)
        state = state.with_sources(self.model.context.sources)
        pipeline = Pipeline(state, ranker, {KNOWN_USERS: RANKER, NEW_USERS: RANKER})
        scored_folds = [
            replace(fold, list_metrics=fold.list_metrics | {RANKER: ranker_metric})
            for fold, ranker_metric in zip(self.folds[1:], fold_metrics, strict=True)
        ]
        if held_out:
            earlier = scored_folds[-(N_JUDGED_PERIODS - 1) :]
            pipeline = self._confirm_lists(pipeline, validation, earlier)
        self.model.findings = {
            "sources": source_findings,
            "ranked_by": pipeline.ranked_by,
            "periods": [_describe_period(fold, pipeline.ranked_by) for fold in scored_folds],
        }
        return pipeline

    def continue_training(self, earlier: Pipeline) -> Ranker | None:
        """Return the ranker of an `earlier` training, after it has learned from the events since.

        It stays as it is unless `folds` holds that training's, since it would forget them.
        """
        events = self.model.events
        is_past = events.times <= earlier.state.now
        if not earlier.ranker or not self.folds or is_past.all():
            return earlier.ranker
        self._add_fold(earlier.state, events[is_past], events[~is_past])
        datasets = [fold.dataset for fold in self.folds]
        return fit_ranker(earlier.ranker, datasets, self.model.settings.ranker_steps, self.seed)


def _describe_period(fold: RankerFold, ranked_by: dict[str, str]) -> dict[str, Any]:
    """Return an entry of `periods` in the run's result. `RANKER` is among the fold's lists."""
    list_metrics = fold.list_metrics
    # Where lists hold no repeats, buying again comes down to the best sellers that fill it up.
    baselines = {
        name: list_metrics.get(name, list_metrics[RECENT_POPULARITY]).mean()
        for name in (POPULARITY, RECENT_POPULARITY, BUY_AGAIN)
    }
    served = choices.served_metric(list_metrics, fold.is_new, ranked_by)
    return fold.summary | {"model": served, "baselines": baselines}


class ByValidation(RankerProtocol):
    """The ranker learns from validation, as it must under a random split, which has no periods.

    The ranker that is stored learns from all validation users. One more is trained without each
    fifth of them. Those make the choices, and stand in for it whenever validation is scored.

    Attributes:
        cross_fitted: The stand-ins, once they are trained.
    """

    cross_fitted: CrossFitted | None = None

    @override
    def train(self, state: SourceState, validation: Events) -> Pipeline:
        settings = self.model.settings
        most_users = settings.lesson_users * settings.n_periods
        fold = self._build_fold(state, self.model.events, validation, most_users)
        if fold and len(fold.users) > 1 and fold.has_hits:
            return self._cross_fit(state, fold)
        logger.warning("Auto has nothing to teach its ranker with, and goes without.")
        pipeline = Pipeline.without_ranker(state)
        return self._confirm_lists(pipeline, validation) if fold else pipeline

    def _cross_fit(self, state: SourceState, fold: RankerFold) -> Pipeline:
        model = self.model
        groups = np.arange(len(fold.users)) % _N_FOLDS
        held_out = fold[groups == 0]
        has_few_users = not model.context.period and len(held_out.users) < _FEWEST_USERS_TO_JUDGE_BY

        def keeps(source: CandidateSource, pays: bool) -> bool:
            return pays or (has_few_users and source.needs_many_users)

        source_findings = self._choose_sources([fold[groups != 0]], held_out, keeps)
        del held_out  # it is a copy of a fifth of the features
        fold = fold.without_features(self._is_dropped)

        stand_ins = []
        ranker_metric = np.zeros(len(fold.users))
        for group in np.unique(groups):
            is_held_out = groups == group
            stand_in = self._train_without(fold, is_held_out)
            ranker_metric[is_held_out] = fold[is_held_out].per_user_metric(stand_in, self.metrics)
            stand_ins.append(stand_in)
        list_metrics = {
            name: values for name, values in fold.list_metrics.items() if not self._is_dropped(name)
        }
        list_metrics[RANKER] = ranker_metric
        ranked_by = choices.choose_lists(list_metrics, fold.is_new)

        ranker, _ = self._train_in_order([fold])
        pipeline = Pipeline(state.with_sources(model.context.sources), ranker, ranked_by)
        # Users outside the fold are new to the stored ranker too, which comes last.
        user_folds = np.full(model.n_users, len(stand_ins))
        user_folds[fold.users] = groups
        pipelines = [replace(pipeline, ranker=stand_in) for stand_in in stand_ins]
        self.cross_fitted = CrossFitted([*pipelines, pipeline], user_folds)

        served = choices.served_metric(list_metrics, fold.is_new, ranked_by)
        model.findings = {
            "sources": source_findings,
            "ranked_by": ranked_by,
            "checked": {self.metrics.metric: served},
            "periods": [],
        }
        return pipeline

    def _train_without(self, fold: RankerFold, is_held_out: NDArray[np.bool_]) -> Ranker:
        """Train a ranker that sees no label of some users. Their features need not be copied."""
        dataset = replace(fold.dataset, gains=fold.dataset.gains * ~is_held_out[:, None])
        ranker, _ = self._train_in_order([replace(fold, dataset=dataset)])
        return ranker
