"""Trainers of models whose parts take turns.

One optimiser serves all parts: it skips a parameter that has no gradient, and so acts as one
optimiser for each.
"""

from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.models.general.adagcl import AdaGCL
from recbole_siurec.models.general.bod import BOD
from recbole_siurec.training.gradient import GradientTrainer


class AdaGCLTrainer(GradientTrainer):
    model: AdaGCL

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [self.model.table, *self.model.autoencoder.parameters()]},
            {"params": list(self.model.denoiser.parameters()), "eps": 1e-3},
        ]

    def _step(self, interaction: Interaction, step: int) -> Tensor:
        model, drawn = self.model, self.model.draw_graph()
        views = model.two_views(interaction, drawn)
        terms = self._descend({"contrast": model.settings.cl_weight * model.contrast(*views)})
        moved = model.two_views(interaction, drawn)
        first, second = (
            model.contrast(new, old.detach()) for new, old in zip(moved, views, strict=True)
        )
        terms |= self._descend({"bottleneck": model.settings.ib_weight * (first + second)})
        temperature = max(0.05, 2 * 0.98**self.start_epoch)
        generators = {
            "autoencoder": model.autoencoder_loss(interaction),
            "denoiser": model.denoiser_loss(interaction, temperature),
        }
        return self._values(terms | self._descend(self._terms(interaction) | generators))


class BODTrainer(GradientTrainer):
    model: BOD

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> tuple[float, ...]:
        totals = super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)
        self.outer_step()
        return totals

    def outer_step(self) -> None:
        (batch,) = self.model.drawn_batches(1, self.settings.train_batch_size)
        self.optimizer.zero_grad()
        torch.autograd.backward(
            self.model.outer_loss(batch), inputs=list(self.model.generator.parameters())
        )
        self.optimizer.step()
