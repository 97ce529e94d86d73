"""All that `Auto` knows at one moment. It is made from earlier events alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import best_first
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.events import Events
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.data.profiles import Columns, Profiles
from recbole_siurec.inference.scorers.fold_in import FoldIn
from recbole_siurec.models.auto import neighbours, trends
from recbole_siurec.models.auto.spaces import Space


@dataclass(frozen=True)
class Setup:
    """What holds at every moment."""

    n_items: int
    sources: tuple[str, ...]
    repeats: bool  # whether a list may hold the user's own items
    count: int  # of a user's candidates
    ordered: bool  # whether the order of a user's events counts
    period: float | None = None  # the unit in which ages are counted, if dates count too
    window: float | None = None  # that of the recent best sellers

    def profiles(self, events: Events, n_users: int, now: float) -> Profiles:
        if not self.ordered and events.times.any():
            events = Events.of(events.users, events.items, None, events.weights).by_user()
        return Profiles(events, (n_users, self.n_items), now, self.period)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "n_items": self.n_items,
            "sources": self.sources,
            "repeats": self.repeats,
            "count": self.count,
            "ordered": self.ordered,
            "period": self.period,
            "window": self.window,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Setup":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            n_items=stored["n_items"],
            sources=stored["sources"],
            repeats=stored["repeats"],
            count=stored["count"],
            ordered=stored["ordered"],
            period=stored["period"],
            window=stored["window"],
        )


@dataclass(frozen=True)
class Snapshot:
    """A feature or a list is named `source.what`; the sources `popularity` and `user` are fixed."""

    setup: Setup
    now: float
    item_names: list[str]
    item_features: NDArray[np.float32]
    sellers: dict[str, NDArray[np.int32]]  # the items on offer, best first, by several measures
    links: dict[str, sp.csr_array]  # from items, or from the catalogue's tokens, to items
    content: Content | None
    vectors: dict[str, FoldIn] = field(default_factory=dict)

    @classmethod
    def of(
        cls, past: Events, setup: Setup, item_item: sp.csr_array | None, content: Content | None
    ) -> "Snapshot":
        """`past` is in the order `by_user`."""
        now, sources = float(past.times.max()), setup.sources
        everyone = setup.profiles(past, int(past.users[-1]) + 1, now)
        sales = {"popularity": best_sellers(past, setup.n_items)}
        columns = {"popularity": trends.of_popularity(everyone)}
        links = {} if item_item is None else {"item_item": item_item}
        if setup.window:
            sales["recent_popularity"] = best_sellers(past, setup.n_items, setup.window)
        if "trends" in sources:
            columns["trends"] = trends.of_trends(everyone, setup.repeats)
            sales["trends"] = np.exp(columns["trends"]["share_1"]) * (sales["popularity"] > 0)
        if "repeats" in sources:
            columns["repeats"] = trends.of_loyalty(everyone)
        if "transitions" in sources:
            links["together"] = neighbours.together(everyone)
            links["next"] = neighbours.transitions(everyone)
        offered = sales["popularity"] > 0  # any other id is known only from the future
        if content:
            offered |= content.listed
            current = sales.get("trends", sales["popularity"])
            links |= {name: content.index(current, name == "unsold") for name in ("sold", "unsold")}
            columns["catalog"] = content.of_items({"now": current, "ever": sales["popularity"]})
        orders = {name: best_first(counts) for name, counts in sales.items()}
        sellers = {name: order[offered[order]] for name, order in orders.items()}
        features = named(columns)
        table = np.column_stack(list(features.values())).astype(np.float32)
        return cls(setup, now, list(features), table, sellers, links, content)

    def with_sources(self, sources: tuple[str, ...]) -> "Snapshot":
        gone = () if "transitions" in sources else ("together", "next")
        return replace(
            self,
            setup=replace(self.setup, sources=sources),
            links={name: matrix for name, matrix in self.links.items() if name not in gone},
            vectors={name: x for name, x in self.vectors.items() if source_of(name) in sources},
        )

    @cached
    def spaces(self) -> dict[str, Space]:
        return {name: Space(fold_in) for name, fold_in in self.vectors.items()}

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "setup": self.setup.to_stored(),
            "now": self.now,
            "item_names": self.item_names,
            "item_features": self.item_features,
            "sellers": self.sellers,
            "links": self.links,
            "content": self.content.to_stored() if self.content else None,
            "vectors": stored_vectors(self.vectors),
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Snapshot":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            setup=Setup.from_stored(stored["setup"]),
            now=stored["now"],
            item_names=stored["item_names"],
            item_features=stored["item_features"],
            sellers=stored["sellers"],
            links=stored["links"],
            content=Content.from_stored(stored["content"]) if stored["content"] else None,
            vectors=vectors_in(stored),
        )


def stored_vectors(vectors: dict[str, FoldIn]) -> dict[str, Any]:
    return {name: fold_in.to_stored() for name, fold_in in vectors.items()}


def vectors_in(values: Mapping[str, Any]) -> dict[str, FoldIn]:
    """An older run holds just one source of vectors, as `graph`."""
    stored = values["vectors"] if "vectors" in values else {"graph": values["graph"]}
    return {name: FoldIn.from_stored(arrays) for name, arrays in stored.items() if arrays}


def named(by_source: dict[str, Columns]) -> Columns:
    return {f"{source}.{name}": x for source, own in by_source.items() for name, x in own.items()}


def source_of(name: str) -> str:
    return name.partition(".")[0]
