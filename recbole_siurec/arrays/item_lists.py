"""Lists of items that are already in order: one order for everyone, and lists without repeats."""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import AnyRows, SparseRows, lengths

ItemLists = NDArray[np.int32]  # a row of items for each user; 0 fills a row that is short

_COLUMN_BITS = 32  # of a sort key that holds an item above its column
_MOST_COMPARED_IN_PAIRS = 32


def best_first(scores: NDArray[np.floating]) -> NDArray[np.int32]:
    """Return all items but the padding by falling `scores`, and equal ones in ascending order."""
    return 1 + np.argsort(-scores[1:], kind="stable").astype(np.int32)


def as_one_list(items: NDArray[np.int32], count: int) -> ItemLists:
    """Return one user's first `items`, shaped (1, count), with 0 where there are too few."""
    if len(items) >= count:
        return items[None, :count]
    lists = np.zeros((1, count), np.int32)
    lists[0, : len(items)] = items
    return lists


def first_k_allowed(order: NDArray[np.int32], excluded: AnyRows, count: int) -> ItemLists:
    """Give every user the start of the same order, without the items excluded for them.

    Args:
        order: Items, best first.
        excluded: Shaped (users, n_items), with an entry for each item that a user must not get.
        count: The length of a list.

    Returns:
        The lists, shaped (users, count).
    """
    n_users, n_items = excluded.shape
    if n_users == 1 and isinstance(excluded, SparseRows):
        head = order[: count + len(excluded.indices)]
        return as_one_list(head[excluded.is_absent.take(head)], count)
    lists = np.zeros((n_users, count), np.int32)
    lists[:, : len(order)] = order[:count]
    is_excluded = np.zeros(n_items, bool)
    for row in lengths(excluded).nonzero()[0].tolist():
        excluded_items = excluded.indices[excluded.indptr[row] : excluded.indptr[row + 1]]
        head = order[: count + len(excluded_items)]
        is_excluded[excluded_items] = True
        allowed = head[~is_excluded[head]][:count]
        is_excluded[excluded_items] = False
        lists[row, : len(allowed)] = allowed
        lists[row, len(allowed) :] = 0
    return lists


def first_k_distinct(lists: ItemLists, count: int) -> ItemLists:
    """Return the first `count` distinct items of each row of `lists`, skipping any 0."""
    n_rows, width = lists.shape
    if n_rows == 1:
        return _first_k_distinct_of_one_row(lists[0], min(count, width))
    keys = np.sort((lists.astype(np.int64) << _COLUMN_BITS) | np.arange(width), axis=1)
    items = keys >> _COLUMN_BITS
    columns = keys & ((1 << _COLUMN_BITS) - 1)
    # Repeats and zeros are pointed at one more column, of zeros, which sorts last.
    is_repeat = items[:, 1:] == items[:, :-1]
    columns[:, 1:][is_repeat] = width
    columns[items == 0] = width
    padded = np.concatenate([lists, np.zeros((n_rows, 1), np.int32)], axis=1)
    return padded[np.arange(n_rows)[:, None], np.sort(columns, axis=1)[:, :count]]


def _first_k_distinct_of_one_row(row: NDArray[np.int32], count: int) -> ItemLists:
    columns = np.arange(len(row), dtype=np.int32)
    first_column = np.empty(np.maximum.reduce(row, initial=0) + 1, np.int32)
    first_column.put(row[::-1], columns[::-1])  # of an item's several columns, the last put stays
    first_column[0] = -1
    return as_one_list(row[first_column.take(row) == columns], count)


def are_among(items: NDArray[np.integer], others: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Return which `items` are among the `others`. For short arrays `np.isin` is much slower."""
    if len(others) <= _MOST_COMPARED_IN_PAIRS:
        return np.logical_or.reduce(np.equal.outer(others, items))
    ordered = np.sort(others)
    return ordered.searchsorted(items, "left") < ordered.searchsorted(items, "right")
