"""LightGCL (Cai et al., ICLR 2023): a contrast with the same layers on a low-rank graph."""

from typing import Any, TypeAlias

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.arrays.matrices import normalised
from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import LightGCLSettings
from recbole_siurec.nn.propagation import layer_sum

_LARGEST_MATCH = 5


class LightGCL(GraphRecommender):
    Settings: TypeAlias = LightGCLSettings
    settings: LightGCLSettings
    search_space = """
        cl_weight choice [0.01, 0.05, 0.2]
        temperature choice [0.1, 0.2, 0.5]
        reg_weight choice [1e-8, 1e-7, 1e-5]
    """
    tables_per_layer = 5

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def fit(self) -> dict[str, Any]:
        """Randomised, as the authors'. An exact SVD would pick out small connected components."""
        pairs = normalised(self.interactions).tocoo()
        places, rank = torch.tensor(np.stack(pairs.coords)), self.settings.svd_rank
        matrix = torch.sparse_coo_tensor(places, pairs.data, pairs.shape, check_invariants=False)
        left, values, right = torch.svd_lowrank(matrix, min(rank, *pairs.shape))
        return {"users": (left * values).contiguous(), "items": right.contiguous()}

    def output(self, rows: Rows) -> Tensor:
        return layer_sum(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels, settings, (users, *items) = self.kernels, self.settings, self.nodes(interaction)
        layers = self.layers(self.every_row)
        inputs = layer_sum(layers[:-1])
        output, (of_users, of_items) = inputs + layers[-1], inputs.tensor_split([self.n_users])
        left, right = self.fitted["users"], self.fitted["items"]
        thin = torch.cat([left @ (right.T @ of_items), right @ (left.T @ of_users)])
        view, first = (layers[0] + thin) / settings.temperature, slice(settings.contrast_rows)
        pools = self.without_padding(output)
        sides, terms = (users[first], torch.cat([ids[first] for ids in items])), []
        for ids, pool in zip(sides, pools, strict=True):
            matches = (view.index_select(0, ids) * output.index_select(0, ids)).sum(1)
            matches = matches.clamp(-_LARGEST_MATCH, _LARGEST_MATCH).mean()
            terms.append(kernels.log_partition_at(view, ids, pool) - matches)
        return {
            "bpr": kernels.bpr(output, users, *items),
            "contrast": settings.cl_weight * torch.stack(terms).sum(),
            "l2": settings.reg_weight * layers[0].square().sum(),
        }
