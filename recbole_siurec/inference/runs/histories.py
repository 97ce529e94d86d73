"""Many users' items, laid out so that reading one user's costs the same at any number of users."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recbole_siurec.arrays.sparse_rows import ranges
from recbole_siurec.data.events import Events
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.storage.run_data import SPLITS

ALL_SPLITS = 0b111  # the split mask of train, valid and test together

_EMPTY = np.zeros(0, np.int64)


def split_mask(splits: Collection[str]) -> int:
    """Return the names in `splits` as bits: 1 for train, 2 for valid and 4 for test."""
    return sum(1 << position for position, split in enumerate(SPLITS) if split in splits)


class Pairs(NamedTuple):
    """User-item pairs of a batch of users. They can index a table of users by items.

    Attributes:
        rows: The position of each pair's user in the batch.
        items: The index of each pair's item.
    """

    rows: NDArray[np.integer] = _EMPTY
    items: NDArray[np.integer] = _EMPTY

    def followed_by(self, later: "Pairs") -> "Pairs":
        """Return these pairs followed by the `later` ones."""
        if not len(later.rows):
            return self
        if not len(self.rows):
            return later
        rows = np.concatenate((self.rows, later.rows))
        items = np.concatenate((self.items, later.items))
        return Pairs(rows, items)


@dataclass(frozen=True)
class UserHistories:
    """The events of many users. Each user's lie together, oldest first.

    Attributes:
        starts: Where each user's events start, followed by where the last user's end.
        items: The item of each event.
        splits: The `split_mask` of each event's split, or None if they belong to no split.
        times: The time of each event, if times are kept.
        weights: The weight of each event, if weights are kept.
    """

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    splits: NDArray[np.uint8] | None = None
    times: NDArray[np.float64] | None = None
    weights: NDArray[np.float32] | None = None

    @classmethod
    def from_sorted(
        cls,
        users: NDArray[np.integer],
        n_users: int,
        items: ArrayLike,
        *,
        splits: NDArray[np.uint8] | None = None,
        times: NDArray[np.float64] | None = None,
        weights: NDArray[np.float32] | None = None,
    ) -> "UserHistories":
        """Return the histories of events that are already sorted by user.

        Args:
            users: The user of each event, in ascending order.
            n_users: How many users there are, the padding and users without events included.
            items: The item of each event.
            splits: The `split_mask` of each event's split.
            times: The time of each event.
            weights: The weight of each event.
        """
        starts = users.searchsorted(np.arange(n_users + 1))
        return cls(starts, np.asarray(items, np.int32), splits, times, weights)

    def _locate(
        self, users: NDArray[np.integer], splits: int
    ) -> tuple[NDArray[np.integer], NDArray[np.integer] | slice]:
        """Return for each of these users' events its user's row in the batch, and its position."""
        wants_all = splits == ALL_SPLITS or self.splits is None
        if len(users) == 1:  # the usual request, which needs fewer NumPy calls
            start = self.starts.item(users.item())
            stop = self.starts.item(users.item() + 1)
            rows = np.zeros(stop - start, np.int64)
            if wants_all:
                return rows, slice(start, stop)
            positions = np.arange(start, stop)
        else:
            starts = self.starts[users]
            lengths = self.starts[users + 1] - starts
            rows = np.repeat(np.arange(len(users)), lengths)
            positions = ranges(starts, lengths)
        if wants_all:
            return rows, positions
        assert self.splits is not None
        is_wanted = (self.splits[positions] & splits).astype(bool)
        return rows[is_wanted], positions[is_wanted]

    def pairs(self, users: NDArray[np.integer], splits: int = ALL_SPLITS) -> Pairs:
        """Return the items of a batch of users, each user's oldest first.

        Args:
            users: The users' indices.
            splits: The `split_mask` of the splits whose events are wanted.
        """
        rows, positions = self._locate(users, splits)
        return Pairs(rows, self.items[positions])

    def events(self, users: NDArray[np.integer], splits: int = ALL_SPLITS) -> Events:
        """Return the same as `pairs`, with times and weights, which these histories must have.

        Args:
            users: The users' indices. In the result, a user is a position among them.
            splits: The `split_mask` of the splits whose events are wanted.
        """
        assert self.times is not None
        assert self.weights is not None
        rows, positions = self._locate(users, splits)
        return Events.from_arrays(
            rows, self.items[positions], self.times[positions], self.weights[positions]
        )

    def prefix_of(self, user: int) -> Prefix:
        """Return the events of the user with the index `user`, as those of visits that are over."""
        own = slice(self.starts[user], self.starts[user + 1])
        return Prefix.from_items(
            self.items[own], None if self.weights is None else self.weights[own]
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "starts": self.starts,
            "items": self.items,
            "parts": self.splits,
            "times": self.times,
            "weights": self.weights,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "UserHistories":
        """Return the object whose `to_stored` gave `stored`."""
        return cls(
            starts=stored["starts"],
            items=stored["items"],
            splits=stored["parts"],
            times=stored["times"],
            weights=stored["weights"],
        )
