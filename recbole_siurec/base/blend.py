"""A model made of two others, whose scores it mixes on one scale."""

from collections.abc import Hashable
from typing import Any

import scipy.sparse as sp
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.recommender import VectorRecommender
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.nn.histories import standardised

_PARTS = ("graph_part", "item_part")


class Blend(HistoryRecommender):
    """`graph_part` is trained and `item_part` is fitted. `blend` is the second one's share."""

    abilities = Abilities(has_vectors=True, scores_histories=True)

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        graph_part: VectorRecommender,
        item_part: HistoryRecommender,
    ) -> None:
        super().__init__(config, dataset, item_part.histories)
        self.graph_part, self.item_part = graph_part, item_part
        self.blend = 0.0  # the graph part trains alone

    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        return self.graph_part.loss_terms(interaction)

    def after_step(self) -> None:
        self.graph_part.after_step()

    def vectors(self) -> tuple[Tensor, Tensor]:
        return self.graph_part.vectors()

    @property
    def ranks_by_vectors(self) -> bool:
        return self.blend == 0

    @property
    def ranking_key(self) -> Hashable:
        is_item_part = self.blend == 1 and not is_custom(type(self))
        return self.item_part.ranking_key if is_item_part else None

    def parts(self, histories: sp.csr_array, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each part's scores, on one scale."""
        return (
            standardised(vectors @ self.vectors()[1].T, histories),
            standardised(self.item_part.score_histories(histories), histories),
        )

    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        if vectors is None:
            raise ValueError(f"{type(self).__name__} needs a user vector for each history.")
        if self.ranks_by_vectors:
            return vectors @ self.vectors()[1].T
        if self.blend == 1:
            return standardised(self.item_part.score_histories(histories), histories)
        graph, items = self.parts(histories, vectors)
        return graph.lerp_(items, self.blend)

    def score_users(self, users: Tensor) -> Tensor:
        return self.score_histories(self.histories[users.cpu().numpy()], self.vectors()[0][users])

    def scoring_arrays(self) -> dict[str, Any] | None:
        items = self.item_part.scoring_arrays()
        return items and items | {"kind": "blend", "blend": self.blend}

    def other_parameter(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).other_parameter() for name in _PARTS}
        return super().other_parameter() | parts

    def load_other_parameter(self, values: dict[str, Any] | None) -> None:
        own = dict(values or {})
        for name in _PARTS:
            getattr(self, name).load_other_parameter(own.pop(name, None))
        super().load_other_parameter(own)
