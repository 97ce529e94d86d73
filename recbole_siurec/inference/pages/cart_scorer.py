"""Scoring a cart, which comes as the history of someone new, by the run's baskets."""

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.pages.baskets import Baskets
from recbole_siurec.inference.scorers.base import Scorer, UserBatch

_BEST_SELLER_SCORE = 1e-9  # it only orders the items that never met any of the cart's


class CartScorer(Scorer):
    """Gives the scores of one cart at a time. At least one of its items must be in a basket."""

    def __init__(self, baskets: Baskets, run_scorer: Scorer) -> None:
        """Score by the `baskets`, and leave it to `run_scorer` to say how alike items are."""
        super().__init__(run_scorer.serving_arrays)
        self._baskets = baskets
        self._run_scorer = run_scorer

    @override
    def scores(self, batch: UserBatch) -> Floats:
        popularity = self.serving_arrays.popularity
        scores = self._baskets.complete(self._baskets.find_linked(batch.seen.items))
        return (scores + _BEST_SELLER_SCORE / popularity.max() * popularity)[None]

    @override
    def diversity_rows(self, items: NDArray[np.integer]) -> Floats:
        return self._run_scorer.diversity_rows(items)

    @override
    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        return self._baskets.reasons(self._baskets.find_linked(batch.seen.items), picks)
