"""The shards of a folder, opened and checked to be one table."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, rank_name
from recbole_siurec.io.files import EmptyFileError, check_size
from recbole_siurec.io.folders import (
    check_no_stale_shards,
    find_shards,
    series_name,
    several_tables_error,
    shard_folder,
)
from recbole_siurec.io.joining import join_tables
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.text.cells import Cells, cells_from_rows
from recbole_siurec.io.text.header import find_table
from recbole_siurec.io.vocabulary import name_key
from recbole_siurec.wording import pluralise, preview

OpenShard = Callable[[Path, ReadReport], Cells | Table]
_MAX_WARNINGS = 5
_ARROW_GROWTH = 4  # How much larger a table is in memory than in its Parquet file.
# Files with the same columns are still no shards if one undoes or repeats the rows of another.
_UNDOES_OR_REPEATS = re.compile(
    r"return|refund|cancel|remov|dislike|negative|copy|backup|sample|holdout|\(\d+\)", re.IGNORECASE
)


def read_shards(
    path: Path,
    open_shard: OpenShard,
    roles: Sequence[Role],
    header: bool | None,
    report: ReadReport,
    ragged: bool,
) -> Cells | Table:
    """Return the rows of all the shards under a path.

    Args:
        path: A folder, an archive or a pattern.
        open_shard: Opens one file.
        roles: The columns to look for.
        header: Whether the files have a header, if the user said so.
        report: Collects what was decided and repaired.
        ragged: Whether the lines may be lists of any length, and not the rows of a table.

    Raises:
        InputError: The files are several tables, or none.
    """
    folder = shard_folder(path)
    files = find_shards(path)
    if not files:
        raise InputError(f"{path} holds no table, such as a CSV or a Parquet file.")
    check_no_stale_shards(folder)
    _check_names(folder, files)
    is_one_series = len({series_name(file, folder) for file in files}) == 1

    reports = {file: ReadReport() for file in files}
    with _advise_if_unrelated(path, is_one_series):
        contents = _open_all(path, open_shard, reports)

    joined: Cells | Table
    if ragged and all(isinstance(content, Cells) for content in contents.values()):
        if not is_one_series:
            raise several_tables_error(folder, files)
        texts = [content for content in contents.values() if isinstance(content, Cells)]
        joined = cells_from_rows(path, (row for cells in texts for _, row in cells.rows()))
    else:
        with _advise_if_unrelated(path, is_one_series):
            tables = _find_headers(contents, roles, header, reports)
        if not tables:
            raise EmptyFileError(f"{path}: its files have no rows.")
        tables = _name_by_position(folder, tables, is_one_series)
        _check_alike(folder, tables, roles, is_one_series)
        joined = join_tables(path, tables)
    _merge_reports(path, reports, report)
    return joined


def _check_names(folder: Path, files: list[Path]) -> None:
    """Refuse files such as `orders.csv` beside `returns.csv` or `orders (1).csv`."""
    is_marked = []
    for file in files:
        names = [name for name in file.relative_to(folder).parts if "=" not in name]
        is_marked.append(bool(_UNDOES_OR_REPEATS.search("/".join(names))))
    if any(is_marked) and not all(is_marked):
        cause = "by their names, some undo or repeat the others' rows"
        raise several_tables_error(folder, files, cause)


@contextmanager
def _advise_if_unrelated(path: Path, is_one_series: bool) -> Iterator[None]:
    """Add to a file's error that files with unrelated names may not belong together."""
    try:
        yield
    except InputError as error:
        if is_one_series:
            raise
        advice = f"If {path} holds several tables, give the path of the one to read."
        raise type(error)(f"{error} {advice}") from None


def _text_size(content: Cells | Table) -> int:
    return len(content.text) if isinstance(content, Cells) else 0


