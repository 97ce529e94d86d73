"""BSL: LightGCN under a softmax of cosines, with the batch's other items as negatives."""

import math
from typing import ClassVar, TypeAlias

import torch
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import BSLSettings
from recbole_siurec.nn.propagation import layer_mean


class BSL(LightGCN):
    """The bilateral softmax loss on LightGCN (Wu et al., ICDE 2024).

    Z is LightGCN's, and s_ab is the cosine of the batch's a-th user and its b-th item.

        loss = mean_a (−s_aa / τ + ρ log Σ_{b ≠ a} exp(s_ab / τ)) + λ Σ_l SQ(Eˡ[u], Eˡ[i]) / 2B

    With ρ = 1 this is the plain softmax loss. Scores are inner products of Z, or its cosines under
    `cosine_scores`.

    A batch of more than `contrast_rows` pairs is cut into several softmaxes, so that a large batch
    keeps the loss's scale. With `sampled_negatives`, b runs over that many uniformly drawn items.
    The pairs of a softmax share one draw, which may hold items that its users have taken, where the
    authors draw 800 for each pair.

    If they are empty, `sampled_negatives` and `cosine_scores` are scaled to the data: 0 and false
    if it is sparse, and 256 and true if it is dense.
    """

    Settings: TypeAlias = BSLSettings
    settings: BSLSettings
    scaled_defaults: ClassVar = LightGCN.scaled_defaults | {
        "sampled_negatives": ByDensity(sparse=0, dense=256),
        "cosine_scores": ByDensity(sparse=False, dense=True),
    }
    search_space = """
        temperature choice [0.1, 0.12, 0.15, 0.2]
        negative_weight choice [0.85, 1, 1.1]
        n_layers choice [1, 2, 3]
    """
    reads_require_pow = False

    @override
    def output(self, rows: Rows) -> Tensor:
        output = super().output(rows)
        return self.kernels.unit_rows(output) if self.settings.cosine_scores else output

    @override
    def nodes(self, interaction: Interaction) -> list[Tensor]:
        """Return the nodes of the users, of their items, and of freshly drawn negative items."""
        users, positives, _ = super().nodes(interaction)
        n_draws = self.settings.sampled_negatives * self._count_groups(len(users))
        negatives = torch.randint(1, self.n_items, (n_draws,), device=users.device)
        return [users, positives, negatives + self.n_users]

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        layers = self.layers(batch.rows)
        unit_output = kernels.unit_rows(layer_mean(layers))
        users, items = batch.pairs(unit_output)
        users = users / settings.temperature
        if settings.sampled_negatives:
            log_partition = self._log_partition(users, unit_output.index_select(0, batch.negatives))
        else:
            log_partition = self._log_partition(users, items)
        ids = torch.cat([batch.users, batch.positives])
        squares = torch.stack([kernels.row_square_sum(layer, ids) for layer in layers]).sum()
        positive_logit = (users * items).sum() / batch.size
        return {
            "softmax": settings.negative_weight * log_partition - positive_logit,
            "l2": settings.reg_weight / (2 * batch.size) * squares,
        }

    def _count_groups(self, n_pairs: int) -> int:
        """Return into how many softmaxes a batch is cut. Each has at least two pairs.

        The groups have the authors' batch size. So the loss keeps its scale, and each pair keeps
        its cost.
        """
        group_size = self.settings.contrast_rows or n_pairs
        return min(math.ceil(n_pairs / group_size), n_pairs // 2)

    def _log_partition(self, users: Tensor, items: Tensor) -> Tensor | int:
        """Return the mean of log Σ_b exp(user_a · item_b), with b among the items of a's group."""
        n_groups = self._count_groups(len(users))
        if not n_groups:  # a single pair has no negative
            return 0
        skips_own_item = not self.settings.sampled_negatives
        groups = zip(users.tensor_split(n_groups), items.tensor_split(n_groups), strict=True)
        return sum(
            self.kernels.log_partition(queries, keys, skips_own_item) / n_groups
            for queries, keys in groups
        )
