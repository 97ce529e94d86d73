"""What each user's own events say about them and about their items.

A visit is all that one user did at one time. A pair is a user with one of their distinct items.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import SparseRows
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.data.ordered_events import run_starts

Columns = dict[str, NDArray[Any]]  # features by name
BUY_AGAIN_PERIODS = 4  # the half-life of the count by which the baseline "buy again" orders

_LIGHTEST_WEIGHT = 0.03  # lighter items are left out of a history, which keeps its products short
_LATEST_VISITS = 4
_VISITS_PER_PERIOD = 8  # where there are no dates to count periods by
_MOST_HALF_LIVES = 100  # so that a faded count stays above zero in float32


class Profiles:
    """Some users' events, summed up by pair, by visit and by user.

    Attributes:
        events: The events, in the order `sort_by_user`.
        shape: The numbers of users and items.
        pair_users: The user of each pair. Pairs are sorted by user, and then by item.
        pair_items: The item of each pair.
        first_events: For each pair, the index of its first event.
        last_events: For each pair, the index of its last event.
        n_distinct_items: For each user, the number of their pairs.
        n_visits: For each user, the number of their visits.
        visits: For each event, its visit. Visits are numbered through all users.
        visits_ago: For each event, the number of its user's later visits.
        ages: For each event, how many periods ago it was.
        idle: For each user, the age of their last event.
        tenure: For each user, the age of their first event.
    """

    def __init__(
        self, events: Events, shape: tuple[int, int], now: float, period: float | None
    ) -> None:
        """Group the events.

        Args:
            events: In the order `sort_by_user`.
            shape: The numbers of users and items.
            now: The time from which ages are counted back.
            period: The unit of ages. Without one they are counted in the user's own visits.
        """
        n_users, n_items = shape
        self.events = events
        self.shape = shape

        pair_keys = events.users.astype(np.int64) * n_items + events.items
        self._by_pair = np.argsort(pair_keys, kind="stable")
        self._pair_starts = run_starts(pair_keys[self._by_pair]).nonzero()[0]
        pair_stops = np.append(self._pair_starts, len(events))[1:]
        self.first_events = self._by_pair[self._pair_starts]
        self.last_events = self._by_pair[pair_stops - 1]
        self.pair_users = events.users[self.first_events]
        self.pair_items = events.items[self.first_events]
        self.n_distinct_items = np.bincount(self.pair_users, minlength=n_users)
        self._indptr = np.append(0, self.n_distinct_items.cumsum()).astype(np.int32)

        opens_visit = run_starts(events.users) | run_starts(events.times)
        self.visits = opens_visit.cumsum() - 1
        self.n_visits = np.bincount(events.users[opens_visit], minlength=n_users)
        last_visits = self.n_visits.cumsum() - 1
        self.visits_ago = last_visits[events.users] - self.visits

        if period:
            self.ages = (now - events.times).clip(0) / period
        else:
            self.ages = self.visits_ago / _VISITS_PER_PERIOD
        # Of several values that are written for one user, the last stays.
        self.idle = np.zeros(n_users)
        self.idle[events.users] = self.ages
        self.tenure = np.zeros(n_users)
        self.tenure[events.users[::-1]] = self.ages[::-1]

    def sum_by_pair(self, by_event: NDArray[Any]) -> NDArray[Any]:
        """Return each pair's sum of `by_event`, which holds a value for each event."""
        if not len(self._pair_starts):
            return by_event
        return np.add.reduceat(by_event[self._by_pair], self._pair_starts)

    def matrix(self, by_pair: NDArray[Any], least: float = 0.0) -> SparseRows:
        """Lay out a value for each pair as rows of users and columns of items.

        Args:
            by_pair: The values.
            least: If above 0, smaller values are left out.
        """
        data = by_pair.astype(np.float32)
        if not least:
            return SparseRows(data, self.pair_items, self._indptr, self.shape)
        (kept,) = (data >= least).nonzero()
        indptr = kept.searchsorted(self._indptr).astype(np.int32)
        return SparseRows(data[kept], self.pair_items[kept], indptr, self.shape)

    def _weighted_history(self, fading: NDArray[np.float64] | int, least: float) -> SparseRows:
        weights = self.sum_by_pair(self.events.weights * fading)
        return self.matrix(np.log2(1 + weights), least)

    @cached
    def owned(self) -> SparseRows:
        """Each user's items, all with the weight 1."""
        return self.matrix(np.ones(len(self.pair_items)))

    @cached
    def liked(self) -> SparseRows:
        """Each user's items, with a weight that grows slowly with that of their events."""
        return self._weighted_history(1, 0)

    @cached
    def recent(self) -> SparseRows:
        """The same as `liked`, with events that fade by half in each period.

        They fade from the user's own last event, so that a row does not run empty with time.
        """
        fading = np.exp2(self.idle[self.events.users] - self.ages)
        return self._weighted_history(fading, _LIGHTEST_WEIGHT)

    @cached
    def latest(self) -> SparseRows:
        """The same as `liked` for the last few visits, each of which counts half of the next."""
        fading = np.exp2(-self.visits_ago) * (self.visits_ago < _LATEST_VISITS)
        return self._weighted_history(fading, _LIGHTEST_WEIGHT)

    @cached
    def _once_per_visit(self) -> NDArray[np.float64]:
        """For each event 1, or 0 if its visit has had its item. Without times, every row counts."""
        continues_visit = ~run_starts(self.visits) & (self.events.times != 0)
        return 1.0 - (continues_visit & ~run_starts(self.events.items))

    @cached
    def times_taken(self) -> NDArray[np.float64]:
        """For each pair, the number of visits at which the user took the item."""
        return self.count_visits(1)

    def count_visits(self, weights: NDArray[np.float64] | int) -> NDArray[np.float64]:
        """Return `times_taken`, with each visit counted by the `weights` of its event."""
        return self.sum_by_pair(self._once_per_visit * weights)

    def faded_counts(self, half_life: float) -> NDArray[np.float64]:
        """Return `times_taken`, with visits that fade by half in `half_life` periods."""
        return self.count_visits(np.exp2(-(self.ages / half_life).clip(max=_MOST_HALF_LIVES)))
