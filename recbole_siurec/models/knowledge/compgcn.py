"""CompGCN as a recommender: a graph convolution whose messages compose entities with relations."""

from typing import TypeAlias, cast

import torch
from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset
from torch import Tensor, nn
from torch.nn.functional import normalize
from typing_extensions import override

from recbole_siurec.base.triples import TripleRecommender, xavier_table
from recbole_siurec.kernels.relations import RelationGraph
from recbole_siurec.models.knowledge.settings import CompGCNSettings

# Batch norm's output has unit variance; in a residual sum it must not drown the entity's own row.
_RESIDUAL_SCALE = 0.01


class _LayerWeights(nn.Module):
    """One layer's W for out, in and loop edges (`directions`), its W_rel and its batch norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        directions = [xavier_table(width, width).detach() for _ in range(3)]
        self.directions = nn.Parameter(torch.stack(directions))
        self.relation = xavier_table(width, width)
        self.norm = nn.BatchNorm1d(width)


class CompGCN(TripleRecommender):
    """CompGCN (Vashishth et al., ICLR 2020), under the loss of `TripleRecommender`.

    The edges are each triple, its reverse under an inverse relation, and a self-loop with a
    relation of its own. Each of those relations starts as a mix of `num_bases` unit vectors. With
    n a node's in-degree, a layer computes

        x_v ← ReLU(dropout(BatchNorm(Σ_{(u, r) → v} W_direction φ(x_u, z_r) / √(n_u n_v))))
        z_r ← ReLU(W_rel z_r)

    With `residual`, which is this project's addition, the last layer has no ReLU on x, and the
    entity's row of the table is added to it.

    `TripleRecommender` describes the files that it needs. `interaction_layers` is an addition too,
    and `--recipe=slides` has the settings of that loss's source. With `kg_weight: 0` the layers
    still propagate over the triples.
    """

    Settings: TypeAlias = CompGCNSettings
    settings: CompGCNSettings
    search_space = """
        alpha choice [0.5, 1, 2]
        margin choice [0.5, 1, 2]
        reg_weight choice [0.01, 0.03, 0.1]
    """
    tables_per_layer = 10
    squares_per_layer = 20

    def __init__(self, config: Config, dataset: KnowledgeBasedDataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.operator = settings.comp_op
        fields = (self.HEAD_ENTITY_ID, self.RELATION_ID, self.TAIL_ENTITY_ID)
        heads, relations, tails = (dataset.kg_feat[field].numpy() - 1 for field in fields)
        self.relation_graph = RelationGraph(
            heads, relations, tails, self.n_entities - 1, self.n_triple_relations
        )
        # Standard normal, as in the source: small logits would start all relations alike.
        self.bases = nn.Parameter(torch.randn(settings.num_bases, settings.embedding_size))
        n_edge_relations = 2 * self.n_triple_relations + 1
        self.mixtures = nn.Parameter(torch.randn(n_edge_relations, settings.num_bases))
        layers = [_LayerWeights(settings.embedding_size) for _ in range(settings.n_layers)]
        if settings.residual:
            nn.init.constant_(layers[-1].norm.weight, _RESIDUAL_SCALE)
        # A ModuleList forgets the type of its members.
        self.layers = cast(list[_LayerWeights], nn.ModuleList(layers))

    @override
    def encode_graph(self) -> tuple[Tensor, Tensor]:
        kernels = self.kernels
        settings = self.settings
        x: Tensor = self.entity_table
        z = self.mixtures.softmax(dim=1) @ normalize(self.bases)
        for layer in self.layers:
            x = kernels.relational_sums(self.relation_graph, x, z, layer.directions, self.operator)
            has_relu = not (settings.residual and layer is self.layers[-1])
            x = kernels.normalise_and_activate(x, layer.norm, settings.dropout, has_relu)
            z = (z @ layer.relation).relu()
        if settings.residual:
            x = x + self.entity_table
        return x, z
