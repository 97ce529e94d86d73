"""DirectAU: alignment and uniformity, with no negatives."""

from typing import ClassVar, TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import UniformityWeight
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import DirectAUSettings
from recbole_siurec.nn.losses import alignment_and_uniformity
from recbole_siurec.nn.propagation import layer_mean


class DirectAU(GraphRecommender):
    """DirectAU (Wang et al., KDD 2022).

        Z    = (E⁰ + … + Eᴸ) / (L + 1), which is the table itself at the default L = 0
        loss = AL(Z[u], Z[i]) + γ (UN(Z[u]) + UN(Z[i])) / 2

    The loss sees the vectors at unit length, but the scores are their plain inner products. The
    only regulariser is the optimiser's `weight_decay`.

    An empty `gamma` is scaled to the data, from 1 if it is sparse to 0.5·s if it is dense.
    `GraphRecommender` defines s.

    The uniformity spreads out popular items too, so on dense data this model, GraphAU, AUPlus and
    BOD can fall well behind LightGCN. Which encoder the SIURec paper compared with is unknown.
    """

    Settings: TypeAlias = DirectAUSettings
    settings: DirectAUSettings
    scaled_defaults: ClassVar = {"gamma": UniformityWeight(sparse=1.0, dense=0.5)}
    search_space = """
        gamma choice [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10]
        weight_decay choice [0, 1e-8, 1e-6, 1e-4]
    """

    @override
    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        users, items = batch.pairs(self.output(batch.rows))
        return alignment_and_uniformity(
            self.kernels, users, items, self.settings.gamma, self.settings.uniformity_rows
        )
