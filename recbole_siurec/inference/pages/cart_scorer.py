"""Scoring a cart, which comes as the history of someone new, by the run's baskets."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.pages.baskets import Baskets
from recbole_siurec.inference.scorers.base import Scorer, UserBatch

_BEST_SELLER_SCORE = 1e-9  # it only orders the items that nothing else speaks for
# The model's list counts too, until the baskets of the cart's items weigh so much together.
_ENOUGH_EVIDENCE = 25.0
_MODEL_WEIGHT = 2.0
_MODEL_PICKS = 50
_RANK_OFFSET = 5


class CartScorer(Scorer):
    """Gives the scores of one cart. At least one of its items must be in a basket."""

    def __init__(
        self, baskets: Baskets, run_scorer: Scorer, ask_model: Callable[[int], NDArray[np.int64]]
    ) -> None:
        """Keep what the scores come from.

        Args:
            baskets: The run's baskets.
            run_scorer: The run's scorer, which says how alike items are.
            ask_model: Gives so many of that scorer's best items for the cart, shaped (1, count).
        """
        super().__init__(run_scorer.serving_arrays)
        self._baskets = baskets
        self._run_scorer = run_scorer
        self._ask_model = ask_model

    @override
    def scores(self, batch: UserBatch) -> Floats:
        cart = self._baskets.find_linked(batch.seen.items)
        scores = self._baskets.complete(cart)
        evidence = self._baskets.item_weights[cart].sum()
        if evidence < _ENOUGH_EVIDENCE:
            (picks,) = self._ask_model(min(_MODEL_PICKS, len(scores) - 1))
            shares = 1 / (_RANK_OFFSET + np.arange(len(picks)))
            weight = _MODEL_WEIGHT * (evidence**-0.5 - _ENOUGH_EVIDENCE**-0.5)
            scores[picks] += weight * shares / shares.sum()
        popularity = self.serving_arrays.popularity
        return (scores + _BEST_SELLER_SCORE / popularity.max() * popularity)[None]

    @override
    def diversity_rows(self, items: NDArray[np.integer]) -> Floats:
        return self._run_scorer.diversity_rows(items)

    @override
    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        return self._baskets.reasons(self._baskets.find_linked(batch.seen.items), picks)
