"""All that serving needs of a run, as arrays that are ready to use.

`packing` makes them when a run is trained, and they are stored with its weights.
"""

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
    """What lists are computed from. Users and items are their indices, and 0 is the padding.

    Attributes:
        records: Each user's items in all splits, as RecBole's data set has them.
        events: Each user's events with their repeats, times and weights. It is None unless the
            scorer reads events.
        is_trained: For each user, whether the model was trained on any of their items.
        described: For each item, whether the model knows anything of it.
        popularity: For each item, its score for a user of whom nothing is known.
        content: What the catalogue says of each item, by which items that the model does not know
            are compared. It is None without a catalogue, and for a scorer that reads it itself.
        model: The arrays of the NumPy scorer, with the name of that scorer under `kind`. It is None
            if only the torch model can give the scores.
        repeats: Whether a list may hold items that its user already has.
        trained_on: The `split_mask` of the splits that the model was trained on.
        tested_without: The `split_mask` of the splits whose items the test's lists left out.
    """

    records: UserHistories
    events: UserHistories | None
    is_trained: NDArray[np.bool_]
    described: NDArray[np.bool_]
    popularity: NDArray[np.float32]
    content: Content | None
    model: dict[str, Any] | None
    repeats: bool
    trained_on: int
    tested_without: int

    @property
    def n_items(self) -> int:
        """The number of items, the padding included."""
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
        """Return the object whose `to_stored` gave `stored`."""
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
    """What turns a request, which is in the user's ids and column names, into indices.

    Attributes:
        users: The users' ids.
        items: The items' ids.
        filtered_users: The ids of the users who have rejected items, which are those that they
            disliked or that `val_interval` removed. Some may not be among `users`.
        rejected: The rejected items, for each of `filtered_users`.
        catalog: The stored arrays of each of the catalogue's columns, by name.
        reader: The settings under which a table of histories is read.
        family: RecBole's kind of model: general, knowledge, sequential or context.
        latest_time: The time of the run's last event, or 0 if it has no times.
        calendar: Whether the times are dates. It is None unless the split is by date.
        source_heads: Digests of how the input files start, so that no list overwrites one.
    """

    users: IdMap
    items: IdMap
    filtered_users: IdMap
    rejected: UserHistories
    catalog: dict[str, Any]
    reader: dict[str, Any]
    family: str
    latest_time: float
    calendar: bool | None
    source_heads: list[str]

    @cached
    def shelf(self) -> CatalogIndex:
        """The catalogue's columns, ready for rules to look values up in."""
        return CatalogIndex(self.catalog)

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
        """Return the object whose `to_stored` gave `stored`."""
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
