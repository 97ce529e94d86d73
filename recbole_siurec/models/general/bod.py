"""BOD (Wang et al., KDD 2023): a generator weights the pairs, and learns by matching gradients."""

from typing import TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import softplus

from recbole_siurec.base.recommender import GraphRecommender
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.functional import unit_rows
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import BODSettings
from recbole_siurec.nn.propagation import layer_mean, linear_layers

_HIDDEN = 64


class BOD(GraphRecommender):
    Settings: TypeAlias = BODSettings
    settings: BODSettings
    search_space = """
        uniformity_weight choice [0.1, 0.2, 0.5, 1, 2, 5]
        bpr_weight choice [0.1, 1]
    """
    trainer = "recbole_siurec.models.general.alternating:BODTrainer"
    needs_trainer = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.term_weights = {
            name: getattr(self.settings, f"{name}_weight")
            for name in ("bpr", "alignment", "uniformity")
        }
        self.as_coded: bool = self.settings.pair_weights == "code"
        self.generator = nn.Sequential(
            nn.Linear(2 * self.table.shape[1], _HIDDEN), nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, 1), nn.Sigmoid(),
        )  # fmt: skip

    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    def _weight(self, users: Tensor, items: Tensor) -> Tensor:
        return self.generator(torch.cat([users, items], dim=1))[:, 0]

    def _weighted_bpr(self, u: Tensor, i: Tensor, j: Tensor, up: Tensor, down: Tensor) -> Tensor:
        if self.as_coded:  # every pair meets every weight
            up, down = (
                up[: self.settings.uniformity_rows, None],
                down[: self.settings.uniformity_rows, None],
            )
        return softplus(down * (u * j).sum(1) - up * (u * i).sum(1)).mean()

    def _weighted_alignment(self, u: Tensor, i: Tensor, weights: Tensor) -> Tensor:
        distances = (unit_rows(u) - unit_rows(i)).square().sum(1)
        return (distances * (weights.mean() if self.as_coded else weights)).mean()

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        batch = self.batch(interaction)
        u, i, j = self.output(batch.rows).index_select(0, batch.everything).chunk(3)
        with torch.no_grad():
            up, down = self._weight(u, i), self._weight(u, j)
        spreads = [
            self.kernels.uniformity(side[: self.settings.uniformity_rows]) for side in (u, i, j)
        ]
        terms = {
            "bpr": self._weighted_bpr(u, i, j, up, down),
            "alignment": self._weighted_alignment(u, i, up),
            "uniformity": (2 * spreads[0] + spreads[1] + spreads[2]) / 4,
        }
        return {name: self.term_weights[name] * term for name, term in terms.items()}

    def outer_loss(self, interaction: Interaction) -> Tensor:
        """How far the two losses' gradients disagree, column by column of each table."""
        # The fused layers can be differentiated only once.
        kernels = (
            choose("torch", self.table.device) if self.kernels.name == "numba" else self.kernels
        )
        batch = self.batch(interaction)
        layers = linear_layers(kernels, self.graph, self.table, batch.rows, self.n_layers)
        u, i, j = layer_mean(layers).index_select(0, batch.everything).chunk(3)
        up = self._weight(u, i)
        losses = (
            self._weighted_bpr(
                u, i, j, self._weight(u, u) if self.as_coded else up, self._weight(u, j)
            ),
            self._weighted_alignment(u, i, up),
        )
        gradients = (
            torch.autograd.grad(loss, self.table, create_graph=True)[0].split(
                [self.n_users, self.n_items]
            )
            for loss in losses
        )
        cosines = [
            (p * q).sum(0) / (p.norm(dim=0) * q.norm(dim=0) + 1e-6)
            for p, q in zip(*gradients, strict=True)
        ]
        return (1 - torch.cat(cosines)).sum()
