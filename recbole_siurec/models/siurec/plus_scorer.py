"""The scores of SIURecPlus, in NumPy: its vectors' scores blended with its item part's."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import lengths
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import Floats, UserBatch
from recbole_siurec.inference.scorers.vectors import VectorScorer
from recbole_siurec.models.normease.scorer import ItemScorer


def _standardised(scores: Floats, histories: sp.csr_array) -> Floats:
    """In place: zero mean and unit variance over each row's unseen items."""
    sizes = lengths(histories)
    seen = np.repeat(np.arange(len(scores)), sizes), histories.indices
    own, scores[seen], scores[:, 0] = scores[seen], 0, 0
    count = np.maximum(scores.shape[1] - 1 - sizes, 1).astype(np.float32)
    mean = scores.sum(1) / count
    spread = np.sqrt(np.maximum(np.vecdot(scores, scores) / count - mean**2, 1e-24))
    scores[seen] = own
    scores -= mean[:, None]
    scores /= spread[:, None]
    return scores


class BlendScorer(VectorScorer):
    def __init__(self, pack: ServingArrays) -> None:
        super().__init__(pack)
        self.item_part, self.share = ItemScorer(pack), self.arrays["blend"]

    def _personal(self, asked: UserBatch) -> Floats:
        scores = _standardised(self.item_part.scores(asked), asked.histories)
        if self.share < 1:
            scores *= self.share
            scores += (1 - self.share) * _standardised(super()._personal(asked), asked.histories)
        return scores

    def reasons(self, asked: UserBatch, row: int, picks: NDArray[Any]) -> NDArray[np.int64]:
        return self.item_part.reasons(asked, row, picks)
