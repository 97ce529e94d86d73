"""The shards of a folder, joined into one table."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, key_of, rank_of
from recbole_siurec.io.columns import Table, as_text
from recbole_siurec.io.files import EmptyFileError, check_size
from recbole_siurec.io.folders import (
    check_no_stale_shards,
    folder_of,
    partitions_of,
    series_of,
    several_tables,
    shards_in,
)
from recbole_siurec.io.nested.flattening import json_cells
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.cells import Cells, cells_of
from recbole_siurec.io.text.header import table_in
from recbole_siurec.wording import pluralise, preview

OpenShard = Callable[[Path, Report], Cells | Table]
ColumnKey = tuple[str, int]  # a name's letters, and how many columns before it have the same
_MOST_WARNINGS = 5
_ARROW_GROWTH = 4  # a table in memory, over its Parquet file
# Files with the same columns are still no shards if one undoes or repeats the rows of another.
_NOT_MORE_ROWS = re.compile(
    r"return|refund|cancel|remov|dislike|negative|copy|backup|sample|holdout|\(\d+\)", re.IGNORECASE
)


def read_shards(
    path: Path,
    open_shard: OpenShard,
    roles: Sequence[Role],
    header: bool | None,
    report: Report,
    ragged: bool,
) -> Cells | Table:
    """Return the rows of all the shards under a path. `ragged` says that lines may be lists."""
    folder = folder_of(path)
    files = shards_in(path)
    if not files:
        raise InputError(f"{path} holds no table, such as a CSV or a Parquet file.")
    check_no_stale_shards(folder)
    one_series = len({series_of(file, folder) for file in files}) == 1
    if len({bool(_NOT_MORE_ROWS.search(_without_partitions(x, folder))) for x in files}) > 1:
        raise several_tables(folder, files, "by their names, some undo or repeat the others' rows")
    reports = {file: Report() for file in files}
    with _doubting(path, one_series):
        opened = _open_all(path, open_shard, reports)
    texts = [content for content in opened.values() if isinstance(content, Cells)]
    joined: Cells | Table
    if ragged and len(texts) == len(opened):
        if not one_series:
            raise several_tables(folder, files)
        joined = cells_of(path, (row for cells in texts for _, row in cells.rows()))
    else:
        del texts
        with _doubting(path, one_series):
            tables = _find_headers(opened, roles, header, reports)
        if not tables:
            raise EmptyFileError(f"{path}: its files have no rows.")
        tables = _name_by_position(folder, tables, one_series)
        _check_alike(folder, tables, roles, one_series)
        joined = _join(path, tables)
    _merge_reports(path, reports, report)
    return joined


@contextmanager
def _doubting(path: Path, one_series: bool) -> Iterator[None]:
    """Add to a file's error that files with unrelated names may not belong together."""
    try:
        yield
    except InputError as error:
        if one_series:
            raise
        advice = f"If {path} holds several tables, give the path of the one to read."
        raise type(error)(f"{error} {advice}") from None


def _without_partitions(file: Path, folder: Path) -> str:
    return "/".join(name for name in file.relative_to(folder).parts if "=" not in name)


