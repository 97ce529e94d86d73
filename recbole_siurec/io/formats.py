"""Opening a file of any format, each through its library."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq

from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, are_event_roles
from recbole_siurec.io.files import (
    FileFormat,
    archive_members,
    detect_format,
    peek_format,
    plain_name,
    read_bytes,
)
from recbole_siurec.io.folders import files_under
from recbole_siurec.io.nested.json_tables import read_json
from recbole_siurec.io.nested.line_items import expand_line_items
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.shards import read_shards
from recbole_siurec.io.table import Dialect, Table
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.encoding import as_utf8
from recbole_siurec.io.text.lists import read_lists, split_at_colons
from recbole_siurec.io.text.separators import split_cells
from recbole_siurec.io.workbooks import read_workbook

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def _read_parquet(file: pa.BufferReader) -> pa.Table:
    # In nanoseconds, the year 9999 would wrap round.
    return pq.ParquetFile(file, coerce_int96_timestamp_unit="us").read()


_ARROW_READERS: dict[FileFormat, Callable[[pa.BufferReader], pa.Table]] = {
    FileFormat.PARQUET: _read_parquet,
    FileFormat.FEATHER: pyarrow.feather.read_table,
    FileFormat.ARROW_STREAM: lambda file: pa.ipc.open_stream(file).read_all(),
}


def is_plain_text(path: Path) -> bool:
    """Say whether a path is one file of text, or something that must be read as such: a pipe."""
    if _has_shards(path):
        return False
    return not path.is_file() or peek_format(path) == FileFormat.TEXT


def _has_shards(path: Path) -> bool:
    """Say whether a path names a folder of files. An archive of one file is that file."""
    if path.is_file():
        return len(archive_members(path)) > 1
    return path.is_dir() or bool(files_under(path))


def open_file(
    path: Path, roles: Sequence[Role], dialect: Dialect, report: ReadReport, ragged: bool = False
) -> Cells | Table:
    """Open a file, or a folder of shards, in whatever format it has.

    Args:
        path: The file or folder.
        roles: The columns to look for. They help to find a header, a sheet or a JSON list.
        dialect: What the user said about the file.
        report: Collects what was decided and repaired.
        ragged: Whether the lines may be lists of any length, and not the rows of a table.

    Returns:
        A table, if the format names its columns, or else cells whose header is still to be found.
    """

    def open_shard(file: Path, file_report: ReadReport) -> Cells | Table:
        content = _open_one_file(file, roles, dialect, file_report, ragged)
        if isinstance(content, Cells) and are_event_roles(roles) and not ragged:
            lists = split_at_colons(content, separator_given=bool(dialect.separator))
            if lists is not None:
                has_header = bool(dialect.header)
                return read_lists(lists, with_user=True, header=has_header, report=file_report)
        return content

    if _has_shards(path):
        content = read_shards(path, open_shard, roles, dialect.header, report, ragged)
    else:
        content = open_shard(path, report)
    return expand_line_items(content, roles, report) if isinstance(content, Table) else content


def _open_one_file(
    path: Path, roles: Sequence[Role], dialect: Dialect, report: ReadReport, ragged: bool
) -> Cells | Table:
    raw = read_bytes(path)
    file_format = detect_format(raw)
    if file_format == FileFormat.WORKBOOK:
        return read_workbook(path, raw, roles, dialect.sheet, report)
    if dialect.sheet:
        report.warnings.append(f"sheet has no effect: {path.name} is not a workbook.")
    if file_format in _ARROW_READERS:
        return _read_arrow(path, raw, file_format)
    if file_format == FileFormat.DATABASE:
        raise InputError(
            f"{path} is a database. Give it as sqlite:///{path}, with --table or --query."
        )
    if file_format not in (FileFormat.TEXT, FileFormat.JSON):
        raise InputError(f"{path} is {file_format}. Save the table as CSV or Parquet.")

    text = as_utf8(path, raw, dialect.encoding, report)
    del raw  # A large file is not held twice.
    is_named_json = plain_name(path).lower().endswith(_JSON_SUFFIXES)
    if is_named_json or detect_format(text) == FileFormat.JSON:
        return read_json(path, text.decode(), roles)
    return split_cells(path, text, dialect.separator, report, ragged)


def _read_arrow(path: Path, raw: bytes, file_format: FileFormat) -> Table:
    try:
        content = _ARROW_READERS[file_format](pa.BufferReader(raw))
        content.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        noun = file_format.split()[-1]
        raise InputError(f"{path} is not a readable {noun} file: {error}") from None
    return Table.from_arrow(path, content)
