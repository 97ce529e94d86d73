"""TransE (Bordes et al., NIPS 2013) as a recommender: a relation is a translation."""

from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset
from torch import Tensor

from recbole_siurec.models.knowledge.base import TripleRecommender, xavier_table


class TransE(TripleRecommender):
    operator = "add"

    def __init__(self, config: Config, dataset: KnowledgeBasedDataset) -> None:
        super().__init__(config, dataset)
        self.relation_table = xavier_table(self.n_triple_relations, config["embedding_size"])

    def encode_graph(self) -> tuple[Tensor, Tensor]:
        return self.entity_table, self.relation_table
