"""The lists of users or items that a request may name as files."""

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
from recbole_siurec.io.column_names import Role, rank_of
from recbole_siurec.io.columns import Dialect, Table
from recbole_siurec.io.files import EmptyFileError, plain_name
from recbole_siurec.io.folders import shards_in
from recbole_siurec.io.formats import is_plain_text, open_file
from recbole_siurec.io.report import Report
from recbole_siurec.io.spreadsheets import restore_id
from recbole_siurec.io.text.cells import Cells
from recbole_siurec.io.text.encoding import read_utf8
from recbole_siurec.io.text.header import HEADER_SEARCH_ROWS
from recbole_siurec.io.values import read_ids

IsKnown = Callable[[str], bool]
_SEPARATOR = re.compile("[\t;,|]")
_ID_HEADER = re.compile(r"(?i)([a-z]+[ _.-])*(id|sku|asin|e-?mail|handle)s?")


def read_ids_file(path: Path, role: str, column: str, is_known: IsKnown) -> list[str]:
    """Return the distinct ids in a file: one a line, or a column of a table with a header."""
    from_csv = plain_name(path).lower().endswith((".csv", ".tsv"))

    def restore(text: str) -> str:
        return restore_id(text, is_known, from_csv)

    def is_id(text: str) -> bool:
        return is_known(restore(text))

    try:
        texts = _read_texts(path, Role(role, column, required=False), is_id)
    except EmptyFileError:  # as when nothing is sold out
        texts = []
    ids = list(dict.fromkeys(map(restore, filter(None, texts))))
    if not ids and role == "user":
        raise InputError(f"{path} lists no user.")
    check_not_damaged(str(path), (text for text in ids if not is_known(text)), role, is_known)
    return ids


def _read_texts(path: Path, role: Role, is_id: IsKnown) -> list[str]:
    if is_plain_text(path):
        return _read_lines(path, role, is_id)
    shards = shards_in(path)
    if shards and all(map(is_plain_text, shards)):
        texts = []
        for shard in shards:
            with suppress(EmptyFileError):
                texts += _read_lines(shard, role, is_id)
        return texts
    content = open_file(path, [replace(role, required=True)], Dialect(), Report())
    if isinstance(content, Cells) and set(map(len, content.head().values())) == {1}:
        return _without_header([row[0].strip() for _, row in content.rows()], role, is_id)
    return _read_column(content, role, is_id)


def _read_lines(path: Path, role: Role, is_id: IsKnown) -> list[str]:
    lines = filter(None, map(str.strip, read_utf8(path, None, Report()).decode().split("\n")))
    texts = list(filter(None, (line if is_id(line) else _as_one_cell(line) for line in lines)))
    texts = _without_header(texts, role, is_id)
    above = takewhile(lambda text: not is_id(text), texts[:HEADER_SEARCH_ROWS])
    names = [cell for text in above if _SEPARATOR.search(text) for cell in _cells_in(text)]
    if any(rank_of(role, name) or _ID_HEADER.fullmatch(name) for name in names):
        return _read_column(open_file(path, [role], Dialect(), Report()), role, is_id)
    rows = [text for text in texts if _SEPARATOR.search(text) and not is_id(text)]
    hides_ids = any(is_id(cell) for row in rows for cell in _cells_in(row))
    if hides_ids or (rows and role.name == "item" and not any(map(is_id, texts))):
        raise InputError(
            f"{path}: expected one {role.name} a line, or a table with a column such as "
            f"{role.field}, but it has the line {rows[0][:80]!r}."
        )
    return texts


def _cells_in(line: str) -> list[str]:
    return [cell.strip(' "') for cell in _SEPARATOR.split(line)]


def _without_header(texts: list[str], role: Role, is_id: IsKnown) -> list[str]:
    """Drop a header and any title above it, which come before the first known id."""
    for place, text in enumerate(texts[:HEADER_SEARCH_ROWS]):
        if is_id(text):
            break
        if not _SEPARATOR.search(text) and (rank_of(role, text) or _ID_HEADER.fullmatch(text)):
            return texts[place + 1 :]
    return texts


def _read_column(content: Cells | Table, role: Role, is_id: IsKnown) -> list[str]:
    """Return the column with the role's name, or else the id column that has known ids."""
    if isinstance(content, Table) and not len(content.lines):
        return []
    table = read_table(content, [role], Dialect(header=True), Report())
    places = [x for x in range(len(table.names)) if not pa.types.is_nested(table.column(x).type)]
    ranks = {place: rank for place in places if (rank := rank_of(role, table.names[place]))}
    named = sorted(ranks, key=ranks.__getitem__)
    named += [x for x in places if x not in ranks and _ID_HEADER.fullmatch(table.name_of(x))]
    matches = {place: sum(map(is_id, table.sample(place))) for place in named or places}
    best = max(matches, key=matches.__getitem__, default=None)
    # Numbers in another column may be ids by chance, so the run's own name for it goes first.
    if ranks and ranks[named[0]][0] < 0:
        best = named[0]
    if best is None or not (matches[best] or ranks or len(places) == 1):
        raise InputError(
            f"{table.source}: none of its columns ({', '.join(table.names)}) is named like "
            f"{role.field} or holds a {role.name} of the run."
        )
    return read_ids(table, best, Report()).tolist()


def _as_one_cell(line: str) -> str:
    """A line without what saving it as CSV added."""
    line = line.rstrip(",;").strip()
    quoted = re.fullmatch(r'"((?:[^"]|"")*+)"', line)
    return quoted[1].replace('""', '"').strip() if quoted else line
