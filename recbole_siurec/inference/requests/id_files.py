"""Files of user or item ids, which a request may name in place of a list.

Such a file holds one id a line, or is a table in any format. An id may itself hold a comma or look
like a header, so the run's known ids help to decide which it is.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from recbole_siurec.data.roles.table import read_table
from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.damaged_ids import check_not_damaged
from recbole_siurec.io.column_names import Role, Tier, rank_name
from recbole_siurec.io.files import EmptyFileError, plain_name
from recbole_siurec.io.folders import find_shards
from recbole_siurec.io.formats import is_plain_text, open_file
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.spreadsheets import restore_id
from recbole_siurec.io.table import Dialect, Table
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.encoding import read_utf8
from recbole_siurec.io.text.header import HEADER_SEARCH_ROWS
from recbole_siurec.io.values import read_ids

IsKnown = Callable[[str], bool]
_SEPARATOR = re.compile("[\t;,|]")
_ID_HEADER = re.compile(r"(?i)([a-z]+[ _.-])*(id|sku|asin|e-?mail|handle)s?")
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


def read_ids_file(
    path: Path, role: str, column: str, is_known: IsKnown, may_be_empty: bool = False
) -> list[str]:
    """Return the distinct ids in a file, in their order.

    Args:
        path: A file, or a folder of shards. A file of items may be empty.
        role: `user` or `item`.
        column: The name of the role's column in the run's data.
        is_known: Says whether the run has an id.
        may_be_empty: Whether a file of users may be empty too.

    Raises:
        InputError: No column holds ids, an id is damaged, or a file of users lists nobody.
    """
    from_csv = plain_name(path).lower().endswith((".csv", ".tsv"))

    def restore(text: str) -> str:
        return restore_id(text, is_known, from_csv)

    def is_id(text: str) -> bool:
        return is_known(restore(text))

    try:
        texts = _read_texts(path, Role(role, column, required=False), is_id)
    except EmptyFileError:  # as when nothing is sold out
        texts = []
    ids = list(dict.fromkeys(restore(text) for text in texts if text))
    if not ids and role == "user" and not may_be_empty:
        raise InputError(f"{path} lists no user.")
    unknown_ids = (text for text in ids if not is_known(text))
    check_not_damaged(str(path), unknown_ids, role, is_known)
    return ids


def _read_texts(path: Path, role: Role, is_id: IsKnown) -> list[str]:
    """Return the ids as the file spells them, with any repeats and empty cells."""
    if is_plain_text(path):
        return _read_text_file(path, role, is_id)
    shards = find_shards(path)
    if shards and all(map(is_plain_text, shards)):
        texts = []
        for shard in shards:
            with suppress(EmptyFileError):
                texts += _read_text_file(shard, role, is_id)
        return texts
    content = open_file(path, [replace(role, required=True)], Dialect(), ReadReport())
    if isinstance(content, Cells) and _has_one_column(content):
        return _drop_header([row[0].strip() for _, row in content.rows()], role, is_id)
    return _read_id_column(content, role, is_id)


def _has_one_column(cells: Cells) -> bool:
    return {len(row) for row in cells.head().values()} == {1}


def _read_text_file(path: Path, role: Role, is_id: IsKnown) -> list[str]:
    """Return the file's lines, or one of its columns if it starts with a table's header."""
    lines = _drop_header(_read_lines(path, is_id), role, is_id)
    if _has_table_header(lines, role, is_id):
        return _read_id_column(open_file(path, [role], Dialect(), ReadReport()), role, is_id)
    _refuse_table_rows(path, lines, role, is_id)
    return lines


def _read_lines(path: Path, is_id: IsKnown) -> list[str]:
    """Return the lines that are not empty. One that is no known id is taken for a CSV cell."""
    lines = []
    for raw_line in read_utf8(path, None, ReadReport()).decode().split("\n"):
        line = raw_line.strip()
        if line and not is_id(line):
            line = _unquote_cell(line)
        if line:
            lines.append(line)
    return lines


def _unquote_cell(line: str) -> str:
    """Return a line without the quotes and the empty cells that saving it as CSV added."""
    line = line.rstrip(",;").strip()
    quoted = _QUOTED_CELL.fullmatch(line)
    return quoted[1].replace('""', '"').strip() if quoted else line


def _split_cells(line: str) -> list[str]:
    return [cell.strip(' "') for cell in _SEPARATOR.split(line)]


def _is_id_header(text: str, role: Role) -> bool:
    """Return whether the text could name a column of the role's ids."""
    return bool(rank_name(role, text) or _ID_HEADER.fullmatch(text))


