"""A table from a file or from memory: its header found, its columns given their roles."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from recbole_siurec.data.cells import SAMPLE_ROWS, Cells, rows_equal_to, split_cells
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, assign, is_name_of, split_type
from recbole_siurec.data.text import read_utf8
from recbole_siurec.errors import InputError

HEADER_SEARCH_ROWS = 30
_SMALLEST_TIME = 1e7
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?")


@dataclass(frozen=True)
class Dialect:
    """What the user said about a text file; None is to be worked out."""

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    column: Callable[[int], pa.ChunkedArray]
    lines: NDArray[np.uint32]
    roles: dict[str, int]
    unit: str = "line"

    def at(self, rows: NDArray[Any] | Sequence[int]) -> str:
        """Where these rows (places or a mask) stand in the source."""
        lines = self.lines[rows]
        return f"{self.unit}{'' if len(lines) == 1 else 's'} {some(lines)}"

    def name_of(self, place: int) -> str:
        return split_type(self.names[place])[0]


def is_parquet(path: Path) -> bool:
    if path.is_file():
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"
    return path.suffix == ".parquet"


def open_file(path: Path, dialect: Dialect, report: Report, ragged: bool = False) -> Cells | Table:
    """A text's cells, or a table that comes with its columns' names."""
    if not is_parquet(path):
        text = read_utf8(path, dialect.encoding, report)
        return split_cells(path, text, dialect.separator, report, ragged)
    try:
        content = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    rows = np.arange(1, len(content) + 1, dtype=np.uint32)
    return Table(str(path), content.column_names, content.column, rows, {}, "row")


def read_table(
    source: Path | pd.DataFrame | Cells | Table,
    roles: Sequence[Role],
    dialect: Dialect,
    report: Report,
) -> Table:
    source = open_file(source, dialect, report) if isinstance(source, Path) else source
    if isinstance(source, pd.DataFrame):
        table, named = _from_frame(source), not isinstance(source.columns, pd.RangeIndex)
    elif isinstance(source, Cells):
        table, named = _from_cells(source, roles, dialect.header, report)
    else:
        table, named = source, True
    if not len(table.lines):
        raise InputError(f"{table.source} has a header but no rows.")
    table = replace(table, roles=_settle_roles(table, roles, named))
    chosen = ", ".join(f"{role} = {table.name_of(place)}" for role, place in table.roles.items())
    report.decisions.append(f"{Path(table.source).name}: {chosen}")
    return table


def _from_frame(frame: pd.DataFrame) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def column(place: int) -> pa.ChunkedArray:
        series = frame.iloc[:, place]
        try:
            array = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # mixed types
            array = pa.array(series.map(str, na_action="ignore"), from_pandas=True)
        return pa.table([array], [""])[0]

    names, rows = list(map(str, frame.columns)), np.arange(1, len(frame) + 1, dtype=np.uint32)
    return Table("the DataFrame", names, column, rows, {}, "row")


def _shape(cell: str) -> str:
    if _NUMBER.fullmatch(cell) or _DATE.fullmatch(cell):
        return "value"
    return "code" if re.search(r"\d", cell) else "word"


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
        _shape(cell) == "value" or cell in column
        for cell, column in zip(first, columns, strict=True)
    ):
        return False
    for cell, column in zip(first, columns, strict=True):
        if column and _shape(cell) not in map(_shape, column):
            return True
    if any(_shape(cell) == "code" for cell in first):
        return False
    raise InputError(
        f"{path}, line {line}: cannot tell whether {', '.join(first)[:80]!r} is a header "
        "or data. Say which with --header=True or --header=False."
    )


def _locate_start(
    path: Path, head: dict[int, list[str]], roles: Sequence[Role], header: bool | None
) -> tuple[int, bool]:
    """The first line of the table proper, below any title, and whether it is a header."""
    lines, rows = list(head), list(head.values())
    usual_width = Counter(map(len, rows[:HEADER_SEARCH_ROWS])).most_common(1)[0][0]
    for line, row in zip(lines[:HEADER_SEARCH_ROWS], rows, strict=False):
        names = sum(is_name_of(roles, cell) or split_type(cell)[1] is not None for cell in row)
        if header is not False and names >= 2 and not any(_shape(cell) == "value" for cell in row):
            return line, True
    start = 0
    while usual_width > 1 and (len(rows[start]) < 2 or rows[start][0].startswith("# ")):
        if start + 1 == len(rows) or (len(rows[start]) == 1 and _shape(rows[start][0]) == "value"):
            break
        start += 1
    line = lines[start]
    return line, _first_row_is_header(path, line, rows[start:]) if header is None else header


def _from_cells(
    cells: Cells, roles: Sequence[Role], header: bool | None, report: Report
) -> tuple[Table, bool]:
    path, head = cells.path, cells.head()
    start, named = _locate_start(path, head, roles, header)
    if start > min(head):
        report.warnings.append(f"{path.name}: skipped the text above line {start}.")
    report.decisions.append(f"{path.name}: {f'header on line {start}' if named else 'no header'}")
    widths = {line: len(row) for line, row in head.items() if line >= start}
    width, regular = Counter(widths.values()).most_common(1)[0]
    names = head[start] if named else [f"column {place + 1}" for place in range(width)]
    uneven = [line for line in widths if widths[line] != width]
    if named or regular >= 0.8 * len(widths):
        grid, lines = cells.grid(start, len(names))
        if named:
            grid, lines = _without_repeats(path, grid[1:], lines[1:], names, report)
        beyond = grid.select(range(len(names), grid.num_columns))
        longer = lines[~rows_equal_to(beyond, [""] * beyond.num_columns)]
        if named and len(longer):
            alike = all(len(row) == grid.num_columns for line, row in cells.rows() if line > start)
            names = _fit_header(path, grid, names, longer, alike, report)
        if named or not len(longer):
            return Table(str(path), names, grid.column, lines, {}), named
        uneven += [longer[0]]
    raise InputError(
        f"{path}, line {uneven[0]}: no header, and lines of different lengths. Use "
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
        f"{path.name}: dropped the repeated header on line {some(lines[repeated])}."
    )
    return grid.filter(~repeated), lines[~repeated]


def _fit_header(
    path: Path, grid: pa.Table, names: list[str], longer: NDArray[Any], alike: bool, report: Report
) -> list[str]:
    if not alike:
        raise InputError(
            f"{path}, line {longer[0]}: more cells than the header's {len(names)}. "
            "Put quotes around a value that holds the separator."
        )
    leading = grid[0][:SAMPLE_ROWS].to_pylist()
    if grid.num_columns == len(names) + 1 and leading == [str(n + 1) for n in range(len(leading))]:
        report.warnings.append(
            f"{path.name}: the first column has no name and numbers the rows; it is ignored."
        )
        return ["", *names]
    report.warnings.append(
        f"{path.name}: the header names {counted(len(names), 'column')} and the rows have "
        f"{grid.num_columns}; the unnamed ones at the end are ignored."
    )
    return names


def _settle_roles(table: Table, roles: Sequence[Role], named: bool) -> dict[str, int]:
    places = assign(table.source, table.names, roles)
    missing = [role for role in roles if role.required and role.name not in places]
    free = [p for p, name in enumerate(table.names) if p not in places.values() and name]
    by_position = len(free) == len(missing) if named else len(missing) <= len(free) <= len(roles)
    if missing and not by_position:
        flags = " and ".join(role.flag for role in missing)
        if len(table.names) == 1:
            cause = "only one column was found. " + (
                "Name the separator with --field_separator"
                if roles[0].name == "user"
                else "Separate the columns by tabs or commas"
            )
        elif named:
            cause = (
                f"no column is named like {' or '.join(f'the {role.name}' for role in missing)}. "
                f"Choose among {', '.join(table.names)} with {flags}"
            )
        else:
            cause = (
                f"{len(table.names)} columns and no header. Number them from 1 with {flags}, "
                "or use --format=baskets if each line is a list of items"
            )
        raise InputError(f"{table.source}: {cause}.")
    places |= {role.name: free.pop(0) for role in missing}
    optional = {role.name for role in roles if not role.required and role.column is None}
    for place in [] if named else free:
        guess = _guess_role(table.column(place)[:SAMPLE_ROWS].to_pylist())
        if guess in optional:
            places.setdefault(guess, place)
    return {role.name: places[role.name] for role in roles if role.name in places}


def _guess_role(values: list[Any]) -> str:
    """Whether an unnamed column looks like times, like ratings, or like neither."""
    texts = [text for value in values if value is not None and (text := str(value).strip())]
    if texts and all(_DATE.fullmatch(text) for text in texts):
        return "time"
    numbers = [float(text.replace(",", ".")) for text in texts if _NUMBER.fullmatch(text)]
    if len(numbers) * 2 <= len(texts):
        return ""
    return "time" if np.median(numbers) >= _SMALLEST_TIME else "rating"
