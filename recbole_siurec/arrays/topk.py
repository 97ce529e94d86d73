"""The highest scores in each row of a dense table."""

import math
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import lengths

Floats = NDArray[np.float32]

_LOWEST = np.finfo(np.float32).min
_DEEPEST = 64


def top_k(scores: NDArray[np.float32], count: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Each row's highest scores. Equal ones are in the order of their columns.

    The best lie in the groups of columns with the highest maxima, and a maximum costs a tenth of a
    partition. Column 0 is the padding, and must be minus infinity.
    """
    n_rows, width = scores.shape
    best = np.full((n_rows, count), -np.inf, np.float32), np.zeros((n_rows, count), np.int64)
    if n_rows == 1:
        row = scores[0]
        items = np.flatnonzero(row >= max(np.partition(row, -count)[-count], _LOWEST))
        items = items[(-row[items]).argsort(kind="stable")[:count]]
        best[0][0, : len(items)], best[1][0, : len(items)] = row[items], items
        return best
    groups = width // (depth := min(_DEEPEST, math.isqrt(width // count)))
    maxima = scores[:, : depth * groups].reshape(n_rows, depth, groups).max(1)
    rest = scores[:, depth * groups :]
    np.maximum(maxima[:, : rest.shape[1]], rest, out=maxima[:, : rest.shape[1]])
    least = np.partition(maxima, -count, axis=1)[:, -count].clip(_LOWEST)
    rows, chosen = np.divmod(np.flatnonzero(maxima >= least[:, None]), groups)
    columns = chosen[:, None] + groups * np.arange(depth + 1)
    columns[:, -1] *= columns[:, -1] < width
    found = scores.take(rows[:, None] * width + columns)
    high = np.flatnonzero(found >= least[rows, None])
    rows, items, values = rows[high // (depth + 1)], columns.take(high), found.take(high)
    order, ranks = (
        np.lexsort((items, -values, rows)),
        np.arange(len(rows)) - rows.searchsorted(rows),
    )
    at, order = (rows[ranks < count], ranks[ranks < count]), order[ranks < count]
    best[0][at], best[1][at] = values[order], items[order]
    return best


Lists = NDArray[np.int32]  # a row of items for each user; 0 fills a row that is short


def top_k_sparse(scores: sp.csr_array, hidden: sp.csr_array, count: int) -> Lists:
    """The items with the highest scores above zero, at a cost that ignores the catalogue's size."""
    lists, barred = np.zeros((scores.shape[0], count), np.int32), np.zeros(scores.shape[1], bool)
    spans = zip(pairwise(scores.indptr.tolist()), pairwise(hidden.indptr.tolist()), strict=True)
    for row, ((start, end), (first, last)) in enumerate(spans):
        if start == end:
            continue
        values, items = scores.data[start:end], scores.indices[start:end]
        own = hidden.indices[first:last]
        if (enough := count + len(own)) < len(values):
            kept = values.argpartition(-enough)[-enough:]
            values, items = values[kept], items[kept]
        barred[own] = True
        kept = (values > 0) & ~barred[items]
        barred[own] = False
        values, items = values[kept], items[kept]
        best = items[np.lexsort((items, -values))[:count]]
        lists[row, : len(best)] = best
    return lists


def first_k_allowed(order: NDArray[np.int32], hidden: sp.csr_array, count: int) -> Lists:
    """The start of one order for everyone, without each user's hidden items."""
    lists, barred = np.zeros((hidden.shape[0], count), np.int32), np.zeros(hidden.shape[1], bool)
    lists[:, : len(order)] = order[:count]
    for row in lengths(hidden).nonzero()[0].tolist():
        own = hidden.indices[hidden.indptr[row] : hidden.indptr[row + 1]]
        barred[own], start = True, order[: count + len(own)]
        best = start[~barred[start]][:count]
        lists[row, : len(best)], lists[row, len(best) :], barred[own] = best, 0, False
    return lists


def first_k_distinct(lists: Lists, count: int) -> Lists:
    """The first `count` distinct items of each row."""
    n_rows, width = lists.shape
    keys = np.sort(lists.astype(np.int64) << 32 | np.arange(width), axis=1)
    items, places = keys >> 32, keys & 0xFFFFFFFF
    places[:, 1:][items[:, 1:] == items[:, :-1]] = places[items == 0] = width  # onto the filling
    padded = np.concatenate([lists, np.zeros((n_rows, 1), np.int32)], axis=1)
    return padded[np.arange(n_rows)[:, None], np.sort(places, axis=1)[:, :count]]


def in_order(scores: Floats, items: Lists, count: int) -> tuple[Floats, Lists]:
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    rows = np.arange(len(order))[:, None]
    scores, items = scores[rows, order], items[rows, order]
    return scores, np.where(np.isfinite(scores), items, 0)


def best_first(sales: NDArray[np.floating]) -> NDArray[np.int32]:
    """All items but the padding."""
    return 1 + np.argsort(-sales[1:], kind="stable").astype(np.int32)


def prune_rows(matrix: sp.csr_array, count: int) -> sp.csr_array:
    keep, bounds = np.ones(matrix.nnz, bool), matrix.indptr.tolist()
    for row in np.flatnonzero(np.diff(matrix.indptr) > count).tolist():
        values = matrix.data[own := slice(bounds[row], bounds[row + 1])]
        keep[own][values.argpartition(-count)[:-count]] = False
    indptr = np.append(0, np.diff(matrix.indptr).clip(max=count).cumsum()).astype(np.int32)
    return sp.csr_array((matrix.data[keep], matrix.indices[keep], indptr), matrix.shape)
