"""DirectAU (Wang et al., KDD 2022): alignment and uniformity, with no negatives."""

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.base import GraphRecommender
from recbole_siurec.nn.losses import alignment
from recbole_siurec.nn.propagation import layer_mean, linear_layers


class DirectAU(GraphRecommender):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.gamma: float = config["gamma"]
        self.uniformity_rows: int | None = config["uniformity_rows"]

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(linear_layers(self.kernels, self.graph, self.table, rows, self.n_layers))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch, uniformity = self.batch(interaction), self.kernels.uniformity
        output = self.output(batch.rows)
        users, items = output.index_select(0, batch.users), output.index_select(0, batch.positives)
        spread = uniformity(users[: self.uniformity_rows]) + uniformity(
            items[: self.uniformity_rows]
        )
        return {"alignment": alignment(users, items), "uniformity": self.gamma / 2 * spread}
