"""Telling a quoted cell of several lines from rows that two stray quotes have swallowed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from recbole_siurec.io.text.cells import SAMPLE_ROWS

_USUAL_SHARE = 0.9
_MAX_FIELD_SIZE = 2**31 - 1  # The csv module takes no larger limit on every platform.
_DIGIT = re.compile(r"\d")


class _Record(NamedTuple):
    """A row as the csv module reads it, with the lines that it was written on."""

    first_line: int
    lines: list[str]
    cells: list[str]


class _Layout(NamedTuple):
    """What the rows of a table have in common."""

    widths: set[int]
    columns_with_digits: set[int]
    columns_without_spaces: set[int]


def find_swallowed_rows(text: bytes, separator: str) -> tuple[int, int] | None:
    """Find the first record of several lines in which those lines look like rows themselves.

    Args:
        text: A table in UTF-8.
        separator: The character between its cells.

    Returns:
        The record's first and last line, or None if there is no such record.
    """
    sample = islice(_read_records(text, separator), SAMPLE_ROWS)
    layout = _learn_layout([record.cells for record in sample])
    if not layout.widths:
        return None
    for first_line, lines, cells in _read_records(text, separator):
        if len(lines) == 1:
            continue
        # A true cell of several lines leaves its first line short, unless it is the last cell.
        if lines[0].count(separator) + 1 < min(layout.widths):
            continue
        quoted_column = next(index for index, cell in enumerate(cells) if "\n" in cell)
        below = [line.rstrip("\n").split(separator) for line in lines[1:] if line.strip()]
        if sum(_looks_like_row(row, layout, quoted_column) for row in below) >= len(below) / 2:
            return first_line, first_line + len(lines) - 1
    return None


def _read_records(text: bytes, separator: str) -> Iterator[_Record]:
    lines: list[str] = []

    def read_lines() -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(text), "utf-8"):
            lines.append(line)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), _MAX_FIELD_SIZE)))
    first_line = 1
    for cells in csv.reader(read_lines(), delimiter=separator):
        yield _Record(first_line, lines, cells)
        first_line += len(lines)
        lines = []


def _learn_layout(rows: list[list[str]]) -> _Layout:
    rows = [row for row in rows if len(row) > 1]
    n_filled: Counter[int] = Counter()
    n_with_digits: Counter[int] = Counter()
    n_without_spaces: Counter[int] = Counter()
    for row in rows[1:]:  # The first row may be a header.
        for column, cell in enumerate(row):
            if cell:
                n_filled[column] += 1
                n_with_digits[column] += bool(_DIGIT.search(cell))
                n_without_spaces[column] += " " not in cell

    def usual_columns(counts: Counter[int]) -> set[int]:
        return {column for column in n_filled if counts[column] >= _USUAL_SHARE * n_filled[column]}

    return _Layout(
        set(map(len, rows)), usual_columns(n_with_digits), usual_columns(n_without_spaces)
    )


def _looks_like_row(cells: list[str], layout: _Layout, quoted_column: int) -> bool:
    """Say whether the cells are like a row's, apart from the column where the quote opened."""
    if len(cells) not in layout.widths:
        return False
    for column, cell in enumerate(cells):
        if not cell or column == quoted_column:
            continue
        if column in layout.columns_with_digits and not _DIGIT.search(cell):
            return False
        if column in layout.columns_without_spaces and " " in cell:
            return False
    return True
