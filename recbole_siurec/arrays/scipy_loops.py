"""Products with a few rows of a sparse matrix, by SciPy's compiled loops and without a copy.

`matrix[rows]` and `@` check their operands and build a new matrix, which for one user takes several
times as long as the sums do. So the loops behind them are called directly. Their module is private
in SciPy, and no other file uses it.

A loop runs over the entries from each bound to the next. The chosen rows' starts and stops are laid
end to end, from the last row to the first. From one row's stop to the next one's start the bounds
then fall, and the loop does nothing there.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse import _sparsetools


class RowSum:
    """A weighted sum of some rows, laid out once for any number of matrices."""

    def __init__(self, rows: NDArray[np.integer], weights: NDArray[np.number]) -> None:
        """Take the `rows` and their `weights`. The sum is quick if the rows ascend."""
        self._bound_indices = rows[::-1].astype(np.int64).repeat(2)
        self._bound_indices[1::2] += 1
        self._factors = np.zeros(2 * len(rows), np.float32)  # what lies between two rows counts 0
        self._factors[::2] = weights[::-1]

    def of(self, matrix: sp.csr_array) -> NDArray[np.float32]:
        """Return `weights @ matrix[rows]` as a dense row, shaped (1, columns)."""
        bounds = matrix.indptr.take(self._bound_indices)
        values = matrix.data
        width = matrix.shape[1]
        sums = np.zeros((1, width), np.promote_types(values.dtype, np.float32))
        # The rows of a CSR matrix are the columns of its transpose in CSC.
        _sparsetools.csc_matvec(
            width, len(bounds) - 1, bounds, matrix.indices, values, self._factors, sums
        )
        return sums.astype(np.float32, copy=False)


class RowParts:
    """Some rows, each cut into parts, laid out once for any matrices with the same entries."""

    def __init__(self, bounds: NDArray[np.integer]) -> None:
        """Sort the rows.

        Args:
            bounds: For each row, in any order, where its parts' entries start and where the last
                one's stop, shaped (rows, parts + 1). They have the type of a matrix's `indptr`.
        """
        order = bounds[:, 0].argsort()[::-1]
        self._bounds = bounds.take(order, axis=0)
        self._positions = np.empty(len(order), np.int64)
        self._positions[order] = np.arange(len(order))

    def dot(
        self, matrix: sp.csr_array, vectors: Sequence[NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        """Return the parts' inner products with `vectors`, shaped (vectors, parts, rows).

        Args:
            matrix: The matrix that has the rows, in float32.
            vectors: Each has a value for every column of the matrix.
        """
        bounds = self._bounds
        width = matrix.shape[1]
        sums = np.zeros((len(vectors), *bounds.shape), np.float32)
        for index, vector in enumerate(vectors):
            if vector.size != width:  # the loop would read past its end
                raise ValueError(f"A vector has {vector.size} values, for {width} columns.")
            _sparsetools.csr_matvec(
                bounds.size - 1, width, bounds, matrix.indices, matrix.data, vector, sums[index]
            )
        return sums.transpose(0, 2, 1)[:, :-1].take(self._positions, axis=2)
