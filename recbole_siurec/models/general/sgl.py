"""SGL: LightGCN, with a contrast between two randomly thinned graphs."""

from typing import ClassVar, Self, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import SGLSettings
from recbole_siurec.nn.propagation import layer_mean


class SGL(LightGCN):
    """SGL (Wu et al., SIGIR 2021).

    Z′ and Z″ are LightGCN's outputs on two graphs that each lack a share ρ of the pairs or of the
    nodes. Both graphs are drawn anew for each epoch.

        loss = LightGCN's loss + λ_cl (NCE(Z′[u], Z″[u]) + NCE(Z′[i], Z″[i]))

    Each softmax runs over the Z″ of all users or of all items, and not only the batch's.

    An empty `cl_weight` is scaled to the data, from 0.1 if it is sparse to 0.005 if it is dense.
    `reg_weight` is scaled as LightGCN's is. RecBole's keys `ssl_tau`, `ssl_weight` and `type` work
    too.

    This is the authors' version. That of the library SELFRec contrasts only the batch, and which of
    the two the SIURec paper compared with is unknown.

    Attributes:
        views: This epoch's two views, each with a graph for every layer. It is empty until the
            epoch's first step.
    """

    Settings: TypeAlias = SGLSettings
    settings: SGLSettings
    scaled_defaults: ClassVar = LightGCN.scaled_defaults | {
        "cl_weight": ByDensity(sparse=0.1, dense=0.005)
    }
    search_space = """
        cl_weight choice [0.005, 0.02, 0.1, 0.5]
        temperature choice [0.2, 0.5]
        drop_ratio choice [0.1, 0.3]
    """
    reads_require_pow = False
    tables_per_layer = 5

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.views: list[list[Graph]] = []

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    @override
    def train(self, mode: bool = True) -> Self:
        self.views = []  # every trainer, RecBole's too, calls this as an epoch starts
        return super().train(mode)

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        if not self.views:
            self.views = [self._draw_view(), self._draw_view()]
        contrast = self.settings.cl_weight * self._contrast(interaction)
        return super().loss_terms(interaction) | {"contrast": contrast}

    def _contrast(self, interaction: Interaction) -> Tensor:
        kernels = self.kernels
        batch = self.batch(interaction[: self.settings.contrast_rows])
        first_view = layer_mean(kernels.linear_layers(self.views[0], self.table, batch.rows))
        second_view = layer_mean(kernels.linear_layers(self.views[1], self.table, self.every_row))
        queries = kernels.unit_rows(first_view)
        keys = kernels.unit_rows(second_view)
        queries = queries / self.settings.temperature
        user_keys, item_keys = self.without_padding(keys)
        positive_logits = (queries * keys.index_select(0, batch.rows.nodes)).sum(1)

        def nce(ids: Tensor, pool: Tensor) -> Tensor:
            log_partition = kernels.log_partition_at(queries, ids, pool)
            return log_partition - positive_logits.index_select(0, ids).mean()

        return nce(batch.users, user_keys) + nce(batch.positives, item_keys)

    def _draw_view(self) -> list[Graph]:
        """Return a graph for each layer. Only the random walk has different ones."""
        if self.settings.augmentation == "walk":
            return [self._draw_subgraph() for _ in range(self.n_layers)]
        return [self._draw_subgraph()] * self.n_layers

    def _draw_subgraph(self) -> Graph:
        """Return the graph without a share of its pairs or nodes, normalised by its own degrees."""
        users, items = self.interactions.nonzero()
        if self.settings.augmentation == "node":  # the padding ids are not drawn
            keeps_user = self._draw_mask(self.n_users - 1)
            keeps_item = self._draw_mask(self.n_items - 1)
            keeps_pair = keeps_user[users - 1] & keeps_item[items - 1]
        else:
            keeps_pair = self._draw_mask(len(users))
        pairs = pair_matrix(users[keeps_pair], items[keeps_pair], self.interactions.shape)
        return Graph(pairs).to(self.table.device)

    def _draw_mask(self, size: int) -> NDArray[np.bool_]:
        """Return a random mask that is false for exactly the share `drop_ratio`."""
        n_kept = int((1 - self.settings.drop_ratio) * size)
        return (torch.randperm(size) < n_kept).numpy()
