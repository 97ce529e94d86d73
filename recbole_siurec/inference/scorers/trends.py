"""What a scorer needs in order to follow the events that come after its run was made.

Live counts fade with the events that follow them, and not with time. So they need no clock: a log
that ended years ago, a quick replay and a client whose clock is wrong all leave them sound.
"""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.runs.live_items import LiveItems

if TYPE_CHECKING:
    from recbole_siurec.inference.scorers.base import Scorer

REMEMBERED_STEPS = 4  # of a visit, before each of its events

# The best sellers remember so many events that the last item of a usual list has about 50. That is
# the shortest memory whose order is more than chance.
_LIST_LENGTH = 10
_EVENTS_OF_LAST_LISTED = 50
_TIE_WEIGHT = 1e-6  # of the run's own counts, which order the items that nobody takes any more


class TrendEvents(NamedTuple):
    """Live events that count for the trends, in the order in which they were stored.

    Attributes:
        items: Each event's item: one of the run's, a live item, or 0 for one that has no index.
        weights: How strong a sign each event is.
        is_later_step: Whether each event came after another of its visit.
        earlier_items: The items before each event in its visit, the latest first, shaped
            (events, REMEMBERED_STEPS). 0 fills a row.
        live_items: All live items so far.
    """

    items: NDArray[np.int32]
    weights: Floats
    is_later_step: NDArray[np.bool_]
    earlier_items: NDArray[np.int32]
    live_items: LiveItems

    def known_items(self, n_items: int) -> NDArray[np.int32]:
        """Return `items` with 0 for each that is not among the run's `n_items`."""
        return self.items * (self.items < n_items)


class TrendFollower(Protocol):
    """Keeps one scorer's trends. One thread calls it, while others may ask the scorer."""

    def add(self, events: TrendEvents) -> None:
        """Count these `events`, of which there is at least one."""

    def publish(self) -> None:
        """Give the scorer new tables in one assignment, and leave its old ones as they are."""


class FadingCounts:
    """A count for each item, which fades as further events are counted.

    Attributes:
        counts: The counts.
    """

    def __init__(self, counts: ArrayLike, half_life: float) -> None:
        """Start from a copy of `counts`, which halve with each `half_life` of the events' steps."""
        self.counts = np.array(counts, np.float64)
        self._half_life = half_life

    def add(self, items: NDArray[np.int32], gains: ArrayLike, steps: ArrayLike = 1) -> None:
        """Count some events.

        Args:
            items: The item of each event, oldest first.
            gains: What each adds to the count of its item.
            steps: By how much each ages the events before it.
        """
        elapsed = np.broadcast_to(steps, items.shape).cumsum(dtype=np.float64) / self._half_life
        self.counts *= np.exp2(-elapsed[-1])
        np.add.at(self.counts, items, np.exp2(elapsed - elapsed[-1]) * gains)


class LiveBestSellers:
    """A run's best sellers, which live events take the place of little by little."""

    def __init__(self, sales: NDArray[np.floating]) -> None:
        """Start from each item's `sales` in the run. The scores keep their unit."""
        self._sales = sales
        selling = np.sort(sales[sales >= 1])[-_LIST_LENGTH:]
        last_listed = float(selling[0]) if len(selling) else 0
        self._gain = max(1, last_listed / _EVENTS_OF_LAST_LISTED)
        memory = max(float(sales.sum()) / self._gain, _LIST_LENGTH * _EVENTS_OF_LAST_LISTED)
        self._fading = FadingCounts(sales, half_life=memory * np.log(2))

    def add(self, events: TrendEvents) -> None:
        """Count those of the `events` whose items the run has. Like the run, it ignores weights."""
        items = events.known_items(len(self._sales))
        self._fading.add(items, self._gain * (items > 0), steps=items > 0)

    def scores(self) -> Floats:
        """Return each item's score for a visitor of whom nothing is known."""
        return (self._fading.counts + _TIE_WEIGHT * self._sales).astype(np.float32)


class PopularityFollower(LiveBestSellers):
    """Follows the trends for a scorer that has none but its `popularity`."""

    def __init__(self, scorer: "Scorer") -> None:
        super().__init__(scorer.serving_arrays.popularity)
        self._scorer = scorer

    def publish(self) -> None:
        """Give the scorer the best sellers of the moment."""
        self._scorer.popularity = self.scores()
