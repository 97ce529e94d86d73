"""The scores of SIURecPlus in NumPy: its graph part's, blended with its item part's."""

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.sparse_rows import SparseRows, lengths
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import UserBatch
from recbole_siurec.inference.scorers.vectors import VectorScorer
from recbole_siurec.models.normease.scorer import ItemScorer

_MIN_VARIANCE = 1e-24


def _standardise(scores: Floats, histories: SparseRows) -> Floats:
    """Shift and scale each row in place, to the mean 0 and the variance 1 over its unseen items."""
    n_seen = lengths(histories)
    seen = (np.repeat(np.arange(len(scores)), n_seen), histories.indices)
    seen_scores = scores[seen]
    # With zeros in their stead, the seen items and the padding add nothing to the sums.
    scores[seen] = 0
    scores[:, 0] = 0
    n_unseen = np.maximum(scores.shape[1] - 1 - n_seen, 1).astype(np.float32)
    mean = scores.sum(1) / n_unseen
    variance = np.maximum(np.vecdot(scores, scores) / n_unseen - mean**2, _MIN_VARIANCE)
    scores[seen] = seen_scores
    scores -= mean[:, None]
    scores /= np.sqrt(variance)[:, None]
    return scores


class BlendScorer(VectorScorer):
    """Mixes the standardised scores of vectors and of an item-item matrix.

    Its arrays are those of both parts' scorers, and `blend`. The vectors say which items are alike,
    and the item part explains the lists.

    Attributes:
        item_scorer: The scorer of the item part.
        item_share: The item part's share of the blend, from 0 to 1.
    """

    ranks_by_vectors = False

    def __init__(self, serving_arrays: ServingArrays) -> None:
        """Take both parts from `serving_arrays`."""
        super().__init__(serving_arrays)
        self.item_scorer = ItemScorer(serving_arrays)
        self.item_share: float = self.arrays["blend"]

    @override
    def personal_scores(self, batch: UserBatch) -> Floats:
        scores = _standardise(self.item_scorer.scores(batch), batch.histories)
        if self.item_share < 1:
            vector_scores = _standardise(super().personal_scores(batch), batch.histories)
            scores *= self.item_share
            scores += (1 - self.item_share) * vector_scores
        return scores

    @override
    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        return self.item_scorer.reasons(batch, row, picks)
