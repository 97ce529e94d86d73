"""Sparse matrices of pairs and of histories, and products that keep only their largest entries.

An entry of a history is its item's age: 1 for the latest item, 2 for the one before, and so on.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from recbole_siurec.arrays.sparse_rows import AnyRows, SparseRows

Divisor = Callable[[NDArray[np.integer], NDArray[np.integer]], NDArray[np.floating]]

_OLDEST_WEIGHT = 0.05
_PRODUCTS_PER_BLOCK = 1 << 24


def pair_matrix(rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int]) -> sp.csr_array:
    """Build the boolean matrix of some pairs.

    Args:
        rows: The row of each pair. A pair may come more than once.
        columns: The column of each pair.
        shape: The numbers of rows and columns.

    Returns:
        The matrix, with the entries of each row sorted by column.
    """
    return pair_rows(rows, columns, shape).tocsr()


def pair_rows(rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int]) -> AnyRows:
    """Build what `pair_matrix` does, but a single row as `SparseRows`, which is much faster.

    Args:
        rows: The row of each pair.
        columns: The column of each pair.
        shape: The numbers of rows and columns.
    """
    if shape[0] == 1:
        # `np.unique` takes several times as long for a few values.
        is_set = np.zeros(shape[1], bool)
        is_set.put(np.asarray(columns, np.int64), True)
        (distinct,) = is_set.nonzero()
        return SparseRows.one_row(is_set.take(distinct), distinct, shape[1])
    rows = np.asarray(rows)
    ones = np.ones(len(rows), dtype=bool)
    return sp.coo_array((ones, (rows, np.asarray(columns))), shape=shape).tocsr()


def history_matrix(
    rows: ArrayLike, items: ArrayLike, shape: tuple[int, int], times: ArrayLike | None = None
) -> sp.csr_array:
    """Build the matrix of histories from their pairs. A repeated pair counts at its latest time.

    Args:
        rows: The history that each pair belongs to.
        items: The item of each pair.
        shape: The numbers of histories and items.
        times: The time of each pair. Without times, and among equal ones, a later pair is newer.

    Returns:
        The matrix, whose entries are ages.
    """
    return history_rows(rows, items, shape, times).tocsr()


def history_rows(
    rows: ArrayLike, items: ArrayLike, shape: tuple[int, int], times: ArrayLike | None = None
) -> SparseRows:
    """Build what `history_matrix` does, as `SparseRows`, which is much faster for a single row.

    Args:
        rows: The history that each pair belongs to.
        items: The item of each pair.
        shape: The numbers of histories and items.
        times: The time of each pair.
    """
    n_rows, n_items = shape
    items = np.asarray(items, np.int64)
    if n_rows == 1 and times is None:
        distinct, steps_back = np.unique(items[::-1], return_index=True)
        return SparseRows.one_row(steps_back.argsort().argsort() + 1, distinct, n_items)

    rows = np.asarray(rows, np.int64)
    sort_keys = (rows,) if times is None else (np.asarray(times), rows)
    newest_first = np.lexsort(sort_keys)[::-1]
    pair_keys, latest = np.unique((rows * n_items + items)[newest_first], return_index=True)
    rows, items = np.divmod(pair_keys, n_items)
    indptr = rows.searchsorted(np.arange(n_rows + 1))
    # Counting the distinct pairs in the order `newest_first` passes all later rows first.
    is_latest = np.zeros(len(newest_first), bool)
    is_latest[latest] = True
    pairs_in_later_rows = len(pair_keys) - indptr[1:]
    ages = is_latest.cumsum()[latest] - pairs_in_later_rows[rows]
    return SparseRows(ages.astype(np.int32), items.astype(np.int32), indptr.astype(np.int32), shape)


def recency(ages: NDArray[np.integer], half_life: float) -> NDArray[np.float64]:
    """Return the weights of a history's entries by their `ages`. A `half_life` of 0 gives ones."""
    if not half_life:
        return np.ones(len(ages))
    return _OLDEST_WEIGHT + 2 ** ((1 - ages) / half_life)


def degree_scaled(pairs: sp.csr_array, row_power: float, column_power: float) -> sp.csr_array:
    """Divide each pair by powers of its row's degree and of its column's.

    Args:
        pairs: A matrix whose entries all count as 1.
        row_power: The power of the row's degree.
        column_power: The power of the column's degree.

    Returns:
        A float32 matrix with the same entries.
    """
    row_degrees = np.diff(pairs.indptr)
    row_factors = row_degrees.clip(1.0) ** -row_power
    column_factors = np.bincount(pairs.indices).clip(1.0) ** -column_power
    data = row_factors.repeat(row_degrees) * column_factors[pairs.indices]
    return sp.csr_array((data.astype(np.float32), pairs.indices, pairs.indptr), pairs.shape)


def normalised(pairs: sp.csr_array) -> sp.csr_array:
    """Return the `pairs`, each divided by the square roots of its row's and column's degrees."""
    return degree_scaled(pairs, 0.5, 0.5)


def prune_rows(matrix: sp.csr_array, count: int) -> sp.csr_array:
    """Return `matrix` with only the `count` largest entries of each row."""
    row_lengths = np.diff(matrix.indptr)
    bounds = matrix.indptr.tolist()
    is_kept = np.ones(matrix.nnz, bool)
    for row in np.flatnonzero(row_lengths > count).tolist():
        entries = slice(bounds[row], bounds[row + 1])
        smallest = matrix.data[entries].argpartition(-count)[:-count]
        is_kept[entries][smallest] = False
    indptr = np.append(0, row_lengths.clip(max=count).cumsum()).astype(np.int32)
    return sp.csr_array((matrix.data[is_kept], matrix.indices[is_kept], indptr), matrix.shape)


def pruned_product(
    left: sp.csr_array,
    right: sp.csr_array,
    count: int,
    without_diagonal: bool = False,
    divisor: Divisor | None = None,
) -> sp.csr_array:
    """Multiply two sparse matrices a block of rows at a time, so that the product is never held.

    Args:
        left: The first factor.
        right: The second factor.
        count: How many entries are kept of each row.
        without_diagonal: Whether the diagonal is dropped before that.
        divisor: Gives, for the rows and columns of some entries, what they are first divided by.

    Returns:
        The largest entries of each row of the product.
    """
    products_so_far = (left.astype(bool) @ np.diff(right.indptr).astype(np.int64)).cumsum()
    cuts = np.flatnonzero(np.diff(products_so_far // _PRODUCTS_PER_BLOCK)) + 1
    blocks = []
    for start, stop in zip([0, *cuts], [*cuts, left.shape[0]], strict=True):
        block = left[start:stop] @ right
        if without_diagonal or divisor:
            rows = np.arange(start, stop, dtype=np.int32).repeat(np.diff(block.indptr))
            if divisor:
                block.data /= divisor(rows, block.indices)
            if without_diagonal:
                block.data[rows == block.indices] = 0
            block.eliminate_zeros()
        blocks.append(prune_rows(block, count))
    return sp.vstack(blocks, format="csr")
