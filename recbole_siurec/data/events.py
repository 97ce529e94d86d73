"""Events as arrays of indices, and the names of the columns that the reader adds to a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.arrays.sparse_rows import ranges
from recbole_siurec.data.array_types import Integers, Mask

WEIGHT = "event_weight"  # the column of an event's strength
ORDER = "event_order"  # the column of a number that tells the event's order from others, or -1
SESSION = "event_session"  # the column of a number that tells the event's visit from others, or -1
POSITION = "event_position"  # the column of the event's number among its user's or its visit's
SIGNAL = "event_signal"  # the column of what the row says of its item: a `Signal`
AMOUNT = "event_amount"  # the column of how many were bought or sent back
ORIGIN = "event_origin"  # the column of whether the row is from an export, a live event or both
USER_IS_SESSION = 0  # in the column `SESSION`, where the user's id is itself that of a visit
GUEST_PREFIX = "(guest) "  # before an order's or a session's id, it names an anonymous visit


def encode_pairs(users: Integers, items: Integers, n_items: int) -> NDArray[np.int64]:
    """Return one number for each row, which is equal for rows of the same user and item.

    Args:
        users: The index of each row's user.
        items: The index of each row's item.
        n_items: A number above every item index.
    """
    return users.astype(np.int64) * n_items + items


@dataclass(frozen=True)
class Events:
    """Events with users and items as indices, repeats included.

    A `Log` has ids as text, and also rows that are no likes. `Events` hold only what a model learns
    from, once the ids have been numbered. Each array has an entry for each event.

    Attributes:
        users: The user's index.
        items: The item's index.
        times: When it happened. All are zero in a log without times.
        weights: How strong a sign it is. All are 1 in a log without weights.
    """

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    times: NDArray[np.float64]
    weights: NDArray[np.float32]

    @classmethod
    def from_arrays(
        cls,
        users: ArrayLike = (),
        items: ArrayLike = (),
        times: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> "Events":
        """Return events from columns of any numeric type. Without arguments there are none.

        Args:
            users: Each event's user index.
            items: Each event's item index.
            times: Each event's time, or None for zeros.
            weights: Each event's weight, or None for ones.
        """
        users = np.asarray(users, np.int32)
        n_events = len(users)
        return cls(
            users,
            np.asarray(items, np.int32),
            np.zeros(n_events) if times is None else np.asarray(times, np.float64),
            np.ones(n_events, np.float32) if weights is None else np.asarray(weights, np.float32),
        )

    @classmethod
    def from_table(cls, table: Mapping[str, Any], fields: Sequence[str | None]) -> "Events":
        """Return the rows of one of RecBole's tables as events.

        Args:
            table: An array or a tensor for each field.
            fields: The fields of the user, the item, the time and the weight. The last two may be
                missing from the table.
        """

        def optional_column(field: str | None) -> ArrayLike | None:
            column = table.get(field or "")
            # RecBole gives a second dimension to a column of which it has made a feature.
            return column if column is not None and column.ndim == 1 else None

        user_field, item_field, time_field, weight_field = fields
        return cls.from_arrays(
            table[user_field or ""],
            table[item_field or ""],
            optional_column(time_field),
            optional_column(weight_field),
        )

    @classmethod
    def concatenate(cls, *pieces: "Events") -> "Events":
        """Return the events of all the `pieces`, end to end."""
        pieces = pieces or (cls.from_arrays(),)
        return cls(
            np.concatenate([piece.users for piece in pieces]),
            np.concatenate([piece.items for piece in pieces]),
            np.concatenate([piece.times for piece in pieces]),
            np.concatenate([piece.weights for piece in pieces]),
        )

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Mask | Integers | slice) -> "Events":
        return Events(self.users[rows], self.items[rows], self.times[rows], self.weights[rows])

    def pairs(self, shape: tuple[int, int]) -> sp.csr_array:
        """Return the distinct pairs as a sparse matrix whose `shape` is (n_users, n_items)."""
        return pair_matrix(self.users, self.items, shape)

    def sort_by_user(self) -> "Events":
        """Return the events sorted by user, and each user's from the oldest on.

        Equal times are sorted by item and weight, so that the order of a file decides nothing.
        """
        return self[np.lexsort((self.weights, self.items, self.times, self.users))]

    def select_users(self, users: ArrayLike) -> "Events":
        """Return the events of some `users`, who are numbered anew from 0 in the order given.

        The events must already be sorted by user.
        """
        users = np.asarray(users, np.int32)
        starts = self.users.searchsorted(users, "left")
        counts = self.users.searchsorted(users, "right") - starts
        rows = ranges(starts, counts)
        renumbered = np.repeat(np.arange(len(users), dtype=np.int32), counts)
        return Events(renumbered, self.items[rows], self.times[rows], self.weights[rows])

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
        """Return the events whose `to_stored` gave the `stored` values."""
        return cls(
            users=stored["users"],
            items=stored["items"],
            times=stored["times"],
            weights=stored["weights"],
        )
