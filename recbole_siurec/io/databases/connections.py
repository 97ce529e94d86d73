"""One connection to a user's database, and finding its tables by the names that users type."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from recbole_siurec.database_urls import hide_password
from recbole_siurec.errors import InputError
from recbole_siurec.io.databases.engines import (
    create_engine_for,
    describe_database_error,
    parse_url,
)

_SQLITE_BUSY_MILLISECONDS = 60_000


class TableName(NamedTuple):
    """A table's name as the database spells it. The default schema is None."""

    schema: str | None
    name: str


def sqlite_file(url: str) -> Path | None:
    """Return the file of an SQLite URL, which need not exist. Any other URL has none."""
    parts = parse_url(url)
    if parts.get_backend_name() != "sqlite":
        return None
    if parts.database in (None, "", ":memory:"):
        raise InputError(f"{hide_password(url)} names no file. Write it as sqlite:///shop.db.")
    name = str(parts.database)
    return Path(name.removeprefix("file:") if "uri" in parts.query else name)


@contextmanager
def connect(url: str) -> Iterator[sqlalchemy.Connection]:
    """Yield a connection, on which whatever is not committed is undone.

    Raises:
        InputError: The database cannot be reached, or refuses a statement in the block.
    """
    engine = create_engine_for(url, poolclass=sqlalchemy.NullPool)
    try:
        with engine.connect() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_SQLITE_BUSY_MILLISECONDS}")
            yield connection
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        raise InputError(describe_database_error(error, url)) from None


def find_table(connection: sqlalchemy.Connection, typed: str) -> tuple[TableName, bool]:
    """Return the table or view that a user means, and whether it exists.

    Args:
        connection: The database.
        typed: `NAME` or `SCHEMA.NAME`. Each part may be in double quotes, as one with a dot must.
            A name that does not exist as it is typed is also tried in lower case, as SQL would.
    """
    inspector = sqlalchemy.inspect(connection)
    for spelling in (typed, typed.lower()):
        table = _split_name(spelling)
        if inspector.has_table(table.name, table.schema):
            return table, True
    return _split_name(typed), False


def _split_name(typed: str) -> TableName:
    parts = next(csv.reader([" ".join(typed.splitlines())], delimiter="."))
    if not 1 <= len(parts) <= 2 or not all(parts):
        raise InputError(
            f"The table {typed!r} is not NAME or SCHEMA.NAME. Put a name that has a dot in double "
            "quotes."
        )
    return TableName(parts[0] if len(parts) == 2 else None, parts[-1])
