"""XSimGCL: one noisy pass, whose output is contrasted with one of its layers."""

from typing import ClassVar, TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import XSimGCLSettings
from recbole_siurec.models.general.simgcl import SimGCL
from recbole_siurec.nn.propagation import layer_mean


class XSimGCL(SimGCL):
    """XSimGCL (Yu et al., IEEE TKDE 2023).

    With Z̃ the output of one of SimGCL's noisy passes, and V that pass's layer l*:

        loss = BPR(Z̃) + λ_cl (NCE(Z̃[U], V[U]) + NCE(Z̃[I], V[I])) + λ FRO(Z̃[u], Z̃[i]) / B

    Scores come from the output without noise.

    An empty `cl_weight` is scaled to the data, from 0.2 if it is sparse to 0.005 if it is dense.

    The L2 term is that of the authors' code: unsquared norms of propagated rows. That the paper
    sums its losses is unverified.
    """

    Settings: TypeAlias = XSimGCLSettings
    settings: XSimGCLSettings
    scaled_defaults: ClassVar = {"cl_weight": ByDensity(sparse=0.2, dense=0.005)}
    search_space = """
        cl_weight choice [0.02, 0.05, 0.1, 0.2, 0.5]
        noise choice [0.05, 0.1, 0.2]
        temperature choice [0.15, 0.2]
        contrast_layer choice [1, 2]
    """
    tables_per_layer = 2

    def two_views(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """Return Z̃ and V at `rows`, from one noisy pass."""
        layers = self.noisy_layers(rows)
        return layer_mean(layers[1:]), layers[self.settings.contrast_layer]

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        output, layer = self.two_views(batch.rows)
        return self.contrastive_terms(batch, output, first_view=output, second_view=layer)
