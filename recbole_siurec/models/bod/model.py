"""BOD: a generator weights the pairs, and learns by matching the gradients of two losses."""

from typing import ClassVar, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn.functional import softplus
from typing_extensions import override

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import UniformityWeight
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.functional import unit_rows
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.bod.settings import BODSettings
from recbole_siurec.nn.propagation import layer_mean, linear_layers

_GENERATOR_WIDTH = 64


class BOD(GraphRecommender):
    """BOD (Wang et al., KDD 2023).

    Z is LightGCN's. A small network g gives the weights w⁺ = g(z_u, z_i) and w⁻ = g(z_u, z_j),
    which lie between 0 and 1.

        WBPR  = mean softplus(w⁻ z_u · z_j − w⁺ z_u · z_i)
        WAL   = mean w⁺ ‖z̄_u − z̄_i‖²
        inner = λ_B WBPR + λ_A WAL + λ_U (2 UN(Z[u]) + UN(Z[i]) + UN(Z[j])) / 4
        outer = Σ_k (1 − cos(p_k, q_k))

    The table descends the inner loss, and g the outer one. There p_k and q_k are column k of the
    gradients of WBPR and of WAL, taken for the users' rows and for the items' rows apart.

    That is `pair_weights: intended`. The default follows the authors' code, where broadcasting
    makes every pair meet every weight, and where the outer WBPR takes w⁺ = g(z_u, z_u).

    The two parts train in turns, so a plain `Trainer` is refused. An empty `uniformity_weight` is
    scaled to the data, from 0.5 if it is sparse to 0.55·s if it is dense. `GraphRecommender`
    defines s.

    Attributes:
        generator: g. It plays no part in the scores.
    """

    Settings: TypeAlias = BODSettings
    settings: BODSettings
    scaled_defaults: ClassVar = {"uniformity_weight": UniformityWeight(sparse=0.5, dense=0.55)}
    search_space = """
        uniformity_weight choice [0.1, 0.2, 0.5, 1, 2, 5]
        bpr_weight choice [0.1, 1]
    """
    trainer = "recbole_siurec.models.bod.trainer:BODTrainer"
    needs_trainer = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self._follows_code = self.settings.pair_weights == "code"
        self.generator = nn.Sequential(
            nn.Linear(2 * self.table.shape[1], _GENERATOR_WIDTH),
            nn.ReLU(),
            nn.Linear(_GENERATOR_WIDTH, _GENERATOR_WIDTH),
            nn.Linear(_GENERATOR_WIDTH, 1),
            nn.Sigmoid(),
        )

    @override
    def initialise(self, side: Tensor) -> None:
        nn.init.xavier_uniform_(side)

    @override
    def output(self, rows: Rows) -> Tensor:
        return layer_mean(self.layers(rows))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        settings = self.settings
        batch = self.batch(interaction)
        z_u, z_i, z_j = self.output(batch.rows).index_select(0, batch.all_ids).chunk(3)
        with torch.no_grad():
            positive_weights = self._weigh(z_u, z_i)
            negative_weights = self._weigh(z_u, z_j)
        un_u, un_i, un_j = (
            self.kernels.uniformity(z[: settings.uniformity_rows]) for z in (z_u, z_i, z_j)
        )
        bpr = self._weighted_bpr(z_u, z_i, z_j, positive_weights, negative_weights)
        weighted_alignment = self._weighted_alignment(z_u, z_i, positive_weights)
        uniformity = (2 * un_u + un_i + un_j) / 4
        return {
            "bpr": settings.bpr_weight * bpr,
            "alignment": settings.alignment_weight * weighted_alignment,
            "uniformity": settings.uniformity_weight * uniformity,
        }

    def outer_loss(self, interaction: Interaction) -> Tensor:
        """Return the generator's loss on a batch: how far the two losses' gradients disagree."""
        kernels = self.kernels
        if kernels.name == "numba":  # its fused layers can be differentiated only once
            kernels = choose("torch", self.table.device)
        batch = self.batch(interaction)
        layers = linear_layers(kernels, self.graph, self.table, batch.rows, self.n_layers)
        z_u, z_i, z_j = layer_mean(layers).index_select(0, batch.all_ids).chunk(3)

        positive_weights = self._weigh(z_u, z_i)
        bpr_weights = self._weigh(z_u, z_u) if self._follows_code else positive_weights
        bpr = self._weighted_bpr(z_u, z_i, z_j, bpr_weights, self._weigh(z_u, z_j))
        weighted_alignment = self._weighted_alignment(z_u, z_i, positive_weights)

        bpr_gradients = self._table_gradients(bpr)
        alignment_gradients = self._table_gradients(weighted_alignment)
        cosines = [
            (p * q).sum(0) / (p.norm(dim=0) * q.norm(dim=0) + 1e-6)
            for p, q in zip(bpr_gradients, alignment_gradients, strict=True)
        ]
        return (1 - torch.cat(cosines)).sum()

    def _table_gradients(self, loss: Tensor) -> tuple[Tensor, ...]:
        """Return a loss's differentiable gradient at the users' rows, and that at the items'."""
        (gradient,) = torch.autograd.grad(loss, self.table, create_graph=True)
        return gradient.split([self.n_users, self.n_items])

    def _weigh(self, users: Tensor, items: Tensor) -> Tensor:
        """Return g for each pair of vectors, shaped (pairs,)."""
        return self.generator(torch.cat([users, items], dim=1))[:, 0]

    def _weighted_bpr(
        self,
        z_u: Tensor,
        z_i: Tensor,
        z_j: Tensor,
        positive_weights: Tensor,
        negative_weights: Tensor,
    ) -> Tensor:
        if self._follows_code:  # as columns, the weights are broadcast against all pairs
            positive_weights = positive_weights[: self.settings.uniformity_rows, None]
            negative_weights = negative_weights[: self.settings.uniformity_rows, None]
        negative_scores = negative_weights * (z_u * z_j).sum(1)
        positive_scores = positive_weights * (z_u * z_i).sum(1)
        return softplus(negative_scores - positive_scores).mean()

    def _weighted_alignment(self, z_u: Tensor, z_i: Tensor, weights: Tensor) -> Tensor:
        distances = (unit_rows(z_u) - unit_rows(z_i)).square().sum(1)
        if self._follows_code:
            weights = weights.mean()
        return (distances * weights).mean()
