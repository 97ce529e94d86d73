"""SGL (Wu et al., SIGIR 2021): LightGCN, with a contrast between two sampled graphs."""

from typing import Self, TypeAlias

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import SGLSettings
from recbole_siurec.nn.augmentation import subgraph
from recbole_siurec.nn.propagation import layer_mean, layers_on


class SGL(LightGCN):
    Settings: TypeAlias = SGLSettings
    settings: SGLSettings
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

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def train(self, mode: bool = True) -> Self:
        """Every trainer calls this as an epoch starts, and each epoch has its own graphs."""
        self.views = []
        return super().train(mode)

    def _draw_view(self) -> list[Graph]:
        """A graph for each layer."""
        count = self.n_layers if self.settings.augmentation == "walk" else 1
        graphs = [
            subgraph(
                self.interactions, self.settings.drop_ratio, self.settings.augmentation == "node"
            )
            for _ in range(count)
        ]
        return [graph.to(self.table.device) for graph in graphs] * (self.n_layers // count)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        self.views = self.views or [self._draw_view(), self._draw_view()]
        batch, kernels = self.batch(interaction[: self.settings.contrast_rows]), self.kernels
        anchors = layer_mean(layers_on(kernels, self.views[0], self.table, batch.rows))
        everyone = Rows.everything(self.table)
        others = layer_mean(layers_on(kernels, self.views[1], self.table, everyone))
        queries, keys = kernels.unit_rows(anchors), kernels.unit_rows(others)
        queries = queries / self.settings.temperature
        users, items = self.without_padding(keys)
        matches = (queries * keys.index_select(0, batch.rows.nodes)).sum(1)
        of_users, of_items = (
            kernels.log_partition_at(queries, ids, pool) - matches.index_select(0, ids).mean()
            for ids, pool in ((batch.users, users), (batch.positives, items))
        )
        contrast = self.settings.cl_weight * (of_users + of_items)
        return super().loss_terms(interaction) | {"contrast": contrast}
