"""A table's named columns, whatever they were read from."""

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

from recbole_siurec.data.cells import SAMPLE_ROWS
from recbole_siurec.data.report import some
from recbole_siurec.data.roles import split_type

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

    @classmethod
    def of_arrow(cls, path: Path, content: pa.Table) -> "Table":
        rows = np.arange(1, len(content) + 1, dtype=np.uint32)
        return cls(str(path), content.column_names, lambda at: _plain(content[at]), rows, "row")

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Table":
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()

        @cache
        def column(place: int) -> pa.ChunkedArray:
            series = frame.iloc[:, place]
            try:
                array = pa.array(series, from_pandas=True)
            except (pa.ArrowException, OverflowError, TypeError):  # mixed types
                array = pa.array(series.astype(object).map(str, "ignore"), from_pandas=True)
            return _plain(pa.table([array], [""])[0])

        names, rows = list(map(str, frame.columns)), np.arange(1, len(frame) + 1, dtype=np.uint32)
        named = not isinstance(frame.columns, pd.RangeIndex)
        return cls("the DataFrame", names, column, rows, "row", named)

    @property
    def label(self) -> str:
        return Path(self.source).name

    def at(self, rows: NDArray[Any] | Sequence[int]) -> str:
        """Where these rows (places or a mask) stand in the source."""
        lines = self.lines[rows]
        return f"{self.unit}{'' if len(lines) == 1 else 's'} {some(lines)}"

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


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in a type that Arrow computes with."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        column = pa.chunked_array([part.storage for part in column.chunks], kind.storage_type)
        return _from_bytes(column, _uuid) if "uuid" in kind.extension_name else _plain(column)
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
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
