"""Opening a file of interactions in any layout, as a table whose columns have their roles."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.roles.table import read_table
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.files import plain_name
from recbole_siurec.io.formats import open_file
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Dialect, Table
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.lists import looks_like_adjacency, read_blocks, read_lists

ExpectedIds = Callable[[], pd.Index]  # it is called only if the ids are needed


def interaction_dialect(settings: DataSettings) -> Dialect:
    """Return what the `settings` say about a file of interactions."""
    return Dialect(settings.encoding, settings.field_separator, settings.header, settings.sheet)


def interaction_roles(
    settings: DataSettings,
    earlier: Reading | None = None,
    expected_items: ExpectedIds | None = None,
    needs_time: bool = False,
) -> list[Role]:
    """Return the roles of a log's columns, with all that is known of each beforehand.

    Args:
        settings: RecBole's field names, and the flags that name columns.
        earlier: A run's reading, whose columns a later file may have too.
        expected_items: Gives ids that the item column is expected to hold.
        needs_time: Whether a doubt about the time is an error.
    """
    roles = [
        Role(
            "user", settings.USER_ID_FIELD, settings.user_column, stand_in=settings.session_column
        ),
        Role("item", settings.ITEM_ID_FIELD, settings.item_column, expected=expected_items),
        Role("rating", settings.RATING_FIELD, settings.rating_column, required=False),
        Role("time", settings.TIME_FIELD, settings.time_column, required=False, matters=needs_time),
    ]
    if earlier:
        return [replace(role, stored=earlier.columns.get(role.name)) for role in roles]
    return roles


def open_interactions(
    source: Path | pd.DataFrame | DatabaseTable,
    settings: DataSettings,
    roles: list[Role],
    beside_a_table: bool,
    report: ReadReport,
) -> Table:
    """Return a table with a row for each interaction, also if the file has lists or blocks.

    Args:
        source: A file, a folder of shards, a DataFrame, or a database's table.
        settings: The file's `format` and dialect.
        roles: The columns to look for.
        beside_a_table: Whether this split's training file was a table without a header. This file
            is then less likely to hold a list of items on each line.
        report: Takes what was decided and repaired.
    """
    dialect = interaction_dialect(settings)
    if not isinstance(source, Path):
        return read_table(source, roles, dialect, report)
    layout = settings.format
    content = open_file(source, roles, dialect, report, ragged=layout not in ("auto", "table"))
    if not isinstance(content, Cells):
        return read_table(content, roles, dialect, report)

    is_txt = plain_name(content.path).lower().endswith(".txt")
    may_guess = layout == "auto" and not dialect.header and not settings.user_column
    if is_txt and may_guess and looks_like_adjacency(content, beside_a_table):
        layout = "adjacency"
    if layout in ("adjacency", "baskets"):
        pairs = read_lists(content, layout == "adjacency", bool(dialect.header), report)
        # Typed as in RecBole's own files, the ids are taken as they stand.
        return replace(pairs, names=[f"{name}:token" for name in pairs.names])
    if layout.endswith("_blocks"):
        # The id that heads each block becomes the last column.
        heading_role = layout.removesuffix("_blocks")
        content = read_blocks(content, heading_role)
        roles = [
            replace(role, column=len(content.names)) if role.name == heading_role else role
            for role in roles
        ]
    return read_table(content, roles, dialect, report)
