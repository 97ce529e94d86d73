"""A table's named columns, whatever they were read from."""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.io.column_names import split_type
from recbole_siurec.io.nested.flattening import RecordColumns, cell_text, flatten_column
from recbole_siurec.io.text.cells import SAMPLE_ROWS
from recbole_siurec.wording import preview

NO_VALUE = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"),
    *("undefined", "(null)", "(none)", "(not set)"),
)


@dataclass(frozen=True)
class Dialect:
    """What the user said about a file; None is to be worked out."""

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | int | None = None


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    column: Callable[[int], pa.ChunkedArray]
    lines: NDArray[np.uint32]
    unit: str = "line"
    named: bool = True  # the names are the file's own
    roles: dict[str, int] = field(default_factory=dict)
    guessed: frozenset[str] = frozenset()  # the roles that neither a usual name nor the user gave
    shards: pd.Categorical | None = None  # each row's file, if the source is a folder

    @classmethod
    def of_arrow(cls, path: Path | str, content: pa.Table) -> "Table":
        named = [*_range_index(content), *zip(content.column_names, content.columns, strict=True)]
        flat = [each for name, column in named for each in flatten_column(name, column)]
        rows = np.arange(1, len(content) + 1, dtype=np.uint32)
        column = cache(lambda place: _plain(flat[place][1]))
        return cls(str(path), [name for name, _ in flat], column, rows, "row")

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Table":
        flat: list[tuple[str, pd.Series | pa.ChunkedArray]] = []
        named = not isinstance(frame.columns, pd.RangeIndex) or any(frame.index.names)
        for name, series in [*(_index_columns(frame) if named else ()), *frame.items()]:
            flat += _flatten_series(str(name), series)

        @cache
        def column(place: int) -> pa.ChunkedArray:
            cells = flat[place][1]
            return _plain(_from_series(cells) if isinstance(cells, pd.Series) else cells)

        rows = np.arange(1, len(frame) + 1, dtype=np.uint32)
        return cls("the DataFrame", [name for name, _ in flat], column, rows, "row", named)

    @property
    def label(self) -> str:
        return Path(self.source).name

    def at(self, rows: NDArray[Any] | Sequence[int]) -> str:
        """Where these rows (places or a mask) stand in the source."""
        lines = self.lines[rows]
        if self.shards is not None:
            files = self.shards[rows]
            shown = [
                f"{self.unit} {n} of {file}" for n, file in zip(lines[:3], files[:3], strict=True)
            ]
            return ", ".join(shown) + (f" and {len(lines) - 3:,} more" if len(lines) > 3 else "")
        return f"{self.unit}{'' if len(lines) == 1 else 's'} {preview(lines)}"

    def name_of(self, place: int) -> str:
        return split_type(self.names[place])[0]

    def sample(self, place: int) -> list[str]:
        """Runs of cells from all over a column, as text: the same rows for every column."""
        column, run = self.column(place), SAMPLE_ROWS // 10
        starts = range(0, len(column), max(run, len(column) // 10))
        try:
            runs = [as_values(column[start : start + run]).fill_null("") for start in starts]
        except pa.ArrowException:  # lists or records
            return []
        return [text for texts in runs for text in texts.to_pylist()]


def _range_index(content: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """Return a named index of evenly spaced ids, which pandas stores only as metadata."""
    try:
        (index,) = json.loads(content.schema.metadata[b"pandas"])["index_columns"]
        name, ids = index["name"], range(index["start"], index["stop"], index["step"])
    except (TypeError, KeyError, ValueError):  # not written by pandas, or with no such index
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


def _flatten_series(name: str, series: pd.Series) -> list[tuple[str, Any]]:
    """Return a column for each key, if the cells are records. Any other series stays."""
    if isinstance(series.dtype, pd.ArrowDtype):
        return flatten_column(name, _from_series(series))
    if series.dtype != object:
        return [(name, series)]
    first = next((cell for cell in series if pd.isna(cell) is not True), None)
    if not isinstance(first, dict):
        return [(name, series)]
    records = RecordColumns(f"{name}.")
    records.add_records([cell if isinstance(cell, dict) else {} for cell in series])
    return list(records.columns().items())


def _from_series(series: pd.Series) -> pa.ChunkedArray:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed types
        array = pa.array(series.astype(object).map(cell_text, "ignore"), from_pandas=True)
    return pa.table([array], [""])[0]


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in a type that Arrow computes with."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        column = pa.chunked_array([part.storage for part in column.chunks], kind.storage_type)
        return _from_bytes(column, _uuid) if "uuid" in kind.extension_name else _plain(column)
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
    if pa.types.is_decimal(kind):  # a database's NUMERIC: 123.000000000 is the id 123
        texts = pc.replace_substring_regex(column.cast(pa.string()), r"^0E[-+]\d+$", "0")
        return pc.replace_substring_regex(texts, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    if "binary" in str(kind) and not pa.types.is_nested(kind):
        try:
            return column.cast(pa.large_binary()).cast(pa.string())
        except pa.ArrowInvalid:
            return _from_bytes(column, lambda raw: _uuid(raw) if len(raw) == 16 else raw.hex())
    simpler = {"halffloat": pa.float32(), "string_view": pa.string()}.get(str(kind))
    return column.cast(simpler) if simpler else column


def _uuid(raw: bytes) -> str:
    return str(uuid.UUID(bytes=raw))


def _from_bytes(column: pa.ChunkedArray, spell: Callable[[bytes], str]) -> pa.ChunkedArray:
    coded = column.cast(pa.large_binary()).dictionary_encode().combine_chunks()
    texts = pa.array(map(spell, coded.dictionary.to_pylist()), pa.string())
    return pa.chunked_array([texts.take(coded.indices)])


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):  # whole numbers turn float beside a missing value
        column = pc.if_else(pc.is_nan(column), None, column)
        if pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.is_finite(column))).as_py():
            coded = column.dictionary_encode().combine_chunks()
            digits = pa.array(str(int(number)) for number in coded.dictionary.to_pylist())
            column = pa.chunked_array([digits.take(coded.indices)])
    return column.cast(pa.string()).fill_null("")


def as_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Stripped text, with null for the usual ways of writing that there is no value."""
    texts = pc.utf8_trim_whitespace(as_text(column))
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(NO_VALUE)), None, texts)
