"""Scores that are a history times a matrix of items x items, alone or blended with vectors."""

from functools import reduce
from operator import matmul
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import recency
from recbole_siurec.arrays.sparse_rows import dense_product, lengths, product, with_data
from recbole_siurec.cached import cached
from recbole_siurec.inference.scorers.base import Floats, Scorer, UserBatch, own_items
from recbole_siurec.inference.scorers.reasons import row_blocks, strongest_reasons

_SKETCH = 256
_COLUMNS = 64  # of the polynomial's argument, at a time


class ItemScorer(Scorer):
    """The matrix is a product of sparse `factors`, or NormEASE's, or ChebyCF's."""

    derives_item_vectors = True

    def _personal(self, asked: UserBatch) -> Floats:
        histories = asked.histories
        return self._linear(histories, recency(histories.data, self.arrays["half_life"]))

    def _linear(self, given: sp.csr_array, weights: NDArray[Any]) -> Floats:
        """For histories with these entries, and these weights on them."""
        arrays = self.arrays
        if "factors" in arrays:
            rows = with_data(given, weights)
            for factor in arrays["factors"][:-1]:
                rows = product(rows, factor)
            return dense_product(rows, arrays["factors"][-1])
        scores = self._solved(rows := with_data(given, weights * arrays["scale"][given.indices]))
        if "basis" in arrays:
            scores += (rows @ arrays["basis"]) @ arrays["basis"].T
        scores /= arrays["divisor"]
        own = np.repeat(np.arange(len(scores)), lengths(given)), given.indices
        scores[own] += arrays.get("own_weight", 1) * weights
        return scores

    def _solved(self, rows: sp.csr_array) -> Floats:
        if "inverse" in self.arrays:
            return rows @ self.arrays["inverse"]
        blocks = np.array_split(rows.toarray(), -(-rows.shape[0] // _COLUMNS))
        return np.vstack([self._polynomial(block) for block in blocks])

    def _polynomial(self, rows: Floats) -> Floats:
        """Clenshaw's recurrence."""
        inner, outer, terms = (self.arrays[name] for name in ("inner", "outer", "terms"))
        x = np.ascontiguousarray(rows.T)
        newer, older = terms[-1] * x, np.zeros_like(x)
        for term in terms[-2:0:-1]:
            newer, older = outer @ (inner @ newer) + 2 * newer - older + term * x, newer
        return np.ascontiguousarray(
            (outer @ (inner @ newer) + 2 * (newer - older) + terms[0] * x).T
        )

    def _rows(self, items: NDArray[Any]) -> Floats:
        places = np.arange(len(items) + 1, dtype=np.int32)
        units = sp.csr_array(
            (places[1:], items.astype(np.int32), places), (len(items), self.pack.n_items)
        )
        return self._linear(units, np.ones(len(items), np.float32))

    def _similarity(self, places: NDArray[Any]) -> Floats:
        """An item's weight on each other one, as a share of its largest."""
        rows = self._rows(places)
        rows[np.arange(len(places)), places] = 0
        return np.where(rows > 0, rows / rows.max(1, keepdims=True).clip(1e-30), -np.inf)

    def reasons(self, asked: UserBatch, row: int, picks: NDArray[Any]) -> NDArray[np.int64]:
        own, ages = own_items(asked, row)
        arrays = self.arrays
        weights = recency(ages, arrays["half_life"])[:, None]
        if "factors" in arrays:
            return self._reasons_by_factors(own, weights, picks)
        if len(own) <= len(picks):

            def credits_of(rows: slice) -> NDArray[Any]:
                return self._rows(own[rows])[:, picks] * weights[rows]

            return strongest_reasons(own, len(picks), credits_of, self.pack.n_items)
        # The inverse is symmetric, so the fewer rows of the picks will do.
        ratios = arrays["scale"] * arrays["divisor"]
        reasons = np.zeros(len(picks), np.int64)
        for some in row_blocks(len(picks), self.pack.n_items):
            links = self._rows(picks[some])[:, own].T * ratios[own, None] / ratios[picks[some]]
            credits = links * weights
            reasons[some] = strongest_reasons(own, credits.shape[1], credits.__getitem__)
        return reasons

    def _reasons_by_factors(
        self, own: NDArray[Any], weights: NDArray[Any], picks: NDArray[Any]
    ) -> NDArray[np.int64]:
        first, *others = self.arrays["factors"]

        def credits_of(rows: slice) -> Floats:
            links = reduce(matmul, others, first[own[rows]])
            return links[:, picks].toarray() * weights[rows]

        # A product of factors may link an item to every other.
        width = self.pack.n_items if others else first.nnz // first.shape[0]
        return strongest_reasons(own, len(picks), credits_of, width)

    @cached
    def item_vectors(self) -> Floats:
        """From the SVD of the users' scores, which are first added up in random groups."""
        users = np.flatnonzero(self.pack.is_trained)
        rows, items = self.pack.records.pairs(users, self.pack.trained_on)
        generator = np.random.default_rng(0)
        groups, signs = (
            generator.permutation(len(users)) % _SKETCH,
            generator.choice([-1, 1], len(users)),
        )
        sketch = sp.coo_array(
            (signs[rows], (groups[rows], items)), (_SKETCH, self.pack.n_items)
        ).tocsr()
        scores = self._linear(sketch, sketch.data)
        scores -= scores[:, 1:].mean(1, keepdims=True)
        squares, mixes = np.linalg.eigh(scores @ scores.T)
        return scores.T @ (mixes / squares.clip(1e-6 * squares[-1] + 1e-30) ** 0.25)
