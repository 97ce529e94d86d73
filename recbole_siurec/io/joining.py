"""Tables put end to end, although their columns differ in order, spelling and type."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.io.arrow_types import as_text
from recbole_siurec.io.folders import partition_values, shard_folder
from recbole_siurec.io.nested.flattening import json_cells
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key

# A column across files: its name's letters, and how many columns before it have the same.
ColumnKey = tuple[str, int]
_LARGEST_EXACT_FLOAT = 2**53


def join_tables(path: Path, tables: dict[Path, Table]) -> Table:
    """Return the shards end to end, with every column that any has, and then the partitions.

    Args:
        path: The folder, or the pattern, that the user named.
        tables: Each shard's table, by its file, in the order wanted.
    """
    folder = shard_folder(path)
    shards = list(tables.values())
    shard_columns = [_index_by_key(table.names) for table in shards]
    partitions = [partition_values(file, folder) for file in tables]

    names: dict[ColumnKey, str] = {}
    for table, columns in zip(shards, shard_columns, strict=True):
        for key, index in columns.items():
            names.setdefault(key, table.names[index])
    for values in partitions:
        for name in values:
            names.setdefault((name_key(name), 0), name)
    keys = list(names)

    def get_piece(shard: int, key: ColumnKey) -> pa.ChunkedArray:
        """Return a shard's own column, or else its partition's value or null on every row."""
        if key in shard_columns[shard]:
            return shards[shard].column(shard_columns[shard][key])
        values = {(name_key(name), 0): text for name, text in partitions[shard].items()}
        return pa.chunked_array([pa.repeat(values.get(key), len(shards[shard].lines))])

    @cache
    def get_column(index: int) -> pa.ChunkedArray:
        return _join_pieces([get_piece(shard, keys[index]) for shard in range(len(shards))])

    lengths = [len(table.lines) for table in shards]
    shard_of_row = np.repeat(np.arange(len(shards), dtype=np.int32), lengths)
    file_names = [str(file.relative_to(folder)) for file in tables]
    return Table(
        source=str(path),
        names=list(names.values()),
        column=get_column,
        lines=np.concatenate([table.lines for table in shards]),
        unit="line" if any(table.unit == "line" for table in shards) else shards[0].unit,
        named=shards[0].named,
        roles=shards[0].roles,
        shards=pd.Categorical.from_codes(shard_of_row, file_names),
    )


def _index_by_key(names: Sequence[str]) -> dict[ColumnKey, int]:
    seen: Counter[str] = Counter()
    indices = {}
    for index, key in enumerate(map(name_key, names)):
        indices[key, seen[key]] = index
        seen[key] += 1
    return indices


def _join_pieces(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Return one column. Types that have no common one become text, which loses no digit."""
    dtypes = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pa.string()}
    with suppress(pa.ArrowException):
        if common := _common_type(dtypes):
            return _concatenate(pieces, common)
    return _concatenate(list(map(_as_exact_text, pieces)), pa.string())


def _common_type(dtypes: set[pa.DataType]) -> pa.DataType | None:
    """Return a type that holds all of these without loss, if there is one."""
    if len(dtypes) == 1:
        return next(iter(dtypes))
    if all(pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) for dtype in dtypes):
        has_zone = [bool(getattr(dtype, "tz", None)) for dtype in dtypes]
        if all(has_zone):
            return pa.timestamp("us", "UTC")
        return None if any(has_zone) else pa.timestamp("us")
    if all(map(pa.types.is_integer, dtypes)) or all(map(pa.types.is_nested, dtypes)):
        schemas = [pa.schema({"": dtype}) for dtype in dtypes]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return None


def _concatenate(pieces: list[pa.ChunkedArray], dtype: pa.DataType) -> pa.ChunkedArray:
    chunks: list[pa.Array] = []
    for piece in pieces:
        if piece.null_count == len(piece):
            chunks.append(pa.nulls(len(piece), dtype))
        else:
            chunks += piece.cast(dtype).chunks
    return pa.chunked_array(chunks, dtype)


def _as_exact_text(piece: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(piece.type):
        return json_cells(piece)
    if pa.types.is_floating(piece.type):
        largest = pc.max(pc.abs(piece)).as_py() or 0
        if largest >= _LARGEST_EXACT_FLOAT:
            # The exponent stays in the text, so that the lost digits still show.
            return piece.cast(pa.string())
    return as_text(piece)
