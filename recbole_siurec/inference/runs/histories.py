"""What many people have done, laid out so that one person's rows cost the same at any size."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import ranges
from recbole_siurec.data.events import Events

EVERY_PART = 0b111  # a bit each for train, valid and test
_NOTHING = np.zeros(0, np.int64)


class Pairs(NamedTuple):
    rows: NDArray[Any] = _NOTHING  # a person's place among those who were asked for
    items: NDArray[Any] = _NOTHING

    def then(self, later: "Pairs") -> "Pairs":
        return Pairs(*map(np.concatenate, zip(self, later, strict=True))) if len(later[0]) else self


@dataclass(frozen=True)
class UserHistories:
    """Each person's rows lie together, oldest first."""

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    parts: NDArray[np.uint8] | None = None  # each row's bit
    times: NDArray[np.float64] | None = None
    weights: NDArray[np.float32] | None = None

    @classmethod
    def of(cls, people: NDArray[Any], count: int, items: Any, **columns: Any) -> "UserHistories":
        """From rows that are sorted by person."""
        starts = np.searchsorted(people, np.arange(count + 1))
        return cls(starts, np.asarray(items, np.int32), **columns)

    def _find(self, places: NDArray[Any], parts: int) -> tuple[NDArray[Any], Any]:
        if len(places) == 1:
            start, end = self.starts[places[0] : places[0] + 2].tolist()
            rows, found = np.zeros(end - start, np.int64), np.arange(start, end)
        else:
            starts = self.starts[places]
            lengths = self.starts[places + 1] - starts
            rows, found = np.repeat(np.arange(len(places)), lengths), ranges(starts, lengths)
        if parts == EVERY_PART or self.parts is None:
            return rows, found
        kept = (self.parts[found] & parts).astype(bool)
        return rows[kept], found[kept]

    def pairs(self, places: NDArray[Any], parts: int = EVERY_PART) -> Pairs:
        rows, found = self._find(places, parts)
        return Pairs(rows, self.items[found])

    def events(self, places: NDArray[Any], parts: int = EVERY_PART) -> Events:
        assert self.times is not None
        assert self.weights is not None
        rows, found = self._find(places, parts)
        return Events.of(rows, self.items[found], self.times[found], self.weights[found])

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "starts": self.starts,
            "items": self.items,
            "parts": self.parts,
            "times": self.times,
            "weights": self.weights,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "UserHistories":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            starts=stored["starts"],
            items=stored["items"],
            parts=stored["parts"],
            times=stored["times"],
            weights=stored["weights"],
        )
