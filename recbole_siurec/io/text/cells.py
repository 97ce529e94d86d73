"""Text split into cells: a few rows to look at, or a whole table through `pyarrow.csv`."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.io.files import MAX_LINE_BYTES, EmptyFileError
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.quotes import find_swallowed_rows

SAMPLE_ROWS = 1000
SEPARATORS = ("\t", "::", ";", ",", "|")
_SAMPLE_LINES = 200
_BLOCK_BYTES = 1 << 20
_QUOTED = r'"(?:[^"]|"")*"'
# Tab-separated text is often raw: two stray quotes must not swallow the rows between them.
_QUOTED_BETWEEN_TABS = r'"(?:[^"\t]|"")*(?:\t(?:[^"\n]|"")*)?"'
_ALL_QUOTED_BETWEEN_TABS = re.compile(rb'"[^"\t\n]*"(\t"[^"\t\n]*")+\n')  # then it is not raw


@dataclass(frozen=True)
class Cells:
    path: Path
    text: bytes
    separator: str  # one character
    quoted: bool

    def _reader(self, lines: Iterable[str]) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.separator, quoting=quoting)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line."""
        reader = self._reader(io.TextIOWrapper(io.BytesIO(self.text), "utf-8"))
        line = 1
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}.") from None

    def head(self) -> dict[int, list[str]]:
        """The first rows by their lines, stripped and without their trailing empty cells."""
        rows = {line: list(map(str.strip, row)) for line, row in islice(self.rows(), SAMPLE_ROWS)}
        for row in rows.values():
            while not row[-1]:
                row.pop()
        if not rows:
            raise EmptyFileError(f"{self.path}: the file is empty.")
        return rows

    def grid(
        self, first_line: int, least_width: int, report: Report
    ) -> tuple[pa.Table, NDArray[np.uint32]]:
        """The rows from this line on, padded to one width, and their lines."""
        start = sum(map(len, islice(io.BytesIO(self.text), first_line - 1)))
        below = (len(row) for line, row in self.rows() if line >= first_line)
        if not (widths := Counter(islice(below, SAMPLE_ROWS))):
            raise EmptyFileError(f"{self.path} has a header but no rows.")
        odd: dict[int, str] = {}
        table = self._parse(start, widths.most_common(1)[0][0], odd)
        if odd or table.num_columns < least_width:
            table = self._with_odd_rows(table, odd, least_width)
        lines = np.arange(first_line, first_line + len(table), dtype=np.uint32)
        if len(table) != self.text.count(b"\n", start):
            breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
            lines[1:] += np.cumsum(breaks, dtype=np.uint32)[:-1]
        blank = rows_equal_to(table, [""] * table.num_columns)
        return without_rows(table, blank), lines[~blank]

    def _parse(self, start: int, width: int, odd: dict[int, str]) -> pa.Table:
        """The rows of this width. The others go into `odd`, by their places."""

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            odd[row.number - 1] = row.text
            return "skip"

        names, half = list(map(str, range(width))), _BLOCK_BYTES // 2
        ends = (self.text.find(b"\n", at, at + half) for at in range(0, len(self.text), half))
        block = MAX_LINE_BYTES + _BLOCK_BYTES if -1 in ends else _BLOCK_BYTES
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(self.text)[start:]),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=block),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.quoted else False,
                    newlines_in_values=self.quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.path}: {error}") from None

    def _with_odd_rows(self, table: pa.Table, odd: dict[int, str], least_width: int) -> pa.Table:
        rows = list(self._reader(odd.values()))
        width = max([least_width, table.num_columns, *map(len, rows)])
        if width * (len(table) + len(odd)) > 8 * len(self.text) + _BLOCK_BYTES:
            raise InputError(f"{self.path}: its lines are too unlike in length for a table.")
        names = list(map(str, range(width)))
        others = [[row[at] if at < len(row) else "" for row in rows] for at in range(width)]
        extra = pa.table([pa.array(cells, pa.string()) for cells in others], names)
        above = np.array(list(odd), np.int64) - np.arange(len(odd))  # the usual rows above each
        pieces, start, done = [], 0, 0
        for batch in table.to_batches():  # only those that get a row are copied
            blanks = [pa.repeat("", len(batch))] * (width - batch.num_columns)
            piece = pa.table([*batch.columns, *blanks], names)
            if (due := int(np.searchsorted(above, start + len(batch)))) > done:
                added = len(batch) + np.arange(due - done)
                order = np.insert(np.arange(len(batch)), above[done:due] - start, added)
                piece = pa.concat_tables([piece, extra[done:due]]).take(order)
            pieces.append(piece)
            start, done = start + len(batch), due
        return pa.concat_tables([*pieces, extra[done:]])


def without_rows(table: pa.Table, dropped: NDArray[np.bool_]) -> pa.Table:
    """Like `filter`, but only the batches that lose a row are copied."""
    batches = table.to_batches()
    masks = np.split(dropped, np.cumsum(list(map(len, batches)), dtype=int))
    kept = [b.filter(~mask) if mask.any() else b for b, mask in zip(batches, masks, strict=False)]
    return pa.Table.from_batches(kept, table.schema)


def cells_of(path: Path, rows: Iterable[Iterable[object]]) -> Cells:
    """Rows from another format, in which titles and a header are then found as in any text."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return Cells(path, text.getvalue().encode(errors="backslashreplace"), ",", True)


def rows_equal_to(table: pa.Table, cells: list[str]) -> NDArray[np.bool_]:
    """Which rows start with these cells, apart from spaces."""
    equal = np.ones(len(table), bool)
    for column, cell in zip(table.columns, cells, strict=False):
        if equal.any():
            parts = [pc.equal(pc.utf8_trim_whitespace(part), cell) for part in column.chunks]
            equal &= pa.chunked_array(parts, pa.bool_()).to_numpy()
    return equal


def _guess_separator(text: bytes, ragged: bool) -> str:
    """The separator that splits the most lines alike, the first lines included."""
    sample = text[:_BLOCK_BYTES].decode(errors="ignore")
    sample = re.sub(r'(^|[\t;,| ])"(?:[^"\t]|"")*"(?=$|[\t;,| ])', r"\1x", sample, flags=re.M)
    lines = [line for line in sample.split("\n") if line.strip()][:_SAMPLE_LINES]
    found = {}
    for separator in SEPARATORS:
        counts = Counter(count for line in lines if (count := line.count(separator)))
        if counts and (ragged or counts.total() * 2 >= len(lines)):
            found[separator] = (counts.total(), counts.most_common(1)[0][1])
    if not found:
        return " "
    # Ids may hold commas and semicolons, but hardly tabs.
    return "\t" if "\t" in found and not ragged else max(found, key=found.__getitem__)


def _as_array(text: bytes) -> pa.Array:
    """For Arrow's regular expressions, which take linear time and make no object for a match."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])


def _replaced(text: bytes, pattern: str, replacement: str) -> bytes:
    return pc.replace_substring_regex(_as_array(text), pattern, replacement)[0].as_py()


def split_cells(
    path: Path, text: bytes, separator: str | None, report: Report, ragged: bool = False
) -> Cells:
    """Settle the separator and the quotes. `ragged` says that the lines are lists, not rows."""
    if hint := re.match(rb'"?sep=(.)"?\n', text):  # Excel's own first line
        separator, text = separator or hint[1].decode(), text[hint.end() - 1 :]
    separator = separator or _guess_separator(text, ragged)
    name = {"\t": "tab", " ": "spaces"}.get(separator, repr(separator))
    report.decisions.append(f"{path.name}: separator {name}")
    if len(separator.encode()) > 1 or separator in '"\r\n':
        return Cells(path, text.replace(separator.encode(), b"\x1f"), "\x1f", False)
    if separator == " " and any(gap in b"\n" + text for gap in (b"  ", b"\t", b"\n ", b" \n")):
        text = _replaced(text, r'("[^"]*")|\A[ \t]+|[ \t]*(\n)[ \t]*|( )[ \t]+', r"\1\2\3")
        text = text.replace(b"\t", b" ")
    quoted, end = b'"' in text, rf"\x{ord(separator):02x}\n"
    in_quotes = _QUOTED_BETWEEN_TABS if separator == "\t" else _QUOTED
    sound = rf'\A(?:(?: *{in_quotes} *| *[^" {end}][^{end}]*| *)[{end}])*'
    if quoted and not pc.match_substring_regex(_as_array(text), sound + r"\z")[0].as_py():
        if separator != "\t" or _ALL_QUOTED_BETWEEN_TABS.match(text):
            line = text.count(b"\n") - _replaced(text, sound, "").count(b"\n") + 1
            raise InputError(
                f"{path}, line {line}: a cell starts with a quote and does not end with one. "
                'Inside a quoted cell, a quote is written "".'
            )
        report.decisions.append(f"{path.name}: quotes are part of the text")
        quoted = False
    if quoted and separator != " " and (b' "' in text or b'" ' in text):
        # Spaces around a quoted cell are padding.
        text = _replaced(text, rf" *({_QUOTED}) *([{end}])|([^{end}]*[{end}])", r"\1\2\3")
    if quoted and _has_cell_of_several_lines(text, end):
        _refuse_swallowed_rows(path, text, separator)
    return Cells(path, text, separator, quoted)


def _has_cell_of_several_lines(text: bytes, ends: str) -> bool:
    single_lines = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"{ends}][^{ends}]*|)[{ends}])*\z'
    return not pc.match_substring_regex(_as_array(text), single_lines)[0].as_py()


def _refuse_swallowed_rows(path: Path, text: bytes, separator: str) -> None:
    if lines := find_swallowed_rows(text, separator):
        raise InputError(
            f"{path}, line {lines[0]}: a stray quote swallows the rows up to line {lines[1]} into "
            'one cell. If the quote is part of the text, quote the cell and write it "". If these '
            "lines really are one cell, save the table as Parquet or JSON Lines."
        )
