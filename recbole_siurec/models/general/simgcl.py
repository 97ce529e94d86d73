"""SimGCL (Yu et al., SIGIR 2022): a contrast between two passes with noise on every layer."""

from functools import partial

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.base import Batch, GraphRecommender
from recbole_siurec.nn.augmentation import with_noise
from recbole_siurec.nn.losses import norm_sum, side_contrast
from recbole_siurec.nn.propagation import layer_mean, layers_on


class SimGCL(GraphRecommender):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.reg_weight: float = config["reg_weight"]
        self.noise: float = config["noise"]
        self.cl_weight: float = config["cl_weight"]
        self.temperature: float = config["temperature"]
        self.contrast_rows: int | None = config["contrast_rows"]

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows)[1:])

    def noisy_layers(self, rows: Rows) -> list[Tensor]:
        perturb = partial(with_noise, length=self.noise)
        return layers_on(self.kernels, [self.graph] * self.n_layers, self.table, rows, perturb)

    def terms_of(self, batch: Batch, output: Tensor, *views: Tensor) -> dict[str, Tensor]:
        kernels, sides = self.kernels, batch.distinct(self.contrast_rows)
        norms = norm_sum(kernels, output, batch.users, batch.positives)
        return {
            "bpr": kernels.bpr(output, batch.users, batch.positives, batch.negatives),
            "contrast": self.cl_weight * side_contrast(kernels, views, sides, self.temperature),
            "l2": self.reg_weight / len(batch.users) * norms,
        }

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        views = (layer_mean(self.noisy_layers(batch.rows)[1:]) for _ in range(2))
        return self.terms_of(batch, self.output(batch.rows), *views)
