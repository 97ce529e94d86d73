"""Sparse rows that cost little for each call.

Building one of SciPy's matrices takes tens of microseconds, most of them for checks. A request for
one user would build some twenty, and spend longer on that than on its work. So the functions here
give `SparseRows`, and call SciPy only where there is enough work to pay for it.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.scipy_loops import RowSum
from recbole_siurec.cached import cached

# One row's product with a dense table gathers the entries that it needs, up to so many. Above that
# SciPy is faster, and needs no memory for them.
_MOST_DENSE_ENTRIES_GATHERED = 1 << 18
_SMALLEST_NORM = 1e-12


@dataclass
class SparseRows:
    """The three arrays of a CSR matrix, unchecked. The attributes are named as in SciPy.

    Attributes:
        data: The value of each entry, row after row.
        indices: The column of each entry. No row has a column twice.
        indptr: Where each row's entries start, and at the end their total number.
        shape: The numbers of rows and columns.
    """

    data: NDArray[Any]
    indices: NDArray[np.integer]
    indptr: NDArray[np.integer]
    shape: tuple[int, int]

    @classmethod
    def one_row(cls, data: NDArray[Any], columns: NDArray[np.integer], width: int) -> "SparseRows":
        """Return a row of this `width` that has the values `data` in these `columns`."""
        indptr = np.array([0, len(columns)], np.int32)
        return cls(data, columns.astype(np.int32, copy=False), indptr, (1, width))

    @classmethod
    def empty(cls, shape: tuple[int, int]) -> "SparseRows":
        """Return rows of this `shape` without any entry."""
        indptr = np.zeros(shape[0] + 1, np.int32)
        return cls(np.zeros(0, np.float32), np.zeros(0, np.int32), indptr, shape)

    @cached
    def as_row_sum(self) -> RowSum:
        """For a single row: the sum of another matrix's rows that its product with it is."""
        return RowSum(self.indices, self.data)

    @cached
    def is_absent(self) -> NDArray[np.bool_]:
        """For a single row: whether each column lacks an entry."""
        is_absent = np.empty(self.shape[1], bool)
        is_absent.fill(True)
        is_absent.put(self.indices, False)
        return is_absent

    def tocsr(self) -> sp.csr_array:
        """Return SciPy's matrix over the same arrays."""
        return sp.csr_array((self.data, self.indices, self.indptr), self.shape)

    def toarray(self) -> NDArray[Any]:
        """Return the rows as a dense array."""
        dense = np.zeros(self.shape, self.data.dtype)
        dense[coordinates(self)] = self.data
        return dense

    def __matmul__(self, table: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the product with a dense table. `product` is for a sparse one."""
        if self.shape[0] != 1 or len(self.data) * table.shape[1] > _MOST_DENSE_ENTRIES_GATHERED:
            return self.tocsr() @ table
        # Unlike BLAS, einsum adds in SciPy's order: a user scores the same alone as in a block.
        return np.einsum("e,ec->c", self.data, table.take(self.indices, axis=0))[None]


AnyRows: TypeAlias = SparseRows | sp.csr_array
SameRows = TypeVar("SameRows", bound=AnyRows)


def ranges(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return the ranges of integers with these `starts` and `lengths`, end to end."""
    shifts = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))


def lengths(matrix: AnyRows) -> NDArray[np.integer]:
    """Return the number of entries in each row of `matrix`."""
    return matrix.indptr[1:] - matrix.indptr[:-1]


def coordinates(matrix: AnyRows) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """Return the row and the column of each entry of `matrix`."""
    return np.arange(matrix.shape[0]).repeat(lengths(matrix)), matrix.indices


def with_data(matrix: AnyRows, data: NDArray[Any]) -> SparseRows:
    """Return rows with the entries of `matrix`, and with `data` in float32 as their values."""
    data = data.astype(np.float32, copy=False)
    return SparseRows(data, matrix.indices, matrix.indptr, matrix.shape)


def row_sums(matrix: AnyRows) -> NDArray[np.floating]:
    """Return the sum of each row of `matrix`."""
    if matrix.shape[0] == 1:
        return np.add.reduce(matrix.data, keepdims=True)
    return matrix.tocsr().sum(1)


def unit_rows(matrix: SameRows) -> SameRows:
    """Return `matrix` in float32, with each row that is not empty scaled to length 1."""
    squares = with_data(matrix, matrix.data**2)
    norms = np.maximum(np.sqrt(row_sums(squares)), _SMALLEST_NORM)
    scaled = with_data(matrix, matrix.data / norms.repeat(lengths(matrix)))
    return scaled if isinstance(matrix, SparseRows) else scaled.tocsr()  # type: ignore[return-value]


def values_at(matrix: AnyRows, columns: NDArray[np.integer]) -> NDArray[np.float32]:
    """Look up some columns in each row.

    Args:
        matrix: The rows to look in.
        columns: The columns that are wanted of each row, shaped (rows, count).

    Returns:
        The values, shaped like `columns`, with 0 where the matrix has no entry.
    """
    dense_row = np.zeros(matrix.shape[1], np.float32)
    if matrix.shape[0] == 1:
        dense_row.put(matrix.indices, matrix.data)
        return dense_row.take(columns)
    values = np.zeros(columns.shape, np.float32)
    bounds = matrix.indptr.tolist()
    for row in range(matrix.shape[0]):
        start = bounds[row]
        stop = bounds[row + 1]
        if start < stop:
            filled = matrix.indices[start:stop]
            dense_row[filled] = matrix.data[start:stop]
            values[row] = dense_row[columns[row]]
            dense_row[filled] = 0
    return values


def dense_product(left: AnyRows, right: sp.csr_array) -> NDArray[np.float32]:
    """Return the product of the sparse matrices `left` and `right` as a dense array."""
    if left.shape[0] == 1 and isinstance(left, SparseRows):
        return left.as_row_sum.of(right)
    return (left.tocsr() @ right).toarray()


def product(left: AnyRows, right: sp.csr_array) -> SparseRows:
    """Return the product of the sparse matrices `left` and `right` as sparse rows."""
    if left.shape[0] != 1:
        result = left.tocsr() @ right
        return SparseRows(result.data, result.indices, result.indptr, result.shape)
    row = dense_product(left, right)[0]
    (filled,) = (row != 0).nonzero()
    return SparseRows.one_row(row.take(filled), filled, len(row))
