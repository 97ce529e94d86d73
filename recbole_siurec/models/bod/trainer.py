"""The trainer that follows each of BOD's epochs with one step of its generator."""

import torch
from typing_extensions import override

from recbole_siurec.models.bod.model import BOD
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.interfaces import BatchSource
from recbole_siurec.training.loop import LossFunction


class BODTrainer(GradientTrainer):
    """Trains the table on the inner loss for an epoch, and then the generator for one step.

    One optimiser serves both. It skips a parameter without a gradient, and so acts as two.
    """

    model: BOD

    @override
    def _train_epoch(
        self,
        train_data: BatchSource,
        epoch_idx: int,
        loss_func: LossFunction | None = None,
        show_progress: bool = False,
    ) -> tuple[float, ...]:
        totals = super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
        self.outer_step()
        return totals

    def outer_step(self) -> None:
        """Update the generator once, on the outer loss of a batch drawn with replacement."""
        (batch,) = self.model.drawn_batches(1, self.settings.train_batch_size)
        self.optimizer.zero_grad()
        loss = self.model.outer_loss(batch)
        torch.autograd.backward(loss, inputs=list(self.model.generator.parameters()))
        self.optimizer.step()
