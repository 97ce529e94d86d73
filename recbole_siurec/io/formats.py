"""Opening a file of any format, each through its library."""

import io
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, names_all
from recbole_siurec.io.columns import Dialect, Table
from recbole_siurec.io.files import (
    EmptyFileError,
    check_size,
    kind_of,
    members,
    plain_name,
    read_bytes,
    start_of,
)
from recbole_siurec.io.folders import files_under
from recbole_siurec.io.nested.json_tables import read_json
from recbole_siurec.io.nested.line_items import give_items_rows
from recbole_siurec.io.report import Report
from recbole_siurec.io.shards import read_shards
from recbole_siurec.io.text.cells import Cells, cells_of, split_cells
from recbole_siurec.io.text.encoding import as_utf8
from recbole_siurec.io.text.header import HEADER_SEARCH_ROWS
from recbole_siurec.io.text.lists import read_lists, split_at_colons
from recbole_siurec.wording import preview

_PARQUET = {"coerce_int96_timestamp_unit": "us"}  # in nanoseconds, the year 9999 wraps round
_ARROW_READERS: dict[str, Callable[[Any], pa.Table]] = {
    "Parquet": lambda file: pq.ParquetFile(file, **_PARQUET).read(),
    "Feather": pyarrow.feather.read_table,
    "an Arrow stream": lambda file: pa.ipc.open_stream(file).read_all(),
}
_WORKBOOK_DIGITS = 15


def is_parquet(path: Path) -> bool:
    return kind_of(start_of(path)) == "Parquet" if path.is_file() else path.suffix == ".parquet"


def is_plain_text(path: Path) -> bool:
    if _has_shards(path):
        return False
    return not path.is_file() or kind_of(start_of(path)) == "text"


def _has_shards(path: Path) -> bool:
    """Say whether a path names a folder of files. An archive of one file is that file."""
    if path.is_file():
        return len(members(path)) > 1
    return path.is_dir() or bool(files_under(path))


def open_file(
    path: Path, roles: Sequence[Role], dialect: Dialect, report: Report, ragged: bool = False
) -> Cells | Table:
    """Return cells among which a header is still to be found, or a table with named columns.

    The path may be a folder of shards. `ragged` says that the lines may be lists, not rows.
    """

    def open_one(file: Path, own_report: Report) -> Cells | Table:
        content = _open_one_file(file, roles, dialect, own_report, ragged)
        of_events = {"user", "item"} <= {role.name for role in roles}
        if isinstance(content, Cells) and of_events and not ragged:
            lists = split_at_colons(content, separator_given=bool(dialect.separator))
            if lists is not None:
                return read_lists(lists, True, bool(dialect.header), own_report)
        return content

    if _has_shards(path):
        content = read_shards(path, open_one, roles, dialect.header, report, ragged)
    else:
        content = open_one(path, report)
    return give_items_rows(content, roles, report) if isinstance(content, Table) else content


def _open_one_file(
    path: Path, roles: Sequence[Role], dialect: Dialect, report: Report, ragged: bool
) -> Cells | Table:
    raw = read_bytes(path)
    kind = kind_of(raw)
    if dialect.sheet and kind != "a workbook":
        report.warnings.append(f"sheet has no effect: {path.name} is not a workbook.")
    if kind in _ARROW_READERS:
        try:
            content = _ARROW_READERS[kind](pa.BufferReader(raw))
            content.validate(full=True)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{path} is not a readable {kind.split()[-1]} file: {error}") from None
        return Table.of_arrow(path, content)
    if kind == "a workbook":
        try:
            return _read_workbook(path, raw, roles, dialect.sheet, report)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not a readable workbook: {error}.") from None
    if kind not in ("text", "JSON"):
        raise InputError(f"{path} is {kind}. Save the table as CSV or Parquet.")
    text = as_utf8(path, raw, dialect.encoding, report)
    del raw
    if kind_of(text) == "JSON" or plain_name(path).lower().endswith((".json", ".jsonl", ".ndjson")):
        return read_json(path, text.decode(), roles)
    return split_cells(path, text, dialect.separator, report, ragged)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < 10**_WORKBOOK_DIGITS else f"{value:.16E}"
    return " ".join(str(value).splitlines())  # so that a line's number is its row's


def _read_workbook(
    path: Path, raw: bytes, roles: Sequence[Role], wanted: str | int | None, report: Report
) -> Cells:
    if raw.startswith(b"PK"):
        check_size(path, sum(info.file_size for info in zipfile.ZipFile(io.BytesIO(raw)).filelist))
    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    names = book.sheet_names
    if wanted is not None:
        chosen = [name for name in names if name.casefold() == str(wanted).casefold()]
        names = chosen or (names[wanted - 1 : wanted] if isinstance(wanted, int) else [])
        if not names:
            raise InputError(f"{path} has no sheet {wanted!r}, only {preview(book.sheet_names)}.")
    sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.start]
    if not sheets:
        raise EmptyFileError(f"{path}: the file is empty.")
    fitting = [
        sheet
        for sheet in sheets
        if any(names_all(roles, map(str, row)) for row in sheet.to_python(nrows=HEADER_SEARCH_ROWS))
    ]
    sheet, *others = fitting or sheets
    if others:
        raise InputError(
            f"{path} has several sheets ({preview([each.name for each in fitting or sheets])}). "
            "Choose one with --sheet."
        )
    report.decisions.append(f"{path.name}: sheet {sheet.name}")
    above: list[list[Any]] = [[]] * (sheet.start or [0])[0]
    return cells_of(path, (map(_cell_text, row) for row in above + sheet.to_python()))
