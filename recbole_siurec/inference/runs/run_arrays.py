"""A run's settings and data in NumPy, whether the run is stored or still in training."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.config.settings import Settings, trained_splits
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import WEIGHT, Events
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.logs.pauses import close_pauses
from recbole_siurec.data.logs.selection import select_events
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.roles.placeholders import ZEROS
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.data.users.table import UserTable
from recbole_siurec.io.report import ReadReport
from recbole_siurec.storage.run_data import SPLITS, RunData

VectorTables = tuple[NDArray[np.float32], NDArray[np.float32]]  # the users' and the items'


def find_fitted(other_parameter: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return what a model fitted without gradients, out of what its `other_parameter()` gave."""
    return (other_parameter or {}).get("_fitted") or {}


class RunArrays:
    """What a run was trained on, and what its model learned as far as NumPy can use it.

    Attributes:
        settings: The run's settings. Their `refit` says which splits the model was trained on.
        data: The ids, splits and side tables.
        user_ids: The users' ids by index. Index 0 is RecBole's padding.
        item_ids: The items' ids, likewise.
        shape: The numbers of users and of items, the padding included.
        timeline: The periods, if the split is by date.
        catalog: The catalogue, if there is one.
        user_table: The user table, if there is one.
        vectors: The user and the item vectors, if their inner products are the model's scores.
        fitted: What the model fitted without gradients.
        next_item: The arrays that serve the lists of the next item, if the run has such lists.
    """

    def __init__(self, settings: Settings, data: RunData) -> None:
        """Wrap a run's `settings` and `data`. The caller sets what the model has learned."""
        self.settings = settings
        self.data = data
        self.user_ids: NDArray[np.object_] = data.ids[settings.data.USER_ID_FIELD].astype(object)
        self.item_ids: NDArray[np.object_] = data.ids[settings.data.ITEM_ID_FIELD].astype(object)
        self.shape = (len(self.user_ids), len(self.item_ids))
        self.timeline = Timeline.from_stored(data.timeline) if data.timeline else None
        self.catalog = Catalog.from_stored(data.catalog) if data.catalog else None
        self.user_table = UserTable.from_stored(data.user_table) if data.user_table else None
        self.vectors: VectorTables | None = None
        self.fitted: dict[str, Any] = {}
        self.next_item: dict[str, Any] | None = None
        self._events_by_splits: dict[tuple[str, ...], Events] = {}
        self._pairs_by_splits: dict[tuple[str, ...], sp.csr_array] = {}

    def split_rows(self, split: str) -> Events:
        """Return the rows of `split` as RecBole has them: under `split_dates`, each pair once."""
        data = self.settings.data
        fields = (data.USER_ID_FIELD, data.ITEM_ID_FIELD, data.TIME_FIELD, WEIGHT)
        return Events.from_table(self.data.splits[split], fields)

    def split_events(self, split: str) -> Events:
        """Return every event of `split`, repeats included."""
        if self.data.events:
            return Events.from_stored(self.data.events[split])
        return self.split_rows(split)

    def events(self, splits: tuple[str, ...]) -> Events:
        """Return the events of `splits`, each user's together and oldest first. They are kept."""
        if splits not in self._events_by_splits:
            events = Events.concatenate(*map(self.split_events, splits))
            self._events_by_splits[splits] = events.sort_by_user()
        return self._events_by_splits[splits]

    def read_logged_events(self) -> Log:
        """Return the rows of the stored log that the run learned from, with their own times."""
        log = Log.from_stored(self.data.log, self.settings.data)
        is_event = select_events(log, ReadReport()).is_event
        if log.times is not None:
            log.frame[log.settings.TIME_FIELD] = close_pauses(log, is_event)
        log = log[is_event]
        # RecBole's filters may have dropped some ids.
        return log[log.has_ids_among(self.user_ids, self.item_ids)]

    def pairs(self, splits: tuple[str, ...]) -> sp.csr_array:
        """Return the pairs of `splits` as a 0/1 matrix, shaped (n_users, n_items). It is kept."""
        if splits not in self._pairs_by_splits:
            rows = Events.concatenate(*map(self.split_rows, splits))
            self._pairs_by_splits[splits] = rows.pairs(self.shape)
        return self._pairs_by_splits[splits]

    @property
    def trained_pairs(self) -> sp.csr_array:
        """The pairs that the model was trained on, as `pairs` gives them."""
        return self.pairs(trained_splits(self.settings))

    @cached
    def latest_time(self) -> float:
        """The time of the last event, or 0 if the run has no times."""
        if self.data.events:
            columns = [table.get("times") for table in self.data.events.values()]
        else:
            time_field = self.settings.data.TIME_FIELD or ""
            columns = [table.get(time_field) for table in self.data.splits.values()]
        maxima = [float(times.max()) for times in columns if times is not None and len(times)]
        return max(maxima, default=0.0)

    @cached
    def first_item_times(self) -> NDArray[np.float64]:
        """The time of each item's first event, and infinity for an item without any."""
        first_times = np.full(len(self.item_ids), np.inf)
        for events in map(self.split_events, SPLITS):
            np.minimum.at(first_times, events.items, events.times)
        return first_times

    @cached
    def reading(self) -> Reading:
        """How the run's file was read, so that a later file can be read alike."""
        real_zeros = {
            "user": [zero for zero in ZEROS if zero in self.user_ids],
            "item": [zero for zero in ZEROS if zero in self.item_ids],
        }
        stored = Reading.from_stored(self.data.reading)
        if not stored:
            return self._infer_reading(real_zeros)
        # The catalogue may have an item 0 that the first file did not.
        for role, zeros in real_zeros.items():
            real_zeros[role] = sorted({*zeros, *stored.real_zeros[role]})
        return replace(stored, real_zeros=real_zeros)

    def _infer_reading(self, real_zeros: dict[str, list[str]]) -> Reading:
        """Return what the data and settings show, for a run before format 3, which stored none."""
        settings = self.settings.data
        return Reading(
            columns={"time": settings.TIME_FIELD or "time"} if self.latest_time else {},
            real_zeros=real_zeros,
            calendar=self.timeline.calendar if self.timeline else None,
            repeats="allow" if settings.allows_repeats else "never",
        )
