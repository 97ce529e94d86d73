"""LightGCL: a contrast with the same layers on a low-rank graph."""

from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import LightGCLSettings
from recbole_siurec.nn.propagation import layer_sum

_MAX_POSITIVE_LOGIT = 5


class LightGCL(GraphRecommender):
    """LightGCL (Cai et al., ICLR 2023), in the form of its released code.

    Â_q is Â with its users × items block replaced by an SVD of rank q.

        Z = E⁰ + … + Eᴸ        G = E⁰ + Â_q (E⁰ + … + Eᴸ⁻¹)
        C(S) = mean_{a in S} (−clip(g_a · z_a / τ, −5, 5) + log Σ_b exp(g_a · z_b / τ))
        loss = BPR(Z) + λ_cl (C(u) + C(i and j)) + λ SQ(E⁰)

    b runs over all users or over all items. Unlike NCE, C does not normalise the vectors.

    An empty `cl_weight` is scaled to the data, from 0.02 if it is sparse to 0.005 if it is dense.

    The submitted version, with LeakyReLU, is not offered. The SVD is randomised, and follows
    `seed`.
    """

    Settings: TypeAlias = LightGCLSettings
    settings: LightGCLSettings
    scaled_defaults: ClassVar = {"cl_weight": ByDensity(sparse=0.02, dense=0.005)}
    search_space = """
        cl_weight choice [0.01, 0.05, 0.2]
        temperature choice [0.1, 0.2, 0.5]
        reg_weight choice [1e-8, 1e-7, 1e-5]
    """
    tables_per_layer = 5

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    @override
    def fit(self) -> dict[str, Any]:
        """Return the two thin factors of Â_q, as `users` and `items`.

        The SVD is randomised, like the authors'. An exact one would pick out the graph's small
        connected components, each of which has a singular value of 1.
        """
        block = normalised(self.interactions).tocoo()
        indices = torch.tensor(np.stack(block.coords))
        matrix = torch.sparse_coo_tensor(indices, block.data, block.shape, check_invariants=False)
        left, values, right = torch.svd_lowrank(matrix, min(self.settings.svd_rank, *block.shape))
        return {"users": (left * values).contiguous(), "items": right.contiguous()}

    @override
    def output(self, rows: Rows) -> Tensor:
        return layer_sum(self.layers(rows))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        settings = self.settings
        users, positives, negatives = self.nodes(interaction)
        layers = self.layers(self.every_row)
        layer_inputs = layer_sum(layers[:-1])
        output = layer_inputs + layers[-1]
        queries = (layers[0] + self._low_rank_product(layer_inputs)) / settings.temperature

        all_users, all_items = self.without_padding(output)
        n_rows = settings.contrast_rows
        items = torch.cat([positives[:n_rows], negatives[:n_rows]])
        user_contrast = self._contrast(queries, output, users[:n_rows], all_users)
        item_contrast = self._contrast(queries, output, items, all_items)
        return {
            "bpr": self.kernels.bpr(output, users, positives, negatives),
            "contrast": settings.cl_weight * (user_contrast + item_contrast),
            "l2": settings.reg_weight * layers[0].square().sum(),
        }

    def _low_rank_product(self, table: Tensor) -> Tensor:
        """Return Â_q times a table of all nodes."""
        users, items = table.tensor_split([self.n_users])
        left = self.fitted["users"]
        right = self.fitted["items"]
        return torch.cat([left @ (right.T @ items), right @ (left.T @ users)])

    def _contrast(self, queries: Tensor, output: Tensor, nodes: Tensor, pool: Tensor) -> Tensor:
        """Return C(nodes), where `queries` is G / τ and `pool` holds the z_b."""
        logits = (queries.index_select(0, nodes) * output.index_select(0, nodes)).sum(1)
        positive_logit = logits.clamp(-_MAX_POSITIVE_LOGIT, _MAX_POSITIVE_LOGIT).mean()
        return self.kernels.log_partition_at(queries, nodes, pool) - positive_logit
