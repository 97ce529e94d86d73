"""ProtoAU (Ou et al., 2024). Partly a reconstruction: the published code cannot run."""

from typing import TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from recbole_siurec.kernels.functional import mean_of_kept, unit_rows
from recbole_siurec.models.general.prototypes import sinkhorn
from recbole_siurec.models.general.settings import ProtoAUSettings
from recbole_siurec.models.general.xsimgcl import XSimGCL
from recbole_siurec.nn.losses import alignment, norm_sum, picked


class ProtoAU(XSimGCL):
    Settings: TypeAlias = ProtoAUSettings
    settings: ProtoAUSettings
    search_space = """
        prototype_weight choice [1e-7, 1e-4, 1e-2, 0.1]
        n_prototypes choice [500, 2000]
        temperature choice [0.05, 0.1]
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.prototypes = nn.Parameter(
            torch.empty(2, self.settings.n_prototypes, self.table.shape[1])
        )
        for side in self.prototypes.data:
            self.initialise(side)

    def after_step(self) -> None:
        """In place, so that the optimiser goes on training them."""
        for side in self.prototypes.data:
            side.copy_(unit_rows(side))

    def _prototype_loss(
        self, prototypes: Tensor, views: tuple[Tensor, Tensor], ids: Tensor
    ) -> Tensor:
        (first, keep), (second, _) = (picked(self.kernels, view, ids) for view in views)
        scores = first @ prototypes.T, second @ prototypes.T
        forward, backward = (
            cross_entropy(
                own / self.settings.temperature, sinkhorn(other, keep=keep), reduction="none"
            )
            for own, other in (scores, scores[::-1])
        )
        one, other = (prototypes[each.argmax(1)] for each in scores)
        swap = mean_of_kept(forward + backward, keep) / 2
        return swap + alignment(one, other, keep) + self.kernels.uniformity(prototypes)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels = self.batch(interaction), self.kernels
        output, layer = self.two_views(batch.rows)
        users, items = (
            self._prototype_loss(prototypes, (output, layer), ids)
            for prototypes, ids in zip(
                self.prototypes, batch.distinct(self.settings.contrast_rows), strict=True
            )
        )
        return {
            "bpr": kernels.bpr(output, batch.users, batch.positives, batch.negatives),
            "prototypes": self.settings.prototype_weight * (users + items),
            "l2": self.settings.reg_weight
            * norm_sum(kernels, output, batch.users, batch.positives),
        }
