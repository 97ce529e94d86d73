"""The trainer that gives SIURec its one-shot weighting, and chooses its penalties on validation."""

from dataclasses import replace
from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.models.normease.trainer import Chooser, listed
from recbole_siurec.models.siurec import probes
from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.one_shot import GradientWindow
from recbole_siurec.training.coordinate_search import Point
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.schedule import Schedule

_PROBE_USERS = 8192


class SIURecTrainer(GradientTrainer):
    _window: GradientWindow | None = None

    @property
    def weighted(self) -> SIURec:
        """The model, or that part of it whose loss is weighted."""
        return next(part for part in self.model.modules() if isinstance(part, SIURec))

    def _prepare(self, train_data: Any) -> Any:
        """Train the weighting window first; training goes on from its tables."""
        if not self.weighted.solved:
            self.model.train()
            self.weighted.solve_weights(self.optimizer)
            if not self.weighted.settings.keep_moments:
                self.optimizer.state.clear()
        return super()._prepare(train_data)

    def _fewest_steps(self) -> float:
        """SIURec sits near chance for about 2 / rate steps."""
        return (
            3 / self.learning_rate if self.settings.min_steps is None else self.settings.min_steps
        )

    def _run_epoch(self, train_data: Any, valid_data: Any, saved: bool) -> dict[str, Any]:
        is_first = valid_data and not self.start_epoch
        if is_first and self.weighted.probed and self._is_worth_probing():
            self._probe(train_data, self._chooser(valid_data))
        return super()._run_epoch(train_data, valid_data, saved)

    def _is_worth_probing(self) -> bool:
        return self.epochs > probes.SHORT_RUN * self.weighted.settings.probe_epochs

    def _chooser(self, valid_data: Any) -> Chooser:
        return Chooser(self, valid_data, _PROBE_USERS)

    def _probe(self, train_data: Any, chooser: Chooser) -> None:
        """Short trainings from the window's end, each on a cosine of its own."""
        model, rewind, whole = self.weighted, self._rewinder(), self.schedule
        batches, epochs = probes.batches_and_epochs(train_data, model.settings.probe_epochs)

        def use(point: Point) -> None:
            rewind()
            self.optimizer.state.clear()  # the window's huge gradients would damp all the steps
            model.use_penalties(point | {"keep_moments": False})
            model.alpha_u *= point.get("alpha_factor", 1)

        def score(point: Point, rate: float) -> float:
            use(point)
            self.schedule = Schedule("cosine", rate, epochs)
            with self._aside():  # every probe sees the same batches
                for epoch in range(epochs):
                    self._train_epoch(batches, epoch)
            return chooser.score(point)

        best, rate = probes.best_penalties(model, score)
        use(best)
        self.schedule = whole
        if self.pace.rate_batch_size:  # else the rate is the user's
            model.chosen |= {"learning_rate": rate, "rate_batch_size": None}
            self._use_rate(rate)
            self.rate = rate
        self.logger.info(f"Probes chose {listed(best)}; the rate is {self.rate:.3g}")

    def _use_rate(self, rate: float) -> None:
        self.learning_rate, self.schedule = rate, replace(self.schedule, peak=rate)
        self.pace = self.pace.model_copy(update={"rate_batch_size": None})

    def state(self) -> dict[str, Any]:
        return super().state() | {"chosen": self.weighted.chosen}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.weighted.use_penalties(chosen := state.get("chosen", {}))
        if "learning_rate" in chosen:
            self._use_rate(chosen["learning_rate"])

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> tuple[float, ...]:
        self._window = GradientWindow() if self.weighted.settings.variant == "CW" else None
        totals = super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
        if self._window is not None:
            self.weighted.adopt(self._window)
        return totals

    def _step(self, interaction: Interaction, step: int) -> Tensor:
        if self._window is not None and step < (model := self.weighted).settings.window_steps:
            # The gradient ratio depends on the batch size, so it is always taken at the window's.
            model.observe(interaction[: model.settings.window_batch_size], self._window)
        return super()._step(interaction, step)
