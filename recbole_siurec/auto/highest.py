"""The highest scores in each row of a dense table."""

import math

import numpy as np
from numpy.typing import NDArray

_LOWEST = np.finfo(np.float32).min
_DEEPEST = 64


def best_of(
    scores: NDArray[np.float32], count: int
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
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
