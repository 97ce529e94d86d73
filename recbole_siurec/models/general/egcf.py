"""EGCF (Zhang et al., TOIS 2024): only items have a table, and every layer ends in tanh."""

from typing import TypeAlias

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels.csr import Sparse
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import EGCFSettings
from recbole_siurec.nn.losses import info_nce, self_contrast
from recbole_siurec.nn.propagation import layer_sum


class EGCF(GraphRecommender):
    Settings: TypeAlias = EGCFSettings
    settings: EGCFSettings
    search_space = """
        cl_weight choice [0.05, 0.1, 0.3]
        temperature choice [0.1, 0.2]
        propagation choice [parallel, alternating]
    """
    tables_per_layer = 4
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        pairs = normalised(self.interactions).tocoo()
        self.to_users, self.to_items = (
            Sparse(x.data, x.row, x.col, x.shape) for x in (pairs, pairs.T)
        )

    def new_table(self, width: int) -> Tensor:
        return super().new_table(width)[self.n_users :].clone()

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def output(self, rows: Rows) -> Tensor:
        """Both modes walk one chain, items to users to items; the parallel one at half the pace."""
        depths = np.arange(1, self.n_layers + 1)
        of_users, of_items = 2 * depths - 1, 2 * depths
        if self.settings.propagation == "parallel":
            of_users, of_items = depths // 2 * 2 + 1, (depths + 1) // 2 * 2
        chain: list[Tensor] = [self.table]
        for hop in range(max(*of_users, *of_items)):
            matrix = self.to_items if hop % 2 else self.to_users
            chain.append(self.kernels.sparse_product(matrix, chain[-1]).tanh())
        sides = [layer_sum([chain[at] for at in side]) for side in (of_users, of_items)]
        return torch.cat(sides).index_select(0, rows.nodes)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels, settings = self.batch(interaction), self.kernels, self.settings
        output = self.output(batch.rows)
        pairs = batch.pairs(output, settings.contrast_rows)
        contrast = info_nce(kernels, *pairs, settings.temperature)
        contrast = contrast + self_contrast(kernels, pairs, settings.temperature)
        items = torch.cat(self.nodes(interaction)[1:]) - self.n_users
        squares = kernels.row_square_sum(self.table, items)
        return {
            "bpr": kernels.bpr(output, batch.users, batch.positives, batch.negatives),
            "contrast": settings.cl_weight * contrast,
            "l2": settings.reg_weight / (2 * len(batch.users)) * squares,
        }
