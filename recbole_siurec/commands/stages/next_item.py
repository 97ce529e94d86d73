"""The part of `fit` and `update` that makes a run's lists of the next item."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from recbole_siurec.cached import cached
from recbole_siurec.commands.stages.checkpoints import Result
from recbole_siurec.data.array_types import Mask
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.logs.visits import OrderedLog, has_order, users_are_sessions
from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.models.auto.next_item import folds
from recbole_siurec.models.auto.next_item.predictor import NextItemPredictor
from recbole_siurec.models.auto.next_item.scorer import pack_next_item
from recbole_siurec.models.auto.next_item.state import NextItemSetup
from recbole_siurec.models.auto.next_item.training import NextItemTrainer
from recbole_siurec.models.auto.settings import AutoSettings

logger = logging.getLogger(__name__)

# Of the events that follow another one. From here on, the ranker decides when a repeat is listed.
_MIN_REPEAT_SHARE = 0.02
_MOST_TIED_SHARE = 0.5


class NextItemStage:
    """Learns the next item from the log that a run has stored."""

    def __init__(self, run: RunArrays, log: Log) -> None:
        """Put the events of a `log` in their order, and number their ids as the `run` does."""
        ordered = OrderedLog(log)
        self._run = run
        self._settings = run.settings
        self._sequences = ordered.to_sequences(run.user_ids, run.item_ids)
        self._users_are_sessions = users_are_sessions(log)
        self._has_order_within_visits = ordered.has_order_within_visits
        self._is_mostly_tied = ordered.is_tied.mean() > _MOST_TIED_SHARE

    @classmethod
    def prepare(cls, run: RunArrays) -> "NextItemStage | None":
        """Return the stage for a `run` of `fit`, or None if it is to have no such lists.

        Raises:
            InputError: They were asked for, and there is nothing to test them on.
        """
        settings = run.settings.data
        if not run.settings.model.abilities.has_ranker or settings.predict == "next_period":
            return None
        log = run.read_logged_events()
        if not has_order(log):
            return None
        stage = cls(run, log)
        if not settings.requires_next_item:
            return stage if stage._has_order_within_visits and stage._can_be_tested() else None
        if not stage._can_be_tested():
            raise InputError(
                "The log is too short for next_item: at its end, no event follows another of the "
                "same user or session with an item that a list could hold."
            )
        return stage

    @cached
    def _held_out(self) -> folds.HeldOut:
        return folds.hold_out(self._sequences, self._users_are_sessions)

    @cached
    def _is_scored(self) -> Mask:
        """Marks the events that validation and the test count."""
        is_case = self._sequences.find_cases(self._setup.lists_repeats)
        if self._has_order_within_visits:
            return is_case & (self._sequences.steps_in_visit > 0)
        return is_case

    def _can_be_tested(self) -> bool:
        fold_of_event = self._held_out.folds
        scored_folds = fold_of_event[self._is_scored & (fold_of_event < fold_of_event.max())]
        return folds.TEST in scored_folds and folds.VALIDATION in scored_folds

    def fit(self, length: int) -> tuple[dict[str, Any], Result, dict[str, Any]]:
        """Train, choose and test.

        Args:
            length: How many items of each tested list are kept, at least.

        Returns:
            The arrays that serve the lists, the result's `next_item`, and the test's stored lists.
        """
        if self._is_mostly_tied:
            logger.warning(
                "Most events have the time of the one before, so their order is unknown, and the "
                "next item is learned as one that goes with the others. A column named position "
                "would give the order."
            )
        sequences = self._sequences
        setup = self._setup
        verb = "may hold" if setup.lists_repeats else "leave out"
        logger.info("Learning lists of the next item, which %s the visitor's own items.", verb)
        counts = np.bincount(sequences.items, minlength=setup.n_items)
        metrics = ListMetrics(self._settings, counts)
        length = min(max(metrics.length, length), setup.n_items - 1)

        trainer = self._make_trainer(setup)
        outcome = trainer.train(self._held_out.folds, self._is_scored, metrics, length)
        validation = outcome.validation.figures(metrics)
        findings = outcome.test.figures(metrics) | {
            "valid": validation["test"],
            "valid_baselines": validation["baselines"],
            "held_out": self._held_out.name,
            "within_visits": self._has_order_within_visits,
            "repeats": "allow" if setup.lists_repeats else "never",
            "lists": outcome.lists,
            "compared": outcome.compared,
        }
        return self._pack(outcome.predictor), findings, outcome.test.to_stored()

    def update(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """Return the arrays of an `earlier` run, with the counts made again from all events."""
        predictor = NextItemPredictor.from_stored(earlier["predictor"])
        setup = replace(predictor.state.setup, n_items=len(self._run.item_ids))
        state = self._make_trainer(setup).fit_state(self._sequences)
        return self._pack(replace(predictor, state=state))

    @cached
    def _setup(self) -> NextItemSetup:
        sequences = self._sequences
        if "repeats" in self._settings.chosen:
            lists_repeats = self._settings.data.allows_repeats
        else:
            lists_repeats = sequences.is_repeat[sequences.steps > 0].mean() >= _MIN_REPEAT_SHARE
        return NextItemSetup(
            n_items=len(self._run.item_ids),
            n_candidates=self._settings.values["n_candidates"],
            lists_repeats=bool(lists_repeats),
            has_visits=bool((sequences.steps != sequences.steps_in_visit).any()),
            has_purchases=bool(sequences.is_purchase.any()),
        )

    def _make_trainer(self, setup: NextItemSetup) -> NextItemTrainer:
        run = self._run
        content = Content.from_catalog(run.catalog, run.item_ids) if run.catalog else None
        settings = AutoSettings.from_values(self._settings.values)
        seed = self._settings.training.seed
        return NextItemTrainer(self._sequences, setup, content, settings, seed)

    def _pack(self, predictor: NextItemPredictor) -> dict[str, Any]:
        return pack_next_item(predictor, self._sequences, len(self._run.user_ids))
