"""AUPlus: alignment and uniformity, and a contrast of noisy inputs."""

from typing import ClassVar, TypeAlias

import torch
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.scaling import ByDensity, UniformityWeight
from recbole_siurec.kernels.functional import with_noise
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import AUPlusSettings
from recbole_siurec.models.general.simgcl import SimGCL
from recbole_siurec.nn.losses import alignment_and_uniformity, contrast_views, norm_sum
from recbole_siurec.nn.propagation import linear_layers


class AUPlus(SimGCL):
    """AUPlus (Ouyang et al., ICWSM 2024).

    Z is SimGCL's. Z′ and Z″ are the same mean of layers for two draws of noise(E⁰), so the noise
    is added only once, to the table. Users and items share one softmax, and no negatives are drawn.

        loss = AL(Z[u], Z[i]) + γ (UN(Z[u]) + UN(Z[i])) / 2
               + λ_cl NCE(Z′[U, I], Z″[U, I]) + λ FRO(Z[u], Z[i])

    An empty `gamma` is scaled to the data, from 1 if it is sparse to 0.8·s if it is dense.
    `GraphRecommender` defines s. An empty `cl_weight` goes likewise from 0.5 to 0.005.

    The default has two layers, where the authors have three. Whether their paper and their code
    agree is unverified.
    """

    Settings: TypeAlias = AUPlusSettings
    settings: AUPlusSettings
    scaled_defaults: ClassVar = {
        "cl_weight": ByDensity(sparse=0.5, dense=0.005),
        "gamma": UniformityWeight(sparse=1.0, dense=0.8),
    }
    search_space = """
        gamma choice [0.2, 0.5, 1, 2]
        cl_weight choice [0.05, 0.2, 0.5, 1]
        noise choice [0.1, 0.2]
    """
    tables_per_layer = 2

    @override
    def noisy_layers(self, rows: Rows) -> list[Tensor]:
        table = with_noise(self.table, self.settings.noise)
        return linear_layers(self.kernels, self.graph, table, rows, self.n_layers)

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        output = self.output(batch.rows)
        first_view = self.noisy_output(batch.rows)
        second_view = self.noisy_output(batch.rows)
        ids = torch.cat(batch.distinct_ids(settings.contrast_rows))

        users, items = batch.pairs(output)
        terms = alignment_and_uniformity(
            kernels, users, items, settings.gamma, settings.uniformity_rows
        )
        contrast = contrast_views(kernels, first_view, second_view, [ids], settings.temperature)
        return terms | {
            "contrast": settings.cl_weight * contrast,
            "l2": settings.reg_weight * norm_sum(kernels, output, batch.users, batch.positives),
        }
