"""Every event of a log, repeats included, with users and items as their places among the ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.arrays.sparse_rows import ranges

WEIGHT = "event_weight"  # the reader's column for an event's strength
ORDER = "event_order"  # for a number that tells its order from others, or -1
SIGNAL = "event_signal"  # for what it says of the item: a `Signal`
AMOUNT = "event_amount"  # for how many were bought or sent back
GUEST_PREFIX = "(guest) "  # before an order's or a session's id, it names an anonymous visit


@dataclass(frozen=True)
class Events:
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    times: NDArray[np.float64]  # all zero in a log without times
    weights: NDArray[np.float32]

    @classmethod
    def of(
        cls,
        users: ArrayLike = (),
        items: ArrayLike = (),
        times: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> "Events":
        count = len(np.asarray(users))
        return cls(
            np.asarray(users, np.int32),
            np.asarray(items, np.int32),
            np.zeros(count) if times is None else np.asarray(times, np.float64),
            np.ones(count, np.float32) if weights is None else np.asarray(weights, np.float32),
        )

    @classmethod
    def of_table(cls, table: Mapping[str, Any], fields: Sequence[str | None]) -> "Events":
        """`fields` name the four columns. One that RecBole has made a feature of is no use."""
        columns = (table.get(field or "") for field in fields)
        return cls.of(*(x if x is not None and x.ndim == 1 else None for x in columns))  # type: ignore[arg-type]

    @classmethod
    def joined(cls, *parts: "Events") -> "Events":
        columns = zip(*(vars(part).values() for part in (cls.of(), *parts)), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Any) -> "Events":
        return Events(*(column[rows] for column in vars(self).values()))

    def pairs(self, shape: tuple[int, int]) -> sp.csr_array:
        return pair_matrix(self.users, self.items, shape)

    def by_user(self) -> "Events":
        """Each user's together, oldest first. Within a moment the rows' order means nothing."""
        return self[np.lexsort((self.weights, self.items, self.times, self.users))]

    def of_users(self, users: ArrayLike) -> "Events":
        """From events `by_user`: those of these users, who are numbered anew from 0."""
        users = np.asarray(users, np.int32)
        starts, ends = (self.users.searchsorted(users, side) for side in ("left", "right"))
        own = self[ranges(starts, ends - starts)]
        rows = np.repeat(np.arange(len(users), dtype=np.int32), ends - starts)
        return Events(rows, own.items, own.times, own.weights)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "users": self.users,
            "items": self.items,
            "times": self.times,
            "weights": self.weights,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Events":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            users=stored["users"],
            items=stored["items"],
            times=stored["times"],
            weights=stored["weights"],
        )
