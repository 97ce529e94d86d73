"""Records and maps inside a table, as columns with names such as `details.Brand`."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_NESTED_KEYS = 200
BLOCK_RECORDS = 10_000


def is_nested_name(name: str) -> bool:
    return "." in name.rstrip(".")


def is_list_type(kind: pa.DataType) -> bool:
    checks = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(check(kind) for check in checks)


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
    blocks = (column[at : at + BLOCK_RECORDS] for at in range(0, len(column), BLOCK_RECORDS))
    texts = [pa.array(map(cell_text, block.to_pylist()), pa.string()) for block in blocks]
    return pa.chunked_array(texts, pa.string())


def _flatten_record(record: Mapping[str, Any], prefix: str) -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flatten_record(value, f"{prefix}{key}.")
        else:
            cells[f"{prefix}{key}"] = value if isinstance(value, str) else cell_text(value)
    return cells


class RecordColumns:
    """Collects records whose keys differ, in memory that grows with their cells alone."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._counts: Counter[str] = Counter()
        self._blocks: list[tuple[int, NDArray[np.int32], pa.DictionaryArray, pa.Array]] = []

    def add_records(self, records: Sequence[Mapping[str, Any]]) -> None:
        for start in range(0, len(records), BLOCK_RECORDS):
            block = records[start : start + BLOCK_RECORDS]
            flat = [_flatten_record(record, "") for record in block]
            rows = np.repeat(np.arange(len(flat)), list(map(len, flat)))
            keys = pa.array(list(chain.from_iterable(flat)), pa.string())
            values = pa.array(list(chain.from_iterable(map(dict.values, flat))), pa.string())
            self.add_cells(len(flat), rows, keys, values)

    def add_cells(self, n_rows: int, rows: NDArray[Any], keys: pa.Array, values: pa.Array) -> None:
        """Add `n_rows` records, given as the row, the key and the text of each of their cells."""
        coded = keys.dictionary_encode()
        counts = np.bincount(coded.indices.to_numpy()).tolist()
        self._counts.update(dict(zip(coded.dictionary.to_pylist(), counts, strict=True)))
        self._blocks.append((n_rows, rows.astype(np.int32), coded, values))

    def columns(self) -> dict[str, pa.ChunkedArray]:
        """Return a column of text for each key. Of the nested keys, only the commonest get one."""
        nested = [key for key, _ in self._counts.most_common() if self._is_nested(key)]
        rare = set(nested[MAX_NESTED_KEYS:])
        chunks: dict[str, list[pa.Array]] = {key: [] for key in self._counts if key not in rare}
        while self._blocks:
            n_rows, rows, keys, values = self._blocks.pop(0)
            code_of = {key: code for code, key in enumerate(keys.dictionary.to_pylist())}
            codes = keys.indices.to_numpy()
            for key, own in chunks.items():
                cells = np.flatnonzero(codes == code_of.get(key, -1))
                sources = np.full(n_rows, -1)
                sources[rows[cells]] = cells
                own.append(values.take(pa.array(sources, mask=sources < 0)))
        return {self._prefix + key: pa.chunked_array(own) for key, own in chunks.items()}

    def _is_nested(self, key: str) -> bool:
        return is_nested_name(self._prefix + key)


def flatten_column(name: str, column: pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    """Return a column for each field of a struct or key of a map. Any other column stays."""
    if pa.types.is_struct(column.type):
        fields = zip(column.type, column.flatten(), strict=True)
        return [
            each for field, part in fields for each in flatten_column(f"{name}.{field.name}", part)
        ]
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
    except pa.ArrowException:  # lists, records or bytes
        return pa.array(map(cell_text, values.to_pylist()), pa.string())
