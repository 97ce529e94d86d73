"""The trainer that gives SIURec its one-shot weighting."""

from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.models.general.siurec import SIURec
from recbole_siurec.nn.one_shot import GradientWindow
from recbole_siurec.training.gradient import GradientTrainer


class SIURecTrainer(GradientTrainer):
    model: SIURec
    _window: GradientWindow | None = None

    def _prepare(self, train_data: Any) -> Any:
        """Train the weighting window first; training goes on from its tables and optimiser."""
        if not self.model.solved:
            self.model.train()
            self.model.solve_weights(self.optimizer)
        return super()._prepare(train_data)

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> tuple[float, ...]:
        self._window = GradientWindow() if self.model.variant == "CW" else None
        totals = super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
        if self._window is not None:
            self.model.adopt(self._window)
        return totals

    def _step(self, interaction: Interaction, step: int) -> Tensor:
        if self._window is not None and step < self.model.window_steps:
            # The gradient ratio depends on the batch size, so it is always taken at the window's.
            self.model.observe(interaction[: self.model.window_batch_size], self._window)
        return super()._step(interaction, step)
