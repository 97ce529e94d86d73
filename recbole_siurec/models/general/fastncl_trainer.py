"""The trainer that clusters NCL's table before each epoch."""

from typing import Any

from recbole_siurec.models.general.fastncl import FastNCL
from recbole_siurec.training.gradient import GradientTrainer


class NCLTrainer(GradientTrainer):
    model: FastNCL

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> tuple[float, ...]:
        if epoch_idx >= self.model.settings.warm_up_epochs:
            self._agree()  # so that every rank finds the same centres
            self.model.find_centres()
        return super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
