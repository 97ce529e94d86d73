"""All that serving needs of a run, as arrays that are ready to use. `packing` makes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.inference.runs.catalog_index import CatalogIndex
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.id_map import IdMap


@dataclass(frozen=True)
class ServingArrays:
    """Users and items are their places among the ids, and parts are bits."""

    records: UserHistories
    events: UserHistories | None  # with repeats, times and weights, for a model that reads those
    is_trained: NDArray[np.bool_]  # for each user
    described: NDArray[np.bool_]  # for each item: whether the model knows anything of it
    popularity: NDArray[np.float32]
    content: Content | None
    model: dict[str, Any] | None  # a scorer's `kind` and its arrays; else torch has to score
    repeats: bool
    trained_on: int
    tested_without: int

    @property
    def n_items(self) -> int:
        return len(self.described)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "records": self.records.to_stored(),
            "events": self.events.to_stored() if self.events else None,
            "is_trained": self.is_trained,
            "described": self.described,
            "popularity": self.popularity,
            "content": self.content.to_stored() if self.content else None,
            "model": self.model,
            "repeats": self.repeats,
            "trained_on": self.trained_on,
            "tested_without": self.tested_without,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "ServingArrays":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            records=UserHistories.from_stored(stored["records"]),
            events=UserHistories.from_stored(stored["events"]) if stored["events"] else None,
            is_trained=stored["is_trained"],
            described=stored["described"],
            popularity=stored["popularity"],
            content=Content.from_stored(stored["content"]) if stored["content"] else None,
            model=stored["model"],
            repeats=stored["repeats"],
            trained_on=stored["trained_on"],
            tested_without=stored["tested_without"],
        )


@dataclass(frozen=True)
class RunVocabulary:
    """What stands between a request, which is in the user's own terms, and the places."""

    users: IdMap
    items: IdMap
    filtered_users: IdMap  # the users, known or not, of whom `val_interval` removed rows
    rejected: UserHistories  # and those rows
    catalog: dict[str, Any]
    reader: dict[str, Any]  # the settings under which a history's table is read
    family: str
    latest_time: float  # 0 without times
    calendar: bool | None  # whether the times of a split by date are dates
    source_heads: list[str]

    @cached
    def shelf(self) -> CatalogIndex:
        return CatalogIndex(self.catalog, len(self.items))

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "users": self.users.to_stored(),
            "items": self.items.to_stored(),
            "rejecters": self.filtered_users.to_stored(),
            "rejected": self.rejected.to_stored(),
            "catalog": self.catalog,
            "reader": self.reader,
            "family": self.family,
            "latest_time": self.latest_time,
            "calendar": self.calendar,
            "source_heads": self.source_heads,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RunVocabulary":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            users=IdMap.from_stored(stored["users"]),
            items=IdMap.from_stored(stored["items"]),
            filtered_users=IdMap.from_stored(stored["rejecters"]),
            rejected=UserHistories.from_stored(stored["rejected"]),
            catalog=stored["catalog"],
            reader=stored["reader"],
            family=stored["family"],
            latest_time=stored["latest_time"],
            calendar=stored["calendar"],
            source_heads=stored["source_heads"],
        )
