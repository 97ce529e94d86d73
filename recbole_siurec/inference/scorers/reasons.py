"""Which item of a user's history speaks most for each pick, without a table of all such pairs."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

_ATTRIBUTIONS_PER_BLOCK = 1 << 19


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut a table of `n_rows` rows and `width` columns into blocks of a few megabytes."""
    rows_per_block = max(1, _ATTRIBUTIONS_PER_BLOCK // max(1, width))
    return (slice(start, start + rows_per_block) for start in range(0, n_rows, rows_per_block))


def strongest_reasons(
    history: NDArray[np.integer],
    n_picks: int,
    attribute: Callable[[slice], NDArray[np.floating]],
    width: int = 0,
) -> NDArray[np.int64]:
    """Find for each pick the item of a history that adds most to its score.

    Args:
        history: The user's items.
        n_picks: The number of items to explain.
        attribute: Given a slice of `history`, it returns what each of those items adds to each
            pick, shaped (items, n_picks).
        width: The width of any wider table that `attribute` makes on the way, so that the slices
            can be cut to bound its size.

    Returns:
        For each pick, the first item with the highest attribution, or 0 if none is above zero.
    """
    reasons = np.zeros(n_picks, np.int64)
    highest = np.zeros(n_picks)
    for block in row_blocks(len(history), max(width, n_picks)):
        attributions = attribute(block)
        highest_in_block = attributions.max(0)
        is_higher = highest_in_block > highest
        reasons[is_higher] = history[block][attributions.argmax(0)[is_higher]]
        highest[is_higher] = highest_in_block[is_higher]
    return reasons
