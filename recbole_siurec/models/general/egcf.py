"""EGCF: only items have a table, and every layer ends in tanh."""

from typing import ClassVar, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.csr import Sparse
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import EGCFSettings
from recbole_siurec.nn.losses import floored_info_nce, self_contrast
from recbole_siurec.nn.propagation import layer_sum


class EGCF(GraphRecommender):
    """EGCF (Zhang et al., TOIS 2024).

    The only parameter is the item table V. R̃ is the users × items block of Â.

        parallel:      E⁰ = tanh(R̃ V) above V          Eˡ = tanh(Â Eˡ⁻¹)
        alternating:   Uˡ = tanh(R̃ Vˡ⁻¹), Vˡ = tanh(R̃ᵀ Uˡ)      Eˡ = Uˡ above Vˡ

        Z    = E¹ + … + Eᴸ
        loss = BPR(Z) + λ_cl (NCE(Z[u], Z[i]) + NCE(Z[u], Z[u]) + NCE(Z[i], Z[i]))
               + λ SQ(V[i], V[j]) / 2B

    NCE(Z[u], Z[i]) adds `probability_floor` to each probability inside its logarithm, as the
    authors do. The other two contrasts leave that constant out, since their probabilities are at
    least 1 / `contrast_rows`.

    An empty `cl_weight` is scaled to the data, from 0.1 if it is sparse to 0.005 if it is dense.
    The published figure needs a low, constant rate. The contrast then settles first, and the
    ranking collapses for about ten epochs before it recovers.

    Attributes:
        table: V, shaped (n_items, width).
        to_users: R̃.
        to_items: R̃ᵀ.
    """

    Settings: TypeAlias = EGCFSettings
    settings: EGCFSettings
    scaled_defaults: ClassVar = {"cl_weight": ByDensity(sparse=0.1, dense=0.005)}
    search_space = """
        cl_weight choice [0.05, 0.1, 0.3]
        temperature choice [0.1, 0.2]
        propagation choice [parallel, alternating]
    """
    tables_per_layer = 4
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        block = normalised(self.interactions).tocoo()
        self.to_users = Sparse(block.data, block.row, block.col, block.shape)
        self.to_items = Sparse(block.data, block.col, block.row, block.shape[::-1])

    @override
    def new_table(self, width: int) -> Tensor:
        return super().new_table(width)[self.n_users :].clone()

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    @override
    def output(self, rows: Rows) -> Tensor:
        user_hops, item_hops = self._hops_of_layers()
        chain: list[Tensor] = [self.table]
        for hop in range(max(*user_hops, *item_hops)):
            matrix = self.to_items if hop % 2 else self.to_users
            chain.append(self.kernels.sparse_product(matrix, chain[-1]).tanh())
        users = layer_sum([chain[hop] for hop in user_hops])
        items = layer_sum([chain[hop] for hop in item_hops])
        return torch.cat([users, items]).index_select(0, rows.nodes)

    def _hops_of_layers(self) -> tuple[list[int], list[int]]:
        """Return, for each layer, how many hops from V its users are, and how many its items.

        Both forms walk one chain from items to users to items. The parallel form does so at half
        the pace, so it reads most links twice.
        """
        depths = range(1, self.n_layers + 1)
        if self.settings.propagation == "parallel":
            user_hops = [depth // 2 * 2 + 1 for depth in depths]  # 1, 3, 3, 5, …
            item_hops = [(depth + 1) // 2 * 2 for depth in depths]  # 2, 2, 4, 4, …
        else:
            user_hops = [2 * depth - 1 for depth in depths]
            item_hops = [2 * depth for depth in depths]
        return user_hops, item_hops

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        output = self.output(batch.rows)
        users, items = batch.pairs(output, settings.contrast_rows)
        user_to_item = floored_info_nce(
            kernels, users, items, settings.temperature, settings.probability_floor
        )
        repulsion = self_contrast(kernels, (users, items), settings.temperature)
        _, positives, negatives = self.nodes(interaction)
        table_rows = torch.cat([positives, negatives]) - self.n_users
        squares = kernels.row_square_sum(self.table, table_rows)
        return {
            "bpr": kernels.bpr(output, *batch.triples),
            "contrast": settings.cl_weight * (user_to_item + repulsion),
            "l2": settings.reg_weight / (2 * batch.size) * squares,
        }
