"""Replace the rows of a table in one transaction.

The table itself stays, with its grants, indexes and views. Readers see the old rows until the new
ones are all there, and a process that is killed leaves the old ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy

from recbole_siurec.errors import InputError
from recbole_siurec.io.databases.connections import TableName, connect, find_table, sqlite_file
from recbole_siurec.io.databases.urls import DatabaseTable

_SQL_TYPES = {
    pa.int64(): sqlalchemy.Integer,
    pa.float64(): sqlalchemy.Double,
    pa.string(): sqlalchemy.Text,
}


def check_replaceable(destination: DatabaseTable, columns: Sequence[str]) -> None:
    """Refuse a database that cannot be reached, or a table that has other columns than these."""
    file = sqlite_file(destination.url)
    if file and not file.exists():  # connecting would create it, before there are rows for it
        if not file.parent.is_dir():
            raise InputError(f"{destination}: there is no folder {file.parent.absolute()}.")
        return
    with connect(destination.url) as connection:
        _find_replaceable(connection, destination, columns)


def replace_rows(
    destination: DatabaseTable, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    """Put rows in place of a table's own. A table that does not exist is created.

    Args:
        destination: The table.
        schema: The columns, each of whole numbers, floats or text.
        batches: The rows. Other writers wait while they are read, so they should be ready.

    Raises:
        InputError: The table has other columns, or the database refuses. Nothing has changed then.
    """
    with connect(destination.url) as connection:
        if connection.dialect.name == "sqlite":
            # Changes stay in memory, since writing them early would shut readers out.
            connection.exec_driver_sql("PRAGMA cache_spill = OFF")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver begins none for CREATE
        name, exists = _find_replaceable(connection, destination, schema.names)
        columns = (sqlalchemy.Column(field.name, _SQL_TYPES[field.type]) for field in schema)
        table = sqlalchemy.Table(name.name, sqlalchemy.MetaData(), *columns, schema=name.schema)
        if exists:
            _empty_table(connection, table)
        else:
            table.create(connection)
        if connection.dialect.driver == "psycopg":
            _copy_rows(connection, table, batches)
        else:
            for batch in filter(len, batches):
                connection.execute(table.insert(), batch.to_pylist())
        connection.commit()


def _find_replaceable(
    connection: sqlalchemy.Connection, destination: DatabaseTable, columns: Sequence[str]
) -> tuple[TableName, bool]:
    """Return the table and whether it exists. One with any other columns may hold other data."""
    table, exists = find_table(connection, destination.table)
    if not exists:
        return table, False
    inspector = sqlalchemy.inspect(connection)
    present = [column["name"] for column in inspector.get_columns(table.name, table.schema)]
    if set(present) != set(columns):
        raise InputError(
            f"{destination} is left as it is, since it may hold other data. It has the columns "
            f"{', '.join(present)}, and these lists have {', '.join(columns)}. Choose another "
            "--table, or give this one exactly those columns."
        )
    if table.name in inspector.get_view_names(table.schema):
        raise InputError(f"{destination} is a view. Name a table.")
    return table, True


def _empty_table(connection: sqlalchemy.Connection, table: sqlalchemy.Table) -> None:
    """Delete all rows. TRUNCATE would block readers, and show some of them an empty table."""
    if connection.dialect.name == "postgresql":
        # This lets readers in. Without it, two writers at once would both leave their rows.
        name = connection.dialect.identifier_preparer.format_table(table)
        connection.exec_driver_sql(f"LOCK TABLE {name} IN EXCLUSIVE MODE")
    connection.execute(table.delete())


def _copy_rows(
    connection: sqlalchemy.Connection, table: sqlalchemy.Table, batches: Iterable[pa.RecordBatch]
) -> None:
    """Add rows with PostgreSQL's COPY, which also turns ids into the types of their columns."""
    from psycopg.sql import SQL, Identifier  # it is an optional dependency

    name = Identifier(*filter(None, (table.schema, table.name)))
    columns = SQL(", ").join(Identifier(column.name) for column in table.columns)
    statement = SQL("COPY {} ({}) FROM STDIN").format(name, columns)
    driver_connection: Any = connection.connection.driver_connection
    with driver_connection.cursor() as cursor, cursor.copy(statement) as copy:
        for row in _as_rows(batches):
            copy.write_row(row)


def _as_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[object, ...]]:
    for batch in batches:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
