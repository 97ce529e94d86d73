"""CompGCN (Vashishth et al., ICLR 2020) as a recommender."""

from typing import Any, TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset
from torch import Tensor, nn
from torch.nn.functional import normalize

from recbole_siurec.base.triples import TripleRecommender, xavier_table
from recbole_siurec.kernels.relations import RelationGraph
from recbole_siurec.models.knowledge.settings import CompGCNSettings

# Batch norm's output has unit variance; in a residual sum it must not drown the entity's own row.
_RESIDUAL_SCALE = 0.01


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(
            torch.stack([xavier_table(width, width) for _ in range(3)]).detach()
        )
        self.relation = xavier_table(width, width)
        self.norm = nn.BatchNorm1d(width)


class CompGCN(TripleRecommender):
    Settings: TypeAlias = CompGCNSettings
    settings: CompGCNSettings
    search_space = """
        alpha choice [0.5, 1, 2]
        margin choice [0.5, 1, 2]
        reg_weight choice [0.01, 0.03, 0.1]
    """
    tables_per_layer = 10
    squares_per_layer = 20

    layers: Any  # a ModuleList forgets the type of its members

    def __init__(self, config: Config, dataset: KnowledgeBasedDataset) -> None:
        super().__init__(config, dataset)
        width = self.settings.embedding_size
        self.operator = self.settings.comp_op
        fields = (self.HEAD_ENTITY_ID, self.RELATION_ID, self.TAIL_ENTITY_ID)
        heads, relations, tails = (dataset.kg_feat[field].numpy() - 1 for field in fields)
        self.relation_graph = RelationGraph(
            heads, relations, tails, self.n_entities - 1, self.n_triple_relations
        )
        # Standard normal, as in the source: small logits would start all relations alike.
        self.bases = nn.Parameter(torch.randn(self.settings.num_bases, width))
        self.mixtures = nn.Parameter(torch.randn(2 * self.n_triple_relations + 1, len(self.bases)))
        self.layers = nn.ModuleList(_Layer(width) for _ in range(self.settings.n_layers))
        if self.settings.residual:
            nn.init.constant_(self.layers[-1].norm.weight, _RESIDUAL_SCALE)

    def encode_graph(self) -> tuple[Tensor, Tensor]:
        x: Tensor = self.entity_table
        z = self.mixtures.softmax(dim=1) @ normalize(self.bases)
        for layer in self.layers:
            x = self.kernels.relational_sums(
                self.relation_graph, x, z, layer.directions, self.operator
            )
            rectify = not (self.settings.residual and layer is self.layers[-1])
            x = self.kernels.normalise_and_activate(x, layer.norm, self.settings.dropout, rectify)
            z = (z @ layer.relation).relu()
        return x + self.entity_table if self.settings.residual else x, z
