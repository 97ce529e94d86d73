"""Telling a list of baskets from a table of orders."""

from pathlib import Path

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.interactions.opening import interaction_dialect, interaction_roles
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, assign_columns, names_all_roles
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.io.formats import open_file
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.header import HEADER_SEARCH_ROWS
from recbole_siurec.io.vocabulary import split_type


def basket_settings(source: DataSource, settings: DataSettings) -> dict[str, str]:
    """Return the changes to the `settings` under which each basket of `source` is a user."""
    if source.is_split:
        raise InputError("baskets makes its own split. Give it one file, not train and test files.")
    if settings.format not in ("auto", "table"):
        return {}
    data = source.splits["all"]
    if isinstance(data, Path):
        names = _read_header(data, settings)
    elif isinstance(data, DatabaseTable):
        names = data.read().names
    else:
        names = list(map(str, data.columns))
    if names is None:
        return {"format": "baskets"}
    changes = {"format": "table"}
    if not settings.user_column:
        # Where a table has both, the order makes the basket, not the customer.
        index = assign_columns("", names, [Role("basket", required=False)]).get("basket")
        if index is not None:
            changes["user_column"] = split_type(names[index])[0]
    return changes


def _read_header(path: Path, settings: DataSettings) -> list[str] | None:
    """Return a table's column names, which may be none at all; or None for a list of baskets."""
    dialect = interaction_dialect(settings)
    roles = interaction_roles(settings)
    content = open_file(path, roles, dialect, ReadReport(), ragged=True)
    if not isinstance(content, Cells):
        return content.names
    rows = list(content.head().values())
    if dialect.header is not False:
        for row in rows[:HEADER_SEARCH_ROWS]:
            if names_all_roles(roles, row):
                return row
    if settings.format == "table" or settings.user_column or settings.item_column:
        return []
    widths = set(map(len, rows))
    if len(rows) > HEADER_SEARCH_ROWS and len(widths) == 1 and widths != {1}:
        raise InputError(
            f"{path}: every line has {widths.pop()} cells, and no header names an order and an "
            "item. Use --format=table if a line is one item of an order, or --format=baskets if "
            "it is a whole basket."
        )
    return None
