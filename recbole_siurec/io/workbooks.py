"""A sheet of an Excel or OpenDocument workbook, as cells of text."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, names_all_roles
from recbole_siurec.io.files import EmptyFileError, check_size
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.text.cells import Cells, cells_from_rows
from recbole_siurec.io.text.header import HEADER_SEARCH_ROWS
from recbole_siurec.wording import preview

_EXACT_DIGITS = 15  # A workbook rounds a longer number.


def read_workbook(
    path: Path, raw: bytes, roles: Sequence[Role], wanted: str | int | None, report: ReadReport
) -> Cells:
    """Return the cells of the sheet that holds the table.

    Args:
        path: The file, for messages.
        raw: Its content.
        roles: The columns to look for. Of several sheets, the one that names them is taken.
        wanted: The user's choice of sheet: a name, or a number counted from 1.
        report: Is told which sheet was read.
    """
    try:
        if raw.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(raw)).filelist
            check_size(path, sum(member.file_size for member in members))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheet = _choose_sheet(path, workbook, roles, wanted)
        rows = sheet.to_python()
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable workbook: {error}.") from None
    report.decisions.append(f"{path.name}: sheet {sheet.name}")
    # The empty rows above the first cell count too, so that a line's number is its row's.
    n_empty_rows = sheet.start[0] if sheet.start else 0
    all_rows: list[Sequence[object]] = [*[()] * n_empty_rows, *rows]
    return cells_from_rows(path, (map(_cell_text, row) for row in all_rows))


def _choose_sheet(
    path: Path, workbook: CalamineWorkbook, roles: Sequence[Role], wanted: str | int | None
) -> CalamineSheet:
    """Return the wanted sheet, the only filled one, or the only one that names the roles."""
    names = workbook.sheet_names
    if wanted is not None:
        by_name = [name for name in names if name.casefold() == str(wanted).casefold()]
        by_number = names[wanted - 1 : wanted] if isinstance(wanted, int) else []
        if not by_name and not by_number:
            raise InputError(f"{path} has no sheet {wanted!r}, only {preview(names)}.")
        names = by_name or by_number
    filled = [sheet for sheet in map(workbook.get_sheet_by_name, names) if sheet.start]
    if not filled:
        raise EmptyFileError(f"{path}: the file is empty.")
    candidates = [sheet for sheet in filled if _has_header(sheet, roles)] or filled
    if len(candidates) > 1:
        raise InputError(
            f"{path} has several sheets ({preview([sheet.name for sheet in candidates])}). "
            "Choose one with --sheet."
        )
    return candidates[0]


def _has_header(sheet: CalamineSheet, roles: Sequence[Role]) -> bool:
    first_rows = sheet.to_python(nrows=HEADER_SEARCH_ROWS)
    return any(names_all_roles(roles, map(str, row)) for row in first_rows)


def _cell_text(value: object) -> str:
    """Return a cell as one line of text. A rounded number keeps an exponent that shows it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < 10**_EXACT_DIGITS else f"{value:.16E}"
    return " ".join(str(value).splitlines())
