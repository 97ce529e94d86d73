"""Records and maps inside a table, as columns with names such as `details.Brand`."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_NESTED_KEYS = 200
BLOCK_RECORDS = 10_000


def is_nested_name(name: str) -> bool:
    """Say whether a column's name is that of a field inside a record."""
    return "." in name.rstrip(".")


def is_list_type(dtype: pa.DataType) -> bool:
    """Say whether `dtype` is one of Arrow's types of list."""
    return (
        pa.types.is_list(dtype)
        or pa.types.is_large_list(dtype)
        or pa.types.is_fixed_size_list(dtype)
    )


def cell_text(value: object) -> str | None:
    """Return a Python value as a cell. Lists and records are written as JSON."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, list | tuple | dict | bool | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_as_json_value)
    return str(value)


def _as_json_value(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def json_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column of lists or records as JSON text."""
    chunks = []
    for start in range(0, len(column), BLOCK_RECORDS):
        values = column[start : start + BLOCK_RECORDS].to_pylist()
        chunks.append(pa.array(map(cell_text, values), pa.string()))
    return pa.chunked_array(chunks, pa.string())


def _flatten_record(record: Mapping[str, Any], prefix: str) -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flatten_record(value, f"{prefix}{key}.")
        else:
            cells[f"{prefix}{key}"] = value if isinstance(value, str) else cell_text(value)
    return cells


class _Block(NamedTuple):
    """Some records, held as the row, the key and the text of each of their cells."""

    n_rows: int
    rows: NDArray[np.int32]
    keys: pa.DictionaryArray
    values: pa.Array


class RecordColumns:
    """Collects records whose keys differ, in memory that grows with their cells alone."""

    def __init__(self, prefix: str = "") -> None:
        """Start without records. The `prefix` goes before the name of every column."""
        self._prefix = prefix
        self._key_counts: Counter[str] = Counter()
        self._blocks: list[_Block] = []

    def add_records(self, records: Sequence[Mapping[str, Any]]) -> None:
        """Add a row for each of the records, which may hold further records."""
        for start in range(0, len(records), BLOCK_RECORDS):
            block = records[start : start + BLOCK_RECORDS]
            flat = [_flatten_record(record, "") for record in block]
            rows = np.repeat(np.arange(len(flat)), list(map(len, flat)))
            keys = pa.array(list(chain.from_iterable(flat)), pa.string())
            values = pa.array(list(chain.from_iterable(map(dict.values, flat))), pa.string())
            self.add_cells(len(flat), rows, keys, values)

    def add_cells(
        self, n_rows: int, rows: NDArray[np.integer], keys: pa.Array, values: pa.Array
    ) -> None:
        """Add records that are given cell by cell.

        Args:
            n_rows: The number of records, those without a cell included.
            rows: Each cell's record, counted from 0.
            keys: Each cell's key.
            values: Each cell's text.
        """
        encoded = keys.dictionary_encode()
        counts = np.bincount(encoded.indices.to_numpy()).tolist()
        self._key_counts.update(dict(zip(encoded.dictionary.to_pylist(), counts, strict=True)))
        self._blocks.append(_Block(n_rows, rows.astype(np.int32), encoded, values))

    def columns(self) -> dict[str, pa.ChunkedArray]:
        """Return a column of text for each key, and let go of the records.

        Of the nested keys, only the `MAX_NESTED_KEYS` commonest get a column.
        """
        commonest_first = [key for key, _ in self._key_counts.most_common()]
        nested_keys = [key for key in commonest_first if is_nested_name(self._prefix + key)]
        rare_keys = set(nested_keys[MAX_NESTED_KEYS:])
        chunks_by_key: dict[str, list[pa.Array]] = {
            key: [] for key in self._key_counts if key not in rare_keys
        }
        while self._blocks:
            block = self._blocks.pop(0)
            code_by_key = {key: code for code, key in enumerate(block.keys.dictionary.to_pylist())}
            codes = block.keys.indices.to_numpy()
            for key, chunks in chunks_by_key.items():
                cells = np.flatnonzero(codes == code_by_key.get(key, -1))
                cell_of_row = np.full(block.n_rows, -1)
                cell_of_row[block.rows[cells]] = cells
                chunks.append(block.values.take(pa.array(cell_of_row, mask=cell_of_row < 0)))
        return {
            self._prefix + key: pa.chunked_array(chunks) for key, chunks in chunks_by_key.items()
        }


def flatten_column(name: str, column: pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    """Return a named column for each field of a struct or key of a map. Any other column stays."""
    if pa.types.is_struct(column.type):
        columns = []
        for field, values in zip(column.type, column.flatten(), strict=True):
            columns += flatten_column(f"{name}.{field.name}", values)
        return columns
    if not pa.types.is_map(column.type):
        return [(name, column)]
    records = RecordColumns(f"{name}.")
    pairs = column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field])))
    for chunk in pairs.chunks:
        keys, values = chunk.flatten().flatten()
        lengths = pc.list_value_length(chunk).fill_null(0).to_numpy()
        rows = np.repeat(np.arange(len(chunk)), lengths)
        records.add_cells(len(chunk), rows, _as_strings(keys), _as_strings(values))
    return list(records.columns().items())


def _as_strings(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowException:  # They are lists, records or bytes.
        return pa.array(map(cell_text, values.to_pylist()), pa.string())
