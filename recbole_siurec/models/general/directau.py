"""DirectAU (Wang et al., KDD 2022): alignment and uniformity, with no negatives."""

from typing import TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import DirectAUSettings
from recbole_siurec.nn.losses import align_and_spread
from recbole_siurec.nn.propagation import layer_mean


class DirectAU(GraphRecommender):
    Settings: TypeAlias = DirectAUSettings
    settings: DirectAUSettings
    search_space = """
        gamma choice [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10]
        weight_decay choice [0, 1e-8, 1e-6, 1e-4]
    """

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        users, items = batch.pairs(self.output(batch.rows))
        return align_and_spread(
            self.kernels, users, items, self.settings.gamma, self.settings.uniformity_rows
        )
