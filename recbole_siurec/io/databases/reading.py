"""Read a table or a query into Arrow, chunk by chunk, in a transaction that cannot write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import sqlalchemy

from recbole_siurec.config.database_settings import TABLE_KEYS
from recbole_siurec.database_urls import hide_password
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.io.databases.columns import ColumnBuilder
from recbole_siurec.io.databases.connections import connect, find_table, sqlite_file
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.files import EmptyFileError, check_size
from recbole_siurec.io.table import Table

_CHUNK_ROWS = 20_000
_MOST_TABLES_SHOWN = 30
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY"),
}
# psycopg leaves these as the text that an export has. That is quicker, and it can hold `infinity`.
_READ_AS_TEXT = ("uuid", "date", "time", "timetz", "timestamp", "timestamptz", "interval")
_SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")


def read_database_table(source: DatabaseTable) -> Table:
    """Return the rows of a table or a query.

    Raises:
        InputError: The database cannot be reached, lacks the table, or refuses the query.
        EmptyFileError: There are no rows.
    """
    with _connect_to_read(source.url) as connection:
        if connection.dialect.driver == "psycopg":
            _prepare_postgres(connection)
        if source.query:
            # Without parameters, the driver leaves `%` and `:` in the query alone.
            options = {"stream_results": True, "no_parameters": True}
            result = connection.exec_driver_sql(source.query, execution_options=options)
        else:
            select = _select_all(connection, source)
            result = connection.execute(select, execution_options={"stream_results": True})
        with result:
            builders = list(map(ColumnBuilder, result.keys()))
            n_rows = 0
            for rows in result.partitions(_CHUNK_ROWS):
                n_rows += len(rows)
                for builder, values in zip(builders, zip(*rows, strict=True), strict=True):
                    builder.add(values)
                check_size(str(source), sum(builder.n_bytes for builder in builders))
    if not n_rows:
        raise EmptyFileError(f"{source}: there are no rows.")
    columns = [column for builder in builders for column in builder.finish()]
    content = pa.table([cells for _, cells in columns], [name for name, _ in columns])
    return Table.from_arrow(str(source), content)


def unnamed_table_error(url: str, argument: str) -> InputError:
    """Return the error for a URL without a table or a query. It lists the database's tables.

    Args:
        url: The database.
        argument: What it was given as, which is a key of `TABLE_KEYS`.
    """
    with _connect_to_read(url) as connection:
        tables = _list_tables(connection)
    table_key, query_key = TABLE_KEYS[argument]
    return InputError(
        f"{argument}: {hide_password(url)} is a database, so add --{table_key}=NAME or "
        f"--{query_key}=SQL. {_describe_tables(tables)}"
    )


@contextmanager
def _connect_to_read(url: str) -> Iterator[sqlalchemy.Connection]:
    file = sqlite_file(url)
    if file and not file.is_file():  # SQLite would create it
        raise InputError(
            f"{hide_password(url)}: there is no file {file.absolute()}. An absolute path follows "
            "four slashes, and a relative one three."
        )
    with connect(url) as connection:
        if statement := _READ_ONLY.get(connection.dialect.name):
            connection.exec_driver_sql(statement)
        yield connection


def _prepare_postgres(connection: sqlalchemy.Connection) -> None:
    """Have times come as ISO text, and an unchanged table's rows in the same order each time."""
    from psycopg.types.string import TextLoader  # it is an optional dependency

    connection.exec_driver_sql("SET LOCAL DateStyle = ISO")
    connection.exec_driver_sql("SET LOCAL synchronize_seqscans = off")
    driver_connection: Any = connection.connection.driver_connection
    for type_name in _READ_AS_TEXT:
        driver_connection.adapters.register_loader(type_name, TextLoader)


def _select_all(connection: sqlalchemy.Connection, source: DatabaseTable) -> sqlalchemy.Select:
    """Return the statement that reads a table. A numbered key gives the order of insertion."""
    table, exists = find_table(connection, source.table)
    if not exists:
        tables = _list_tables(connection)
        raise InputError(
            f"{hide_password(source.url)} has no table {source.table}."
            f"{suggestion(source.table, tables)} {_describe_tables(tables)}"
        )
    rows = sqlalchemy.table(table.name, schema=table.schema)
    select = sqlalchemy.select(sqlalchemy.text("*")).select_from(rows)
    if connection.dialect.name == "sqlite":  # it keeps rows in that order
        return select
    inspector = sqlalchemy.inspect(connection)
    key = inspector.get_pk_constraint(table.name, table.schema)["constrained_columns"]
    if len(key) == 1:
        columns = inspector.get_columns(table.name, table.schema)
        type_by_name = {column["name"]: column["type"] for column in columns}
        if isinstance(type_by_name[key[0]], sqlalchemy.Integer):
            return select.order_by(sqlalchemy.column(key[0]))
    return select


def _list_tables(connection: sqlalchemy.Connection) -> list[str]:
    """Return the names of all tables and views, with those of the default schema first."""
    inspector = sqlalchemy.inspect(connection)
    skipped = (inspector.default_schema_name, *_SYSTEM_SCHEMAS)
    other_schemas = [schema for schema in inspector.get_schema_names() if schema not in skipped]
    tables = []
    for schema in (None, *other_schemas):
        names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
        tables += [f"{schema}.{name}" if schema else name for name in sorted(names)]
    return tables


def _describe_tables(tables: list[str]) -> str:
    if not tables:
        return "It has no tables."
    n_more = len(tables) - _MOST_TABLES_SHOWN
    more = f" and {n_more:,} more" if n_more > 0 else ""
    return f"Its tables are {', '.join(tables[:_MOST_TABLES_SHOWN])}{more}."
