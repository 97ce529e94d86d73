"""A run as NumPy arrays, and a finished run folder opened as such."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.config.registry import Model, stored_model
from recbole_siurec.config.settings import Settings, defaults_of, trained_splits
from recbole_siurec.data.catalog.table import Catalog
from recbole_siurec.data.events import WEIGHT, Events
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.roles.placeholders import ZEROS
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.run_data import RunData


class RunArrays:
    """What serving needs of a run, be it stored or still in memory."""

    def __init__(self, settings: Settings, data: RunData) -> None:
        self.settings, self.data = settings, data
        self._fields = settings.data.USER_ID_FIELD, settings.data.ITEM_ID_FIELD
        # Place 0 is RecBole's padding.
        self.user_ids: NDArray[np.object_] = data.ids[self._fields[0]].astype(object)
        self.item_ids: NDArray[np.object_] = data.ids[self._fields[1]].astype(object)
        self.shape = len(self.user_ids), len(self.item_ids)
        self.timeline = Timeline.from_stored(data.timeline) if data.timeline else None
        self.catalog = Catalog.from_stored(data.catalog) if data.catalog else None
        self.vectors: tuple[NDArray[Any], NDArray[Any]] | None = None
        self.fitted: dict[str, Any] = {}
        self.pairs, self.events = cache(self._pairs), cache(self._events)

    def rows_of(self, part: str) -> Events:
        """As RecBole's data set has them."""
        fields = *self._fields, self.settings.data.TIME_FIELD, WEIGHT
        return Events.of_table(self.data.parts[part], fields)

    def events_of(self, part: str) -> Events:
        return (
            Events.from_stored(self.data.events[part]) if self.data.events else self.rows_of(part)
        )

    def _events(self, parts: tuple[str, ...]) -> Events:
        """In the order `by_user`."""
        return Events.joined(*map(self.events_of, parts)).by_user()

    def _pairs(self, parts: tuple[str, ...]) -> sp.csr_array:
        return Events.joined(*map(self.rows_of, parts)).pairs(self.shape)

    @cached
    def latest_time(self) -> float:
        """0 without times."""
        field = "times" if self.data.events else self.settings.data.TIME_FIELD or ""
        tables = (self.data.events or self.data.parts).values()
        return max((float(x[field].max()) for x in tables if len(x.get(field, ()))), default=0.0)

    @cached
    def reading(self) -> Reading:
        """The stored one. For a run before format 3, what its data and its settings show."""
        ids = {"user": self.user_ids, "item": self.item_ids}
        zeros = {role: [x for x in ZEROS if x in own] for role, own in ids.items()}
        if stored := Reading.from_stored(self.data.reading):
            # The catalogue may have an item 0 that the first file did not.
            zeros = {role: sorted({*zeros[role], *stored.real_zeros[role]}) for role in ids}
            return replace(stored, real_zeros=zeros)
        settings = self.settings.data
        return Reading(
            columns={"time": settings.TIME_FIELD or "time"} if self.latest_time else {},
            real_zeros=zeros,
            calendar=self.timeline.calendar if self.timeline else None,
            repeats="allow" if settings.allows_repeats else "never",
        )

    @cached
    def trained_pairs(self) -> sp.csr_array:
        return self.pairs(trained_splits(self.settings))


class RunFiles(RunArrays):
    def __init__(
        self, folder: Path, model: Model | None = None, stored: files.Finished | None = None
    ) -> None:
        manifest, self.result, self.weights, data = stored or files.read_finished(folder)
        self.folder, self.data = folder, files.data_of(data, manifest)
        entry = stored_model(manifest, model)
        settings = defaults_of(entry, manifest.dataset).as_stored(manifest)
        with corrupt_file_errors(folder / files.DATA, f"does not go with {files.MANIFEST}"):
            super().__init__(settings, self.data)
        self.vectors = self._stored_vectors()
        self.fitted = (self.weights.value().get("other_parameter") or {}).get("_fitted") or {}

    def _stored_vectors(self) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """The user and item vectors, if they give the model's scores."""
        with corrupt_file_errors(self.weights.path, f"does not go with {files.DATA}"):
            if not (stored := self.weights.value()["vectors"]):
                return None
            users, items = (
                (stored["users"], stored["items"]) if self.weights.version > 1 else stored
            )
            if (len(users), len(items)) != self.shape:
                raise ValueError(f"it is for {len(users) - 1} users and {len(items) - 1} items")
        return users, items
