"""BSL (Wu et al., ICDE 2024): LightGCN under a softmax of cosines, with the batch as negatives."""

import math
from typing import TypeAlias

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import BSLSettings
from recbole_siurec.nn.propagation import layer_mean


class BSL(LightGCN):
    Settings: TypeAlias = BSLSettings
    settings: BSLSettings
    search_space = """
        temperature choice [0.1, 0.12, 0.15, 0.2]
        negative_weight choice [0.85, 1, 1.1]
        n_layers choice [1, 2, 3]
    """
    reads_require_pow = False

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels, settings = self.batch(interaction), self.kernels, self.settings
        layers, size = self.layers(batch.rows), len(batch.users)
        users, items = batch.pairs(kernels.unit_rows(layer_mean(layers)))
        users = users / settings.temperature
        # A large batch is several of the authors', so the loss keeps its scale and its cost a pair.
        count = min(math.ceil(size / (settings.contrast_rows or size)), size // 2)
        groups = zip(users.tensor_split(count or 1), items.tensor_split(count or 1), strict=True)
        rivals = sum(kernels.log_partition(*each, True) / count for each in groups if count)
        rows = torch.cat([batch.users, batch.positives])
        squares = torch.stack([kernels.row_square_sum(layer, rows) for layer in layers]).sum()
        return {
            "softmax": settings.negative_weight * rivals - (users * items).sum() / size,
            "l2": settings.reg_weight / (2 * size) * squares,
        }
