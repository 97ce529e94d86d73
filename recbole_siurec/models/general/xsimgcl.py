"""XSimGCL (Yu et al., TKDE 2023): one noisy pass, whose output is contrasted with one layer."""

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.simgcl import SimGCL
from recbole_siurec.nn.propagation import layer_mean


class XSimGCL(SimGCL):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.contrast_layer: int = config["contrast_layer"]

    def two_views(self, rows: Rows) -> tuple[Tensor, Tensor]:
        layers = self.noisy_layers(rows)
        return layer_mean(layers[1:]), layers[self.contrast_layer]

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        output, layer = self.two_views(batch.rows)
        return self.terms_of(batch, output, output, layer)
