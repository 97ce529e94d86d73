"""Where a text's table starts, and which names its columns have."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import cell_shape
from recbole_siurec.io.column_names import Role, are_event_roles, is_role_name
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.text.cells import SAMPLE_ROWS, Cells, Head, drop_rows, rows_equal_to
from recbole_siurec.io.vocabulary import split_type
from recbole_siurec.wording import pluralise, preview

HEADER_SEARCH_ROWS = 30
_MIN_ROW_NAMES = 20
_MIN_SHARE_OF_USUAL_WIDTH = 0.8
_COMMENT = re.compile(r"([#%]+|//)(\s|$)")


def find_table(
    cells: Cells, roles: Sequence[Role], header: bool | None, report: ReadReport
) -> Table:
    """Find the table in a text, below any title or comment, and name its columns.

    Args:
        cells: The text.
        roles: The columns to look for. A row that names two of them is the header.
        header: Whether there is a header, if the user said so.
        report: Collects what was decided and skipped.

    Raises:
        InputError: The first row could be a header or data, or the rows do not fit one width.
    """
    path = cells.path
    head = cells.head()
    start, names = _locate_start(path, head, roles, header)
    if are_event_roles(roles):
        _refuse_blocks(path, head, start, has_header=bool(names))
    if start > min(head):
        report.warnings.append(f"{path.name}: skipped the text above line {start}.")
    if not names:
        report.decisions.append(f"{path.name}: no header")
        widths = {line: len(row) for line, row in head.items() if line >= start}
        return _table_without_header(cells, widths)

    report.decisions.append(f"{path.name}: header on line {start}")
    n_header_lines = 1 + sum(name.count("\n") for name in names)
    grid, lines = cells.grid(start + n_header_lines, len(names))
    grid, lines = _drop_repeated_headers(path, grid, lines, head[start], report)
    long_lines = _lines_wider_than(len(names), grid, lines)
    if len(long_lines):
        if all(len(row) == grid.num_columns for line, row in cells.rows() if line > start):
            names = _fit_short_header(path, grid, names, report)
        else:
            _check_extra_cells(path, names, long_lines, report)
    return Table(str(path), names, grid.column, lines)


def _locate_start(
    path: Path, head: Head, roles: Sequence[Role], header: bool | None
) -> tuple[int, list[str] | None]:
    """Return the first line of the table proper, and its names if it is a header."""
    lines = list(head)
    rows = list(head.values())
    data_rows = [row for row in rows if not _COMMENT.match(row[0])] or rows
    width, _ = Counter(map(len, data_rows[:HEADER_SEARCH_ROWS])).most_common(1)[0]
    if header is not False and (usual_header := _find_usual_header(head, roles, width)):
        return usual_header

    first = _count_title_rows(rows) if width > 1 else 0
    if header is None:
        header = _first_row_is_header(path, lines[first], rows[first:])
    return lines[first], rows[first] if header else None


def _find_usual_header(
    head: Head, roles: Sequence[Role], width: int
) -> tuple[int, list[str]] | None:
    """Return the line and the names of the first row that has two known names and no number."""
    commented_header = None
    for line, row in islice(head.items(), HEADER_SEARCH_ROWS):
        n_known = sum(is_role_name(roles, cell) or split_type(cell)[1] is not None for cell in row)
        if n_known < 2 or any(cell_shape(cell) == "value" for cell in row):
            continue
        names = _strip_comment_sign(row, width)
        # A comment may speak of users and items without being the header.
        if not _COMMENT.match(row[0]) or len(names) == width:
            return line, names
        # The last such comment still counts if it only leaves some columns unnamed.
        commented_header = (line, names) if row[0] == "#" and len(names) < width else None
    return commented_header


def _strip_comment_sign(row: list[str], width: int) -> list[str]:
    """Return a header without the comment sign that `numpy.savetxt` puts before it."""
    if len(row) > width and _COMMENT.fullmatch(row[0]):
        return row[1:]
    return [re.sub(r"^[#%]+\s*(?=\w)", "", row[0]), *row[1:]]


def _count_title_rows(rows: list[list[str]]) -> int:
    """Count the comments and single texts above a table of several columns."""
    for index, row in enumerate(rows):
        is_single_text = len(row) == 1 and cell_shape(row[0]) != "value"
        if not is_single_text and not _COMMENT.match(row[0]):
            return index
    return len(rows) - 1


def _first_row_is_header(path: Path, line: int, rows: list[list[str]]) -> bool:
    """Decide for a first row whose names, if they are names, are none of the usual ones."""
    first, *rest = rows
    if len(first) > 2 and first == [str(index) for index in range(len(first))]:
        return True  # These are pandas' default names.
    columns = [
        [row[index] for row in rest if index < len(row) and row[index]]
        for index in range(len(first))
    ]
    pairs = list(zip(first, columns, strict=True))
    if any(cell_shape(cell) == "value" or cell in column for cell, column in pairs):
        return False
    if any(column and cell_shape(cell) not in map(cell_shape, column) for cell, column in pairs):
        return True
    if any(cell_shape(cell) == "code" for cell in first):
        return False
    raise InputError(
        f"{path}, line {line}: cannot tell whether {', '.join(first)[:80]!r} is a header "
        "or data. Say which with --header=True or --header=False."
    )


def _refuse_blocks(path: Path, head: Head, start: int, has_header: bool) -> None:
    """Refuse rows under an id on a line of its own, as in the Netflix Prize: they lack a column."""
    line = _find_block_heading(head, start, has_header)
    if line is not None:
        raise InputError(
            f"{path}, line {line}: {head[line][0]!r} heads a block of rows. "
            "Use --format=item_blocks if a line of its own names the item of the rows below, or "
            "--format=user_blocks if it names their user."
        )


def _find_block_heading(head: Head, start: int, has_header: bool) -> int | None:
    """Return the first line that seems to hold the id of the rows below it, if there is one."""
    single_cells = {line: row[0] for line, row in head.items() if len(row) == 1}
    with_colon = [line for line, cell in single_cells.items() if re.fullmatch(r"[^:]{1,40}:", cell)]
    if len(with_colon) > 1 and with_colon[-1] > start:
        return with_colon[0]
    if has_header:
        return None

    first_line = min(head)
    first_cell = single_cells.get(first_line, "")
    if re.fullmatch(r"\S*\d:", first_cell):
        return first_line
    n_alike_below = sum(
        line > start and cell_shape(cell) == cell_shape(first_cell)
        for line, cell in single_cells.items()
    )
    is_mostly_rows = len(single_cells) < len(head) / 2
    if re.fullmatch(r"\S+", first_cell) and n_alike_below > 1 and is_mostly_rows:
        return first_line
    return None


def _lines_wider_than(width: int, grid: pa.Table, lines: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return the lines that have text after their first `width` cells."""
    beyond = grid.select(range(width, grid.num_columns))
    return lines[~rows_equal_to(beyond, [""] * beyond.num_columns)]


