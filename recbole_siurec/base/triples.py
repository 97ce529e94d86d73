"""Models that also learn from a knowledge graph: their tables, their scores and their one loss."""

from typing import TypeAlias

import torch
from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import KnowledgeRecommender
from torch import Tensor, nn
from torch.nn.functional import softplus
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.settings import TripleSettings
from recbole_siurec.base.vectors import VectorRecommender
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.kernels.composition import compose
from recbole_siurec.kernels.graph import Graph, Rows
from recbole_siurec.nn.cold_item_vectors import ColdItemVectors
from recbole_siurec.nn.propagation import layer_mean, linear_layers


def xavier_table(n_rows: int, width: int) -> nn.Parameter:
    """Return a parameter shaped (n_rows, width), with Xavier-normal start values."""
    return nn.Parameter(nn.init.xavier_normal_(torch.empty(n_rows, width)))


class TripleRecommender(VectorRecommender, KnowledgeRecommender):
    """A model that learns from interactions and from a knowledge graph's triples, in one loss.

    After A. Ricchiuti, "Unified Loss Optimization for Multi-Relational Recommendation":

        f(h, r, t) = ‖φ(h, r) − t‖
        loss = kg_weight · mean max(0, margin + f(h, r, t) − f(h, r, t⁻))
               + alpha · BPR + reg_weight · Ω

    t⁻ is a random tail. Ω is the sum of squares of the user, entity and relation vectors, divided
    by the number of entities. A subclass supplies `encode_graph` and `operator`.

    Items are the first entities. The tables have no padding row, so RecBole's id n is row n - 1.

    Each step takes a batch of interactions and a batch of triples, and the three terms are logged
    as `kg`, `bpr` and `l2`.

    The graph comes from two files beside the interactions: `NAME.kg` with head, relation and tail,
    and `NAME.link` with item and entity. `--catalog` gives a graph too, alone or beside these.

    - An item without a link keeps its interactions and gets an entity of its own, unless
      `keep_unlinked_items` is false.
    - A linked item without interactions is ranked and served, unless `add_linked_items` is false.
    - A duplicate row, or one with a blank cell, is dropped with a warning. A self-loop is kept with
      a warning.
    - It is an error if a file is missing, if no link matches, or if the links of the items with
      interactions are not one to one.

    Attributes:
        operator: The name of φ: `sub`, `add`, `mult` or `ccorr`.
        user_table: The learned user vectors, shaped (n_users - 1, width).
        entity_table: The learned entity vectors, shaped (n_entities - 1, width).
        cold_items: Supplies the vectors of linked items that have no training pair.
        graph: The graph of the training pairs, if `interaction_layers` is above 0.
        n_triple_relations: The number of relations that occur in triples.
    """

    Settings: TypeAlias = TripleSettings
    settings: TripleSettings
    abilities = Abilities(has_vectors=True, needs_knowledge_graph=True)

    operator: str

    def __init__(self, config: Config, dataset: KnowledgeBasedDataset) -> None:
        """Draw the tables' start values, and build the graph of the training pairs.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split, with its triples.
        """
        super().__init__(config, dataset)
        width = self.settings.embedding_size
        self.n_triple_relations = self.n_relations - 2  # without padding and [UI-Relation]
        self.user_table = xavier_table(self.n_users - 1, width)
        self.entity_table = xavier_table(self.n_entities - 1, width)
        pairs = dataset.inter_feat
        self.cold_items = ColdItemVectors(
            heads=dataset.kg_feat[self.HEAD_ENTITY_ID].numpy(),
            tails=dataset.kg_feat[self.TAIL_ENTITY_ID].numpy(),
            trained_items=pairs[self.ITEM_ID].numpy(),
            n_items=self.n_items,
            n_entities=self.n_entities,
        )
        if self.settings.interaction_layers:
            shape = (self.n_users - 1, self.n_items - 1)
            self.graph = Graph(pair_matrix(pairs[self.USER_ID] - 1, pairs[self.ITEM_ID] - 1, shape))

    def encode_graph(self) -> tuple[Tensor, Tensor]:
        """Compute the vectors of all entities and of all relations.

        Returns:
            The entities' table, shaped (n_entities - 1, width), and the relations' table, whose
            first `n_triple_relations` rows are those of the triples' relations.
        """
        raise NotImplementedError

    def _propagate_interactions(self, items: Tensor) -> Tensor:
        """Return users above `items`, averaged over the interaction layers if there are any."""
        table = torch.cat([self.user_table, items])
        n_layers = self.settings.interaction_layers
        if not n_layers:
            return table
        rows = Rows.everything(table)
        return layer_mean(linear_layers(self.kernels, self.graph, table, rows, n_layers))

    @override
    def encode(self) -> tuple[Tensor, Tensor]:
        entities, _ = self.encode_graph()
        nodes = self._propagate_interactions(entities[: self.n_items - 1])
        users, items = nodes.split([self.n_users - 1, self.n_items - 1])
        padding = nodes.new_zeros(1, nodes.shape[1])
        return torch.cat([padding, users]), self.cold_items.fill_in(torch.cat([padding, items]))

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        settings = self.settings
        entities, relations = self.encode_graph()
        entities, squares = self.kernels.with_square_sum(entities)
        squares = squares + self.user_table.square().sum() + relations.square().sum()

        heads, tails, corrupt_tails, items = self._gather_entities(entities, interaction)
        batch_relations = relations.index_select(0, interaction[self.RELATION_ID] - 1)
        predicted_tails = compose(self.operator, heads, batch_relations)

        nodes = self._propagate_interactions(items)
        item_offset = self.n_users - 2  # the two padding rows that the tables lack
        users = nodes.index_select(0, interaction[self.USER_ID] - 1)
        positives = nodes.index_select(0, interaction[self.ITEM_ID] + item_offset)
        negatives = nodes.index_select(0, interaction[self.NEG_ITEM_ID] + item_offset)

        true_distances = (predicted_tails - tails).norm(dim=1)
        corrupt_distances = (predicted_tails - corrupt_tails).norm(dim=1)
        positive_scores = (users * positives).sum(1)
        negative_scores = (users * negatives).sum(1)
        violations = (settings.margin + true_distances - corrupt_distances).relu()
        return {
            "kg": settings.kg_weight * violations.mean(),
            "bpr": settings.alpha * softplus(negative_scores - positive_scores).mean(),
            "l2": settings.reg_weight * (squares / len(entities)),
        }

    def _gather_entities(self, entities: Tensor, interaction: Interaction) -> tuple[Tensor, ...]:
        """Return the vectors of the batch's heads, tails and corrupt tails, and of all items."""
        indices = [
            interaction[self.HEAD_ENTITY_ID] - 1,
            interaction[self.TAIL_ENTITY_ID] - 1,
            interaction[self.NEG_TAIL_ENTITY_ID] - 1,
            torch.arange(self.n_items - 1, device=entities.device),
        ]
        # One gather makes one table-sized gradient.
        return entities.index_select(0, torch.cat(indices)).split([len(ids) for ids in indices])
