"""Counts and lists in messages."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_SHOWN = 5


def preview(values: Sequence[object] | NDArray[np.generic]) -> str:
    """The first few values, and how many more there are."""
    shown = ", ".join(map(str, values[:_SHOWN]))
    return shown if len(values) <= _SHOWN else f"{shown} and {len(values) - _SHOWN:,} more"


def pluralise(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
