"""BSL: LightGCN under a softmax of cosines, with the batch's other items as negatives."""

import math
from typing import TypeAlias

import torch
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import BSLSettings
from recbole_siurec.nn.propagation import layer_mean


class BSL(LightGCN):
    """The bilateral softmax loss on LightGCN (Wu et al., ICDE 2024).

    Z is LightGCN's, and s_ab is the cosine of the batch's a-th user and its b-th item.

        loss = mean_a (−s_aa / τ + ρ log Σ_{b ≠ a} exp(s_ab / τ)) + λ Σ_l SQ(Eˡ[u], Eˡ[i]) / 2B

    With ρ = 1 this is the plain softmax loss. Scores are inner products, and not cosines.
    """

    Settings: TypeAlias = BSLSettings
    settings: BSLSettings
    search_space = """
        temperature choice [0.1, 0.12, 0.15, 0.2]
        negative_weight choice [0.85, 1, 1.1]
        n_layers choice [1, 2, 3]
    """
    reads_require_pow = False

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        layers = self.layers(batch.rows)
        users, items = batch.pairs(kernels.unit_rows(layer_mean(layers)))
        users = users / settings.temperature
        log_partition = self._log_partition(users, items)
        ids = torch.cat([batch.users, batch.positives])
        squares = torch.stack([kernels.row_square_sum(layer, ids) for layer in layers]).sum()
        positive_logit = (users * items).sum() / batch.size
        return {
            "softmax": settings.negative_weight * log_partition - positive_logit,
            "l2": settings.reg_weight / (2 * batch.size) * squares,
        }

    def _log_partition(self, users: Tensor, items: Tensor) -> Tensor | int:
        """Return the mean of log Σ_{b ≠ a} exp(user_a · item_b), with b in a's group of pairs.

        A large batch is cut into groups of the authors' batch size. So the loss keeps its scale,
        and each pair keeps its cost.
        """
        n_pairs = len(users)
        group_size = self.settings.contrast_rows or n_pairs
        n_groups = min(math.ceil(n_pairs / group_size), n_pairs // 2)
        if not n_groups:  # a single pair has no negative
            return 0
        groups = zip(users.tensor_split(n_groups), items.tensor_split(n_groups), strict=True)
        return sum(
            self.kernels.log_partition(queries, keys, True) / n_groups for queries, keys in groups
        )
