"""Pair the arguments that are URLs of databases with the tables or queries that flags name."""

import os
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.database_settings import TABLE_KEYS
from recbole_siurec.database_urls import hide_password, is_database_url
from recbole_siurec.errors import InputError

if TYPE_CHECKING:
    from recbole_siurec.io.table import Table


@dataclass(frozen=True)
class DatabaseTable:
    """A table of a database, or the rows of a query. As text it shows no password.

    Attributes:
        url: The database, with its password.
        table: The table's name, perhaps after its schema's and a dot. It is empty for a query.
        query: The SQL that gives the rows. It is empty for a table.
    """

    url: str = field(repr=False)
    table: str = ""
    query: str = ""

    def __str__(self) -> str:
        rows = f"table {self.table}" if self.table else "query"
        return f"{hide_password(self.url)}, {rows}"

    def read(self) -> "Table":
        """Return the rows."""
        from recbole_siurec.io.databases.reading import read_database_table

        return read_database_table(self)


def take_tables(arguments: Mapping[str, Any], keywords: MutableMapping[str, Any]) -> list[Any]:
    """Return the values of a command's arguments, with a `DatabaseTable` for each named table.

    An argument's own key, such as `catalog_table`, names its table. If the argument itself is left
    out, the table is in the first database among the others. `table` and `query` belong to the
    first URL that has no key of its own. A URL whose table nothing names stays as it is.

    Args:
        arguments: What the command was given, by keys of `TABLE_KEYS`.
        keywords: The command's other options. Those that name these tables are taken out.

    Raises:
        InputError: A key has no URL to belong to, or a URL has both a table and a query.
    """
    first_url = next(filter(is_database_url, arguments.values()), "")
    unclaimed = _take_names("events", keywords)
    values = []
    for argument, value in arguments.items():
        names = _take_names(argument, keywords)
        url = first_url if value is None else value
        if names and not is_database_url(url):
            raise InputError(f"{next(iter(names))}: give its database's URL as --{argument}.")
        if not names and is_database_url(value):
            names = unclaimed
            unclaimed = {}
        values.append(_name_table(url, names) if names else value)
    if unclaimed:
        raise InputError(
            f"{next(iter(unclaimed))}: no argument needs it. It goes with the URL of a database, "
            "such as postgresql://user@host/shop or sqlite:///shop.db."
        )
    return values


def require_table(value: object, argument: str) -> None:
    """Refuse the `value` of an `argument` that is still a URL, and list the database's tables."""
    if is_database_url(value):
        from recbole_siurec.io.databases.reading import unnamed_table_error

        raise unnamed_table_error(value, argument)


def take_destination(
    output: str | os.PathLike[str], keywords: MutableMapping[str, Any]
) -> Path | DatabaseTable:
    """Return where lists are written. An `output` that is a URL takes `table` out of `keywords`."""
    if not is_database_url(output):
        return Path(output)
    table = keywords.pop("table", None)
    if not table:
        raise InputError(f"output: {hide_password(output)} is a database. Add --table=NAME.")
    return DatabaseTable(output, str(table))


def _take_names(argument: str, keywords: MutableMapping[str, Any]) -> dict[str, str]:
    """Remove an argument's two keys from the keywords, and return the one with a value, if any."""
    taken = {key: keywords.pop(key, None) for key in TABLE_KEYS[argument]}
    names = {key: str(name) for key, name in taken.items() if name is not None}
    if len(names) > 1:
        raise InputError(f"Give --{' or --'.join(names)}, not both.")
    return names


def _name_table(url: str, names: Mapping[str, str]) -> DatabaseTable:
    ((key, name),) = names.items()
    if not name.strip():
        raise InputError(f"{key} is empty.")
    return DatabaseTable(url, query=name) if key.endswith("query") else DatabaseTable(url, name)
