"""A table from a file or from memory: its header found, its columns given their roles."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from recbole_siurec.data.roles.infer_roles import settle_roles
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.columns import Dialect, Table
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.formats import is_parquet, is_plain_text, open_file
from recbole_siurec.io.nested.line_items import give_items_rows
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.header import HEADER_SEARCH_ROWS, table_in

__all__ = ["HEADER_SEARCH_ROWS", "Dialect", "Table", "is_parquet", "is_plain_text", "read_table"]


def read_table(
    source: Path | pd.DataFrame | Cells | Table,
    roles: Sequence[Role],
    dialect: Dialect,
    report: Report,
) -> Table:
    table = open_file(source, roles, dialect, report) if isinstance(source, Path) else source
    if isinstance(table, pd.DataFrame):
        table = Table.of_frame(table)
    elif isinstance(table, Cells):
        _check_separator(table, dialect.separator)
        table = table_in(table, roles, dialect.header, report)
    if isinstance(source, pd.DataFrame):
        table = give_items_rows(table, roles, report)
    if not len(table.lines):
        raise EmptyFileError(f"{table.source} has a header but no rows.")
    table = settle_roles(table, roles, report)
    chosen = ", ".join(f"{role} = {table.name_of(place)}" for role, place in table.roles.items())
    report.decisions += [f"{table.label}: {chosen}"] if chosen else []
    return table


def _check_separator(cells: Cells, given: str | None) -> None:
    rows = list(cells.head().values()) if given else []
    if rows and max(map(len, rows)) == 1 and (found := re.search(r"[\t,;| ]", rows[0][0])):
        raise InputError(
            f"{cells.path}: field_separator is set to {given!r}, but the columns are separated by "
            f"{'spaces' if found[0] == ' ' else repr(found[0])}. Change --field_separator, or "
            "leave it out."
        )
