"""TransE as a recommender: a relation is a translation."""

from typing import TypeAlias

from recbole.config import Config
from recbole.data.dataset import KnowledgeBasedDataset
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.triples import TripleRecommender, xavier_table
from recbole_siurec.models.knowledge.settings import TransESettings


class TransE(TripleRecommender):
    """TransE (Bordes et al., NIPS 2013), under the loss of `TripleRecommender`.

    A triple's distance is taken on the learned tables themselves:

        f(h, r, t) = ‖e_h + z_r − e_t‖

    `TripleRecommender` describes the files that it needs. `interaction_layers` is this project's
    addition, and `--recipe=slides` has the settings of that loss's source.
    """

    Settings: TypeAlias = TransESettings
    search_space = """
        alpha choice [0.5, 1, 2]
        margin choice [0.5, 1, 2]
        reg_weight choice [0.01, 0.03, 0.1]
    """

    operator = "add"

    def __init__(self, config: Config, dataset: KnowledgeBasedDataset) -> None:
        super().__init__(config, dataset)
        self.relation_table = xavier_table(self.n_triple_relations, self.settings.embedding_size)

    @override
    def encode_graph(self) -> tuple[Tensor, Tensor]:
        return self.entity_table, self.relation_table
