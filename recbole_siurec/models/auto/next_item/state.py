"""All that is known of the items at one moment. It is made from earlier events alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import best_first
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.ordered_events import OrderedEvents
from recbole_siurec.models.auto.next_item.item_statistics import POPULARITY, measure_items
from recbole_siurec.models.auto.next_item.item_vectors import taste_vectors, walk_vectors
from recbole_siurec.models.auto.next_item.links import (
    Links,
    LiveLinks,
    cut_into_pieces,
    measure_links,
)
from recbole_siurec.models.sequential.encoder import SequenceEncoder

_TRENDING = f"{POPULARITY}_4096"  # the statistic by which popular items become candidates


@dataclass(frozen=True)
class NextItemSetup:
    """What holds at every moment of one log.

    Attributes:
        n_items: The number of items, with the padding, item 0.
        n_candidates: How many candidates the ranker orders.
        lists_repeats: Whether a list may hold its visitor's own items.
        has_visits: Whether users come back for further visits. If not, all that is known of a
            visitor counts as the visit that is going on.
        has_purchases: Whether the log tells purchases from looks.
    """

    n_items: int
    n_candidates: int
    lists_repeats: bool
    has_visits: bool
    has_purchases: bool

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "n_items": self.n_items,
            "n_candidates": self.n_candidates,
            "repeats": self.lists_repeats,
            "has_visits": self.has_visits,
            "has_purchases": self.has_purchases,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "NextItemSetup":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            n_items=stored["n_items"],
            n_candidates=stored["n_candidates"],
            lists_repeats=stored["repeats"],
            has_visits=stored["has_visits"],
            has_purchases=stored["has_purchases"],
        )


@dataclass(frozen=True)
class NextItemState:
    """The counts that lists of the next item are made from.

    Attributes:
        setup: What holds at every moment.
        links: From each item to those that its visitors went on to.
        vectors: Tables of unit vectors by name, each shaped (n_items, width).
        statistic_names: The name of each column of `statistics`.
        statistics: What is known of each item by itself, shaped (n_items, statistics).
        is_on_offer: Whether each item has an event, or a row in the catalogue.
        content: The catalogue, if there is one.
        encoder: A sequential model of the same events, if one was asked for.
        live_links: What live visits change of the `links`, if there have been any.
        live_shares: What takes the place of the `shares` of all time, once live events have come.
    """

    setup: NextItemSetup
    links: Links
    vectors: dict[str, Floats]
    statistic_names: list[str]
    statistics: Floats
    is_on_offer: NDArray[np.bool_]
    content: Content | None
    encoder: SequenceEncoder | None = None
    live_links: LiveLinks | None = None
    live_shares: Floats | None = None

    @classmethod
    def fit(
        cls,
        setup: NextItemSetup,
        past: OrderedEvents,
        content: Content | None,
        content_links: sp.csr_array | None,
    ) -> "NextItemState":
        """Count the events up to one moment.

        Args:
            setup: What holds at every moment.
            past: The events.
            content: The catalogue, if there is one.
            content_links: What `link_by_content` made of it, which is the same at every moment.
        """
        pieces = cut_into_pieces(past, setup.n_items)
        measures = measure_links(past, pieces)
        vectors = {
            "taste": taste_vectors(pieces),
            "walk": walk_vectors(measures["after"] + measures["before"] + measures["together"]),
        }
        # Any other item is known only from later events, and listing it would leak them.
        is_on_offer = np.bincount(past.items, minlength=setup.n_items) > 0
        if content:
            measures["content"] = content_links
            is_on_offer |= content.listed
        statistics = measure_items(past, setup.n_items, setup.has_purchases)
        return cls(
            setup=setup,
            links=Links.from_measures(measures),
            vectors=vectors,
            statistic_names=list(statistics),
            statistics=np.column_stack(list(statistics.values())).astype(np.float32),
            is_on_offer=is_on_offer,
            content=content,
        )

    def statistic(self, name: str) -> Floats:
        """Return each item's value of the statistic with this `name`."""
        return self.statistics[:, self.statistic_names.index(name)]

    def rows_of(self, items: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the rows of `items` in `vectors`, `content` and `encoder`: 0 for a new one."""
        n_rows = len(self.vectors["walk"])
        return items if n_rows == self.setup.n_items else items * (items < n_rows)

    @property
    def has_times(self) -> bool:
        """Whether the log has times, and so the statistics tell what is popular of late."""
        return _TRENDING in self.statistic_names

    @cached
    def shares(self) -> Floats:
        """Each item's share of the events: of the recent ones, if the log has times."""
        shares = np.exp(self.statistic(POPULARITY))
        if self.has_times:
            shares = np.exp(self.statistic(_TRENDING)) + shares / 100
        elif self.live_shares is not None:
            shares = self.live_shares
        return shares * self.is_on_offer

    @cached
    def popular_items(self) -> NDArray[np.int32]:
        """The items on offer, by falling `shares`."""
        order = best_first(self.shares)
        return order[self.is_on_offer[order]]

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "setup": self.setup.to_stored(),
            "links": self.links.to_stored(),
            "vectors": self.vectors,
            "statistic_names": self.statistic_names,
            "statistics": self.statistics,
            "is_on_offer": self.is_on_offer,
            "content": self.content.to_stored() if self.content else None,
            "encoder": self.encoder.to_stored() if self.encoder else None,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "NextItemState":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            setup=NextItemSetup.from_stored(stored["setup"]),
            links=Links.from_stored(stored["links"]),
            vectors=stored["vectors"],
            statistic_names=stored["statistic_names"],
            statistics=stored["statistics"],
            is_on_offer=stored["is_on_offer"],
            content=Content.from_stored(stored["content"]) if stored["content"] else None,
            encoder=SequenceEncoder.from_stored(stored["encoder"]) if stored["encoder"] else None,
        )
