"""GraphAU: matrix factorisation whose vectors are aligned across several hops."""

from typing import ClassVar, TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.base.scaling import UniformityWeight
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.directau import DirectAU
from recbole_siurec.models.general.settings import GraphAUSettings
from recbole_siurec.nn.losses import alignment, alignment_and_uniformity


class GraphAU(DirectAU):
    """GraphAU (Yang et al., CIKM 2023).

    Z is the table E⁰, so the graph appears only in the loss:

        a_l  = (AL(E⁰[u], Eˡ[i]) + AL(Eˡ[u], E⁰[i])) / 2
        loss = Σ_{l = 0 … L} αˡ a_l / (L + 1) + γ (UN(E⁰[u]) + UN(E⁰[i])) / 2

    An empty `gamma` is scaled to the data, from 0.8 if it is sparse to 0.62·s if it is dense.
    `GraphRecommender` defines s.

    - `n_layers` counts hops. The default is one, as in the authors' commands for Beauty and
      Gowalla, where their code's default is three.
    - Those commands never pass their α to the model, so the default `hop_weight` is the code's 1.4.
    - Unlike in the code, all interactions count, and early stopping follows the ranking metric.
    - That the paper does not average its terms is unverified.
    """

    Settings: TypeAlias = GraphAUSettings
    settings: GraphAUSettings
    scaled_defaults: ClassVar = {"gamma": UniformityWeight(sparse=0.8, dense=0.62)}
    search_space = """
        n_layers choice [1, 2, 3]
        hop_weight choice [0.5, 1, 1.4]
        gamma choice [0.2, 0.4, 1, 1.7, 3]
    """

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.normal_(side)

    @override
    def output(self, rows: Rows) -> Tensor:
        return self.table.index_select(0, rows.nodes)

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        settings = self.settings
        batch = self.batch(interaction)
        layer_pairs = [batch.pairs(layer) for layer in self.layers(batch.rows)]
        users, items = layer_pairs[0]
        terms = alignment_and_uniformity(
            self.kernels, users, items, settings.gamma, settings.uniformity_rows
        )
        hop_terms = []
        for hop, (far_users, far_items) in enumerate(layer_pairs[1:], 1):
            both_ways = alignment(users, far_items) + alignment(far_users, items)
            hop_terms.append(settings.hop_weight**hop * both_ways / 2)
        terms["alignment"] = (terms["alignment"] + sum(hop_terms)) / len(layer_pairs)
        return terms
