"""LightGCN++ (Lee, Kim and Shin, RecSys 2024): unit rows, uneven degree powers, uneven pooling."""

from typing import TypeAlias

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import LightGCNppSettings
from recbole_siurec.nn.propagation import layer_mean


class LightGCNpp(LightGCN):
    Settings: TypeAlias = LightGCNppSettings
    settings: LightGCNppSettings
    search_space = """
        own_power choice [0.4, 0.5, 0.6]
        neighbour_power choice [-0.1, 0, 0.1]
        table_share choice [0, 0.1, 0.2]
    """
    reads_require_pow = False
    tables_per_layer = 5
    gathers_bfloat16 = False
    scales: Tensor

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        # D^-α A D^-β is Â between two diagonals, so the symmetric kernels serve.
        degrees = self.graph.indptr.diff().clamp_min(1).float()[:, None]
        powers = degrees.new_tensor([self.settings.own_power, self.settings.neighbour_power])
        self.register_buffer("scales", degrees ** (0.5 - powers[:, None, None]), persistent=False)

    def layers(self, rows: Rows) -> list[Tensor]:
        kernels, (own, neighbour) = self.kernels, self.scales
        x: Tensor = self.table
        layers = []
        for depth in range(1, self.n_layers + 1):
            last = depth == self.n_layers
            layers.append(x.index_select(0, rows.nodes))
            x, _ = kernels.linear_layer(self.graph, kernels.unit_rows(x) * neighbour, rows, last)
            x = x * (own.index_select(0, rows.nodes) if last else own)
        return [*layers, x]

    def _pooled(self, layers: list[Tensor]) -> Tensor:
        return layer_mean(layers[1:]).lerp(layers[0], self.settings.table_share)

    def output(self, rows: Rows) -> Tensor:
        return self._pooled(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels = self.batch(interaction), self.kernels
        layers = self.layers(batch.rows)
        squares = kernels.row_square_sum(layers[0], batch.everything)
        return {
            "bpr": kernels.bpr(self._pooled(layers), batch.users, batch.positives, batch.negatives),
            "l2": self.settings.reg_weight / (2 * len(batch.users)) * squares,
        }
