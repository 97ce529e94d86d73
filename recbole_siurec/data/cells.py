"""Lines of text split into cells, each row with its line number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.data.report import Report
from recbole_siurec.data.text import MAX_LINE_BYTES, read_utf8
from recbole_siurec.errors import InputError

_SEPARATORS = ("\t", "::", ";", ",", "|")
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class Cells:
    rows: pa.Array  # a list of texts for each line that is not blank
    lines: NDArray[np.int64]
    separator: str

    def __getitem__(self, index: slice | NDArray[np.bool_]) -> "Cells":
        rows = self.rows[index] if isinstance(index, slice) else self.rows.filter(index)
        return Cells(rows, self.lines[index], self.separator)

    @property
    def widths(self) -> NDArray[np.int64]:
        return np.diff(self.rows.offsets.to_numpy())

    def column(self, index: int) -> pa.Array:
        """One cell of each row; empty where the row is too short."""
        short = self.widths <= index
        places = pa.array(self.rows.offsets.to_numpy()[:-1] + index, mask=short)
        return self.rows.values.take(places).fill_null("")

    def head(self, count: int) -> list[list[str]]:
        """The first rows, stripped and without their trailing empty cells."""
        rows = [[cell.strip() for cell in row] for row in self.rows[:count].to_pylist()]
        for row in rows:
            while row and not row[-1]:
                row.pop()
        return rows


def _guess_separator(text: bytes, ragged: bool) -> str:
    """The separator that splits the most lines alike, the first lines included."""
    sample = text[: 1 << 20].decode(errors="ignore")
    if b'"' in text[: 1 << 20]:
        sample = re.sub(r'(^|[\t;,| ])"(?:[^"\t]|"")*"(?=$|[\t;,| ])', r"\1x", sample, flags=re.M)
    lines = [line for line in sample.split("\n") if line.strip()][:_SAMPLE_LINES]
    found = {}
    for separator in _SEPARATORS:
        counts = Counter(count for line in lines if (count := line.count(separator)))
        if counts and (ragged or counts.total() * 2 >= len(lines)):
            found[separator] = (counts.total(), counts.most_common(1)[0][1])
    if not found:
        return " "
    # Ids may hold commas and semicolons, but hardly tabs.
    return "\t" if "\t" in found and not ragged else max(found, key=found.__getitem__)


def _split_plainly(text: bytes, separator: str) -> Cells:
    lines = pc.split_pattern(
        pa.array([text], pa.large_binary()).view(pa.large_string()), "\n"
    ).values
    if separator == " ":
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        rows = pc.split_pattern(lines, separator)
    filled = pc.binary_length(pc.ascii_trim(lines, " \t" + separator)).to_numpy() > 0
    cells = Cells(rows, np.arange(1, len(rows) + 1), separator)
    return cells[:-1] if filled[:-1].all() and not filled[-1] else cells[filled]


def _unpadded(separator: str) -> Callable[[re.Match[str]], str]:
    return lambda match: match[1] if match[2] in (separator, "\n", "") else match[0]


def _split_quoted(path: Path, text: bytes, separator: str) -> Cells:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    content = text.decode()
    if separator != " " and '" ' in content:  # spaces after a closing quote are padding
        content = re.sub(r'("[^"]*") *(?=([^ ]|$))', _unpadded(separator), content)
    reader = csv.reader(
        io.StringIO(content), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a cell starts with a quote and does not end with one. "
            'Inside a quoted cell, a quote is written "".'
        ) from None
    return Cells(pa.array(rows, pa.list_(pa.large_string())), np.array(lines), separator)


def read_cells(
    path: Path, encoding: str | None, separator: str | None, report: Report, ragged: bool = False
) -> Cells:
    """Split a file into cells. `ragged` says that its lines are lists, not rows of a table."""
    text = read_utf8(path, encoding, report)
    if hint := re.match(rb'"?sep=(.)"?\n', text):  # Excel's own first line
        separator, text = separator or hint[1].decode(), text[hint.end() - 1 :]
    separator = separator or _guess_separator(text, ragged)
    name = {"\t": "tab", " ": "spaces"}.get(separator, repr(separator))
    report.decisions.append(f"{path.name}: separator {name}")
    cells = None
    if b'"' in text and len(separator) == 1:
        try:
            cells = _split_quoted(path, text, separator)
        except InputError:
            if separator != "\t":
                raise
        # Tab-separated text is often raw: two stray quotes must not swallow the rows between them.
        if separator == "\t" and (
            cells is None or pc.any(pc.match_substring_regex(cells.rows.values, "\t.*\n")).as_py()
        ):
            report.decisions.append(f"{path.name}: quotes are part of the text")
            cells = None
    cells = cells or _split_plainly(text, separator)
    if not len(cells.lines):
        raise InputError(f"{path}: the file is empty.")
    return cells
