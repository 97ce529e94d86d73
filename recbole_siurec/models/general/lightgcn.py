"""LightGCN (He et al., SIGIR 2020)."""

from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.config.fields import Weight
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.base import GraphRecommender
from recbole_siurec.nn.propagation import layer_mean


class LightGCN(GraphRecommender):
    class Settings(GraphRecommender.Settings):
        reg_weight: Weight

    settings: Settings
    search_space = """
        n_layers choice [1, 2, 3, 4]
        reg_weight choice [1e-5, 1e-4, 1e-3]
    """

    def initialise(self, side: Tensor) -> None:
        nn.init.normal_(side, std=0.1)

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        bpr, squares = self.kernels.mean_bpr(
            self.layers(batch.rows), batch.users, batch.positives, batch.negatives
        )
        return {"bpr": bpr, "l2": self.settings.reg_weight / (2 * len(batch.users)) * squares}
