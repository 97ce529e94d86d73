"""A model made of two others, whose scores it mixes on one scale."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor
from typing_extensions import override

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.base.vectors import VectorRecommender
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.custom_models import is_custom
from recbole_siurec.nn.histories import entry_indices


def standardise_scores(scores: Tensor, histories: sp.csr_array) -> Tensor:
    """Shift and scale each row, in place, to zero mean and unit variance over its unseen items.

    Args:
        scores: A row of scores for each history, shaped (histories, n_items).
        histories: The items that each row has seen. Like the padding, they count toward neither
            the mean nor the variance.

    Returns:
        `scores` itself.
    """
    seen = entry_indices(histories)
    seen_scores = scores[seen]
    scores[seen] = 0
    scores[:, 0] = 0
    n_seen = torch.tensor(np.diff(histories.indptr))
    n_unseen = (scores.shape[1] - 1 - n_seen).clamp_min(1).to(scores)
    mean = scores.sum(1) / n_unseen
    variance = scores.norm(dim=1).square() / n_unseen - mean.square()
    deviation = variance.clamp_min(1e-24).sqrt()
    scores[seen] = seen_scores
    return scores.sub_(mean[:, None]).div_(deviation[:, None])


class Blend(HistoryRecommender):
    """A trained model with vectors and a fitted model of histories, ranking as one.

        score = (1 − blend) · graph part + blend · item part

    Each part's scores are first standardised over the user's unseen items.

    Attributes:
        graph_part: The part that is trained. The blend's loss and vectors are this part's.
        item_part: The part that is fitted.
        blend: The item part's share of the score, from 0 to 1. It starts at 0, so that the graph
            part is trained and validated alone.
    """

    abilities = Abilities(has_vectors=True, scores_histories=True)

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        graph_part: VectorRecommender,
        item_part: HistoryRecommender,
    ) -> None:
        """Join two models that were built on the same data.

        Args:
            config: RecBole's configuration of the run.
            dataset: The training split.
            graph_part: The model to train.
            item_part: The model to fit.
        """
        super().__init__(config, dataset, item_part.histories)
        self.graph_part = graph_part
        self.item_part = item_part
        self.blend = 0.0

    @override
    def loss_terms(self, interaction: Interaction) -> dict[str, Tensor]:
        return self.graph_part.loss_terms(interaction)

    @override
    def after_step(self) -> None:
        self.graph_part.after_step()

    @override
    def vectors(self) -> tuple[Tensor, Tensor]:
        return self.graph_part.vectors()

    @property
    @override
    def ranks_by_vectors(self) -> bool:
        return self.blend == 0

    @property
    @override
    def ranking_key(self) -> Hashable:
        if self.blend == 1 and not is_custom(type(self)):
            return self.item_part.ranking_key
        return None

    def score_both_parts(self, histories: sp.csr_array, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the graph part's and the item part's standardised scores.

        Args:
            histories: A row for each user, as for `score_histories`.
            vectors: Those users' vectors, shaped (histories, width).
        """
        _, item_vectors = self.vectors()
        graph_scores = standardise_scores(vectors @ item_vectors.T, histories)
        item_scores = standardise_scores(self.item_part.score_histories(histories), histories)
        return graph_scores, item_scores

    @override
    def score_histories(self, histories: sp.csr_array, vectors: Tensor | None = None) -> Tensor:
        if vectors is None:
            raise ValueError(f"{type(self).__name__} needs a user vector for each history.")
        if self.ranks_by_vectors:
            _, item_vectors = self.vectors()
            return vectors @ item_vectors.T
        if self.blend == 1:
            return standardise_scores(self.item_part.score_histories(histories), histories)
        graph_scores, item_scores = self.score_both_parts(histories, vectors)
        return graph_scores.lerp_(item_scores, self.blend)

    @override
    def score_users(self, users: Tensor) -> Tensor:
        user_vectors, _ = self.vectors()
        return self.score_histories(self.histories[users.cpu().numpy()], user_vectors[users])

    @override
    def scoring_arrays(self) -> dict[str, Any] | None:
        item_arrays = self.item_part.scoring_arrays()
        if not item_arrays:
            return None
        return item_arrays | {"kind": "blend", "blend": self.blend}

    @override
    def other_parameter(self) -> dict[str, Any]:
        return super().other_parameter() | {
            "graph_part": self.graph_part.other_parameter(),
            "item_part": self.item_part.other_parameter(),
        }

    @override
    def load_other_parameter(self, values: dict[str, Any] | None) -> None:
        remaining = dict(values or {})
        self.graph_part.load_other_parameter(remaining.pop("graph_part", None))
        self.item_part.load_other_parameter(remaining.pop("item_part", None))
        super().load_other_parameter(remaining)
