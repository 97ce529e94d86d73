"""A shop's rules for a list, in terms of item indices. `picking` makes the lists under them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.inference.requests.query import MAX_BOOST
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.live_items import LiveItems


class Cap(NamedTuple):
    """A limit on the items of one list that share a label.

    Attributes:
        column: The catalogue's column whose labels are counted.
        max_items: How many items may have any one label.
    """

    column: CatalogColumn
    max_items: int


class Pin(NamedTuple):
    """An item that is put at a fixed rank.

    Attributes:
        item: The item's index.
        rank: Its rank, from 1.
    """

    item: int
    rank: int


class Slots(NamedTuple):
    """Ranks that are kept for the best of some items.

    Attributes:
        items: The indices of the items that may take them, in ascending order.
        ranks: The ranks, from 1.
    """

    items: NDArray[np.int64]
    ranks: tuple[int, ...]


class Boosts:
    """What each item's rank is divided by. Ranks, unlike scores, mean the same for every model.

    Attributes:
        factors: A positive number for each item. It is 1 for an item without a boost.
    """

    def __init__(self, factors: NDArray[np.float64]) -> None:
        """Take each item's factor, which is brought within the limits of a single boost."""
        self.factors = factors.clip(1 / MAX_BOOST, MAX_BOOST)

    @cached
    def reach(self) -> float:
        """The first k items under the boosts are among the first k times so many without them."""
        return float(self.factors.max() / self.factors.min())


@dataclass(frozen=True)
class Rules:
    """How a list is picked from the scores.

    Attributes:
        top: The length of a list, at most the number of items.
        blocked: For each item, whether it may never be listed. None blocks nothing.
        caps: The limits on items that share a label.
        diversity: How much score is traded for items that differ, from 0 to 1.
        candidates: How many of the best items `diversity` picks from.
        boosts: What moves items up or down, if anything does.
        pins: The items at fixed ranks. Of two that cannot both hold, the earlier one does.
        slots: The ranks that are kept for new items, if any are.
        only_unknown: The only ids that may be listed of those that the run lacks, or None for any.
        blocked_unknown: The ids that the run lacks and that may never be listed.
        filters_by_cells: Whether `blocked` follows from any cells of the catalogue.
    """

    top: int = 0
    blocked: NDArray[np.bool_] | None = None
    caps: tuple[Cap, ...] = ()
    diversity: float = 0.0
    candidates: int = 0
    boosts: Boosts | None = None
    pins: tuple[Pin, ...] = ()
    slots: Slots | None = None
    only_unknown: frozenset[str] | None = None
    blocked_unknown: frozenset[str] = frozenset()
    filters_by_cells: bool = False

    @property
    def pool_size(self) -> int:
        """How many of the best items a list is picked from, unless it `needs_all_scores`."""
        return max(self.top, self.candidates) if self.diversity else self.top

    @property
    def needs_all_scores(self) -> bool:
        """Whether a list may take an item from anywhere in the catalogue, and not only the best."""
        return bool(self.caps or self.boosts or self.pins or self.slots)

    def under(self, stronger: "Rules") -> "Rules":
        """Return these rules with all that `stronger` blocks, caps, boosts, pins and keeps.

        Nothing that either forbids is allowed, and the pins of `stronger` are placed first.
        """
        blocked = stronger.blocked if self.blocked is None else self.blocked
        if self.blocked is not None and stronger.blocked is not None:
            blocked = self.blocked | stronger.blocked
        boosts = self.boosts or stronger.boosts
        if self.boosts and stronger.boosts:
            boosts = Boosts(self.boosts.factors * stronger.boosts.factors)
        only_unknown = stronger.only_unknown if self.only_unknown is None else self.only_unknown
        if self.only_unknown is not None and stronger.only_unknown is not None:
            only_unknown = self.only_unknown & stronger.only_unknown
        return replace(
            self,
            blocked=blocked,
            caps=stronger.caps + self.caps,
            boosts=boosts,
            pins=stronger.pins + self.pins,
            slots=stronger.slots or self.slots,
            only_unknown=only_unknown,
            blocked_unknown=self.blocked_unknown | stronger.blocked_unknown,
            filters_by_cells=self.filters_by_cells or stronger.filters_by_cells,
        )

    def allows_unknown(self, item_id: str) -> bool:
        """Return whether an item that the run lacks may be listed."""
        is_wanted = self.only_unknown is None or item_id in self.only_unknown
        return is_wanted and item_id not in self.blocked_unknown

    def over_live_items(self, live_items: LiveItems, n_items: int) -> "Rules":
        """Return these rules for the run's `n_items` followed by the `live_items`.

        Those have neither cells nor vectors, so any rule that reads such leaves them out.
        """
        is_blocked = live_items.mark(self.blocked_unknown)
        if self.filters_by_cells or self.caps or self.diversity:
            is_blocked[:] = True
        elif self.only_unknown is not None:
            is_blocked |= ~live_items.mark(self.only_unknown)
        blocked = np.zeros(n_items, bool) if self.blocked is None else self.blocked
        boosts = self.boosts and Boosts(np.append(self.boosts.factors, np.ones(len(live_items))))
        return replace(self, blocked=np.append(blocked, is_blocked), boosts=boosts)