def _open_all(
    path: Path, open_shard: OpenShard, reports: dict[Path, ReadReport]
) -> dict[Path, Cells | Table]:
    """Return the shards that are not empty. The limit on a file's size holds for their sum."""
    contents: dict[Path, Cells | Table] = {}
    allocated_before = pa.total_allocated_bytes()
    text_bytes = 0
    for file, report in reports.items():
        with suppress(EmptyFileError):
            contents[file] = open_shard(file, report)
            text_bytes += _text_size(contents[file])
        arrow_bytes = pa.total_allocated_bytes() - allocated_before
        check_size(path, text_bytes + arrow_bytes // _ARROW_GROWTH)
    if not contents:
        raise EmptyFileError(f"{path}: its files are empty.")
    return contents


def _find_headers(
    contents: dict[Path, Cells | Table],
    roles: Sequence[Role],
    header: bool | None,
    reports: dict[Path, ReadReport],
) -> dict[Path, Table]:
    """Return each shard that has rows as a table. `contents` is emptied, to free their text."""
    files = list(contents)
    tables: dict[Path, Table] = {}
    known_names: set[str] = set()
    # A short shard shows too little to tell a header from data, so the longest go first.
    for file in sorted(files, key=lambda file: -_text_size(contents[file])):
        content = contents.pop(file)
        with suppress(EmptyFileError):
            if isinstance(content, Cells):
                _, first_row = next(content.rows(), (0, []))
                n_known = sum(cell.strip() in known_names for cell in first_row)
                has_header = True if n_known > len(first_row) / 2 else header
                content = find_table(content, roles, has_header, reports[file])
            if content.named:
                known_names.update(content.names)
            if len(content.lines):
                tables[file] = content
    return {file: tables[file] for file in files if file in tables}


def _name_by_position(
    folder: Path, tables: dict[Path, Table], is_one_series: bool
) -> dict[Path, Table]:
    """Give the first shard's header to those without one, as when a file was cut in pieces."""
    (first_file, first), *others = tables.items()
    for file, table in others:
        if table.named and first.named:
            continue
        if table.named or not is_one_series or len(table.names) != len(first.names):
            cause = f"no header shows that {file.name} has the columns of {first_file.name}"
            raise several_tables_error(folder, list(tables), cause)
        tables[file] = replace(table, names=first.names, named=first.named)
    return tables


def _check_alike(
    folder: Path, tables: dict[Path, Table], roles: Sequence[Role], is_one_series: bool
) -> None:
    """Refuse files that are different tables, or that call one role by two names.

    The files of a series need only share most of their columns. Any others must differ by no more
    than a few added columns.
    """
    file_by_keys = {_top_level_keys(table): file for file, table in tables.items()}
    widest_keys = max(file_by_keys, key=len)
    widest_file = file_by_keys[widest_keys]
    usual = _keys_by_role(tables[widest_file], roles)
    for keys, file in file_by_keys.items():
        here = _keys_by_role(tables[file], roles)
        is_renamed = any(
            here[role] and usual[role] and not here[role] & usual[role] for role in here
        )
        if is_one_series:
            is_alike = len(keys & widest_keys) > len(keys) / 2
        else:
            lacks_id = any(usual.get(role) and not here[role] for role in ("user", "item"))
            is_alike = keys <= widest_keys and len(keys) > len(widest_keys) / 2 and not lacks_id
        if is_renamed or not is_alike:
            cause = " while ".join(
                f"{shard.relative_to(folder)} has the columns {preview(tables[shard].names)}"
                for shard in (widest_file, file)
            )
            raise several_tables_error(folder, list(tables), cause)


def _top_level_keys(table: Table) -> frozenset[str]:
    return frozenset(name_key(name.partition(".")[0]) for name in table.names)


def _keys_by_role(table: Table, roles: Sequence[Role]) -> dict[str, set[str]]:
    """Return for each role the keys of the columns whose names fit it."""
    return {
        role.name: {name_key(name) for name in table.names if rank_name(role, name)}
        for role in roles
    }


def _merge_reports(path: Path, reports: dict[Path, ReadReport], report: ReadReport) -> None:
    """Tell how the first shard was read, and the first few warnings of all."""
    folder = shard_folder(path)
    report.decisions.append(f"{path.name}: one table in {pluralise(len(reports), 'file')}")
    report.add_choices_of(next(iter(reports.values())))
    warnings = [
        warning.replace(file.name, str(file.relative_to(folder)), 1)
        for file, file_report in reports.items()
        for warning in file_report.warnings
    ]
    report.warnings += warnings[:_MAX_WARNINGS]
    if len(warnings) > _MAX_WARNINGS:
        more = pluralise(len(warnings) - _MAX_WARNINGS, "more warning")
        report.warnings.append(f"{path.name}: {more} about its files.")
