"""What each user's own events say about them and about their items."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.sparse_rows import csr
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events

Columns = dict[str, NDArray[Any]]
_FADED = 0.03  # lighter items are left out of a view, which keeps its products short
_LATEST_MOMENTS = 4
_MOMENTS_OF_A_PERIOD = 8
BUY_AGAIN_PERIODS = 4  # the half-life of the baseline's count


def _changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Where a run of equal values starts."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


class Profiles:
    """`events` are in the order `by_user`. A moment is all that one user did at one time.

    Ages are counted in periods before `now`; without a period, in the user's own moments.
    """

    def __init__(
        self, events: Events, shape: tuple[int, int], now: float, period: float | None
    ) -> None:
        self.events, self.shape = events, shape
        keys = events.users.astype(np.int64) * shape[1] + events.items
        self._by_pair = np.argsort(keys, kind="stable")
        self._starts = _changes(keys[self._by_pair]).nonzero()[0]
        self.firsts = self._by_pair[self._starts]  # each pair's first event
        self.lasts = self._by_pair[np.append(self._starts, len(keys))[1:] - 1]
        self.users, self.items = events.users[self.firsts], events.items[self.firsts]
        self.sizes = np.bincount(self.users, minlength=shape[0])
        self._indptr = np.append(0, self.sizes.cumsum()).astype(np.int32)

        opens = _changes(events.users) | _changes(events.times)
        self.moments = opens.cumsum() - 1
        self.n_moments = np.bincount(events.users[opens], minlength=shape[0])
        self.moments_ago = (self.n_moments.cumsum() - 1)[events.users] - self.moments
        self.ages = self.moments_ago / _MOMENTS_OF_A_PERIOD
        if period:
            self.ages = (now - events.times).clip(0) / period
        self.idle, self.tenure = np.zeros((2, shape[0]))
        self.idle[events.users] = self.ages  # the last write stays
        self.tenure[events.users[::-1]] = self.ages[::-1]

    def summed(self, by_event: NDArray[Any]) -> NDArray[Any]:
        """For each pair."""
        if not len(self._starts):
            return by_event
        return np.add.reduceat(by_event[self._by_pair], self._starts)

    def matrix(self, by_pair: NDArray[Any], least: float = 0.0) -> sp.csr_array:
        data = by_pair.astype(np.float32)
        if not least:
            return csr(data, self.items, self._indptr, self.shape)
        (kept,) = (data >= least).nonzero()
        indptr = kept.searchsorted(self._indptr).astype(np.int32)
        return csr(data[kept], self.items[kept], indptr, self.shape)

    def _view(self, fading: Any, least: float) -> sp.csr_array:
        return self.matrix(np.log2(1 + self.summed(self.events.weights * fading)), least)

    @cached
    def owned(self) -> sp.csr_array:
        return self.matrix(np.ones(len(self.items)))

    @cached
    def liked(self) -> sp.csr_array:
        return self._view(1, 0)

    @cached
    def recent(self) -> sp.csr_array:
        """Counted back from the user's own last event, so that it is never empty."""
        return self._view(np.exp2(self.idle[self.events.users] - self.ages), _FADED)

    @cached
    def latest(self) -> sp.csr_array:
        return self._view(np.exp2(-self.moments_ago) * (self.moments_ago < _LATEST_MOMENTS), _FADED)

    @cached
    def _once_a_moment(self) -> NDArray[np.float64]:
        """An item on two lines of an order is taken once. Without times, every row counts."""
        again = ~_changes(self.moments) & (self.events.times != 0)
        return 1.0 - (again & ~_changes(self.events.items))

    @cached
    def times_taken(self) -> NDArray[np.float64]:
        return self.summed(self._once_a_moment)

    def faded_counts(self, half_life: float) -> NDArray[np.float64]:
        """For each pair; the half-life is in periods. Old ones stay above zero in float32."""
        return self.summed(self._once_a_moment * np.exp2(-(self.ages / half_life).clip(max=100)))

    def of_users(self) -> Columns:
        taken = np.bincount(self.users, self.times_taken, self.shape[0])
        return {
            "is_new": self.sizes == 0,
            "items": np.log1p(self.sizes),
            "moments": np.log1p(self.n_moments),
            "idle": np.log1p(4 * self.idle),
            "tenure": np.log1p(self.tenure.clip(max=12)),
            "repeat_share": 1 - (self.sizes + 1) / (taken + 1),
        }

    def of_repeats(self) -> Columns:
        """For each pair: what says whether it is due again."""
        since, times = self.ages[self.lasts], self.times_taken
        gap = (self.ages[self.firsts] - since) / (times - 1).clip(1)
        chances = self.moments_ago[self.firsts] + 1
        return {
            "owned": np.ones(len(times)),
            "times": np.log1p(times),
            "strength": np.log1p(self.summed(self.events.weights) / times),
            **{f"faded_{h}": np.log1p(4 * self.faded_counts(h)) for h in (1, BUY_AGAIN_PERIODS)},
            "faded_by_moments": np.log1p(
                4 * self.summed(self._once_a_moment * np.exp2(-self.moments_ago / 4))
            ),
            "since": np.log1p(8 * since),
            "moments_since": np.log1p(self.moments_ago[self.lasts]),
            "share_of_moments": np.sqrt(times / (chances + 2)),
            "gap": np.log1p(4 * gap),
            "due": np.where(gap > 0, np.log((since + 0.25) / (gap + 0.25)), 0),
        }
