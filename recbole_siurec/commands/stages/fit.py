"""What `fit` trains: on the past to choose, with validation to test, and on everything to serve."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from recbole_siurec.commands.stages.assessment import (
    as_stored,
    make_validation_scorer,
    served_by,
    trial_on,
)
from recbole_siurec.commands.stages.train import Result, Stages
from recbole_siurec.evaluation.holdout_lists import MODEL, HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.reports.fit_page import fit_page
from recbole_siurec.reports.sample_lists import sample_lists
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.atomic import write_text
from recbole_siurec.storage.run_data import SPLITS
from recbole_siurec.training.plan import Plan

logger = logging.getLogger(__name__)
_STORED_LENGTH = 50  # of the test's lists, for `evaluate`


class FitStages(Stages):
    """The result so far is in the checkpoint, and tells a resumed run which stage is next."""

    command = "fit"

    def train(self) -> Result:
        result = self.checkpoints.saved["result"]
        if result is None:
            logger.info("Choosing on the events before the test.")
            self.checkpoints.fit(self.training, Plan())
            result = self._validated(self.first_result())
        if "tested" not in result:
            self.refit(SPLITS[:2], result)
            result = self._tested(result)
        self.refit(SPLITS, result)
        self.extra_weights = {"tested": result.pop("tested")}
        return result

    def _trial(self, part: str) -> tuple[HoldoutLists, ListMetrics]:
        run = as_stored(self.training, self.data, "valid" if part == "test" else False)
        judge = ListMetrics(self.training.config, run.trained_pairs.sum(0))
        length = judge.length if part == "valid" else max(judge.length, _STORED_LENGTH)
        make_scorer = make_validation_scorer if part == "valid" else served_by
        scorer = make_scorer(self.training, run)
        return trial_on(part, run, scorer, min(length, judge.n_items - 1)), judge

    def _period(self, part: str, trial: HoldoutLists, judge: ListMetrics) -> dict[str, Any]:
        times = self.data.events[part]["times"]
        span = {"part": part, "from": times.min(), "to": times.max(), "events": len(times)}
        return span | trial.means(judge)

    def _validated(self, result: Result) -> Result:
        trial, judge = self._trial("valid")
        earlier = [{"part": "train"} | period for period in result.get("periods", [])]
        metrics = {name: judge.metrics(own, trial.truth) for name, own in trial.lists.items()}
        return result | {
            "valid": metrics.pop(MODEL),
            "valid_baselines": metrics,
            "periods": [*earlier, self._period("valid", trial, judge)],
        }

    def _tested(self, result: Result) -> Result:
        trial, judge = self._trial("test")
        timeline, periods = self.parts.train.timeline, result["periods"]
        periods = [*periods, self._period("test", trial, judge)]
        for period in periods:
            period |= {end: timeline and timeline.moment(period[end]) for end in ("from", "to")}
        figures = trial.figures(judge)
        return (
            result
            | figures
            | {
                "periods": periods,
                "horizon": timeline and timeline.length(timeline.period),
                "repeats": self.settings.data.repeats,
                "tested": trial.to_stored(),
            }
        )

    def describe(self, folder: Path, result: Result) -> None:
        run = as_stored(self.training, self.data, True)
        known = np.unique(self.data.events["test"]["users"])
        write_text(
            folder / files.REPORT,
            fit_page(result, sample_lists(run, served_by(self.training, run), known)),
        )
