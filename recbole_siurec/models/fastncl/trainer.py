"""The trainer that clusters NCL's table before each epoch."""

from typing_extensions import override

from recbole_siurec.models.fastncl.model import FastNCL
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.interfaces import BatchSource
from recbole_siurec.training.loop import LossFunction


class NCLTrainer(GradientTrainer):
    """Finds the centres anew before each epoch that follows the warm-up."""

    model: FastNCL

    @override
    def _train_epoch(
        self,
        train_data: BatchSource,
        epoch_idx: int,
        loss_func: LossFunction | None = None,
        show_progress: bool = False,
    ) -> tuple[float, ...]:
        if epoch_idx >= self.model.settings.warm_up_epochs:
            self._synchronise_ranks()  # so that every rank finds the same centres
            self.model.find_centres()
        return super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