def _drop_header(texts: list[str], role: Role, is_id: IsKnown) -> list[str]:
    """Return a single column without its header and any title, which precede the known ids."""
    for row, text in enumerate(texts[:HEADER_SEARCH_ROWS]):
        if is_id(text):
            break
        if not _SEPARATOR.search(text) and _is_id_header(text, role):
            return texts[row + 1 :]
    return texts


def _has_table_header(lines: list[str], role: Role, is_id: IsKnown) -> bool:
    """Return whether a line above the first known id has several cells, one of which names ids."""
    above_ids = takewhile(lambda line: not is_id(line), lines[:HEADER_SEARCH_ROWS])
    cells = [cell for line in above_ids if _SEPARATOR.search(line) for cell in _split_cells(line)]
    return any(_is_id_header(cell, role) for cell in cells)


def _refuse_table_rows(path: Path, lines: list[str], role: Role, is_id: IsKnown) -> None:
    """Refuse the rows of a table without a header, which would pass for unknown ids."""
    rows = [line for line in lines if _SEPARATOR.search(line) and not is_id(line)]
    if not rows:
        return
    rows_hold_ids = any(is_id(cell) for row in rows for cell in _split_cells(row))
    # Users may all be new, but a file of items without a known one is no use.
    has_no_known_item = role.name == "item" and not any(map(is_id, lines))
    if rows_hold_ids or has_no_known_item:
        raise InputError(
            f"{path}: expected one {role.name} a line, or a table with a column such as "
            f"{role.field}, but it has the line {rows[0][:80]!r}."
        )


def _read_id_column(content: Cells | Table, role: Role, is_id: IsKnown) -> list[str]:
    if isinstance(content, Table) and not len(content.lines):
        return []
    table = read_table(content, [role], Dialect(header=True), ReadReport())
    return read_ids(table, _choose_id_column(table, role, is_id), ReadReport()).tolist()


def _choose_id_column(table: Table, role: Role, is_id: IsKnown) -> int:
    """Return the column with the run's name for the role, or else that with most known ids.

    If any columns are named like the role's, or like ids, the choice is among those.
    """
    columns = [
        column
        for column in range(len(table.names))
        if not pa.types.is_nested(table.column(column).type)
    ]
    name_ranks = {}
    for column in columns:
        if rank := rank_name(role, table.names[column]):
            name_ranks[column] = rank
    named_like_role = sorted(name_ranks, key=lambda column: name_ranks[column])
    # Numbers in another column may be ids by chance, so the run's name for the column decides.
    if named_like_role:
        tier, _ = name_ranks[named_like_role[0]]
        if tier <= Tier.EXACT:
            return named_like_role[0]

    named_like_ids = [
        column
        for column in columns
        if column not in name_ranks and _ID_HEADER.fullmatch(table.name_of(column))
    ]
    candidates = (named_like_role + named_like_ids) or columns
    n_known = {column: sum(map(is_id, table.sample(column))) for column in candidates}
    if not (any(n_known.values()) or named_like_role or len(columns) == 1):
        raise InputError(
            f"{table.source}: none of its columns ({', '.join(table.names)}) is named like "
            f"{role.field} or holds a {role.name} of the run."
        )
    return max(candidates, key=lambda column: n_known[column])
