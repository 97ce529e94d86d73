"""A store's events as the log of a first run, for a shop that has no export."""

import os
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbole_siurec.data.events import ORIGIN
from recbole_siurec.data.loading import LoadedData
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import Origin
from recbole_siurec.data.roles.event_types import parse_event_type
from recbole_siurec.errors import InputError
from recbole_siurec.live.bulk import read_store_events
from recbole_siurec.live.forgotten_people import ForgottenPeople
from recbole_siurec.live.store import EventStore


@dataclass(frozen=True)
class FirstLog:
    """All that `fit` takes from a store.

    Attributes:
        frame: The events, with the columns of an export.
        marks: The number of the last of them, by the store's id.
        forgotten: When people asked to be forgotten, by the digests of their ids.
    """

    frame: pd.DataFrame
    marks: dict[str, int]
    forgotten: dict[str, float]

    @classmethod
    def read(cls, location: str | os.PathLike[str]) -> "FirstLog":
        """Read the whole store at this `location`."""
        with closing(EventStore(location)) as store:
            store_id, last_event, _ = store.read_state()
            events = read_store_events(store, 0, last_event).frame
            if events.empty:
                raise InputError(f"The store {store.database.name} has no events yet.")
            forgotten = store.read_changes().forgotten
        kinds = filter(None, events["event"].unique())
        if any(parse_event_type(kind, {}) == Signal.LOOK for kind in kinds):
            events["event"] = events["event"].replace("", "view")  # a blank would be a purchase
        texts = events[["user_id", "session_id", "item_id", "event"]]
        frame = texts.loc[:, (texts != "").any()]
        frame = frame.assign(timestamp=np.minimum(events["time"], events["received"]))
        return cls(frame, {store_id: last_event}, forgotten)

    def complete(self, loaded: LoadedData) -> LoadedData:
        """Return what was `loaded` from the frame, with what a later update must know of it."""
        log = loaded.log
        assert log is not None
        time_field = log.settings.TIME_FIELD
        # A live row is never taken for misdated, so those that were are not marked.
        is_trusted = log.frame[time_field] >= loaded.interactions.frame[time_field].min()
        log = replace(log, frame=log.frame.assign(**{ORIGIN: is_trusted * Origin.LIVE}))
        people = ForgottenPeople({}, self.forgotten, log.reading)
        user_table = people.remove_from(loaded.user_table) if loaded.user_table else None
        return replace(loaded, log=log, user_table=user_table, forgotten=people.to_stored())
