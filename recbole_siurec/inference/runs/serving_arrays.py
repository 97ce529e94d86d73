"""All that serving needs of a run, as arrays that are ready to use.

`packing` makes them when a run is trained, and they are stored with its weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.inference.runs.catalog_index import CatalogIndex
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.user_index import UserIndex


@dataclass(frozen=True)
class ServingArrays:
    """What lists are computed from. Users and items are their indices, and 0 is the padding.

    Attributes:
        histories: Each user's items in all splits, as RecBole's data set has them.
        event_histories: Each user's events with their repeats, times and weights. It is None unless
            the scorer reads events.
        is_trained_user: For each user, whether the model was trained on any of their items.
        is_known_item: For each item, whether the model knows anything of it.
        popularity: For each item, its score for a user of whom nothing is known.
        content: What the catalogue says of each item, by which items that the model does not know
            are compared. It is None without a catalogue, and for a scorer that reads it itself.
        scorer_arrays: The arrays of the NumPy scorer, with the name of that scorer under `kind`. It
            is None if only the torch model can give the scores.
        allows_repeats: Whether a list may hold items that its user already has.
        trained_splits: The `split_mask` of the splits that the model was trained on.
        test_excluded_splits: The `split_mask` of the splits whose items the test's lists left out.
        user_attributes: Each user's labels in the user table, if there is one.
        next_item: The arrays of the scorer of sessions, if that is not the run's only scorer.
    """

    histories: UserHistories
    event_histories: UserHistories | None
    is_trained_user: NDArray[np.bool_]
    is_known_item: NDArray[np.bool_]
    popularity: NDArray[np.float32]
    content: Content | None
    scorer_arrays: dict[str, Any] | None
    allows_repeats: bool
    trained_splits: int
    test_excluded_splits: int
    user_attributes: Attributes | None = None
    next_item: dict[str, Any] | None = None

    @property
    def n_items(self) -> int:
        """The number of items, the padding included."""
        return len(self.is_known_item)

    def serving_next_item(self, arrays: dict[str, Any]) -> "ServingArrays":
        """Return these arrays with the `arrays` of a model of the next item as their scorer's."""
        return replace(
            self,
            scorer_arrays=arrays,
            allows_repeats=arrays["repeats"],
            event_histories=None,
            next_item=None,
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "records": self.histories.to_stored(),
            "events": self.event_histories.to_stored() if self.event_histories else None,
            "is_trained": self.is_trained_user,
            "described": self.is_known_item,
            "popularity": self.popularity,
            "content": self.content.to_stored() if self.content else None,
            "model": self.scorer_arrays,
            "repeats": self.allows_repeats,
            "trained_on": self.trained_splits,
            "tested_without": self.test_excluded_splits,
            "attributes": self.user_attributes,
            "next_item": self.next_item,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "ServingArrays":
        """Return the object whose `to_stored` gave `stored`."""
        return cls(
            histories=UserHistories.from_stored(stored["records"]),
            event_histories=UserHistories.from_stored(stored["events"])
            if stored["events"]
            else None,
            is_trained_user=stored["is_trained"],
            is_known_item=stored["described"],
            popularity=stored["popularity"],
            content=Content.from_stored(stored["content"]) if stored["content"] else None,
            scorer_arrays=stored["model"],
            allows_repeats=stored["repeats"],
            trained_splits=stored["trained_on"],
            test_excluded_splits=stored["tested_without"],
            user_attributes=stored.get("attributes"),
            next_item=stored.get("next_item"),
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
        history_settings: The settings under which a table of histories is read.
        family: RecBole's kind of model: general, knowledge, sequential or context.
        latest_time: The time of the run's last event, or 0 if it has no times.
        calendar: Whether the times are dates. It is None unless the split is by date.
        source_heads: Digests of how the input files start, so that no list overwrites one.
        user_index: The user table's labels, and its users without events, if there is one.
        first_times: The time of each item's first event, or infinity. An older run has none.
    """

    users: IdMap
    items: IdMap
    filtered_users: IdMap
    rejected: UserHistories
    catalog: dict[str, Any]
    history_settings: dict[str, Any]
    family: str
    latest_time: float
    calendar: bool | None
    source_heads: list[str]
    user_index: UserIndex | None = None
    first_times: NDArray[np.float64] | None = None

    @cached
    def users_are_sessions(self) -> bool:
        """Whether the run's log had no users, so that the id of each visit stands in for one."""
        reading = Reading.from_stored(self.history_settings.get("reading"))
        return reading is not None and reading.users_are_sessions

    @cached
    def catalog_index(self) -> CatalogIndex:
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
            "reader": self.history_settings,
            "family": self.family,
            "latest_time": self.latest_time,
            "calendar": self.calendar,
            "source_heads": self.source_heads,
            "user_table": self.user_index.to_stored() if self.user_index else None,
            "first_times": self.first_times,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RunVocabulary":
        """Return the object whose `to_stored` gave `stored`."""
        user_table = stored.get("user_table")
        return cls(
            users=IdMap.from_stored(stored["users"]),
            items=IdMap.from_stored(stored["items"]),
            filtered_users=IdMap.from_stored(stored["rejecters"]),
            rejected=UserHistories.from_stored(stored["rejected"]),
            catalog=stored["catalog"],
            history_settings=stored["reader"],
            family=stored["family"],
            latest_time=stored["latest_time"],
            calendar=stored["calendar"],
            source_heads=stored["source_heads"],
            user_index=UserIndex.from_stored(user_table) if user_table else None,
            first_times=stored.get("first_times"),
        )
