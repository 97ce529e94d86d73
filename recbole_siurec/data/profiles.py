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
        n_distinct_items: For each user, the number of their pairs.
        n_visits: For each user, the number of their visits.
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
        self.events = events
        self.shape = shape
        if shape[0] == 1 and len(events):
            self._group_one_user()
        else:
            self._group_users()
        if period:
            self.ages = np.maximum(now - events.times, 0.0) / period
        else:
            self.ages = self.visits_ago / _VISITS_PER_PERIOD
        self.idle, self.tenure = self._find_last_and_first_ages()

    def _group_users(self) -> None:
        n_users, n_items = self.shape
        events = self.events
        self._group_pairs(events.users.astype(np.int64) * n_items + events.items)
        self.n_distinct_items = np.bincount(self.pair_users, minlength=n_users)
        self._indptr = np.append(0, self.n_distinct_items.cumsum()).astype(np.int32)
        self._opens_visit = run_starts(events.users) | run_starts(events.times)
        self.n_visits = np.bincount(events.users[self._opens_visit], minlength=n_users)

    def _group_one_user(self) -> None:
        """Do what `_group_users` does, with the fewer steps that a single user needs."""
        self._group_pairs(self.events.items)
        self._indptr = np.array([0, len(self.pair_items)], np.int32)
        self.n_distinct_items = np.array([len(self.pair_items)])
        self._opens_visit = run_starts(self.events.times)
        self.n_visits = np.array([np.count_nonzero(self._opens_visit)])

    def _group_pairs(self, pair_keys: NDArray[np.integer]) -> None:
        self._by_pair = pair_keys.argsort(kind="stable")
        self._pair_starts = run_starts(pair_keys.take(self._by_pair)).nonzero()[0]
        self.first_events = self._by_pair.take(self._pair_starts)
        self.pair_users = self.events.users.take(self.first_events)
        self.pair_items = self.events.items.take(self.first_events)

    def _find_last_and_first_ages(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        users = self.events.users
        if self.shape[0] == 1 and len(users):
            return self.ages[-1:], self.ages[:1]
        # Of several values that are written for one user, the last stays.
        last_ages = np.zeros(self.shape[0])
        last_ages[users] = self.ages
        first_ages = np.zeros(self.shape[0])
        first_ages[users[::-1]] = self.ages[::-1]
        return last_ages, first_ages

    @cached
    def last_events(self) -> NDArray[np.int64]:
        """For each pair, the index of its last event."""
        pair_stops = np.concatenate([self._pair_starts, [len(self.events)]])[1:]
        return self._by_pair.take(pair_stops - 1)

    @cached
    def visits(self) -> NDArray[np.int64]:
        """For each event, its visit. Visits are numbered through all users."""
        return self._opens_visit.cumsum() - 1

    @cached
    def visits_ago(self) -> NDArray[np.int64]:
        """For each event, the number of its user's later visits."""
        last_visits = self.n_visits.cumsum() - 1
        return last_visits.take(self.events.users) - self.visits

    def sum_by_pair(self, by_event: NDArray[Any]) -> NDArray[Any]:
        """Return each pair's sum of `by_event`, which holds a value for each event."""
        if not len(self._pair_starts):
            return by_event
        return np.add.reduceat(by_event.take(self._by_pair), self._pair_starts)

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
        return SparseRows(data.take(kept), self.pair_items.take(kept), indptr, self.shape)

    def _faded_history(self, fading: NDArray[np.float64]) -> SparseRows:
        weights = self.sum_by_pair(self.events.weights * fading)
        return self.matrix(np.log2(1.0 + weights), _LIGHTEST_WEIGHT)

    @cached
    def pair_weights(self) -> NDArray[np.float32]:
        """For each pair, the sum of its events' weights."""
        return self.sum_by_pair(self.events.weights)

    @cached
    def owned(self) -> SparseRows:
        """Each user's items, all with the weight 1."""
        return self.matrix(np.ones(len(self.pair_items)))

    @cached
    def liked(self) -> SparseRows:
        """Each user's items, with a weight that grows slowly with that of their events."""
        return self.matrix(np.log2(1.0 + self.pair_weights))

    @cached
    def recent(self) -> SparseRows:
        """The same as `liked`, with events that fade by half in each period.

        They fade from the user's own last event, so that a row does not run empty with time.
        """
        fading = np.exp2(self.idle.take(self.events.users) - self.ages)
        return self._faded_history(fading)

    @cached
    def latest(self) -> SparseRows:
        """The same as `liked` for the last few visits, each of which counts half of the next."""
        fading = np.exp2(-self.visits_ago) * (self.visits_ago < _LATEST_VISITS)
        return self._faded_history(fading)

    @cached
    def _once_per_visit(self) -> NDArray[np.float64]:
        """For each event 1, or 0 if its visit has had its item. Without times, every row counts."""
        is_counted = self._opens_visit | run_starts(self.events.items) | (self.events.times == 0)
        return is_counted.astype(np.float64)

    @cached
    def times_taken(self) -> NDArray[np.float64]:
        """For each pair, the number of visits at which the user took the item."""
        return self.sum_by_pair(self._once_per_visit)

    @cached
    def buy_again_counts(self) -> NDArray[np.float64]:
        """The `faded_counts` by which the baseline "buy again" orders."""
        return self.faded_counts(BUY_AGAIN_PERIODS)

    def count_visits(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return `times_taken`, with each visit counted by the `weights` of its event."""
        return self.sum_by_pair(self._once_per_visit * weights)

    def faded_counts(self, half_life: float) -> NDArray[np.float64]:
        """Return `times_taken`, with visits that fade by half in `half_life` periods."""
        return self.count_visits(np.exp2(np.maximum(self.ages / -half_life, -_MOST_HALF_LIVES)))
