"""A table's named columns, whatever they were read from."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recbole_siurec.io.arrow_types import as_values, simplify_type
from recbole_siurec.io.nested.flattening import RecordColumns, cell_text, flatten_column
from recbole_siurec.io.text.cells import SAMPLE_ROWS
from recbole_siurec.io.vocabulary import split_type
from recbole_siurec.wording import preview

_SAMPLE_RUNS = 10
_ROWS_SHOWN = 3


@dataclass(frozen=True)
class Dialect:
    """What the user said about how a file is written. Whatever is None is worked out.

    Attributes:
        encoding: The text's encoding.
        separator: What stands between two cells.
        header: Whether the first row holds the columns' names.
        sheet: A workbook's sheet, by its name or by a number counted from 1.
    """

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | int | None = None


@dataclass(frozen=True)
class Table:
    """Named columns, with the line that each row came from, so that an error can point at it.

    Attributes:
        source: The path of the file or folder, or the words "the DataFrame".
        names: The columns' names.
        column: Gives the column at an index. A column is converted only when it is asked for.
        lines: For each row, its number in the source, counted from 1.
        unit: What those numbers count: `line`, `row` or `record`.
        named: Whether the names are the file's own, and not made up for a file without a header.
        roles: The index of each role's column, by the role's name, as far as they are known.
        guessed: The roles that neither the user nor a usual name settled.
        shards: Each row's file, if the source is a folder.
    """

    source: str
    names: list[str]
    column: Callable[[int], pa.ChunkedArray]
    lines: NDArray[np.uint32]
    unit: str = "line"
    named: bool = True
    roles: dict[str, int] = field(default_factory=dict)
    guessed: frozenset[str] = frozenset()
    shards: pd.Categorical | None = None

    @classmethod
    def from_arrow(cls, path: Path | str, content: pa.Table) -> "Table":
        """Wrap the `content` that was read from `path`, with a column for each nested field."""
        top_level = [
            *_range_index(content),
            *zip(content.column_names, content.columns, strict=True),
        ]
        flat = [pair for name, column in top_level for pair in flatten_column(name, column)]

        @cache
        def get_column(index: int) -> pa.ChunkedArray:
            return simplify_type(flat[index][1])

        names = [name for name, _ in flat]
        return cls(str(path), names, get_column, _row_numbers(len(content)), "row")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Table":
        """Wrap a data frame. An index that holds ids becomes a column too."""
        named = not isinstance(frame.columns, pd.RangeIndex) or any(frame.index.names)
        index_columns = _index_columns(frame) if named else []
        flat: list[tuple[str, pd.Series | pa.ChunkedArray]] = []
        for name, series in [*index_columns, *frame.items()]:
            flat += _flatten_series(str(name), series)

        @cache
        def get_column(index: int) -> pa.ChunkedArray:
            cells = flat[index][1]
            return simplify_type(_to_arrow(cells) if isinstance(cells, pd.Series) else cells)

        names = [name for name, _ in flat]
        return cls("the DataFrame", names, get_column, _row_numbers(len(frame)), "row", named)

    @property
    def label(self) -> str:
        """The source's name without its folder."""
        return Path(self.source).name

    def describe_rows(self, rows: NDArray[Any] | Sequence[int]) -> str:
        """Say where `rows`, given as indices or as a mask, stand in the source: "lines 3, 7"."""
        lines = self.lines[rows]
        if self.shards is None:
            unit = self.unit if len(lines) == 1 else f"{self.unit}s"
            return f"{unit} {preview(lines)}"
        shown = zip(lines[:_ROWS_SHOWN], self.shards[rows][:_ROWS_SHOWN], strict=True)
        text = ", ".join(f"{self.unit} {line} of {file}" for line, file in shown)
        if len(lines) > _ROWS_SHOWN:
            text += f" and {len(lines) - _ROWS_SHOWN:,} more"
        return text

    def name_of(self, index: int) -> str:
        """Return the name of the column at `index`, without a type such as RecBole's `:token`."""
        return split_type(self.names[index])[0]

    def sample(self, index: int) -> list[str]:
        """Return runs of cells from all over the column at `index`, as text.

        Every column gives the same rows. A column of lists or records gives nothing.
        """
        column = self.column(index)
        run_length = SAMPLE_ROWS // _SAMPLE_RUNS
        starts = range(0, len(column), max(run_length, len(column) // _SAMPLE_RUNS))
        chunks = [chunk for start in starts for chunk in column[start : start + run_length].chunks]
        try:
            texts = as_values(pa.chunked_array(chunks, column.type))
        except pa.ArrowException:
            return []
        return texts.fill_null("").to_pylist()


def _row_numbers(n_rows: int) -> NDArray[np.uint32]:
    return np.arange(1, n_rows + 1, dtype=np.uint32)


def _range_index(content: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """Return a named index of evenly spaced ids, which pandas stores only as metadata."""
    try:
        (index,) = json.loads(content.schema.metadata[b"pandas"])["index_columns"]
        name = index["name"]
        ids = range(index["start"], index["stop"], index["step"])
    except (TypeError, KeyError, ValueError):  # pandas did not write it, or not with such an index.
        return []
    if name is None or name in content.column_names or len(ids) != len(content):
        return []
    return [(str(name), pa.chunked_array([np.arange(ids.start, ids.stop, ids.step)]))]


def _index_columns(frame: pd.DataFrame) -> list[tuple[str, pd.Series]]:
    """Return the levels of the index, but not one without a name that only numbers the rows."""
    columns = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and not pd.api.types.is_numeric_dtype(values):
            name = f"level_{level}" if frame.index.nlevels > 1 else "index"
        if name is not None and name not in frame.columns:
            columns.append((name, values.to_series()))
    return columns


def _flatten_series(name: str, series: pd.Series) -> list[tuple[str, pd.Series | pa.ChunkedArray]]:
    """Return a column for each key, if the cells are records. Any other series stays."""
    if isinstance(series.dtype, pd.ArrowDtype):
        return flatten_column(name, _to_arrow(series))
    if series.dtype != object:
        return [(name, series)]
    first_filled = next((cell for cell in series if pd.isna(cell) is not True), None)
    if not isinstance(first_filled, dict):
        return [(name, series)]
    records = RecordColumns(f"{name}.")
    records.add_records([cell if isinstance(cell, dict) else {} for cell in series])
    return list(records.columns().items())


def _to_arrow(series: pd.Series) -> pa.ChunkedArray:
    """Convert a series. One of mixed types becomes text."""
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        array = pa.array(series.astype(object).map(cell_text, "ignore"), from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
