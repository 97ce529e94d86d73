"""Telling a quoted cell of several lines from rows that two stray quotes have swallowed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

_SAMPLE_ROWS = 1000
_USUAL_SHARE = 0.9
_DIGIT = re.compile(r"\d")


class _Layout(NamedTuple):
    """What the rows of a table have in common."""

    widths: set[int]
    with_digits: set[int]  # the columns whose cells have a digit
    without_spaces: set[int]


def find_swallowed_rows(text: bytes, separator: str) -> tuple[int, int] | None:
    """Return the first and last line of the first record whose lines are each a row themselves."""
    layout = _layout_of([cells for _, _, cells in islice(_records(text, separator), _SAMPLE_ROWS)])
    for line, lines, cells in _records(text, separator):
        if len(lines) == 1 or not layout.widths:
            continue
        # A true cell of several lines leaves its first line short, unless it is the last cell.
        opening = next(place for place, cell in enumerate(cells) if "\n" in cell)
        if lines[0].count(separator) + 1 < min(layout.widths):
            continue
        below = [each.rstrip("\n").split(separator) for each in lines[1:] if each.strip()]
        if 2 * sum(_is_row(row, layout, opening) for row in below) >= len(below):
            return line, line + len(lines) - 1
    return None


def _records(text: bytes, separator: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each record's first line number, its lines as they are written, and its cells."""
    lines: list[str] = []

    def read_lines() -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(text), "utf-8"):
            lines.append(line)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    number = 1
    for cells in csv.reader(read_lines(), delimiter=separator):
        yield number, lines, cells
        number += len(lines)
        lines = []


def _layout_of(rows: list[list[str]]) -> _Layout:
    rows = [row for row in rows if len(row) > 1]
    filled: Counter[int] = Counter()
    digits: Counter[int] = Counter()
    unspaced: Counter[int] = Counter()
    for row in rows[1:]:  # the first may be a header
        for place, cell in enumerate(row):
            if cell:
                filled[place] += 1
                digits[place] += bool(_DIGIT.search(cell))
                unspaced[place] += " " not in cell
    return _Layout(
        set(map(len, rows)),
        {place for place, count in filled.items() if digits[place] >= _USUAL_SHARE * count},
        {place for place, count in filled.items() if unspaced[place] >= _USUAL_SHARE * count},
    )


def _is_row(cells: list[str], layout: _Layout, opening: int) -> bool:
    """Say whether the cells are like a row's, apart from the column where the quote opened."""
    return len(cells) in layout.widths and not any(
        (place in layout.with_digits and not _DIGIT.search(cell))
        or (place in layout.without_spaces and " " in cell)
        for place, cell in enumerate(cells)
        if cell and place != opening
    )
