"""LightGCN: BPR on the mean of a table's propagated layers."""

import math
from typing import ClassVar, TypeAlias

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import LightGCNSettings
from recbole_siurec.nn.losses import norm_sum
from recbole_siurec.nn.propagation import layer_mean


class LightGCN(GraphRecommender):
    """LightGCN (He et al., SIGIR 2020).

        Z    = (E⁰ + E¹ + … + Eᴸ) / (L + 1)
        loss = BPR(Z) + λ SQ(E⁰[u], E⁰[i], E⁰[j]) / 2B

    With `require_pow` false the L2 term is λ FRO(E⁰[u], E⁰[i], E⁰[j]) / B, as in RecBole's model.

    With large steps `reg_weight` is empty, and is scaled to the data: from 0.0002 if it is sparse
    to 0.001 if it is dense.

    An epoch is a pass over the pairs, where the authors' code draws users uniformly, as
    `draw_users` does. The table starts from N(0, 0.1²), as in that code. That the paper says Xavier
    is unverified.

    Attributes:
        reads_require_pow: Whether the model obeys RecBole's key `require_pow`. A subclass whose
            paper fixes the L2 term sets this to false.
    """

    Settings: TypeAlias = LightGCNSettings
    settings: LightGCNSettings
    scaled_defaults: ClassVar = {"reg_weight": ByDensity(sparse=2e-4, dense=1e-3)}
    search_space = """
        n_layers choice [1, 2, 3, 4]
        reg_weight choice [1e-5, 1e-4, 1e-3]
    """
    reads_require_pow = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self._l2_is_squared = bool(config["require_pow"]) or not self.reads_require_pow

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.normal_(side, std=0.1)

    @override
    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        layers = self.layers(batch.rows)
        if self._l2_is_squared:
            bpr, squares = self.kernels.mean_bpr(layers, *batch.triples)
            return {"bpr": bpr, "l2": self.settings.reg_weight / (2 * batch.size) * squares}
        # The norm of one rank's share is about that of the whole batch over the root of the ranks.
        l2_weight = self.settings.reg_weight / (batch.size * math.sqrt(self.n_ranks))
        return {
            "bpr": self.kernels.bpr(layer_mean(layers), *batch.triples),
            "l2": l2_weight * norm_sum(self.kernels, layers[0], *batch.triples),
        }
