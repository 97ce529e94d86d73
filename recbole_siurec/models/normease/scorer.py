"""Scores that are a weighted history times a matrix of items by items, in NumPy."""

from functools import reduce
from math import ceil
from operator import matmul

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.matrices import recency
from recbole_siurec.arrays.sparse_rows import (
    AnyRows,
    SparseRows,
    dense_product,
    lengths,
    product,
    with_data,
)
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.cached import cached
from recbole_siurec.inference.scorers.base import Scorer, UserBatch
from recbole_siurec.inference.scorers.reasons import row_blocks, strongest_reasons

_ROWS_PER_POLYNOMIAL = 64  # so many histories go through the recurrence at a time
_SKETCH_ROWS = 256  # which is also the width of the item vectors
_MIN_EIGENVALUE_SHARE = 1e-6  # of the largest
_TINY = 1e-30


class ItemScorer(Scorer):
    """Serves every item-item model, from any of three forms of its matrix.

    The arrays always have `half_life`, by which a history's older items weigh less. With `h` for
    the weighted history, the forms are:

    - `factors`, which are sparse matrices. The scores are `h` times their product.
    - `inverse`, a dense symmetric matrix `P`. The scores are
      `(h * scale) @ P / divisor + own_weight * h`, where `own_weight` is 1 unless it is stored.
    - `terms`, `inner` and `outer`. The formula is the same, and `P` is a Chebyshev polynomial with
      these terms in `I + outer @ inner / 2`, plus `basis @ basis.T` if there is a `basis`. It is
      applied to the histories without being formed.
    """

    derives_item_vectors = True

    @override
    def personal_scores(self, batch: UserBatch) -> Floats:
        histories = batch.histories
        return self._multiply(histories, recency(histories.data, self.arrays["half_life"]))

    def _multiply(self, histories: AnyRows, weights: NDArray[np.number]) -> Floats:
        """Return the histories, with `weights` as their entries, times the item-item matrix."""
        arrays = self.arrays
        if "factors" in arrays:
            rows = with_data(histories, weights)
            for factor in arrays["factors"][:-1]:
                rows = product(rows, factor)
            return dense_product(rows, arrays["factors"][-1])
        rows = with_data(histories, weights * arrays["scale"][histories.indices])
        scores = rows @ arrays["inverse"] if "inverse" in arrays else self._apply_polynomial(rows)
        if "basis" in arrays:
            scores += (rows @ arrays["basis"]) @ arrays["basis"].T
        scores /= arrays["divisor"]
        entry_rows = 0 if len(scores) == 1 else np.arange(len(scores)).repeat(lengths(histories))
        scores[entry_rows, histories.indices] += arrays.get("own_weight", 1) * weights
        return scores

    def _apply_polynomial(self, rows: SparseRows) -> Floats:
        n_blocks = ceil(rows.shape[0] / _ROWS_PER_POLYNOMIAL)
        blocks = np.array_split(rows.toarray(), n_blocks)
        return np.vstack([self._run_clenshaw(block) for block in blocks])

    def _run_clenshaw(self, rows: Floats) -> Floats:
        """Return `rows` times the polynomial, by Clenshaw's recurrence."""
        inner = self.arrays["inner"]
        outer = self.arrays["outer"]
        terms = self.arrays["terms"]
        columns = np.ascontiguousarray(rows.T)
        current = terms[-1] * columns
        previous = np.zeros_like(columns)
        for term in terms[-2:0:-1]:
            following = outer @ (inner @ current) + 2 * current - previous + term * columns
            previous = current
            current = following
        result = outer @ (inner @ current) + 2 * (current - previous) + terms[0] * columns
        return np.ascontiguousarray(result.T)

    def _matrix_rows(self, items: NDArray[np.integer]) -> Floats:
        """Return these items' rows of the item-item matrix, shaped (items, n_items)."""
        indptr = np.arange(len(items) + 1, dtype=np.int32)
        weights = np.ones(len(items), np.float32)
        shape = (len(items), self.serving_arrays.n_items)
        one_item_histories = sp.csr_array((weights, items.astype(np.int32), indptr), shape)
        return self._multiply(one_item_histories, weights)

    @override
    def learned_similarity(self, items: NDArray[np.integer]) -> Floats:
        # An item's weight on each other item, as a share of its largest.
        rows = self._matrix_rows(items)
        rows[np.arange(len(items)), items] = 0
        return np.where(rows > 0, rows / rows.max(1, keepdims=True).clip(_TINY), -np.inf)

    @override
    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        # A score is a sum over the history, so the reason is the item with the largest term.
        history, ages = batch.history_of(row)
        weights = recency(ages, self.arrays["half_life"])[:, None]
        if "factors" in self.arrays:
            return self._explain_by_factors(history, weights, picks)
        if len(history) <= len(picks):
            return self._explain_by_history_rows(history, weights, picks)
        return self._explain_by_pick_rows(history, weights, picks)

    def _explain_by_factors(
        self, history: NDArray[np.integer], weights: NDArray[np.float64], picks: NDArray[np.integer]
    ) -> NDArray[np.int64]:
        first_factor, *later_factors = self.arrays["factors"]

        def attribute(block: slice) -> NDArray[np.floating]:
            rows = reduce(matmul, later_factors, first_factor[history[block]])
            return rows[:, picks].toarray() * weights[block]

        # A product of factors may link an item to every other.
        width = (
            self.serving_arrays.n_items
            if later_factors
            else first_factor.nnz // first_factor.shape[0]
        )
        return strongest_reasons(history, len(picks), attribute, width)

    def _explain_by_history_rows(
        self, history: NDArray[np.integer], weights: NDArray[np.float64], picks: NDArray[np.integer]
    ) -> NDArray[np.int64]:
        def attribute(block: slice) -> NDArray[np.floating]:
            return self._matrix_rows(history[block])[:, picks] * weights[block]

        return strongest_reasons(history, len(picks), attribute, self.serving_arrays.n_items)

    def _explain_by_pick_rows(
        self, history: NDArray[np.integer], weights: NDArray[np.float64], picks: NDArray[np.integer]
    ) -> NDArray[np.int64]:
        """Explain from the picks' rows, which are fewer than the history's.

        `P` is symmetric, so a pick's row gives its column once the scaling has been exchanged.
        """
        scaling = self.arrays["scale"] * self.arrays["divisor"]
        reasons = np.zeros(len(picks), np.int64)
        for block in row_blocks(len(picks), self.serving_arrays.n_items):
            transposed = self._matrix_rows(picks[block])[:, history].T
            attributions = transposed * scaling[history, None] / scaling[picks[block]] * weights
            n_picks = attributions.shape[1]
            reasons[block] = strongest_reasons(history, n_picks, attributions.__getitem__)
        return reasons

    @cached
    @override
    def item_vectors(self) -> Floats:
        # They come from the SVD of the users' scores. A sketch of the users stands in for them all,
        # and the SVD is taken through the eigenvectors of its small Gram matrix.
        sketch = self._sketch_histories()
        scores = self._multiply(sketch, sketch.data)
        scores -= scores[:, 1:].mean(1, keepdims=True)
        eigenvalues, eigenvectors = np.linalg.eigh(scores @ scores.T)
        eigenvalues = eigenvalues.clip(_MIN_EIGENVALUE_SHARE * eigenvalues[-1] + _TINY)
        # This gives the right singular vectors, times the roots of the singular values.
        return scores.T @ (eigenvectors / eigenvalues**0.25)

    def _sketch_histories(self) -> sp.csr_array:
        """Return the trained users' histories, added up in random groups with random signs."""
        users = np.flatnonzero(self.serving_arrays.is_trained_user)
        rows, items = self.serving_arrays.histories.pairs(users, self.serving_arrays.trained_splits)
        generator = np.random.default_rng(0)
        groups = generator.permutation(len(users)) % _SKETCH_ROWS
        signs = generator.choice([-1, 1], len(users))
        shape = (_SKETCH_ROWS, self.serving_arrays.n_items)
        return sp.coo_array((signs[rows], (groups[rows], items)), shape).tocsr()
