"""BIGCF: intents scale a noise on LightGCN's output, and users are contrasted with items."""

from typing import ClassVar, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import ByDensity
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import BIGCFSettings
from recbole_siurec.nn.intents import mix_intents
from recbole_siurec.nn.losses import floored_info_nce, self_contrast
from recbole_siurec.nn.propagation import layer_sum


class BIGCF(GraphRecommender):
    """BIGCF (Zhang, Sang and Zhang, SIGIR 2024), in its authors' later version.

    The columns of C are K intents; users and items each have their own. N is standard normal.

        H = E¹ + … + Eᴸ        T = softmax(H C) Cᵀ        Z̃ = H + T ⊙ N
        W(X) = NCE(X[u], X[u]) + NCE(X[i], X[i])

        loss = BPR(Z̃) + λ_cl (NCE(Z̃[u], Z̃[i]) + W(Z̃) + W(T))
               + λ SQ(E⁰[u], E⁰[i], E⁰[j]) / 2B + λ_C SQ(C) / (2 · width)

    An empty `cl_weight` is scaled to the data, from 0.4 if it is sparse to 0.005 if it is dense.

    - The later version trains whole epochs, and leaves the table out of H. `pools_table` puts it
      back.
    - NCE(Z̃[u], Z̃[i]) adds `probability_floor` to each probability inside its logarithm, as the
      authors do. W leaves that constant out, since its probabilities are at least 1 /
      `contrast_rows`.
    - Scores come from H, whereas the authors' code keeps the noise at test time.

    Attributes:
        intents: The users' C and the items' C, shaped (2, width, n_intents).
    """

    Settings: TypeAlias = BIGCFSettings
    settings: BIGCFSettings
    scaled_defaults: ClassVar = {"cl_weight": ByDensity(sparse=0.4, dense=0.005)}
    search_space = """
        cl_weight choice [0.1, 0.2, 0.4, 0.8]
        n_layers choice [2, 3]
        pools_table choice [false, true]
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.intents = nn.Parameter(torch.empty(2, self.table.shape[1], self.settings.n_intents))
        for side in self.intents.data:
            self.initialise(side)

    def _pool(self, layers: list[Tensor]) -> Tensor:
        return layer_sum(layers if self.settings.pools_table else layers[1:])

    @override
    def output(self, rows: Rows) -> Tensor:
        return self._pool(self.layers(rows))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        layers = self.layers(batch.rows)
        means = self._pool(layers)
        # The batch's rows are in the table's order, so its users come first.
        n_user_rows = self.n_users if batch.keeps_shapes else int(batch.users.max()) + 1
        deviations = mix_intents(means, n_user_rows, self.intents)
        samples = means.addcmul(deviations, torch.randn_like(deviations), value=settings.noise)

        sample_pairs = batch.pairs(samples, settings.contrast_rows)
        deviation_pairs = batch.pairs(deviations, settings.contrast_rows)
        user_to_item = floored_info_nce(
            kernels, *sample_pairs, settings.temperature, settings.probability_floor
        )
        repulsion = self_contrast(kernels, (*sample_pairs, *deviation_pairs), settings.temperature)

        squares = kernels.row_square_sum(layers[0], batch.all_ids)
        table_l2 = settings.reg_weight / (2 * batch.size) * squares
        intent_l2 = settings.intent_reg_weight / (2 * means.shape[1]) * self.intents.square().sum()
        return {
            "bpr": kernels.bpr(samples, *batch.triples),
            "contrast": settings.cl_weight * (user_to_item + repulsion),
            "l2": table_l2 + intent_l2,
        }
