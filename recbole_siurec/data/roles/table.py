"""A table from a file or from memory: its header found, its columns given their roles."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from recbole_siurec.data.roles.infer_roles import infer_roles
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.files import EmptyFileError
from recbole_siurec.io.formats import open_file
from recbole_siurec.io.nested.line_items import expand_line_items
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Dialect, Table
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.header import find_table


def read_table(
    source: Path | pd.DataFrame | DatabaseTable | Cells | Table,
    roles: Sequence[Role],
    dialect: Dialect,
    report: ReadReport,
) -> Table:
    """Return a table with at least one row, whose `roles` say which column is what.

    Args:
        source: A file or folder, a DataFrame, a database's table, or what was read from one.
        roles: The columns to look for.
        dialect: What the user said about the file.
        report: Is told which columns were chosen, and of any repairs.
    """
    content = open_file(source, roles, dialect, report) if isinstance(source, Path) else source
    if isinstance(content, pd.DataFrame):
        table = expand_line_items(Table.from_frame(content), roles, report)
    elif isinstance(content, DatabaseTable):
        table = expand_line_items(content.read(), roles, report)
    elif isinstance(content, Cells):
        _check_separator(content, dialect.separator)
        table = find_table(content, roles, dialect.header, report)
    else:
        table = content
    if not len(table.lines):
        raise EmptyFileError(f"{table.source} has a header but no rows.")

    table = infer_roles(table, roles, report)
    if table.roles:
        chosen = (f"{role} = {table.name_of(index)}" for role, index in table.roles.items())
        report.decisions.append(f"{table.label}: {', '.join(chosen)}")
    return table


def _check_separator(cells: Cells, separator: str | None) -> None:
    """Refuse a separator that the user set, if it splits no line and another one would."""
    if not separator:
        return
    rows = list(cells.head().values())
    if not rows or max(map(len, rows)) != 1:
        return
    if match := re.search(r"[\t,;| ]", rows[0][0]):
        actual = "spaces" if match[0] == " " else repr(match[0])
        raise InputError(
            f"{cells.path}: field_separator is set to {separator!r}, but the columns are separated "
            f"by {actual}. Change --field_separator, or leave it out."
        )
