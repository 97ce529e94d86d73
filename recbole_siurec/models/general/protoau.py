"""ProtoAU (Ou et al., 2024). Partly a reconstruction: the published code cannot run."""

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.kernels.reference import unit_rows
from recbole_siurec.models.general.xsimgcl import XSimGCL
from recbole_siurec.nn.losses import alignment, norm_sum
from recbole_siurec.nn.prototypes import sinkhorn


class ProtoAU(XSimGCL):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.prototype_weight: float = config["prototype_weight"]
        self.prototypes = nn.Parameter(torch.empty(2, config["n_prototypes"], self.table.shape[1]))
        for side in self.prototypes.data:
            self.initialise(side)

    def after_step(self) -> None:
        """In place, so that the optimiser goes on training them."""
        for side in self.prototypes.data:
            side.copy_(unit_rows(side))

    def _prototype_loss(self, prototypes: Tensor, first: Tensor, second: Tensor) -> Tensor:
        scores = first @ prototypes.T, second @ prototypes.T
        swap = sum(
            nn.functional.cross_entropy(own / self.temperature, sinkhorn(other))
            for own, other in (scores, scores[::-1])
        )
        nearest = (prototypes[each.argmax(1)] for each in scores)
        return swap / 2 + alignment(*nearest) + self.kernels.uniformity(prototypes)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels = self.batch(interaction), self.kernels
        output, layer = self.two_views(batch.rows)
        users, items = (
            self._prototype_loss(prototypes, output[ids], layer[ids])
            for prototypes, ids in zip(
                self.prototypes, batch.distinct(self.contrast_rows), strict=True
            )
        )
        return {
            "bpr": kernels.bpr(output, batch.users, batch.positives, batch.negatives),
            "prototypes": self.prototype_weight * (users + items),
            "l2": self.reg_weight * norm_sum(kernels, output, batch.users, batch.positives),
        }
