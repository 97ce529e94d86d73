"""Which of a user's own items speaks most for each pick, without a table of all pairs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CREDITS_PER_BLOCK = 1 << 19


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut the rows of a table into blocks of a few megabytes."""
    step = max(1, _CREDITS_PER_BLOCK // max(1, width))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def strongest_reasons(
    own: NDArray[Any], n_picks: int, credits_of: Callable[[slice], NDArray[Any]], width: int = 0
) -> NDArray[np.int64]:
    """Return for each pick the first own item with the highest credit above zero, or else 0.

    `credits_of(rows)` gives a table of `own[rows]` x picks. `width` is that of any wider table
    that it makes on the way.
    """
    reasons = np.zeros(n_picks, np.int64)
    highest = np.zeros(n_picks)
    for rows in row_blocks(len(own), max(width, n_picks)):
        credits = credits_of(rows)
        best = credits.max(0)
        is_better = best > highest
        reasons[is_better] = own[rows][credits.argmax(0)[is_better]]
        highest[is_better] = best[is_better]
    return reasons
