"""AUPlus (Ouyang et al., ICWSM 2024): alignment and uniformity, and a contrast of noisy inputs."""

from typing import TypeAlias

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels.functional import with_noise
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import AUPlusSettings
from recbole_siurec.models.general.simgcl import SimGCL
from recbole_siurec.nn.losses import align_and_spread, norm_sum, side_contrast
from recbole_siurec.nn.propagation import layer_mean, linear_layers


class AUPlus(SimGCL):
    Settings: TypeAlias = AUPlusSettings
    settings: AUPlusSettings
    search_space = """
        gamma choice [0.2, 0.5, 1, 2]
        cl_weight choice [0.05, 0.2, 0.5, 1]
        noise choice [0.1, 0.2]
    """
    tables_per_layer = 2

    def noisy_layers(self, rows: Rows) -> list[Tensor]:
        table = with_noise(self.table, self.settings.noise)
        return linear_layers(self.kernels, self.graph, table, rows, self.n_layers)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels = self.batch(interaction), self.kernels
        output = self.output(batch.rows)
        views = [layer_mean(self.noisy_layers(batch.rows)[1:]) for _ in range(2)]
        one_pool = [torch.cat(batch.distinct(self.settings.contrast_rows))]
        return align_and_spread(
            kernels, *batch.pairs(output), self.settings.gamma, self.settings.uniformity_rows
        ) | {
            "contrast": self.settings.cl_weight
            * side_contrast(kernels, views, one_pool, self.settings.temperature),
            "l2": self.settings.reg_weight
            * norm_sum(kernels, output, batch.users, batch.positives),
        }