def _table_without_header(cells: Cells, widths: dict[int, int]) -> Table:
    """Return a table with numbered columns. `widths` has those of the first rows, by line."""
    usual_width, n_usual = Counter(widths.values()).most_common(1)[0]
    uneven_lines = [line for line, width in widths.items() if width != usual_width]
    if n_usual >= _MIN_SHARE_OF_USUAL_WIDTH * len(widths):
        grid, lines = cells.grid(min(widths), usual_width)
        long_lines = _lines_wider_than(usual_width, grid, lines)
        if not len(long_lines):
            names = [f"column {index + 1}" for index in range(usual_width)]
            return Table(str(cells.path), names, grid.column, lines, named=False)
        uneven_lines.append(long_lines[0])
    raise InputError(
        f"{cells.path}, line {uneven_lines[0]}: no header, and lines of different lengths. Use "
        "--format=baskets if each line is a list of items, or --format=adjacency if it is a user "
        "followed by items."
    )


def _drop_repeated_headers(
    path: Path, grid: pa.Table, lines: NDArray[np.uint32], header: list[str], report: ReadReport
) -> tuple[pa.Table, NDArray[np.uint32]]:
    """Drop the headers in the middle of files that were joined."""
    is_header = rows_equal_to(grid, header)
    if not is_header.any():
        return grid, lines
    report.warnings.append(
        f"{path.name}: dropped the repeated header on line {preview(lines[is_header])}."
    )
    return drop_rows(grid, is_header), lines[~is_header]


def _check_extra_cells(
    path: Path, names: list[str], long_lines: NDArray[np.uint32], report: ReadReport
) -> None:
    """Refuse some rows that are longer than the rest, except in an atomic file, as RecBole does."""
    if not all(split_type(name)[1] for name in names):
        raise InputError(
            f"{path}, line {long_lines[0]}: more cells than the header's {len(names)}. "
            "Put quotes around a value that holds the separator."
        )
    report.warnings.append(
        f"{path.name}: ignored the cells past the header's {len(names)} on line "
        f"{preview(long_lines)}."
    )


def _fit_short_header(
    path: Path, grid: pa.Table, names: list[str], report: ReadReport
) -> list[str]:
    """Return the names for rows that are all longer than the header."""
    if grid.num_columns == len(names) + 1 and _are_row_names(grid[0][:SAMPLE_ROWS].to_pylist()):
        report.warnings.append(
            f"{path.name}: the first column has no name and numbers the rows; it is ignored."
        )
        return ["", *names]
    report.warnings.append(
        f"{path.name}: the header names {pluralise(len(names), 'column')} and the rows have "
        f"{grid.num_columns}; the unnamed ones at the end are ignored."
    )
    return names


def _are_row_names(cells: list[str]) -> bool:
    """Say whether the cells are R's row numbers, which after a filter or sort are just distinct."""
    if cells == [str(index + 1) for index in range(len(cells))]:
        return True
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells) >= _MIN_ROW_NAMES
