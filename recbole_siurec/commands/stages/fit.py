"""What `fit` trains: on the past to choose, with validation to test, and on everything to serve."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from recbole_siurec.cached import cached
from recbole_siurec.commands.stages.assessment import (
    make_run_arrays,
    make_served_scorer,
    make_split_lists,
    make_validation_scorer,
)
from recbole_siurec.commands.stages.checkpoints import Result
from recbole_siurec.commands.stages.next_item import NextItemStage
from recbole_siurec.commands.stages.train import Stages
from recbole_siurec.evaluation.holdout_lists import MODEL_KEY, HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.reports.concentration import measure_concentration
from recbole_siurec.reports.fit_page import fit_page
from recbole_siurec.reports.sample_lists import make_sample_lists
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.run_data import SPLITS

logger = logging.getLogger(__name__)

_STORED_LIST_LENGTH = 50  # of the test's lists, which `evaluate` can score under other metrics
_MAIN_FIGURES = (
    "users",
    "test",
    "baselines",
    "known_users",
    "new_users",
    "comparison",
    "coverage",
    "valid",
    "valid_baselines",
    "repeats",
)


class FitStages(Stages):
    """Three trainings for the next period, and then the lists of the next item.

    The result in the checkpoint tells a resumed run which of the three is next. The next item has
    no checkpoint, and is learned anew.
    """

    command = "fit"

    @override
    def train(self) -> Result:
        next_item = NextItemStage.prepare(RunArrays(self.settings, self.inputs.data))
        is_next_item_only = self.settings.data.predicts_next_item_only
        if is_next_item_only:  # the model itself then stays untrained
            result = self.describe_first_training()
            result |= {"predict": [], "periods": [], "horizon": None}
        else:
            result = self._train_next_period() | {"predict": ["next_period"]}
        if next_item:
            self.next_item, figures, lists = next_item.fit(_STORED_LIST_LENGTH)
            self.extra_weights["tested_next_item"] = lists
            result |= {"predict": [*result["predict"], "next_item"], "next_item": figures}
            if is_next_item_only:
                result |= {key: figures[key] for key in _MAIN_FIGURES}
        self.add_concentration(result)
        return result

    def add_concentration(self, result: Result) -> None:
        """Add to the `result` how far the stored model's lists crowd on a few items."""
        result["concentration"] = measure_concentration(*self._served)

    @cached
    def _served(self) -> tuple[RunArrays, Scorer]:
        """The arrays and the scorer that the run will serve from, once all training has ended."""
        run = make_run_arrays(self.training, self.inputs.data, refit=True)
        run.next_item = self.next_item
        return run, make_served_scorer(self.training, run)

    def _train_next_period(self) -> Result:
        result = self.inputs.checkpoints.resumed_result
        if result is None:
            logger.info("Choosing on the events before the test.")
            result = self.run_first_training()
            result |= self._score_validation(result)
        if "tested" not in result:
            self.refit(("train", "valid"), result)
            result |= self._score_test(result)
        self.refit(SPLITS, result)
        # The test's lists travel in the result only so that the checkpoint holds them.
        self.extra_weights = {"tested": result.pop("tested")}
        return result

    def _score_validation(self, result: Result) -> Result:
        """Return the result's entries for validation, under the model of the training split."""
        run = make_run_arrays(self.training, self.inputs.data, refit=False)
        metrics = ListMetrics(self.training.config, run.trained_pairs.sum(0))
        scorer = make_validation_scorer(self.training, run)
        length = min(metrics.length, metrics.n_items - 1)
        holdout = make_split_lists("valid", run, scorer, length)
        figures = {
            name: metrics.metrics(lists, holdout.truth) for name, lists in holdout.lists.items()
        }
        earlier_periods = [{"part": "train"} | period for period in result.get("periods", [])]
        return {
            "valid": figures.pop(MODEL_KEY),
            "valid_baselines": figures,
            "periods": [*earlier_periods, self._describe_period("valid", holdout, metrics)],
        }

    def _score_test(self, result: Result) -> Result:
        """Return the result's entries for the test, under the model that also had validation."""
        run = make_run_arrays(self.training, self.inputs.data, refit="valid")
        metrics = ListMetrics(self.training.config, run.trained_pairs.sum(0))
        scorer = make_served_scorer(self.training, run)
        length = min(max(metrics.length, _STORED_LIST_LENGTH), metrics.n_items - 1)
        holdout = make_split_lists("test", run, scorer, length)
        periods = [*result["periods"], self._describe_period("test", holdout, metrics)]
        timeline = self.inputs.splits.train.timeline
        for period in periods:
            for end in ("from", "to"):
                period[end] = timeline.format_time(period[end]) if timeline else None
        figures = holdout.figures(metrics)
        if self.inputs.splits.train.is_in_order:
            figures["by_position"] = True
        return figures | {
            "periods": periods,
            "horizon": timeline.format_duration(timeline.period) if timeline else None,
            "repeats": self.settings.data.repeats,
            "tested": holdout.to_stored(),
        }

    def _describe_period(
        self, split: str, holdout: HoldoutLists, metrics: ListMetrics
    ) -> dict[str, Any]:
        """Return a split's entry in the result's `periods`, with its times still as numbers."""
        times = self.inputs.data.events[split]["times"]
        span = {"part": split, "from": times.min(), "to": times.max(), "events": len(times)}
        return span | holdout.means(metrics)

    @override
    def write_report(self, folder: Path, result: Result) -> None:
        latest_split = "train" if self.settings.data.predicts_next_item_only else "test"
        users = np.unique(self.inputs.data.events[latest_split]["users"])
        samples = make_sample_lists(*self._served, users)
        write_text(folder / run_folder.REPORT, fit_page(result, samples))
