"""Reading many of the store's rows, a chunk at a time, so that no reader holds up the server."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
from sqlalchemy import Table, bindparam, func, select

from recbole_siurec.live.records import StoredEvent
from recbole_siurec.live.store import EventStore
from recbole_siurec.live.tables import EVENTS, select_in_parts

_CHUNK_ROWS = 50_000
_TEXT_COLUMNS = ("user_id", "session_id", "item_id", "event")


@dataclass(frozen=True)
class StoreEvents:
    """The events that a store got after some mark.

    Attributes:
        frame: A row for each, in the order in which they were stored, with the fields of
            `StoredEvent`. A missing text is empty.
        kinds: Every kind of event that the store had by the last of them, earlier events included.
    """

    frame: pd.DataFrame
    kinds: list[str]


def read_chunks(
    store: EventStore,
    table: Table,
    columns: Sequence[str],
    after: int = 0,
    until: int | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield a table's rows in the order of their numbers. Each chunk is its own transaction.

    Args:
        store: The store.
        table: Its table of events, or of served lists.
        columns: The columns to read, among which is `number`.
        after: The rows up to this number are left out.
        until: So are those after this one. The default is the last row that is there now.
    """
    number = table.c.number
    if until is None:
        with store.database.reading() as connection:
            until = connection.scalar(select(func.max(number))) or 0
    statement = select(*(table.c[name] for name in columns)).where(number <= until)
    statement = statement.order_by(number).limit(_CHUNK_ROWS)
    while True:
        with store.database.reading() as connection:
            rows = connection.execute(statement.where(number > after)).all()
        if not rows:
            return
        yield pd.DataFrame(list(map(tuple, rows)), columns=columns)
        after = rows[-1].number


def read_store_events(store: EventStore, after: int, until: int) -> StoreEvents:
    """Return the events whose numbers are above `after`, and at most `until`."""
    chunks = []
    for chunk in read_chunks(store, EVENTS, StoredEvent._fields, after, until):
        for name in _TEXT_COLUMNS:  # equal texts then share their memory
            codes, texts = pd.factorize(chunk[name].fillna("").to_numpy())
            chunk[name] = texts[codes]
        chunks.append(chunk)
    if not chunks:
        return StoreEvents(pd.DataFrame(columns=StoredEvent._fields), [])
    kinds = select(EVENTS.c.event).where(EVENTS.c.number <= until).distinct()
    with store.database.reading() as connection:
        return StoreEvents(
            pd.concat(chunks, ignore_index=True), list(filter(None, connection.scalars(kinds)))
        )


def find_stored_people(store: EventStore, ids: Collection[str]) -> set[str]:
    """Return those of the `ids`, spelt as `stored_id` does, that a user or a session has."""
    found = set()
    with store.database.reading() as connection:
        for column in (EVENTS.c.user_id, EVENTS.c.session_id):
            is_among = column.in_(bindparam("values", expanding=True))
            statement = select(column).where(is_among).distinct()
            found |= {row[0] for row in select_in_parts(connection, statement, ids)}
    return found
