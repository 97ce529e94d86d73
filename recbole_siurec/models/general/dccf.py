"""DCCF (Ren et al., SIGIR 2023): global intents, and contrasts between each layer's branches."""

from typing import TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import DCCFSettings
from recbole_siurec.nn.intents import by_intent
from recbole_siurec.nn.losses import side_contrast
from recbole_siurec.nn.propagation import layer_sum


class DCCF(GraphRecommender):
    Settings: TypeAlias = DCCFSettings
    settings: DCCFSettings
    search_space = """
        cl_weight choice [0.001, 0.01, 0.1, 1]
        temperature choice [0.1, 0.2, 0.5, 1]
        n_layers choice [2, 3]
    """
    tables_per_layer = 16
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.intents = nn.Parameter(torch.empty(2, self.table.shape[1], self.settings.n_intents))
        for side in self.intents.data:
            self.initialise(side)

    def by_intent(self, x: Tensor) -> Tensor:
        return by_intent(x, self.n_users, self.intents)

    def _branches(self, rows: Rows) -> tuple[list[Tensor], list[list[Tensor]]]:
        """At `rows`: the layers, and for each step between them its G, T, P and Q."""
        x: Tensor = self.table
        layers, branches = [], []
        for _ in range(self.n_layers):
            g_plus_p, layer, p = self.kernels.sub_interest_layer(self.graph, x, rows, False)
            t = self.by_intent(x)
            q = self.kernels.similarity_mean(self.graph, t, x)
            layers.append(layer)
            at_rows = [table.index_select(0, rows.nodes) for table in (g_plus_p, t, q)]
            branches.append([at_rows[0] - p, at_rows[1], p, at_rows[2]])
            x = x + g_plus_p + t + q
        return [*layers, x.index_select(0, rows.nodes)], branches

    def layers(self, rows: Rows) -> list[Tensor]:
        return self._branches(rows)[0]

    def output(self, rows: Rows) -> Tensor:
        return layer_sum(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels = self.batch(interaction), self.kernels
        (layers, branches), sides = (
            self._branches(batch.rows),
            batch.distinct(self.settings.contrast_rows),
        )
        contrasts = [
            side_contrast(kernels, (anchor, view), sides, self.settings.temperature)
            for anchor, *views in branches
            for view in views
        ]
        return {
            "bpr": kernels.bpr(layer_sum(layers), batch.users, batch.positives, batch.negatives),
            "contrast": self.settings.cl_weight * torch.stack(contrasts).sum(),
            "l2": self.settings.reg_weight
            * self.n_ranks
            * kernels.row_square_sum(layers[0], batch.everything)
            + self.settings.intent_reg_weight * self.intents.square().sum(),
        }
