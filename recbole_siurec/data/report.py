"""What a reader decided, and what it had to repair or drop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

_SHOWN = 5


@dataclass
class Report:
    decisions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def some(values: Sequence[object] | NDArray[np.generic]) -> str:
    """The first few values, and how many more there are."""
    shown = ", ".join(map(str, values[:_SHOWN]))
    return shown if len(values) <= _SHOWN else f"{shown} and {len(values) - _SHOWN:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
