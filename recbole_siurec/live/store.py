"""The store of live events, in SQLite or PostgreSQL."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from recbole_siurec.inference.runs.changed_cells import CellChange
from recbole_siurec.live.connection import StoreConnection
from recbole_siurec.live.event_writing import insert_events
from recbole_siurec.live.forgetting import delete_person, find_forgotten, predates_forgetting
from recbole_siurec.live.location import store_url
from recbole_siurec.live.records import (
    NewEvent,
    ServedList,
    StoredEvent,
    StoreState,
    stored_id,
)
from recbole_siurec.live.tables import CELLS, EVENTS, FORGOTTEN, SERVED, STATE

# The column by which a person's events are found.
Role: TypeAlias = Literal["user_id", "session_id"]

MAX_EVENTS_OF_PERSON = 200  # a list is made from so many of their latest

# Building a statement takes longer than running it, so those of each request are built once.
_EVENT_COLUMNS = [EVENTS.c[name] for name in StoredEvent._fields]
_STATE_COLUMNS = [STATE.c[name] for name in StoreState._fields]
_READ_STATE = select(*_STATE_COLUMNS)
_TAKE_TURN = (
    update(STATE)
    .values(
        last_event=STATE.c.last_event + bindparam("n_events"),
        revision=STATE.c.revision + bindparam("n_revisions"),
    )
    .returning(*_STATE_COLUMNS)
)
_READ_PERSON = {
    role: select(*_EVENT_COLUMNS)
    .where(EVENTS.c[role] == bindparam("person"))
    .order_by(EVENTS.c.number.desc())
    .limit(MAX_EVENTS_OF_PERSON)
    for role in ("user_id", "session_id")
}


class Changes(NamedTuple):
    """What has changed in a store beside its events.

    Attributes:
        forgotten: When each person was forgotten, by the digest of their id.
        cells: The changed cells of the catalogue, oldest first.
    """

    forgotten: dict[str, float]
    cells: list[CellChange]


class EventStore:
    """Live events, forgotten people, changed cells of the catalogue, and served lists.

    Threads, processes and machines may use one store at once. A change is on the disk when its
    method returns. Every method raises `StoreDownError` if the database cannot be used.

    Attributes:
        database: The connection, for whoever reads the `tables` in bulk.
    """

    def __init__(self, store: str | os.PathLike[str], *, creates: bool = False) -> None:
        """Name a store, without connecting to it.

        Args:
            store: Its URL, or the path of its SQLite file.
            creates: Whether to make it on first use if there is none.
        """
        self.database = StoreConnection(store_url(store), creates=creates)

    def close(self) -> None:
        """Close the connections."""
        self.database.close()

    def read_state(self) -> StoreState:
        """Return the store's id, and how far its events and its other changes have got."""
        with self.database.reading() as connection:
            return StoreState(*connection.execute(_READ_STATE).one())

    def read_people(
        self, people: Iterable[tuple[Role, str]]
    ) -> tuple[StoreState, list[list[StoredEvent]]]:
        """Return the state, and the latest events of each user or session, oldest first."""
        with self.database.reading() as connection:
            state = StoreState(*connection.execute(_READ_STATE).one())
            events_by_person = []
            for role, person in people:
                rows = connection.execute(_READ_PERSON[role], {"person": stored_id(person)}).all()
                events = map(StoredEvent._make, reversed(rows))
                events_by_person.append(sorted(events, key=lambda event: event.time))
        return state, events_by_person

    def read_events(self, after: int, limit: int) -> list[StoredEvent]:
        """Return the first `limit` events whose numbers are above `after`, in their order."""
        later = select(*_EVENT_COLUMNS).where(EVENTS.c.number > after)
        with self.database.reading() as connection:
            rows = connection.execute(later.order_by(EVENTS.c.number).limit(limit)).all()
        return list(map(StoredEvent._make, rows))

    def read_last_arrival(self) -> float | None:
        """Return when the newest event was stored, or None if there is none."""
        newest = select(EVENTS.c.received).order_by(EVENTS.c.number.desc()).limit(1)
        with self.database.reading() as connection:
            return connection.execute(newest).scalar()

    def read_changes(self, after: int = 0) -> Changes:
        """Return who was forgotten and which cells were changed since the revision `after`."""
        people = select(FORGOTTEN.c.digest, FORGOTTEN.c.time).where(FORGOTTEN.c.revision > after)
        cells = select(*(CELLS.c[name] for name in CellChange._fields))
        cells = cells.where(CELLS.c.revision > after).order_by(CELLS.c.revision)
        with self.database.reading() as connection:
            return Changes(
                forgotten={row.digest: row.time for row in connection.execute(people)},
                cells=[
                    CellChange(item_id, column, json.loads(value), when)
                    for item_id, column, value, when in connection.execute(cells)
                ],
            )

    def add_events(self, events: Sequence[NewEvent]) -> list[bool]:
        """Store events, all of them or none, and return for each whether it is new.

        A retry is not stored again, and nor is an event from before its person was forgotten.
        """
        with self.database.writing() as connection:
            state = _take_turn(connection, n_events=len(events))
            return insert_events(connection, events, state)

    def skip_numbers(self, count: int) -> None:
        """Leave the next `count` numbers of events unused."""
        with self.database.writing() as connection:
            _take_turn(connection, n_events=count)

    def add_lists(self, lists: Sequence[ServedList]) -> None:
        """Add to the log of served lists, except those of people who were forgotten since."""
        with self.database.writing() as connection:
            _take_turn(connection)
            forgotten = find_forgotten(connection, lists)
            rows = [
                served._asdict() for served in lists if not predates_forgetting(served, forgotten)
            ]
            if rows:
                connection.execute(insert(SERVED), rows)

    def change_cells(self, values: dict[tuple[str, str], object]) -> None:
        """Store new values of the catalogue's cells, which are given by item and column."""
        if not values:
            return
        is_same_cell = (CELLS.c.item_id == bindparam("item_id")) & (
            CELLS.c["column"] == bindparam("column")
        )
        with self.database.writing() as connection:
            stamp = _start_revision(connection)
            rows = [
                {"item_id": item_id, "column": column, "value": json.dumps(value), **stamp}
                for (item_id, column), value in values.items()
            ]
            connection.execute(delete(CELLS).where(is_same_cell), rows)
            connection.execute(insert(CELLS), rows)

    def forget(self, user_ids: Iterable[str], *, are_sessions: bool = False) -> int:
        """Delete people's events and served lists, and return the number of events deleted.

        What they did in their sessions before they signed in goes too. The digests of their ids
        stay, so that runs can forget them. That of a session is of its id as a guest's.

        Args:
            user_ids: The people.
            are_sessions: Whether these are ids of sessions too, as in a run that has no users.
        """
        with self.database.writing() as connection:
            stamp = _start_revision(connection)
            n_deleted = sum(
                delete_person(connection, user_id, are_sessions, stamp)
                for user_id in set(map(stored_id, user_ids))
            )
        if self.database.file:
            with self.database.reading() as connection:  # SQLite's journal has the old pages
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return n_deleted


def _take_turn(connection: Connection, n_events: int = 0, n_revisions: int = 0) -> StoreState:
    """Wait for the other writers, take so many numbers, and return the state that has them."""
    counts = {"n_events": n_events, "n_revisions": n_revisions}
    return StoreState(*connection.execute(_TAKE_TURN, counts).one())


def _start_revision(connection: Connection) -> dict[str, float]:
    """Wait for the other writers, and return the `revision` and the `time` of a new change."""
    return {"revision": _take_turn(connection, n_revisions=1).revision, "time": time.time()}