def _open_all(
    path: Path, open_shard: OpenShard, reports: dict[Path, Report]
) -> dict[Path, Cells | Table]:
    """Return the shards that are not empty. The limit on a file's size holds for their sum."""
    opened: dict[Path, Cells | Table] = {}
    allocated = pa.total_allocated_bytes()
    text_bytes = 0
    for file, report in reports.items():
        with suppress(EmptyFileError):
            opened[file] = content = open_shard(file, report)
            text_bytes += len(content.text) if isinstance(content, Cells) else 0
        check_size(path, text_bytes + (pa.total_allocated_bytes() - allocated) // _ARROW_GROWTH)
    if not opened:
        raise EmptyFileError(f"{path}: its files are empty.")
    return opened


def _find_headers(
    opened: dict[Path, Cells | Table],
    roles: Sequence[Role],
    header: bool | None,
    reports: dict[Path, Report],
) -> dict[Path, Table]:
    """Return each shard that has rows as a table, and empty `opened` on the way."""
    files = list(opened)
    tables: dict[Path, Table] = {}
    names: set[str] = set()
    # A short shard shows too little to tell a header from data, so the longest go first.
    for file in sorted(files, key=lambda file: -len(getattr(opened[file], "text", b""))):
        content = opened.pop(file)
        with suppress(EmptyFileError):
            if isinstance(content, Cells):
                first = next(content.rows(), (0, []))[1]
                has_names = 2 * sum(cell.strip() in names for cell in first) > len(first)
                content = table_in(content, roles, has_names or header, reports[file])
            names.update(content.names if content.named else ())
            if len(content.lines):
                tables[file] = content
    return {file: tables[file] for file in files if file in tables}


def _name_by_position(
    folder: Path, tables: dict[Path, Table], one_series: bool
) -> dict[Path, Table]:
    """Give the first shard's header to those without one, as when a file was cut in pieces."""
    (first_file, first), *others = tables.items()
    for file, table in others:
        if not (table.named and first.named):
            if table.named or not one_series or len(table.names) != len(first.names):
                cause = f"no header shows that {file.name} has the columns of {first_file.name}"
                raise several_tables(folder, list(tables), cause)
            tables[file] = replace(table, names=first.names, named=first.named)
    return tables


def _check_alike(
    folder: Path, tables: dict[Path, Table], roles: Sequence[Role], one_series: bool
) -> None:
    """Refuse files that are different tables, or that call one role by two names.

    The files of a series need only share most of their columns. Any others must differ by no more
    than a few added columns.
    """
    layouts = {_top_level_keys(table): file for file, table in tables.items()}
    widest = max(layouts, key=len)
    for keys, file in layouts.items():
        own = _role_keys(tables[file], roles)
        usual = _role_keys(tables[layouts[widest]], roles)
        is_renamed = any(own[x] and usual[x] and not own[x] & usual[x] for x in own)
        if one_series:
            is_alike = 2 * len(keys & widest) > len(keys)
        else:
            lacks_id = any(usual.get(x) and not own[x] for x in ("user", "item"))
            is_alike = keys <= widest and 2 * len(keys) > len(widest) and not lacks_id
        if is_renamed or not is_alike:
            cause = " while ".join(
                f"{each.relative_to(folder)} has the columns {preview(tables[each].names)}"
                for each in (layouts[widest], file)
            )
            raise several_tables(folder, list(tables), cause)


def _top_level_keys(table: Table) -> frozenset[str]:
    return frozenset(key_of(name.partition(".")[0]) for name in table.names)


def _role_keys(table: Table, roles: Sequence[Role]) -> dict[str, set[str]]:
    """Return for each role the columns whose names fit it."""
    return {role.name: {key_of(x) for x in table.names if rank_of(role, x)} for role in roles}


def _column_keys(names: Sequence[str]) -> dict[ColumnKey, int]:
    seen: Counter[str] = Counter()
    places = {}
    for place, key in enumerate(map(key_of, names)):
        places[key, seen[key]] = place
        seen[key] += 1
    return places


def _join(path: Path, tables: dict[Path, Table]) -> Table:
    """Return the shards end to end, with every column that any has, and then the partitions."""
    folder = folder_of(path)
    shards = list(tables.values())
    places = [_column_keys(table.names) for table in shards]
    partitions = [partitions_of(file, folder) for file in tables]
    names: dict[ColumnKey, str] = {}
    for table, own in zip(shards, places, strict=True):
        for key, place in own.items():
            names.setdefault(key, table.names[place])
    for values in partitions:
        for name in values:
            names.setdefault((key_of(name), 0), name)
    keys = list(names)

    def piece_of(shard: int, key: ColumnKey) -> pa.ChunkedArray:
        if key in places[shard]:
            return shards[shard].column(places[shard][key])
        values = {(key_of(name), 0): text for name, text in partitions[shard].items()}
        return pa.chunked_array([pa.repeat(values.get(key), len(shards[shard].lines))])

    @cache
    def column(place: int) -> pa.ChunkedArray:
        return _join_pieces([piece_of(shard, keys[place]) for shard in range(len(shards))])

    codes = np.repeat(np.arange(len(shards), dtype=np.int32), [len(x.lines) for x in shards])
    return Table(
        str(path),
        list(names.values()),
        column,
        np.concatenate([table.lines for table in shards]),
        "line" if any(table.unit == "line" for table in shards) else shards[0].unit,
        shards[0].named,
        roles=shards[0].roles,
        shards=pd.Categorical.from_codes(codes, [str(file.relative_to(folder)) for file in tables]),
    )


def _join_pieces(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Return one column. Types that have no common one become text, which loses no digit."""
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pa.string()}
    with suppress(pa.ArrowException):
        if common := _common_type(kinds):
            return _concatenate(pieces, common)
    return _concatenate(list(map(_as_exact_text, pieces)), pa.string())


def _common_type(kinds: set[pa.DataType]) -> pa.DataType | None:
    if len(kinds) == 1:
        return next(iter(kinds))
    if all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in kinds):
        zoned = {bool(getattr(kind, "tz", None)) for kind in kinds}
        return pa.timestamp("us", "UTC" if True in zoned else None) if len(zoned) == 1 else None
    if all(map(pa.types.is_integer, kinds)) or all(map(pa.types.is_nested, kinds)):
        schemas = [pa.schema({"": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return None


def _concatenate(pieces: list[pa.ChunkedArray], kind: pa.DataType) -> pa.ChunkedArray:
    chunks: list[pa.Array] = []
    for piece in pieces:
        is_empty = piece.null_count == len(piece)
        chunks += [pa.nulls(len(piece), kind)] if is_empty else piece.cast(kind).chunks
    return pa.chunked_array(chunks, kind)


def _as_exact_text(piece: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(piece.type):
        return json_cells(piece)
    if pa.types.is_floating(piece.type) and (pc.max(pc.abs(piece)).as_py() or 0) >= 2**53:
        return piece.cast(pa.string())  # with its exponent, so that the lost digits still show
    return as_text(piece)


def _merge_reports(path: Path, reports: dict[Path, Report], report: Report) -> None:
    """Tell how the first shard was read, and the first few warnings of all."""
    folder = folder_of(path)
    report.decisions.append(f"{path.name}: one table in {pluralise(len(reports), 'file')}")
    report.decisions += next(iter(reports.values())).decisions
    warnings = [
        warning.replace(file.name, str(file.relative_to(folder)), 1)
        for file, own in reports.items()
        for warning in own.warnings
    ]
    report.warnings += warnings[:_MOST_WARNINGS]
    if len(warnings) > _MOST_WARNINGS:
        more = pluralise(len(warnings) - _MOST_WARNINGS, "more warning")
        report.warnings.append(f"{path.name}: {more} about its files.")
