"""The trainer that gives SIURec its one-shot weighting, and chooses its penalties on validation."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.kernels.buffers import BufferPool
from recbole_siurec.models.siurec import start
from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.one_shot import GradientWindow
from recbole_siurec.models.siurec.probes import (
    MIN_RUN_TO_PROBE_RATIO,
    count_trials,
    gentle_choices,
    search_penalties,
)
from recbole_siurec.models.trials import ValidationSample, format_settings, plan_probe
from recbole_siurec.training import random_state
from recbole_siurec.training.batches import Batches
from recbole_siurec.training.coordinate_search import Point
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.interfaces import BatchSource, EpochRecord, EvalData, TrainData
from recbole_siurec.training.loop import LossFunction
from recbole_siurec.training.schedule import Schedule

logger = logging.getLogger(__name__)

_PROBE_USERS = 8192
# SIURec stays near chance for about 2 / rate steps, and early stopping waits for this / rate.
_PLATEAU_PATIENCE = 3


class SIURecTrainer(GradientTrainer):
    """Trains the weighting window, then runs any probes, and then trains the epochs.

    Each probe, and the real training, starts from ALS or from the table that the window leaves.
    Data that needs no probes has its first epoch trained twice, under the usual settings and under
    gentle ones, and goes on from the better result.
    """

    _window: GradientWindow | None = None  # this epoch's, in the variant CW
    _rewind_to_window: Callable[[], None] | None = None  # kept until the probes have run
    _first_epoch_judge: ValidationSample | None = None  # set while two first epochs compete

    @property
    def siurec(self) -> SIURec:
        """The model, or the SIURec inside it."""
        return next(module for module in self.model.modules() if isinstance(module, SIURec))

    @override
    def _prepare(self, train_data: TrainData) -> BatchSource:
        model = self.siurec
        if not model.started:
            self.model.train()
            model.run_window(self.optimizer)
            if count_trials(model):
                self._rewind_to_window = self._save_rewind_point()
            model.start_from(model.usual_choices())
            if model.start_sweeps or not model.settings.keep_moments:
                self.optimizer.state.clear()
        return super()._prepare(train_data)

    @override
    def _min_steps(self) -> float:
        if self.settings.min_steps is not None:
            return self.settings.min_steps
        if "epochs" in self.siurec.chosen:  # the short schedule gains most at its end
            return math.inf
        return _PLATEAU_PATIENCE / self.learning_rate

    @override
    def _run_epoch(
        self, train_data: BatchSource, valid_data: EvalData | None, saved: bool
    ) -> dict[str, Any]:
        if self.start_epoch == 0:
            if valid_data and self._is_worth_probing():
                if count_trials(self.siurec):
                    self._probe(train_data, self._draw_probe_sample(valid_data))
                elif gentle_choices(self.siurec):
                    self._first_epoch_judge = self._draw_probe_sample(valid_data)
            self._rewind_to_window = None
            if self.siurec.start_sweeps:
                self._choose_short_schedule(train_data)
        self._use_chosen_batches(train_data)
        record = super()._run_epoch(train_data, valid_data, saved)
        if self.stopped or self.start_epoch == self.epochs:
            self.siurec.graph.pool = BufferPool()  # Ranking all users needs the steps' memory.
        return record

    @override
    def _log(self, record: EpochRecord, verbose: bool) -> None:
        if verbose and record["epoch"] == 1:
            self.logger.info(f"Loss weights: {self.siurec.describe_weights()}")
        super()._log(record, verbose)

    def _choose_short_schedule(self, train_data: BatchSource) -> None:
        """Choose the rate and the length that suit a start from ALS, unless the user gave them."""
        model = self.siurec
        if self.schedule_settings.rate_batch_size:  # it is empty if the user has given a rate
            model.chosen |= {"learning_rate": start.LEARNING_RATE, "rate_batch_size": None}
        if n_steps := model.settings.short_steps:
            model.chosen["max_batches"] = start.MAX_BATCHES
            self._use_chosen_batches(train_data)
            n_epochs = start.count_epochs(n_steps, model.interactions.nnz, len(train_data))
            model.chosen |= {"lr_schedule": "cosine", "epochs": n_epochs, "short_steps": None}
        self._use_chosen_schedule()
        self.rate = self.schedule.peak

    def _is_worth_probing(self) -> bool:
        return self.epochs > MIN_RUN_TO_PROBE_RATIO * self.siurec.settings.probe_epochs

    def _draw_probe_sample(self, valid_data: EvalData) -> ValidationSample:
        return ValidationSample(self, valid_data, _PROBE_USERS)

    def _probe(self, train_data: BatchSource, validation: ValidationSample) -> None:
        """Choose the penalties and the rate by short trainings, each on a cosine of its own."""
        model = self.siurec
        rewind = self._rewind_to_window or self._save_rewind_point()
        rewind()
        real_schedule = self.schedule
        batches, n_epochs = plan_probe(train_data, model.settings.probe_epochs)

        def restart_with(penalties: Point) -> None:
            rewind()
            self.optimizer.state.clear()  # the window's huge gradients would damp all the steps
            model.start_from(penalties | {"keep_moments": False})

        def run_probe(penalties: Point, rate: float) -> float:
            restart_with(penalties)
            self.schedule = Schedule("cosine", rate, n_epochs)
            with self._fork_random_state():  # every probe sees the same batches
                for epoch in range(n_epochs):
                    self._train_epoch(batches, epoch)
            return validation.score(penalties)

        best, rate = search_penalties(model, run_probe)
        restart_with(best)
        self.schedule = real_schedule
        if self.schedule_settings.rate_batch_size:  # it is empty if the user has given a rate
            model.chosen |= {"learning_rate": rate, "rate_batch_size": None}
            self._use_chosen_schedule()
            self.rate = rate
        logger.debug(f"Probes chose {format_settings(best)}; the rate is {self.rate:.3g}")

    def _use_chosen_batches(self, train_data: BatchSource) -> None:
        max_batches = self.siurec.chosen.get("max_batches")
        if max_batches and isinstance(train_data, Batches):
            train_data.limit_to(max_batches)

    def _use_chosen_schedule(self) -> None:
        """Take the peak rate, which the batch size then does not scale, and the length."""
        chosen = self.siurec.chosen
        if "learning_rate" in chosen:
            self.learning_rate = chosen["learning_rate"]
            self.schedule = replace(self.schedule, peak=self.learning_rate)
            unscaled = {"rate_batch_size": None}
            self.schedule_settings = self.schedule_settings.model_copy(update=unscaled)
        if "epochs" in chosen:
            self.epochs = chosen["epochs"]
            self.schedule = replace(self.schedule, shape="cosine", epochs=self.epochs)

    @override
    def _train_epoch(
        self,
        train_data: BatchSource,
        epoch_idx: int,
        loss_func: LossFunction | None = None,
        show_progress: bool = False,
    ) -> tuple[float, ...]:
        if validation := self._first_epoch_judge:
            self._first_epoch_judge = None
            return self._train_better_first_epoch(train_data, validation)
        self._window = GradientWindow() if self.siurec.settings.variant == "CW" else None
        totals = super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
        if self._window is not None:
            self.siurec.adopt_weights(self._window)
        return totals

    def _train_better_first_epoch(
        self, train_data: BatchSource, validation: ValidationSample
    ) -> tuple[float, ...]:
        """Train the first epoch under the gentle and the usual settings, and keep the better."""
        model = self.siurec
        usual = model.chosen
        gentle = gentle_choices(model)
        rewind = self._save_rewind_point()
        generators = random_state.capture(train_data, self.device)

        def train_with(changes: Point) -> tuple[float, ...]:
            rewind()
            random_state.restore(generators, train_data, self.device)
            model.use_choices(usual | changes)
            model.alpha_u *= changes.get("alpha_factor", 1)
            return self._train_epoch(train_data, 0)

        train_with(gentle)
        gentle_score = validation.score(gentle)
        totals = train_with({})
        usual_score = validation.score({key: usual[key] for key in gentle})
        if gentle_score <= usual_score + start.MIN_GENTLE_GAIN * abs(usual_score):
            return totals
        logger.debug(f"The first epoch chose {format_settings(gentle)}")
        return train_with(gentle)  # Keeping its first result would have taken three more tables.

    @override
    def _step(self, interaction: Interaction, step: int) -> Tensor:
        if self._window is not None and step < self.siurec.settings.window_steps:
            # The gradient ratio depends on the batch size, so it is always taken at the window's.
            window_batch = interaction[: self.siurec.settings.window_batch_size]
            self.siurec.record_gradients(window_batch, self._window)
        return super()._step(interaction, step)

    @override
    def state(self) -> dict[str, Any]:
        return super().state() | {"chosen": self.siurec.chosen}

    @override
    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.siurec.use_choices(state.get("chosen", {}))
        self._use_chosen_schedule()
