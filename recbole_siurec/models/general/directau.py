"""DirectAU (Wang et al., KDD 2022): alignment and uniformity, with no negatives."""

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.base import GraphRecommender
from recbole_siurec.nn.losses import align_and_spread
from recbole_siurec.nn.propagation import layer_mean


class DirectAU(GraphRecommender):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.gamma: float = config["gamma"]
        self.uniformity_rows: int | None = config["uniformity_rows"]

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        users, items = batch.pairs(self.output(batch.rows))
        return align_and_spread(self.kernels, users, items, self.gamma, self.uniformity_rows)
