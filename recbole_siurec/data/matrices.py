"""Sparse matrices: of pairs, and of histories that count back from the latest item, 1."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike


def pair_matrix(rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int]) -> sp.csr_array:
    """The 0/1 matrix of the given pairs, with sorted rows."""
    rows, columns = np.asarray(rows), np.asarray(columns)
    return sp.coo_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape).tocsr()


def history_matrix(
    rows: ArrayLike, items: ArrayLike, shape: tuple[int, int], times: ArrayLike | None = None
) -> sp.csr_array:
    """Without `times`, and among equal ones, a later pair is newer. A repeat keeps its latest."""
    rows, items = np.asarray(rows, np.int64), np.asarray(items, np.int64)
    newest_first = np.lexsort((rows,) if times is None else (np.asarray(times), rows))[::-1]
    pairs = (rows * shape[1] + items)[newest_first]
    kept = newest_first[np.sort(np.unique(pairs, return_index=True)[1])]
    rows, items = rows[kept], items[kept]
    ages = np.arange(len(rows)) - np.searchsorted(-rows, -rows) + 1
    return sp.coo_array((ages.astype(np.int32), (rows, items)), shape=shape).tocsr()


def followed_by(older: sp.csr_array, newer: sp.csr_array) -> sp.csr_array:
    """Each row's two histories as one."""
    first, second = older.tocoo(), newer.tocoo()
    ages = np.concatenate([first.data + np.int64(older.shape[1]), second.data])
    rows, items = np.hstack([first.coords, second.coords])
    return history_matrix(rows, items, older.shape, -ages)


def largest_in_rows(matrix: sp.csr_array, count: int) -> sp.csr_array:
    keep, bounds = np.ones(matrix.nnz, bool), matrix.indptr.tolist()
    for row in np.flatnonzero(np.diff(matrix.indptr) > count).tolist():
        values = matrix.data[own := slice(bounds[row], bounds[row + 1])]
        keep[own][values.argpartition(-count)[:-count]] = False
    indptr = np.append(0, np.diff(matrix.indptr).clip(max=count).cumsum()).astype(np.int32)
    return sp.csr_array((matrix.data[keep], matrix.indices[keep], indptr), matrix.shape)


def unit_rows(matrix: sp.csr_array) -> sp.csr_array:
    lengths = np.sqrt(matrix.power(2).sum(1)).clip(1e-12)
    data = (matrix.data / np.repeat(lengths, np.diff(matrix.indptr))).astype(np.float32)
    return sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
