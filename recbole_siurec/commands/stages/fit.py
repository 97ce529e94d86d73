"""What `fit` trains: on the past to choose, with validation to test, and on everything to serve."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from recbole_siurec.commands.stages.assessment import (
    make_run_arrays,
    make_served_scorer,
    make_split_lists,
    make_validation_scorer,
)
from recbole_siurec.commands.stages.checkpoints import Result
from recbole_siurec.commands.stages.train import Stages
from recbole_siurec.evaluation.holdout_lists import MODEL_KEY, HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.reports.fit_page import fit_page
from recbole_siurec.reports.sample_lists import make_sample_lists
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.run_data import SPLITS

logger = logging.getLogger(__name__)

_STORED_LIST_LENGTH = 50  # of the test's lists, which `evaluate` can score under other metrics


class FitStages(Stages):
    """Three trainings. The result in the checkpoint tells a resumed run which of them is next."""

    command = "fit"

    @override
    def train(self) -> Result:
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
        return holdout.figures(metrics) | {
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
        data = self.inputs.data
        run = make_run_arrays(self.training, data, refit=True)
        test_users = np.unique(data.events["test"]["users"])
        samples = make_sample_lists(run, make_served_scorer(self.training, run), test_users)
        write_text(folder / run_folder.REPORT, fit_page(result, samples))
