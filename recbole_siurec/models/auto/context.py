"""What is known of a log before any source is fitted to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recbole_siurec.data.events import Events
from recbole_siurec.data.profiles import Profiles


@dataclass(frozen=True)
class LogTraits:
    """What a log offers. A source decides by this whether it applies.

    Attributes:
        is_split_by_date: The log has dates, and is cut into periods.
        is_ordered: The order of a user's events counts, as it does under a split by time or date.
        allows_repeats: The setting `repeats` lets a list hold what its user has had.
        has_catalog: There is a catalogue of the items.
        has_item_vectors: That catalogue has a column of vectors.
        has_user_table: There is a table of the users' attributes.
    """

    is_split_by_date: bool
    is_ordered: bool
    allows_repeats: bool
    has_catalog: bool
    has_item_vectors: bool
    has_user_table: bool


@dataclass(frozen=True)
class LogContext:
    """What holds for one `Auto` at every moment of its log.

    Attributes:
        n_items: The number of items, with the padding, item 0.
        sources: The names of the sources in use, without those that every `Auto` has.
        lists_repeats: Whether a list may hold its user's own items.
        n_candidates: How many candidates the ranker gets for each user.
        is_ordered: Whether the order of a user's events counts.
        period: The unit in which ages are counted, if the split is by date.
        window: The length of time over which recent popularity is counted, likewise.
    """

    n_items: int
    sources: tuple[str, ...]
    lists_repeats: bool
    n_candidates: int
    is_ordered: bool
    period: float | None = None
    window: float | None = None

    def make_profiles(self, events: Events, n_users: int, now: float) -> Profiles:
        """Sum up some users' events. Their times are ignored unless the order counts.

        Args:
            events: In the order `sort_by_user`.
            n_users: The number of users, which includes those without events.
            now: The time from which ages are counted back.
        """
        if not self.is_ordered and events.times.any():
            events = Events.from_arrays(
                events.users, events.items, None, events.weights
            ).sort_by_user()
        return Profiles(events, (n_users, self.n_items), now, self.period)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "n_items": self.n_items,
            "sources": self.sources,
            "repeats": self.lists_repeats,
            "count": self.n_candidates,
            "ordered": self.is_ordered,
            "period": self.period,
            "window": self.window,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "LogContext":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            n_items=stored["n_items"],
            sources=stored["sources"],
            lists_repeats=stored["repeats"],
            n_candidates=stored["count"],
            is_ordered=stored["ordered"],
            period=stored["period"],
            window=stored["window"],
        )
