"""A run's events, grouped into the orders and visits in which they happened."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.data.array_types import Mask
from recbole_siurec.inference.runs.histories import UserHistories


@dataclass(frozen=True)
class Visits:
    """Each order or visit with its items. A visit's looks and its purchases are two entries.

    Attributes:
        users: The user of each visit.
        ages: How many periods before the last visit it began. All are 0 in a log without times.
        is_look: Whether it holds the views and carts of a log that has purchases too.
        items: Its distinct items, shaped (visits, n_items).
    """

    users: NDArray[np.int32]
    ages: NDArray[np.float32]
    is_look: Mask
    items: sp.csr_array

    @classmethod
    def from_histories(cls, histories: UserHistories, n_items: int) -> "Visits":
        """Return each event of the `histories` as a visit of its own, without a time."""
        users, items = histories.pairs(np.arange(len(histories.starts) - 1))
        n_events = len(items)
        return cls(
            users=users.astype(np.int32),
            ages=np.zeros(n_events, np.float32),
            is_look=np.zeros(n_events, bool),
            items=pair_matrix(np.arange(n_events), items, (n_events, n_items)),
        )

    def __getitem__(self, rows: Mask) -> "Visits":
        return Visits(self.users[rows], self.ages[rows], self.is_look[rows], self.items[rows])

    def sum_by_user(self, weights: NDArray[np.floating | np.bool_], n_users: int) -> sp.csr_array:
        """Add up the `weights` of the visits that hold each pair, shaped (n_users, n_items)."""
        (rows,) = weights.nonzero()
        entries = weights[rows].astype(np.float32), (self.users[rows], rows)
        return sp.csr_array(entries, shape=(n_users, len(self.users))) @ self.items

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {"users": self.users, "ages": self.ages, "looks": self.is_look, "items": self.items}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Visits":
        """Return the object whose `to_stored` gave `stored`."""
        return cls(stored["users"], stored["ages"], stored["looks"], stored["items"])
