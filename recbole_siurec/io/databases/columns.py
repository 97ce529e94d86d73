"""A driver's Python values as Arrow columns, whose types show only as the rows arrive."""

from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa

from recbole_siurec.io.nested.flattening import RecordColumns, cell_text


class ColumnBuilder:
    """Collects one column of a result, chunk by chunk.

    Values of several types become text, as SQLite allows them in one column. JSON objects become
    a column for each key, as they do in a file.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._chunks: list[pa.Array] = []
        self._records: RecordColumns | None = None

    @property
    def n_bytes(self) -> int:
        """The memory that the plain values take so far."""
        return sum(chunk.nbytes for chunk in self._chunks)

    def add(self, values: Sequence[object]) -> None:
        """Append the values of the next rows, with None for NULL."""
        first = next((value for value in values if value is not None), None)
        is_first_value = all(pa.types.is_null(chunk.type) for chunk in self._chunks)
        if isinstance(first, dict) and is_first_value and self._records is None:
            self._records = RecordColumns(f"{self._name}.")
            self._records.add_records([{}] * sum(map(len, self._chunks)))
        if self._records is not None:
            self._records.add_records([cell if isinstance(cell, dict) else {} for cell in values])
        elif first is None or isinstance(first, str | int | float | bytes | list):
            self._chunks.append(_to_arrow(values))
        else:  # dates, decimals and UUIDs, whose text is what an export would hold
            self._chunks.append(_to_text(values))

    def finish(self) -> list[tuple[str, pa.ChunkedArray]]:
        """Return the column with its name, or the columns of a JSON object's keys."""
        if self._records is not None:
            return list(self._records.columns().items())
        try:
            schemas = [pa.schema({"cells": chunk.type}) for chunk in self._chunks]
            dtype = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            chunks = [chunk.cast(dtype) for chunk in self._chunks]
        except pa.ArrowException:
            chunks = [_to_text(chunk.to_pylist()) for chunk in self._chunks]
        column = pa.chunked_array(chunks)
        return [(self._name, column.cast(pa.string()) if pa.types.is_null(column.type) else column)]


def _to_arrow(values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return _to_text(values)


def _to_text(values: Sequence[object]) -> pa.Array:
    return pa.array(map(_as_text, values), pa.string())


def _as_text(value: object) -> str | None:
    """Return a value as a cell. A number loses its trailing zeros, since 123.00 is the id 123."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if not isinstance(value, Decimal):
        return cell_text(value)
    digits = format(value, "f")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits
