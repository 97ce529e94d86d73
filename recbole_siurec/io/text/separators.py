"""Which character separates a text's cells, and whether its quotes enclose them."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.errors import InputError
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.text.cells import BLOCK_BYTES, Cells
from recbole_siurec.io.text.quotes import find_swallowed_rows

SEPARATORS = ("\t", "::", ";", ",", "|")
_SAMPLE_LINES = 200
_STAND_IN = "\x1f"  # It replaces a separator that a CSV parser cannot take.
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?\n')
_QUOTED_CELL = r'"(?:[^"]|"")*"'
# Tab-separated text is often raw: two stray quotes must not swallow the rows between them.
_QUOTED_CELL_BETWEEN_TABS = r'"(?:[^"\t]|"")*(?:\t(?:[^"\n]|"")*)?"'
# If it quotes every cell of its first line, it is not raw.
_ALL_QUOTED_BETWEEN_TABS = re.compile(rb'"[^"\t\n]*"(\t"[^"\t\n]*")+\n')


def split_cells(
    path: Path, text: bytes, separator: str | None, report: ReadReport, ragged: bool = False
) -> Cells:
    """Settle a text's separator and its quotes.

    Args:
        path: The file, for messages.
        text: Its content, as `as_utf8` returns it.
        separator: The user's choice, if any.
        report: Is told what was decided.
        ragged: Whether the lines may be lists of any length, and not the rows of a table.

    Raises:
        InputError: A stray quote would swallow the rows below it.
    """
    if hint := _EXCEL_HINT.match(text):
        separator = separator or hint[1].decode()
        text = text[
            hint.end() - 1 :
        ]  # Its line stays, empty, so that the others keep their number.
    separator = separator or _guess_separator(text, ragged)
    name = {"\t": "tab", " ": "spaces"}.get(separator, repr(separator))
    report.decisions.append(f"{path.name}: separator {name}")

    if len(separator.encode()) > 1 or separator in '"\r\n':
        text = text.replace(separator.encode(), _STAND_IN.encode())
        return Cells(path, text, _STAND_IN, quoted=False)
    if separator == " ":
        text = _collapse_spaces(text)
    if b'"' not in text:
        return Cells(path, text, separator, quoted=False)
    if not _quotes_enclose_cells(path, text, separator):
        report.decisions.append(f"{path.name}: quotes are part of the text")
        return Cells(path, text, separator, quoted=False)
    if separator != " ":
        text = _strip_around_quotes(text, separator)
    _refuse_swallowed_rows(path, text, separator)
    return Cells(path, text, separator, quoted=True)


def _guess_separator(text: bytes, ragged: bool) -> str:
    """Return the separator that splits the most lines alike, or a space if there is none."""
    sample = text[:BLOCK_BYTES].decode(errors="ignore")
    # What stands inside a quoted cell separates nothing.
    sample = re.sub(r'(^|[\t;,| ])"(?:[^"\t]|"")*"(?=$|[\t;,| ])', r"\1x", sample, flags=re.M)
    lines = [line for line in sample.split("\n") if line.strip()][:_SAMPLE_LINES]
    evidence = {}
    for separator in SEPARATORS:
        lines_by_count = Counter(line.count(separator) for line in lines if separator in line)
        n_split = lines_by_count.total()
        if n_split and (ragged or n_split >= len(lines) / 2):
            n_split_alike = max(lines_by_count.values())
            evidence[separator] = (n_split, n_split_alike)
    if not evidence:
        return " "
    if "\t" in evidence and not ragged:
        return "\t"  # Ids may hold commas and semicolons, but hardly tabs.
    return max(evidence, key=lambda separator: evidence[separator])


def _collapse_spaces(text: bytes) -> bytes:
    """Leave one space between two cells, and none at either end of a line."""
    if not any(gap in b"\n" + text for gap in (b"  ", b"\t", b"\n ", b" \n")):
        return text
    text = _substitute(text, r'("[^"]*")|\A[ \t]+|[ \t]*(\n)[ \t]*|( )[ \t]+', r"\1\2\3")
    return text.replace(b"\t", b" ")


def _cell_ends(separator: str) -> str:
    """Return the characters that end a cell, for use inside a pattern's brackets."""
    return rf"\x{ord(separator):02x}\n"


def _quotes_enclose_cells(path: Path, text: bytes, separator: str) -> bool:
    """Say whether every cell that starts with a quote ends with one.

    If not, the quotes of tab-separated text are taken as they stand. Any other text is refused.
    """
    ends = _cell_ends(separator)
    quoted_cell = _QUOTED_CELL_BETWEEN_TABS if separator == "\t" else _QUOTED_CELL
    sound_cells = rf'\A(?:(?: *{quoted_cell} *| *[^" {ends}][^{ends}]*| *)[{ends}])*'
    if _matches(text, sound_cells + r"\z"):
        return True
    if separator == "\t" and not _ALL_QUOTED_BETWEEN_TABS.match(text):
        return False
    rest = _substitute(text, sound_cells, "")
    line = text.count(b"\n") - rest.count(b"\n") + 1
    raise InputError(
        f"{path}, line {line}: a cell starts with a quote and does not end with one. "
        'Inside a quoted cell, a quote is written "".'
    )


def _strip_around_quotes(text: bytes, separator: str) -> bytes:
    """Remove the spaces around quoted cells, which are padding."""
    if b' "' not in text and b'" ' not in text:
        return text
    ends = _cell_ends(separator)
    return _substitute(text, rf" *({_QUOTED_CELL}) *([{ends}])|([^{ends}]*[{ends}])", r"\1\2\3")


def _refuse_swallowed_rows(path: Path, text: bytes, separator: str) -> None:
    ends = _cell_ends(separator)
    cells_of_one_line = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"{ends}][^{ends}]*|)[{ends}])*\z'
    if _matches(text, cells_of_one_line):
        return
    if lines := find_swallowed_rows(text, separator):
        raise InputError(
            f"{path}, line {lines[0]}: a stray quote swallows the rows up to line {lines[1]} into "
            'one cell. If the quote is part of the text, quote the cell and write it "". If these '
            "lines really are one cell, save the table as Parquet or JSON Lines."
        )


def _as_array(text: bytes) -> pa.Array:
    """Wrap a text for Arrow's patterns, which take linear time and make no object for a match."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])


def _matches(text: bytes, pattern: str) -> bool:
    return pc.match_substring_regex(_as_array(text), pattern)[0].as_py()


def _substitute(text: bytes, pattern: str, replacement: str) -> bytes:
    return pc.replace_substring_regex(_as_array(text), pattern, replacement)[0].as_py()
