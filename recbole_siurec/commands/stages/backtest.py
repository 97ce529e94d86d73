"""`fit --backtest`: for each of the last periods, a whole `fit` of the rows before it.

Nothing is shared between the periods, or taken from the run itself. So the cleaning, the choices,
the ranker and the baselines' windows are those that the shop would have had at the period's start.
"""

import logging
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from typing_extensions import override

from recbole_siurec.commands.later_events import JoinedLog
from recbole_siurec.commands.later_scores import score_future_events
from recbole_siurec.commands.stages.checkpoints import Result
from recbole_siurec.commands.stages.fit import FitStages
from recbole_siurec.commands.stages.run_folder import train_into
from recbole_siurec.commands.stages.train import RunInputs
from recbole_siurec.commands.stored_knowledge import restore_knowledge_graph
from recbole_siurec.config.settings import Settings
from recbole_siurec.data.loading import apply_selection, select_and_plan
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.logs.selection import select_events
from recbole_siurec.data.splits.backtest import plan_backtest
from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.backtest import summarise_periods
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.io.report import ReadReport
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.training.setup import TrainingSetup

logger = logging.getLogger(__name__)

_WORK_FOLDER = "backtest"  # in the run's; it holds the periods' runs until all are scored


class BacktestStages(FitStages):
    """The trainings of `fit`, and then those of each period. A resumed run keeps all that ended."""

    def __init__(self, training: TrainingSetup, inputs: RunInputs, n_periods: int) -> None:
        """Prepare to fit.

        Args:
            training: The first training.
            inputs: The data and the checkpoints.
            n_periods: How many periods are tested.
        """
        super().__init__(training, inputs)
        self._n_periods = n_periods

    @override
    def train(self) -> Result:
        result = super().train()
        folder = self.inputs.checkpoints.path.with_name(_WORK_FOLDER)
        backtest = _Backtest(RunArrays(self.settings, self.inputs.data), self._n_periods)
        result["backtest"] = backtest.run(folder)
        shutil.rmtree(folder, ignore_errors=True)
        return result


class _PeriodStages(FitStages):
    """A `fit` of which only the stored model is used."""

    @override
    def train(self) -> Result:
        # Without baselines there is no warning of its own test, which is not the period's.
        return super().train() | {"baselines": {}}

    @override
    def add_concentration(self, result: Result) -> None:
        """Add nothing."""

    @override
    def write_report(self, folder: Path, result: Result) -> None:
        """Write nothing."""


class _Backtest:
    """Cuts the log that a run has stored at the start of each period."""

    def __init__(self, run: RunArrays, n_periods: int) -> None:
        self._run = run
        self._log = replace(Log.from_stored(run.data.log, run.settings.data), reading=run.reading)
        loaded = apply_selection(self._log, select_events(self._log, ReadReport()))
        self._plan = plan_backtest(loaded.interactions, n_periods)

    def run(self, folder: Path) -> Result:
        """Return the result's `backtest`. Each period's run is trained inside `folder`."""
        timeline = self._plan.timeline
        periods = []
        for number, (start, end) in enumerate(self._plan.spans, 1):
            period: Result = {
                "from": timeline.format_time(start),
                "to": timeline.format_time(start + timeline.period),
            }
            logger.info(
                "Backtest %d of %d, from %s.", number, len(self._plan.spans), period["from"]
            )
            try:
                period |= self._score(self._fit_before(start, folder / str(number)), start, end)
            except InputError as error:  # the run and the other periods are still of use
                logger.warning("The period from %s is not tested. %s", period["from"], error)
                period["skipped"] = str(error)
            periods.append(period)
        is_next_item_only = self._run.settings.data.predicts_next_item_only
        return {
            "horizon": timeline.format_duration(timeline.period),
            "periods": periods,
            "comparison": None if is_next_item_only else summarise_periods(periods),
            "next_item": summarise_periods([period.get("next_item", {}) for period in periods]),
        }

    def _period_settings(self) -> Settings:
        """Return the run's settings, without anything that was decided from the whole log."""
        settings = self._run.settings
        layer = {"split_dates": "auto", "horizon": self._plan.horizon}
        settings = settings.with_layer(
            layer | {"tensorboard": None, "log_wandb": False}, "backtest"
        )
        if "repeats" in settings.chosen:
            return settings
        return replace(settings, values=settings.values | {"repeats": "auto"})

    def _rows_before(self, end: float, settings: Settings) -> Log:
        assert self._log.times is not None
        return replace(
            self._log[self._log.times < end], settings=settings.data, report=ReadReport()
        )

    def _fit_before(self, start: float, folder: Path) -> OpenRun:
        """Return the run that `fit` makes of the rows before `start`."""
        started = time.perf_counter()
        settings = self._period_settings()
        log = self._rows_before(start, settings)
        loaded = select_and_plan(log, ReadReport())
        # That today's catalogue has an item which nobody has taken yet tells of the future.
        catalog = self._run.catalog
        if catalog:
            catalog = catalog.take(np.flatnonzero(pd.Index(catalog.id_list).isin(log.items)))
        loaded = replace(
            loaded,
            catalog=catalog,
            user_table=self._run.user_table,
            knowledge=restore_knowledge_graph(self._run),
            is_stored=True,
        )
        settings = settings.for_log(loaded.interactions.reading)
        splits = Splits.read(build_config(settings), loaded)
        job = JobFolder(run_folder.RUN, folder, resume=True)
        training = TrainingSetup(settings, splits)
        train_into(job, training, splits, started, stages=_PeriodStages, is_one_of_many=True)
        custom_model = settings.model.model_cls if settings.model.source == "outside" else None
        return OpenRun(folder, model=custom_model, for_serving=False)

    def _score(self, run: OpenRun, start: float, end: float) -> Result:
        """Return what `evaluate` says of a period's `run`, on the rows from `start` to `end`."""
        settings = run.arrays.settings
        log = self._rows_before(end, settings)
        assert log.times is not None
        is_later = log.times >= start
        selection = select_events(log, log.report, is_later)
        joined = JoinedLog(log, selection, is_later, n_overlapping=0, report=log.report)
        figures = score_future_events(run, settings, joined, selection.is_event & is_later)
        return figures | {"repeats": settings.data.repeats}
