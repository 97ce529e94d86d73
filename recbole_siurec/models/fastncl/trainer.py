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
    def _min_steps(self) -> float:
        """Make early stopping wait until the centres have been trained with for an epoch."""
        assert self._train_data is not None
        warm_up_steps = (self.model.settings.warm_up_epochs + 1) * len(self._train_data)
        return max(super()._min_steps(), warm_up_steps)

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
