"""BIGCF (Zhang, Sang and Zhang, SIGIR 2024): intents scale the noise on LightGCN's output."""

from typing import TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import BIGCFSettings
from recbole_siurec.nn.intents import by_intent
from recbole_siurec.nn.losses import info_nce, self_contrast
from recbole_siurec.nn.propagation import layer_sum


class BIGCF(GraphRecommender):
    Settings: TypeAlias = BIGCFSettings
    settings: BIGCFSettings
    search_space = """
        cl_weight choice [0.1, 0.2, 0.4, 0.8]
        n_layers choice [2, 3]
        pools_table choice [false, true]
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.intents = nn.Parameter(torch.empty(2, self.table.shape[1], self.settings.n_intents))
        for side in self.intents.data:
            self.initialise(side)

    def _pooled(self, layers: list[Tensor]) -> Tensor:
        return layer_sum(layers if self.settings.pools_table else layers[1:])

    def output(self, rows: Rows) -> Tensor:
        return self._pooled(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels, settings = self.batch(interaction), self.kernels, self.settings
        layers = self.layers(batch.rows)
        means = self._pooled(layers)
        n_users = self.n_users if batch.keeps_shapes else int(batch.users.max()) + 1
        spreads = by_intent(means, n_users, self.intents)
        drawn = means.addcmul(spreads, torch.randn_like(spreads), value=settings.noise)
        pairs, intents = (batch.pairs(x, settings.contrast_rows) for x in (drawn, spreads))
        contrast = info_nce(kernels, *pairs, settings.temperature)
        contrast = contrast + self_contrast(kernels, (*pairs, *intents), settings.temperature)
        squares = kernels.row_square_sum(layers[0], batch.everything)
        return {
            "bpr": kernels.bpr(drawn, batch.users, batch.positives, batch.negatives),
            "contrast": settings.cl_weight * contrast,
            "l2": settings.reg_weight / (2 * len(batch.users)) * squares
            + settings.intent_reg_weight / (2 * means.shape[1]) * self.intents.square().sum(),
        }
