"""Sparse rows at little cost a call. For one user, SciPy's checks take longer than the work."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array = NDArray[Any]
_MOST_GATHERED = 50_000  # entries. Above it SciPy is faster, and needs no memory for them


def ranges(starts: Array, lengths: Array) -> NDArray[np.int64]:
    """Several `arange`s, end to end."""
    shifts = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))


@lru_cache(16)
def _one_empty_row(width: int) -> dict[str, Any]:
    return vars(sp.csr_array((1, width)))


def csr(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> sp.csr_array:
    """From arrays that are known to fit together."""
    if shape[0] != 1:
        return sp.csr_array((data, indices, indptr), shape)
    row = sp.csr_array.__new__(sp.csr_array)
    vars(row).update(_one_empty_row(shape[1]))
    row.data, row.indices = data, indices.astype(np.int32, copy=False)
    row.indptr = indptr.astype(np.int32, copy=False)
    return row


def with_data(matrix: sp.csr_array, data: Array) -> sp.csr_array:
    return csr(data.astype(np.float32, copy=False), matrix.indices, matrix.indptr, matrix.shape)


def lengths(matrix: sp.csr_array) -> Array:
    return matrix.indptr[1:] - matrix.indptr[:-1]


def totals(matrix: sp.csr_array, data: Array) -> Array:
    """Each row's sum of these values at its entries."""
    if matrix.shape[0] == 1:
        return data.sum(keepdims=True)
    return with_data(matrix, data).sum(1)


def unit_rows(matrix: sp.csr_array) -> sp.csr_array:
    norms = np.maximum(np.sqrt(totals(matrix, matrix.data**2)), 1e-12)
    return with_data(matrix, matrix.data / norms.repeat(lengths(matrix)))


def dense_product(left: sp.csr_array, right: sp.csr_array) -> NDArray[np.float32]:
    if left.shape[0] != 1:
        return (left @ right).toarray()
    starts = right.indptr[left.indices]
    sizes = right.indptr[left.indices + 1] - starts
    if sizes.sum() > _MOST_GATHERED:
        return (left @ right).toarray().astype(np.float32, copy=False)
    entries = ranges(starts, sizes)
    terms = right.data.take(entries) * left.data.repeat(sizes)
    return np.bincount(right.indices.take(entries), terms, right.shape[1]).astype(np.float32)[None]


def product(left: sp.csr_array, right: sp.csr_array) -> sp.csr_array:
    if left.shape[0] != 1:
        return left @ right
    (row,) = dense_product(left, right)
    (filled,) = (row != 0).nonzero()
    return csr(row[filled], filled, np.array([0, len(filled)]), (1, len(row)))
