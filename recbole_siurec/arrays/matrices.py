"""Sparse matrices: of pairs, and of histories that count back from the latest item, 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from recbole_siurec.arrays.sparse_rows import csr
from recbole_siurec.arrays.topk import prune_rows

_OLDEST_WEIGHT = 0.05
_PRODUCTS_PER_BLOCK = 1 << 24


def pair_matrix(rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int]) -> sp.csr_array:
    """The 0/1 matrix of the given pairs, with sorted rows."""
    rows, columns = np.asarray(rows), np.asarray(columns)
    if shape[0] == 1:
        columns = np.unique(columns)
        return csr(np.ones(len(columns), bool), columns, np.array([0, len(columns)]), shape)
    return sp.coo_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape).tocsr()


def history_matrix(
    rows: ArrayLike, items: ArrayLike, shape: tuple[int, int], times: ArrayLike | None = None
) -> sp.csr_array:
    """Without `times`, and among equal ones, a later pair is newer. A repeat keeps its latest."""
    rows, items = np.asarray(rows, np.int64), np.asarray(items, np.int64)
    if shape[0] == 1 and times is None:
        items, ages = np.unique(items[::-1], return_index=True)
        return csr(ages.argsort().argsort() + 1, items, np.array([0, len(items)]), shape)
    newest_first = np.lexsort((rows,) if times is None else (np.asarray(times), rows))[::-1]
    pairs, places = np.unique((rows * shape[1] + items)[newest_first], return_index=True)
    rows, items = np.divmod(pairs, shape[1])
    indptr, is_latest = (
        rows.searchsorted(np.arange(shape[0] + 1)),
        np.zeros(len(newest_first), bool),
    )
    is_latest[places] = True
    ages = is_latest.cumsum()[places] - (len(pairs) - indptr[1:])[rows]
    return csr(ages.astype(np.int32), items.astype(np.int32), indptr.astype(np.int32), shape)


def recency(ages: NDArray[Any], half_life: float) -> NDArray[np.float64]:
    """The weight of a history's entries. With a half-life of 0, all are alike."""
    return _OLDEST_WEIGHT + 2 ** ((1 - ages) / half_life) if half_life else np.ones(len(ages))


def followed_by(older: sp.csr_array, newer: sp.csr_array) -> sp.csr_array:
    """Each row's two histories as one."""
    first, second = older.tocoo(), newer.tocoo()
    ages = np.concatenate([first.data + np.int64(older.shape[1]), second.data])
    rows, items = np.hstack([first.coords, second.coords])
    return history_matrix(rows, items, older.shape, -ages)


def degree_scaled(pairs: sp.csr_array, row_power: float, column_power: float) -> sp.csr_array:
    """Each of the pairs, divided by these powers of its row's and its column's degree."""
    rows, columns = np.diff(pairs.indptr), np.bincount(pairs.indices).clip(1.0)
    data = (rows.clip(1.0) ** -row_power).repeat(rows) * (columns**-column_power)[pairs.indices]
    return sp.csr_array((data.astype(np.float32), pairs.indices, pairs.indptr), pairs.shape)


def normalised(pairs: sp.csr_array) -> sp.csr_array:
    return degree_scaled(pairs, 0.5, 0.5)


def pruned_product(
    left: sp.csr_array,
    right: sp.csr_array,
    count: int,
    without_diagonal: bool = False,
    divisor: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]] | None = None,
) -> sp.csr_array:
    """Each row's largest entries, after `divisor(rows, columns)`. The rest is never all held."""
    work = (left.astype(bool) @ np.diff(right.indptr).astype(np.int64)).cumsum()
    cuts, kept = np.flatnonzero(np.diff(work // _PRODUCTS_PER_BLOCK)) + 1, []
    for start, end in zip([0, *cuts], [*cuts, len(work)], strict=True):
        block = left[start:end] @ right
        if without_diagonal or divisor:
            rows = np.arange(start, end, dtype=np.int32).repeat(np.diff(block.indptr))
            block.data /= divisor(rows, block.indices) if divisor else 1
            block.data[(rows == block.indices) & without_diagonal] = 0
            block.eliminate_zeros()
        kept.append(prune_rows(block, count))
    return sp.vstack(kept, format="csr")
