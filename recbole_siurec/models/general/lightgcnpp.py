"""LightGCN++: LightGCN with unit rows, uneven degree powers and uneven pooling."""

from typing import TypeAlias

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.general.settings import LightGCNppSettings
from recbole_siurec.nn.propagation import layer_mean


class LightGCNpp(LightGCN):
    """LightGCN++ (Lee, Kim and Shin, RecSys 2024).

        Eˡ   = D^-α A D^-β Ēˡ⁻¹            Ē has the rows of E at unit length
        Z    = γ E⁰ + (1 − γ) (E¹ + … + Eᴸ) / L
        loss = BPR(Z) + λ SQ(E⁰[u], E⁰[i], E⁰[j]) / 2B

    It is also named `LightGCN++`. With large steps `reg_weight` is empty, and is scaled to the
    data: from 0.0002 if it is sparse to 0.001 if it is dense.

    An epoch is a pass over the pairs, where the authors' code draws users uniformly, as
    `draw_users` does.

    Attributes:
        scales: D^(½ − α) and D^(½ − β), shaped (2, nodes, 1). D^-α A D^-β is Â between these two
            diagonals, so the kernels for a symmetric graph serve.
    """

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
        degrees = self.graph.indptr.diff().clamp_min(1).float()[:, None]
        powers = degrees.new_tensor([self.settings.own_power, self.settings.neighbour_power])
        self.register_buffer("scales", degrees ** (0.5 - powers[:, None, None]), persistent=False)

    @override
    def layers(self, rows: Rows) -> list[Tensor]:
        kernels = self.kernels
        receiver_scale, sender_scale = self.scales
        x: Tensor = self.table
        layers = []
        for depth in range(1, self.n_layers + 1):
            is_last = depth == self.n_layers
            layers.append(x.index_select(0, rows.nodes))
            messages = kernels.unit_rows(x) * sender_scale
            x, _ = kernels.linear_layer(self.graph, messages, rows, is_last)
            if is_last:  # that layer is computed only at `rows`
                receiver_scale = receiver_scale.index_select(0, rows.nodes)
            x = x * receiver_scale
        return [*layers, x]

    def _pool(self, layers: list[Tensor]) -> Tensor:
        return layer_mean(layers[1:]).lerp(layers[0], self.settings.table_share)

    @override
    def output(self, rows: Rows) -> Tensor:
        return self._pool(self.layers(rows))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        layers = self.layers(batch.rows)
        squares = self.kernels.row_square_sum(layers[0], batch.all_ids)
        return {
            "bpr": self.kernels.bpr(self._pool(layers), *batch.triples),
            "l2": self.settings.reg_weight / (2 * batch.size) * squares,
        }
