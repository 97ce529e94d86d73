"""The trainer that gives SIURec its one-shot weighting."""

from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.models.general.siurec import SIURec
from recbole_siurec.nn.one_shot import GradientWindow
from recbole_siurec.training.gradient import GradientTrainer


class SIURecTrainer(GradientTrainer):
    _window: GradientWindow | None = None

    @property
    def weighted(self) -> SIURec:
        """The model, or that part of it whose loss is weighted."""
        return next(part for part in self.model.modules() if isinstance(part, SIURec))

    def _prepare(self, train_data: Any) -> Any:
        """Train the weighting window first; training goes on from its tables and optimiser."""
        if not self.weighted.solved:
            self.model.train()
            self.weighted.solve_weights(self.optimizer)
        return super()._prepare(train_data)

    def _fewest_steps(self) -> float:
        """SIURec sits near chance for about 2 / rate steps."""
        return (
            3 / self.learning_rate if self.settings.min_steps is None else self.settings.min_steps
        )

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
