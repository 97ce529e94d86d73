"""LightGCN (He et al., SIGIR 2020)."""

import math
from typing import TypeAlias

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import LightGCNSettings
from recbole_siurec.nn.losses import norm_sum
from recbole_siurec.nn.propagation import layer_mean


class LightGCN(GraphRecommender):
    Settings: TypeAlias = LightGCNSettings
    settings: LightGCNSettings
    search_space = """
        n_layers choice [1, 2, 3, 4]
        reg_weight choice [1e-5, 1e-4, 1e-3]
    """
    reads_require_pow = True  # RecBole's key; false for a subclass whose paper fixes the L2 term

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.squares_penalty = bool(config["require_pow"]) or not self.reads_require_pow

    def initialise(self, side: Tensor) -> None:
        nn.init.normal_(side, std=0.1)

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        layers = self.layers(batch.rows)
        triples = batch.users, batch.positives, batch.negatives
        if self.squares_penalty:
            bpr, squares = self.kernels.mean_bpr(layers, *triples)
            return {"bpr": bpr, "l2": self.settings.reg_weight / (2 * len(batch.users)) * squares}
        # The norm of one rank's share is about that of the whole batch over the root of the ranks.
        weight = self.settings.reg_weight / (len(batch.users) * math.sqrt(self.n_ranks))
        return {
            "bpr": self.kernels.bpr(layer_mean(layers), *triples),
            "l2": weight * norm_sum(self.kernels, layers[0], *triples),
        }
