"""GraphAU (Yang et al., CIKM 2023): matrix factorisation, aligned across several hops."""

from typing import TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.directau import DirectAU
from recbole_siurec.models.general.settings import GraphAUSettings
from recbole_siurec.nn.losses import align_and_spread, alignment


class GraphAU(DirectAU):
    Settings: TypeAlias = GraphAUSettings
    settings: GraphAUSettings
    search_space = """
        n_layers choice [1, 2, 3]
        hop_weight choice [0.5, 1, 1.4]
        gamma choice [0.2, 0.4, 1, 1.7, 3]
    """

    def initialise(self, side: Tensor) -> None:
        nn.init.normal_(side)

    def output(self, rows: Rows) -> Tensor:
        return self.table.index_select(0, rows.nodes)

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, kernels = self.batch(interaction), self.kernels
        layers = self.layers(batch.rows)
        (users, items), *hops = map(batch.pairs, layers)
        terms = align_and_spread(
            kernels, users, items, self.settings.gamma, self.settings.uniformity_rows
        )
        across = sum(
            self.settings.hop_weight**hop
            * (alignment(users, far_items) + alignment(far_users, items))
            / 2
            for hop, (far_users, far_items) in enumerate(hops, 1)
        )
        return terms | {"alignment": (terms["alignment"] + across) / len(layers)}
