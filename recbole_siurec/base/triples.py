"""What TransE and CompGCN share: the user table, the scores and the one loss."""

from typing import TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import KnowledgeRecommender
from torch import Tensor, nn

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.recommender import VectorRecommender
from recbole_siurec.base.settings import TripleSettings
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.kernels.composition import compose
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.nn.cold_item_vectors import Kin
from recbole_siurec.nn.losses import knowledge_loss
from recbole_siurec.nn.propagation import layer_mean, linear_layers


def xavier_table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_normal_(torch.empty(rows, width)))


class TripleRecommender(VectorRecommender, KnowledgeRecommender):
    """Items are the first entities. There is no padding row, so RecBole's id n is row n - 1."""

    Settings: TypeAlias = TripleSettings
    settings: TripleSettings
    abilities = Abilities(has_vectors=True, needs_knowledge_graph=True)

    operator: str

    def __init__(self, config: Config, dataset: KnowledgeBasedDataset) -> None:
        super().__init__(config, dataset)
        self.loss_weights: dict[str, float] = {
            key: getattr(self.settings, key)
            for key in ("margin", "alpha", "reg_weight", "kg_weight")
        }
        self.n_triple_relations = self.n_relations - 2  # without padding and [UI-Relation]
        self.user_table = xavier_table(self.n_users - 1, self.settings.embedding_size)
        self.entity_table = xavier_table(self.n_entities - 1, self.settings.embedding_size)
        ends = [dataset.kg_feat[x].numpy() for x in (self.HEAD_ENTITY_ID, self.TAIL_ENTITY_ID)]
        trained = dataset.inter_feat[self.ITEM_ID].numpy()
        self.kin = Kin(ends[0], ends[1], trained, self.n_items, self.n_entities)
        if self.settings.interaction_layers:
            users, items = (dataset.inter_feat[field] - 1 for field in (self.USER_ID, self.ITEM_ID))
            self.graph = Graph(pair_matrix(users, items, (self.n_users - 1, self.n_items - 1)))

    def encode_graph(self) -> tuple[Tensor, Tensor]:
        """The vectors of all entities and of all relations."""
        raise NotImplementedError

    def _nodes(self, items: Tensor) -> Tensor:
        """Users above items, averaged over the interaction graph's layers if there are any."""
        table = torch.cat([self.user_table, items])
        if not self.settings.interaction_layers:
            return table
        rows = Rows.everything(table)
        return layer_mean(
            linear_layers(self.kernels, self.graph, table, rows, self.settings.interaction_layers)
        )

    def encode(self) -> tuple[Tensor, Tensor]:
        nodes = self._nodes(self.encode_graph()[0][: self.n_items - 1])
        users, items = nodes.split([self.n_users - 1, self.n_items - 1])
        padding = nodes.new_zeros(1, nodes.shape[1])
        return torch.cat([padding, users]), self.kin.filled(torch.cat([padding, items]))

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        entities, relations = self.encode_graph()
        entities, squares = self.kernels.with_square_sum(entities)
        squares = squares + self.user_table.square().sum() + relations.square().sum()
        ends = (self.HEAD_ENTITY_ID, self.TAIL_ENTITY_ID, self.NEG_TAIL_ENTITY_ID)
        wanted = [interaction[field] - 1 for field in ends]
        wanted.append(torch.arange(self.n_items - 1, device=entities.device))
        # One gather makes one table-sized gradient.
        heads, tails, corrupt, items = entities.index_select(0, torch.cat(wanted)).split(
            list(map(len, wanted))
        )
        moved = compose(
            self.operator, heads, relations.index_select(0, interaction[self.RELATION_ID] - 1)
        )

        nodes = self._nodes(items)
        users = nodes.index_select(0, interaction[self.USER_ID] - 1)
        positives, negatives = (
            nodes.index_select(0, interaction[field] + self.n_users - 2)
            for field in (self.ITEM_ID, self.NEG_ITEM_ID)
        )
        return knowledge_loss(
            true_distances=(moved - tails).norm(dim=1),
            corrupt_distances=(moved - corrupt).norm(dim=1),
            positive_scores=(users * positives).sum(1),
            negative_scores=(users * negatives).sum(1),
            mean_squares=squares / len(entities),
            **self.loss_weights,
        )
