"""Where a text's table starts, and which names its columns have."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import shape_of
from recbole_siurec.io.column_names import Role, is_name_of, split_type
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.cells import SAMPLE_ROWS, Cells, rows_equal_to, without_rows
from recbole_siurec.wording import pluralise, preview

HEADER_SEARCH_ROWS = 30
_FEWEST_ROW_NAMES = 20
_COMMENT = re.compile(r"([#%]+|//)(\s|$)")
_BLOCK_ADVICE = (
    "Use --format=item_blocks if a line of its own names the item of the rows below, or "
    "--format=user_blocks if it names their user."
)
Head = dict[int, list[str]]


def _first_row_is_header(path: Path, line: int, rows: list[list[str]]) -> bool:
    """Decide for a first row whose names, if they are names, are none of the usual ones."""
    first, *rest = rows
    if first == [str(place) for place in range(len(first))] and len(first) > 2:
        return True  # pandas' default names
    columns = [
        [row[place] for row in rest if place < len(row) and row[place]]
        for place in range(len(first))
    ]
    if any(
        shape_of(cell) == "value" or cell in column
        for cell, column in zip(first, columns, strict=True)
    ):
        return False
    for cell, column in zip(first, columns, strict=True):
        if column and shape_of(cell) not in map(shape_of, column):
            return True
    if any(shape_of(cell) == "code" for cell in first):
        return False
    raise InputError(
        f"{path}, line {line}: cannot tell whether {', '.join(first)[:80]!r} is a header "
        "or data. Say which with --header=True or --header=False."
    )


def _as_names(row: list[str], width: int) -> list[str]:
    """A header without the comment sign that numpy.savetxt puts before it."""
    if len(row) > width and _COMMENT.fullmatch(row[0]):
        return row[1:]
    return [re.sub(r"^[#%]+\s*(?=\w)", "", row[0]), *row[1:]]


def _locate_start(
    path: Path, head: Head, roles: Sequence[Role], header: bool | None
) -> tuple[int, list[str] | None]:
    """The first line of the table proper, below any title, and its names if it is a header."""
    lines, rows = list(head), list(head.values())
    data = [row for row in rows if not _COMMENT.match(row[0])] or rows
    width = Counter(map(len, data[:HEADER_SEARCH_ROWS])).most_common(1)[0][0]
    headers = {
        line: _as_names(row, width)
        for line, row in zip(lines[:HEADER_SEARCH_ROWS], rows, strict=False)
        if header is not False
        and sum(is_name_of(roles, cell) or split_type(cell)[1] is not None for cell in row) >= 2
        and not any(shape_of(cell) == "value" for cell in row)
    }
    for line, names in headers.items():
        # A comment may speak of users and items without being the header.
        if not _COMMENT.match(head[line][0]) or len(names) == width:
            return line, names
    if headers and head[line][0] == "#" and len(names) < width:
        return line, names
    start = 0
    while width > 1 and (len(rows[start]) < 2 or _COMMENT.match(rows[start][0])):
        if start + 1 == len(rows) or (
            len(rows[start]) == 1 and shape_of(rows[start][0]) == "value"
        ):
            break
        start += 1
    line = lines[start]
    named = _first_row_is_header(path, line, rows[start:]) if header is None else header
    return line, rows[start] if named else None


def _refuse_blocks(path: Path, head: Head, start: int, named: bool) -> None:
    """Rows under an id on a line of its own, as in the Netflix Prize, lack that id's column."""
    alone = {line: row[0] for line, row in head.items() if len(row) == 1}
    marked = [line for line, cell in alone.items() if re.fullmatch(r"[^:]{1,40}:", cell)]
    first = alone.get(min(head), "")
    alike = [line for line, cell in alone.items() if shape_of(cell) == shape_of(first)]
    if len(marked) > 1 and marked[-1] > start:
        line = marked[0]
    elif not named and re.fullmatch(r"\S*\d:", first):
        line = min(head)
    elif not named and re.fullmatch(r"\S+", first) and sum(line > start for line in alike) > 1:
        line = min(head) if len(alone) * 2 < len(head) else 0
    else:
        line = 0
    if line:
        raise InputError(
            f"{path}, line {line}: {alone[line]!r} heads a block of rows. {_BLOCK_ADVICE}"
        )


def table_in(cells: Cells, roles: Sequence[Role], header: bool | None, report: Report) -> Table:
    path, head = cells.path, cells.head()
    start, names = _locate_start(path, head, roles, header)
    if {"user", "item"} <= {role.name for role in roles}:
        _refuse_blocks(path, head, start, bool(names))
    if start > min(head):
        report.warnings.append(f"{path.name}: skipped the text above line {start}.")
    report.decisions.append(f"{path.name}: {f'header on line {start}' if names else 'no header'}")
    if not names:
        return _without_header(
            cells, {n: len(row) for n, row in head.items() if n >= start}, report
        )
    grid, lines = cells.grid(
        start + sum(cell.count("\n") for cell in names) + 1, len(names), report
    )
    grid, lines = _without_repeats(path, grid, lines, head[start], report)
    if len(longer := _longer_than(len(names), grid, lines)):
        alike = all(len(row) == grid.num_columns for line, row in cells.rows() if line > start)
        names = _fit_header(path, grid, names, longer, alike, report)
    return Table(str(path), names, grid.column, lines)


def _longer_than(width: int, grid: pa.Table, lines: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The lines that have text after their first `width` cells."""
    beyond = grid.select(range(width, grid.num_columns))
    return lines[~rows_equal_to(beyond, [""] * beyond.num_columns)]


def _without_header(cells: Cells, widths: dict[int, int], report: Report) -> Table:
    width, regular = Counter(widths.values()).most_common(1)[0]
    uneven = [line for line in widths if widths[line] != width]
    if regular >= 0.8 * len(widths):
        grid, lines = cells.grid(min(widths), width, report)
        if not len(longer := _longer_than(width, grid, lines)):
            names = [f"column {place + 1}" for place in range(width)]
            return Table(str(cells.path), names, grid.column, lines, named=False)
        uneven.append(longer[0])
    raise InputError(
        f"{cells.path}, line {uneven[0]}: no header, and lines of different lengths. Use "
        "--format=baskets if each line is a list of items, or --format=adjacency if it is a user "
        "followed by items."
    )


def _without_repeats(
    path: Path, grid: pa.Table, lines: NDArray[np.uint32], header: list[str], report: Report
) -> tuple[pa.Table, NDArray[np.uint32]]:
    """Drop the headers in the middle of files that were joined."""
    repeated = rows_equal_to(grid, header)
    if not repeated.any():
        return grid, lines
    report.warnings.append(
        f"{path.name}: dropped the repeated header on line {preview(lines[repeated])}."
    )
    return without_rows(grid, repeated), lines[~repeated]


def _are_row_names(cells: list[str]) -> bool:
    """R writes each row's number before it. After a filter or a sort they are merely distinct."""
    if cells == [str(n + 1) for n in range(len(cells))]:
        return True
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells) >= _FEWEST_ROW_NAMES


def _fit_header(
    path: Path,
    grid: pa.Table,
    names: list[str],
    longer: NDArray[np.uint32],
    alike: bool,
    report: Report,
) -> list[str]:
    if not alike and all(split_type(name)[1] for name in names):  # as RecBole reads its own files
        report.warnings.append(
            f"{path.name}: ignored the cells past the header's {len(names)} on line {preview(longer)}."
        )
        return names
    if not alike:
        raise InputError(
            f"{path}, line {longer[0]}: more cells than the header's {len(names)}. "
            "Put quotes around a value that holds the separator."
        )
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
