"""Counts and lists in messages."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MOST_SHOWN = 5


def preview(values: Sequence[object] | NDArray[np.generic]) -> str:
    """Return the first few `values` with commas between them, and how many more there are."""
    shown = ", ".join(map(str, values[:_MOST_SHOWN]))
    if len(values) <= _MOST_SHOWN:
        return shown
    return f"{shown} and {len(values) - _MOST_SHOWN:,} more"


def pluralise(count: int, noun: str) -> str:
    """Return the `count` and the `noun`, as in `1 row` and `2,000 rows`."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"
