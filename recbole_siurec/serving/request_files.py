"""The lists of users or items that a request may name as files."""

import re
from collections.abc import Callable
from pathlib import Path

from recbole_siurec.data.report import Report
from recbole_siurec.data.roles import Role, is_name_of
from recbole_siurec.data.table import HEADER_SEARCH_ROWS, Dialect, is_plain_text, read_table
from recbole_siurec.data.text import read_utf8
from recbole_siurec.data.values import read_ids
from recbole_siurec.errors import InputError


def read_ids_file(path: Path, role: str, column: str, is_known: Callable[[str], bool]) -> list[str]:
    """One id a line, or the role's column of a table with a header."""
    report, roles = Report(), [Role(role, column)]

    def from_table(dialect: Dialect) -> list[str]:
        table = read_table(path, roles, dialect, report)
        return read_ids(table, table.roles[role], report).tolist()

    if role == "item" and path.is_file() and not path.stat().st_size:  # nothing is sold out
        return []
    if is_plain_text(path):
        lines = filter(None, map(str.strip, read_utf8(path, None, report).decode().split("\n")))
        ids = [line if is_known(line) else _as_one_cell(line) for line in lines]
        # A header, and any title above it, come before the first known id.
        for place, text in enumerate(ids[:HEADER_SEARCH_ROWS]):
            if is_known(text):
                break
            if is_name_of(roles, text):
                ids = ids[place + 1 :]
                break
            if any(is_name_of(roles, cell) for cell in re.split("[\t;,]", text)):
                ids = from_table(Dialect(header=True)) if ids[place + 1 :] else []
                break
    else:
        ids = from_table(Dialect())
    if not (ids := list(dict.fromkeys(filter(None, ids)))) and role == "user":
        raise InputError(f"{path} lists no user.")
    if role == "item" and ids and not any(map(is_known, ids)) and re.search("[\t;,]", ids[0]):
        raise InputError(
            f"{path}: expected one item a line, or a table with a column such as {column}, but it "
            f"starts with {ids[0][:80]!r}."
        )
    return ids


def _as_one_cell(line: str) -> str:
    """A line without what saving it as CSV added."""
    line = line.rstrip(",;").strip()
    quoted = len(line) > 1 and line[0] == line[-1] == '"'
    return line[1:-1].replace('""', '"') if quoted else line
