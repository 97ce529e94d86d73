"""SimGCL: a contrast between two passes with noise on every layer."""

from typing import ClassVar, TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.base.batch import Batch
from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import SimGCLSettings
from recbole_siurec.nn.losses import contrast_views, norm_sum
from recbole_siurec.nn.propagation import layer_mean


class SimGCL(GraphRecommender):
    """SimGCL (Yu et al., SIGIR 2022).

        Z    = (E¹ + … + Eᴸ) / L
        Z̃    = the same mean of Ẽˡ = noise(Â Ẽˡ⁻¹), drawn twice as Z′ and Z″
        loss = BPR(Z) + λ_cl (NCE(Z′[U], Z″[U]) + NCE(Z′[I], Z″[I])) + λ FRO(Z[u], Z[i]) / B

    An empty `cl_weight` is scaled to the data, from 0.5 if it is sparse to 0.005 if it is dense.

    The L2 term is that of the authors' code: unsquared norms of propagated rows. That the paper
    sums its losses is unverified. `temperature` is fixed in that code.
    """

    Settings: TypeAlias = SimGCLSettings
    settings: SimGCLSettings
    scaled_defaults: ClassVar = {"cl_weight": ByDensity(sparse=0.5, dense=0.005)}
    search_space = """
        cl_weight choice [0.02, 0.05, 0.2, 0.5, 1, 2]
        noise choice [0.05, 0.1, 0.2]
        n_layers choice [2, 3]
    """
    tables_per_layer = 5

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    @override
    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows)[1:])

    def noisy_layers(self, rows: Rows) -> list[Tensor]:
        """Return E⁰, Ẽ¹, …, Ẽᴸ at `rows`, with fresh noise."""
        graphs = [self.graph] * self.n_layers
        return self.kernels.linear_layers(graphs, self.table, rows, self.settings.noise)

    def noisy_output(self, rows: Rows) -> Tensor:
        """Return Z̃ at `rows`, with fresh noise."""
        return layer_mean(self.noisy_layers(rows)[1:])

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        output = self.output(batch.rows)
        first_view = self.noisy_output(batch.rows)
        second_view = self.noisy_output(batch.rows)
        return self.contrastive_terms(batch, output, first_view, second_view)

    def contrastive_terms(
        self, batch: Batch, output: Tensor, first_view: Tensor, second_view: Tensor
    ) -> dict[str, Tensor]:
        """Return the three terms of SimGCL's loss by name, for any output and any two views.

        Args:
            batch: The batch. The three tables hold a vector for each of its rows.
            output: The vectors that BPR and the L2 term look at.
            first_view: The contrast's queries.
            second_view: Their positives.
        """
        kernels = self.kernels
        settings = self.settings
        id_groups = batch.distinct_ids(settings.contrast_rows)
        norms = norm_sum(kernels, output, batch.users, batch.positives)
        bpr = kernels.bpr(output, *batch.triples)
        contrast = contrast_views(kernels, first_view, second_view, id_groups, settings.temperature)
        return {
            "bpr": bpr,
            "contrast": settings.cl_weight * contrast,
            "l2": settings.reg_weight / batch.size * norms,
        }
