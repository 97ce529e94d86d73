"""The tables of the store. When they change, raise `VERSION` and migrate the older ones."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Double,
    Executable,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

VERSION = 1
METADATA = MetaData()
# In SQLite, only a key of the type INTEGER is the row's own number, and so needs no index.
_NUMBER = BigInteger().with_variant(Integer(), "sqlite")
_VALUES_PER_STATEMENT = 500


def select_in_parts(
    connection: Connection, statement: Executable, values: Collection[object]
) -> Iterator[Any]:
    """Yield the rows of a `statement` that has `IN :values`. A database takes only so many."""
    listed = list(values)
    for start in range(0, len(listed), _VALUES_PER_STATEMENT):
        part = listed[start : start + _VALUES_PER_STATEMENT]
        yield from connection.execute(statement, {"values": part}).all()


def _index_of_person(table: str, column: str) -> Index:
    """Return an index of each person's rows in their order, without the rows that name nobody."""
    is_named = text(f"{column} IS NOT NULL")
    return Index(
        f"{table}_by_{column}", column, "number", sqlite_where=is_named, postgresql_where=is_named
    )


# One row. Every writer updates it first, which makes writers take turns on any database.
STATE = Table(
    "siurec_state",
    METADATA,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("store_id", Text, nullable=False),
    Column("last_event", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

# `fingerprint` is the same for an event and for its retry.
EVENTS = Table(
    "siurec_events",
    METADATA,
    Column("number", _NUMBER, primary_key=True, autoincrement=False),
    Column("user_id", Text),
    Column("session_id", Text),
    Column("item_id", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("event", Text),
    Column("received", Double, nullable=False),
    Column("fingerprint", BigInteger, nullable=False, index=True),
    _index_of_person("siurec_events", "user_id"),
    _index_of_person("siurec_events", "session_id"),
)

FORGOTTEN = Table(
    "siurec_forgotten",
    METADATA,
    Column("digest", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
)

CELLS = Table(
    "siurec_cells",
    METADATA,
    Column("item_id", Text, primary_key=True),
    Column("column", Text, primary_key=True),
    Column("value", Text, nullable=False),  # JSON as text, which SQLite leaves as it is
    Column("time", Double, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
)

SERVED = Table(
    "siurec_served",
    METADATA,
    Column("number", _NUMBER, primary_key=True),
    Column("time", Double, nullable=False),
    Column("user_id", Text),
    Column("session_id", Text),
    Column("run", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("item_ids", JSON, nullable=False),
    Column("last_event", BigInteger, nullable=False),
    _index_of_person("siurec_served", "user_id"),
    _index_of_person("siurec_served", "session_id"),
)
