"""DCCF: global intents, similarity-weighted edges, and contrasts between each layer's branches."""

from typing import ClassVar, NamedTuple, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from typing_extensions import override

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.scaling import ByDensity, PerPair
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.settings import DCCFSettings
from recbole_siurec.nn.intents import mix_intents
from recbole_siurec.nn.losses import contrast_views
from recbole_siurec.nn.propagation import layer_sum


class _Branches(NamedTuple):
    """The four branches of one layer, at the batch's rows."""

    plain: Tensor  # G
    intent: Tensor  # T
    weighted_by_plain: Tensor  # P
    weighted_by_intent: Tensor  # Q


class DCCF(GraphRecommender):
    """DCCF (Ren et al., SIGIR 2023).

    The columns of C are K intents; users and items each have their own. W(X) takes the mean over
    a node's neighbours, in which an edge weighs (1 + cos) / 2 of its ends' rows in X.

        Gˡ = Â Eˡ      Tˡ = softmax(Eˡ C) Cᵀ      Pˡ = W(Gˡ) Eˡ      Qˡ = W(Tˡ) Eˡ
        Eˡ⁺¹ = Eˡ + Gˡ + Tˡ + Pˡ + Qˡ             Z = E⁰ + … + Eᴸ

        loss = BPR(Z) + λ_cl Σ_l Σ_{V = T, P, Q} (NCE(Gˡ[U], Vˡ[U]) + NCE(Gˡ[I], Vˡ[I]))
               + λ SQ(E⁰[u], E⁰[i], E⁰[j]) + λ_C SQ(C)

    An empty `cl_weight` is scaled to the data, from 0.01 if it is sparse to 0.002 if it is dense.
    An empty `reg_weight` is 12 divided by the number of training pairs.

    The default `temperature` is the 0.2 of the authors' library SSLRec, where their own code has 1.

    Attributes:
        intents: The users' C and the items' C, shaped (2, width, n_intents).
    """

    Settings: TypeAlias = DCCFSettings
    settings: DCCFSettings
    scaled_defaults: ClassVar = {
        "cl_weight": ByDensity(sparse=0.01, dense=0.002),
        "reg_weight": PerPair(12.0),
    }
    search_space = """
        cl_weight choice [0.001, 0.01, 0.1, 1]
        temperature choice [0.1, 0.2, 0.5, 1]
        n_layers choice [2, 3]
    """
    tables_per_layer = 16
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.intents = nn.Parameter(torch.empty(2, self.table.shape[1], self.settings.n_intents))
        for side in self.intents.data:
            self.initialise(side)

    def _propagate(self, rows: Rows) -> tuple[list[Tensor], list[_Branches]]:
        """Return E⁰ … Eᴸ, and the branches of each step between them, all at `rows`."""
        kernels = self.kernels
        x: Tensor = self.table
        layers = []
        branches = []
        for _ in range(self.n_layers):
            # G + P is SIURec's layer, which has a kernel.
            g_plus_p, layer, p_at_rows = kernels.sub_interest_layer(self.graph, x, rows, False)
            t = mix_intents(x, self.n_users, self.intents)
            q = kernels.similarity_mean(self.graph, t, x)
            g_plus_p_at_rows = g_plus_p.index_select(0, rows.nodes)
            t_at_rows = t.index_select(0, rows.nodes)
            q_at_rows = q.index_select(0, rows.nodes)
            layers.append(layer)
            branches.append(
                _Branches(g_plus_p_at_rows - p_at_rows, t_at_rows, p_at_rows, q_at_rows)
            )
            x = x + g_plus_p + t + q
        return [*layers, x.index_select(0, rows.nodes)], branches

    @override
    def layers(self, rows: Rows) -> list[Tensor]:
        layers, _ = self._propagate(rows)
        return layers

    @override
    def output(self, rows: Rows) -> Tensor:
        return layer_sum(self.layers(rows))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        kernels = self.kernels
        settings = self.settings
        batch = self.batch(interaction)
        layers, branches = self._propagate(batch.rows)
        id_groups = batch.distinct_ids(settings.contrast_rows)
        contrasts = [
            contrast_views(kernels, step.plain, view, id_groups, settings.temperature)
            for step in branches
            for view in (step.intent, step.weighted_by_plain, step.weighted_by_intent)
        ]
        bpr = kernels.bpr(layer_sum(layers), *batch.triples)
        squares = kernels.row_square_sum(layers[0], batch.all_ids)
        table_l2 = settings.reg_weight * self.n_ranks * squares
        intent_l2 = settings.intent_reg_weight * self.intents.square().sum()
        return {
            "bpr": bpr,
            "contrast": settings.cl_weight * torch.stack(contrasts).sum(),
            "l2": table_l2 + intent_l2,
        }
