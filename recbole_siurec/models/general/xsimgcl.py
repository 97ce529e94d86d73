"""XSimGCL (Yu et al., TKDE 2023): one noisy pass, whose output is contrasted with one layer."""

from typing import TypeAlias

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import XSimGCLSettings
from recbole_siurec.models.general.simgcl import SimGCL
from recbole_siurec.nn.propagation import layer_mean


class XSimGCL(SimGCL):
    Settings: TypeAlias = XSimGCLSettings
    settings: XSimGCLSettings
    search_space = """
        cl_weight choice [0.02, 0.05, 0.1, 0.2, 0.5]
        noise choice [0.05, 0.1, 0.2]
        temperature choice [0.15, 0.2]
        contrast_layer choice [1, 2]
    """
    tables_per_layer = 2

    def two_views(self, rows: Rows) -> tuple[Tensor, Tensor]:
        layers = self.noisy_layers(rows)
        return layer_mean(layers[1:]), layers[self.settings.contrast_layer]

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        output, layer = self.two_views(batch.rows)
        return self.terms_of(batch, output, output, layer)
