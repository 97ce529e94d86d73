"""The items with the highest scores, for dense rows of scores and for sparse ones."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sparse_rows import AnyRows

Floats = NDArray[np.float32]

_LOWEST_FINITE = np.finfo(np.float32).min
_LARGEST_GROUP = 64  # columns


def top_k(
    scores: Floats, count: int, items: ItemLists | None = None
) -> tuple[Floats, NDArray[Any]]:
    """Find the highest scores of each row. Equal ones keep the order of their columns.

    Args:
        scores: Shaped (rows, columns). Minus infinity marks what must not be listed.
        count: How many are wanted of each row.
        items: The item that each score belongs to, if the rows hold only a few candidates. The
            result then has no more columns than they have. Without it each column is an item,
            there are at least `count`, and column 0, the padding, must be minus infinity.

    Returns:
        The scores and their items, best first, each shaped (rows, count). Minus infinity and item
        0 fill a row that is short.
    """
    if items is not None:
        return _top_of_candidates(scores, count, items)
    if len(scores) == 1:
        return _top_of_one_row(scores[0], count)
    return _top_of_many_rows(scores, count)


def _top_of_candidates(scores: Floats, count: int, items: ItemLists) -> tuple[Floats, ItemLists]:
    """Sort whole rows, which is fastest when they are short."""
    cells = (-scores).argsort(axis=1, kind="stable")[:, :count]
    if len(scores) > 1:
        cells = cells + scores.shape[1] * np.arange(len(scores))[:, None]
    top_scores = scores.take(cells)
    return top_scores, items.take(cells) * np.isfinite(top_scores)


def _empty_result(n_rows: int, count: int) -> tuple[Floats, NDArray[np.int64]]:
    return np.full((n_rows, count), -np.inf, np.float32), np.zeros((n_rows, count), np.int64)


def _top_of_one_row(row: Floats, count: int) -> tuple[Floats, NDArray[np.int64]]:
    threshold = max(np.partition(row, -count)[-count], _LOWEST_FINITE)
    (items,) = (row >= threshold).nonzero()
    items = items[(-row[items]).argsort(kind="stable")[:count]]
    if len(items) == count:  # The usual list is full, and needs no padding.
        return row[items][None].astype(np.float32, copy=False), items[None]
    top_scores, top_items = _empty_result(1, count)
    top_scores[0, : len(items)] = row[items]
    top_items[0, : len(items)] = items
    return top_scores, top_items


def _top_of_many_rows(scores: Floats, count: int) -> tuple[Floats, NDArray[np.int64]]:
    rows, items, values = _shortlist(scores, count)
    order = np.lexsort((items, -values, rows))
    ranks = np.arange(len(rows)) - rows.searchsorted(rows)
    is_listed = ranks < count
    cells = rows[is_listed], ranks[is_listed]
    order = order[is_listed]
    top_scores, top_items = _empty_result(len(scores), count)
    top_scores[cells] = values[order]
    top_items[cells] = items[order]
    return top_scores, top_items


def _shortlist(scores: Floats, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """Return the row, column and value of a few scores that include each row's best, row by row.

    The best lie in the groups of columns with the highest maxima, and a maximum costs a tenth of a
    partition. Group g holds the columns g, g + n_groups, g + 2 n_groups, and so on.
    """
    n_rows, width = scores.shape
    group_size = min(_LARGEST_GROUP, math.isqrt(width // count))
    n_groups = width // group_size
    n_grouped = group_size * n_groups
    maxima = scores[:, :n_grouped].reshape(n_rows, group_size, n_groups).max(1)
    # Each column that is left over joins one of the first groups.
    first_maxima = maxima[:, : width - n_grouped]
    np.maximum(first_maxima, scores[:, n_grouped:], out=first_maxima)

    thresholds = np.partition(maxima, -count, axis=1)[:, -count].clip(_LOWEST_FINITE)
    rows, groups = np.divmod(np.flatnonzero(maxima >= thresholds[:, None]), n_groups)
    columns = groups[:, None] + n_groups * np.arange(group_size + 1)
    columns[:, -1] *= columns[:, -1] < width  # a group without such a column reads the padding
    values = scores.take(rows[:, None] * width + columns)
    high = np.flatnonzero(values >= thresholds[rows, None])
    return rows[high // (group_size + 1)], columns.take(high), values.take(high)


def top_k_sparse(scores: AnyRows, excluded: AnyRows, count: int) -> ItemLists:
    """Find the items with the highest scores above zero, at a cost that ignores how many exist.

    Args:
        scores: Shaped (rows, n_items).
        excluded: Shaped like `scores`, with an entry for each item that a row must not list.
        count: How many are wanted of each row.

    Returns:
        The items, best first, shaped (rows, count). Listed items with equal scores are in
        ascending order.
    """
    lists = np.zeros((scores.shape[0], count), np.int32)
    is_excluded = np.zeros(scores.shape[1], bool)
    bounds = scores.indptr.tolist()
    excluded_bounds = excluded.indptr.tolist()
    for row in range(len(lists)):
        if bounds[row] == bounds[row + 1]:
            continue
        entries = slice(bounds[row], bounds[row + 1])
        values = scores.data[entries]
        items = scores.indices[entries]
        excluded_items = excluded.indices[excluded_bounds[row] : excluded_bounds[row + 1]]
        enough = count + len(excluded_items)
        if enough < len(values):
            highest = values.argpartition(-enough)[-enough:]
            values = values[highest]
            items = items[highest]
        is_excluded[excluded_items] = True
        is_allowed = (values > 0) & ~is_excluded[items]
        is_excluded[excluded_items] = False
        items = items[is_allowed]
        best = items[np.lexsort((items, -values[is_allowed]))[:count]]
        lists[row, : len(best)] = best
    return lists
