"""The trainer that takes AdaGCL's three steps on each batch."""

from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.models.adagcl.model import AdaGCL
from recbole_siurec.training.gradient import GradientTrainer

_DENOISER_ADAM_EPSILON = 1e-3
# The temperature of the denoiser's gates falls by a constant factor from epoch to epoch.
_START_TEMPERATURE = 2
_TEMPERATURE_DECAY = 0.98
_MIN_TEMPERATURE = 0.05


class AdaGCLTrainer(GradientTrainer):
    """Descends the contrast, then the bottleneck, and then BPR with the generators' losses.

    One optimiser serves the table and both generators. It skips a parameter without a gradient,
    and so acts as the authors' three.
    """

    model: AdaGCL

    @override
    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [self.model.table, *self.model.autoencoder.parameters()]},
            {"params": list(self.model.denoiser.parameters()), "eps": _DENOISER_ADAM_EPSILON},
        ]

    @override
    def _step(self, interaction: Interaction, step: int) -> Tensor:
        model = self.model
        settings = model.settings
        drawn_graph = model.draw_graph()

        first, second = model.two_views(interaction, drawn_graph)
        terms = self._descend({"contrast": settings.cl_weight * model.contrast(first, second)})

        new_first, new_second = model.two_views(interaction, drawn_graph)
        first_drift = model.contrast(new_first, first.detach())
        second_drift = model.contrast(new_second, second.detach())
        terms |= self._descend({"bottleneck": settings.ib_weight * (first_drift + second_drift)})

        temperature = _START_TEMPERATURE * _TEMPERATURE_DECAY**self.start_epoch
        generator_terms = {
            "autoencoder": model.autoencoder_loss(interaction),
            "denoiser": model.denoiser_loss(interaction, max(_MIN_TEMPERATURE, temperature)),
        }
        terms |= self._descend(self._loss_terms(interaction) | generator_terms)
        return self._term_values(terms)
