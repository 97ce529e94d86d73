"""SimGCL (Yu et al., SIGIR 2022): a contrast between two passes with noise on every layer."""

from typing import TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.base.recommender import Batch, GraphRecommender
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import SimGCLSettings
from recbole_siurec.nn.losses import norm_sum, side_contrast
from recbole_siurec.nn.propagation import layer_mean


class SimGCL(GraphRecommender):
    Settings: TypeAlias = SimGCLSettings
    settings: SimGCLSettings
    search_space = """
        cl_weight choice [0.02, 0.05, 0.2, 0.5, 1, 2]
        noise choice [0.05, 0.1, 0.2]
        n_layers choice [2, 3]
    """
    tables_per_layer = 5

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows)[1:])

    def noisy_layers(self, rows: Rows) -> list[Tensor]:
        graphs = [self.graph] * self.n_layers
        return self.kernels.linear_layers(graphs, self.table, rows, self.settings.noise)

    def terms_of(self, batch: Batch, output: Tensor, *views: Tensor) -> dict[str, Tensor]:
        kernels, sides = self.kernels, batch.distinct(self.settings.contrast_rows)
        norms = norm_sum(kernels, output, batch.users, batch.positives)
        return {
            "bpr": kernels.bpr(output, batch.users, batch.positives, batch.negatives),
            "contrast": self.settings.cl_weight
            * side_contrast(kernels, views, sides, self.settings.temperature),
            "l2": self.settings.reg_weight / len(batch.users) * norms,
        }

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        views = (layer_mean(self.noisy_layers(batch.rows)[1:]) for _ in range(2))
        return self.terms_of(batch, self.output(batch.rows), *views)
