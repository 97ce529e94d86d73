"""A table from a file or from memory: its header found, its columns given their roles."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from recbole_siurec.data.cells import Cells, read_cells
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, assign, is_name_of, split_type
from recbole_siurec.errors import InputError

HEADER_SEARCH_ROWS = 30
_SAMPLE_ROWS = 1000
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
    column: Callable[[int], pa.Array]
    lines: NDArray[np.int64]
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


def read_table(
    source: Path | pd.DataFrame, roles: Sequence[Role], dialect: Dialect, report: Report
) -> Table:
    if isinstance(source, pd.DataFrame):
        table, named = _from_frame(source), not isinstance(source.columns, pd.RangeIndex)
    elif is_parquet(source):
        table, named = _from_parquet(source), True
    else:
        cells = read_cells(source, dialect.encoding, dialect.separator, report)
        table, named = _from_cells(source, cells, roles, dialect.header, report)
    if not len(table.lines):
        raise InputError(f"{table.source} has a header but no rows.")
    table = replace(table, roles=_settle_roles(table, roles, named))
    chosen = ", ".join(f"{role} = {table.name_of(place)}" for role, place in table.roles.items())
    report.decisions.append(f"{Path(table.source).name}: {chosen}")
    return table


def _from_frame(frame: pd.DataFrame) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def column(place: int) -> pa.Array:
        series = frame.iloc[:, place]
        try:
            array = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # mixed types
            array = pa.array(series.map(str, na_action="ignore"), from_pandas=True)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    names = [str(name) for name in frame.columns]
    return Table("the DataFrame", names, column, np.arange(1, len(frame) + 1), {}, "row")


@contextmanager
def _reading_parquet(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None


def parquet_names(path: Path) -> list[str]:
    with _reading_parquet(path):
        return pq.ParquetDataset(path).schema.names


def _from_parquet(path: Path) -> Table:
    with _reading_parquet(path):
        content = pq.read_table(path)
    rows = np.arange(1, len(content) + 1)
    return Table(
        str(path), content.column_names, lambda i: content[i].combine_chunks(), rows, {}, "row"
    )


def _shape(cell: str) -> str:
    if _NUMBER.fullmatch(cell) or _DATE.fullmatch(cell):
        return "value"
    return "code" if re.search(r"\d", cell) else "word"


def _first_row_is_header(path: Path, cells: Cells) -> bool:
    """Decide for a first row whose names, if they are names, are none of the usual ones."""
    first, *rest = cells.head(_SAMPLE_ROWS)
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
        f"{path}, line {cells.lines[0]}: cannot tell whether {', '.join(first)[:80]!r} is a header "
        "or data. Say which with --header=True or --header=False."
    )


def _locate_start(
    path: Path, cells: Cells, roles: Sequence[Role], header: bool | None
) -> tuple[int, bool]:
    """The first row of the table proper, below any title, and whether it is a header."""
    rows = cells.head(HEADER_SEARCH_ROWS)
    usual_width = Counter(map(len, rows)).most_common(1)[0][0]
    for place, row in enumerate(rows):
        names = sum(is_name_of(roles, cell) or split_type(cell)[1] is not None for cell in row)
        if header is not False and names >= 2 and not any(_shape(cell) == "value" for cell in row):
            return place, True
    start = 0
    while usual_width > 1 and (len(rows[start]) < 2 or rows[start][0].startswith("# ")):
        if start + 1 == len(rows) or (len(rows[start]) == 1 and _shape(rows[start][0]) == "value"):
            break
        start += 1
    return start, _first_row_is_header(path, cells[start:]) if header is None else header


def _from_cells(
    path: Path, cells: Cells, roles: Sequence[Role], header: bool | None, report: Report
) -> tuple[Table, bool]:
    start, named = _locate_start(path, cells, roles, header)
    if start:
        report.warnings.append(f"{path.name}: skipped the text above line {cells.lines[start]}.")
    first, first_line = cells[start:].head(1)[0], cells.lines[start]
    report.decisions.append(
        f"{path.name}: {f'header on line {first_line}' if named else 'no header'}"
    )
    cells = cells[start + named :]
    if not len(cells.lines):
        return Table(str(path), first, cells.column, cells.lines, {}), named
    if named:
        cells = _without_repeats(path, cells, first, report)
        names = _fit_header(path, cells, first, report)
    else:
        widths = Counter(map(len, cells.head(_SAMPLE_ROWS)))
        width, regular = widths.most_common(1)[0]
        if regular < 0.8 * widths.total() or _filled_beyond(cells, width).any():
            uneven = np.array([len(row) != width for row in cells.head(_SAMPLE_ROWS)])
            place = uneven.argmax() if uneven.any() else _filled_beyond(cells, width).argmax()
            raise InputError(
                f"{path}, line {cells.lines[place]}: no header, and lines of different lengths. "
                "Use --format=baskets if each line is a list of items, or --format=adjacency if "
                "it is a user followed by items."
            )
        names = [f"column {place + 1}" for place in range(width)]
    return Table(str(path), names, cells.column, cells.lines, {}), named


def _without_repeats(path: Path, cells: Cells, header: list[str], report: Report) -> Cells:
    """Drop the headers in the middle of files that were joined."""
    repeated = np.ones(len(cells.lines), bool)
    for place, name in enumerate(header):
        column = pc.utf8_trim_whitespace(cells.column(place))
        repeated &= pc.equal(column, name).to_numpy(zero_copy_only=False)
        if not repeated.any():
            return cells
    report.warnings.append(
        f"{path.name}: dropped the repeated header on line {some(cells.lines[repeated])}."
    )
    return cells[~repeated]


def _filled_beyond(cells: Cells, width: int) -> NDArray[np.bool_]:
    """Which rows have text after their first `width` cells."""
    filled = np.zeros(len(cells.lines), bool)
    if len(filled) and cells.widths.max() > width:
        rest = pc.list_slice(cells.rows, width)
        has_text = pc.not_equal(pc.utf8_trim_whitespace(rest.flatten()), "")
        filled[pc.list_parent_indices(rest).filter(has_text).to_numpy()] = True
    return filled


def _fit_header(path: Path, cells: Cells, names: list[str], report: Report) -> list[str]:
    longer = _filled_beyond(cells, len(names))
    if not longer.any():
        return names
    if (cells.widths != cells.widths[0]).any():
        raise InputError(
            f"{path}, line {cells.lines[longer.argmax()]}: more cells than the header's "
            f"{len(names)}. "
            "Put quotes around a value that holds the separator."
        )
    leading = cells.column(0)[:_SAMPLE_ROWS].to_pylist()
    if cells.widths[0] == len(names) + 1 and leading == [str(n + 1) for n in range(len(leading))]:
        report.warnings.append(
            f"{path.name}: the first column has no name and numbers the rows; it is ignored."
        )
        return ["", *names]
    report.warnings.append(
        f"{path.name}: the header names {counted(len(names), 'column')} and the rows have "
        f"{cells.widths[0]}; the unnamed ones at the end are ignored."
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
        guess = _guess_role(table.column(place)[:_SAMPLE_ROWS].to_pylist())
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
