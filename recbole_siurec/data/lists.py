"""Files that are no plain table: lists of items, and blocks of rows under an id."""

import re
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.data.cells import SAMPLE_ROWS, Cells, rows_equal_to
from recbole_siurec.data.columns import Table
from recbole_siurec.data.kinds import kind_of_values, shape_of
from recbole_siurec.data.report import Report, some
from recbole_siurec.errors import InputError

_MOST_RATINGS = 10


def looks_like_adjacency(cells: Cells, beside_a_table: bool) -> bool:
    """Numbers between spaces, where no line repeats the first one of another."""
    rows = list(cells.head().values())
    if cells.separator not in " \t" or not all(
        cell.isdigit() for row in rows[:100] for cell in row
    ):
        return False
    if len(set(map(len, rows))) == 1 and (beside_a_table or _has_ratings_or_times(rows)):
        return False
    firsts: dict[str, int] = {}
    return all(firsts.setdefault(row[0], line) == line for line, row in cells.rows())


def _has_ratings_or_times(rows: list[list[str]]) -> bool:
    """Whether a later column is unlike the items in the second, as with one event a user."""
    if len(rows[0]) not in (3, 4):
        return False
    _, items, *others = zip(*rows, strict=True)
    return any(
        (kind_of_values(column) == "large") != (kind_of_values(items) == "large")
        or (
            max(map(len, column)) <= 2
            and 3 * len(set(column)) <= min(len(set(items)), 3 * _MOST_RATINGS)
        )
        for column in others
    )


def read_blocks(cells: Cells, role: str, report: Report) -> Table:
    """Rows under an id that has a line of its own. That id becomes the last column."""
    grid, lines = cells.grid(min(cells.head()), 1, report)
    firsts = pc.utf8_trim_whitespace(grid[0])
    alone = rows_equal_to(grid.drop_columns("0"), [""] * (grid.num_columns - 1))
    marked = alone & pc.ends_with(firsts, ":").to_numpy()
    heads = marked if marked.any() else alone
    if not heads[0] or heads.all():
        raise InputError(
            f"{cells.path}, line {lines[0]}: expected the {role}'s id on a line of its own, as in "
            "`7:`, with its rows below."
        )
    ids = pc.utf8_rtrim(firsts.filter(heads), ": ").take(heads.cumsum()[~heads] - 1)
    rows = grid.filter(~heads).append_column("block", ids)
    names = [*(f"column {place + 1}" for place in range(grid.num_columns)), "the block's id"]
    return Table(str(cells.path), names, rows.column, lines[~heads], named=False)


def _warn_of_titles(cells: Cells, first: dict[str, list[Any]], report: Report) -> None:
    """Among items that are numbers, words on the first lines are a title or a header."""
    lines = list(dict.fromkeys(first["line"]))
    pairs = zip(first["line"], first["item"], strict=True)
    worded = list(dict.fromkeys(line for line, item in pairs if shape_of(item.strip()) == "word"))
    if worded and worded == lines[: len(worded)] and 2 * len(worded) < len(lines):
        report.warnings.append(
            f"{cells.path.name}: the words on line {some(worded)} are read as items, unlike any "
            "below. If they are a title, remove it; --header=True skips one line."
        )


def read_lists(cells: Cells, with_user: bool, header: bool, report: Report) -> Table:
    """The lists as a table of pairs. A basket's user is its line number."""
    # An item may still be called #1.
    note = re.compile(r"\s*#\s*$" if cells.separator == " " else r"\s*#\s")
    rows, notes, blocks = cells.rows(), [], []
    while block := list(islice(rows, SAMPLE_ROWS)):
        users, items, lines = [], [], []
        for line, row in block:
            if note.match(row[0]):
                notes.append(line)
            elif header:
                header = False
            else:
                listed = list(filter(str.strip, row[with_user:]))
                users += [row[0] if with_user else str(line)] * len(listed)
                items += listed
                lines += [line] * len(listed)
        blocks += [pa.table({"user": users, "item": items, "line": lines})] if items else []
    path = cells.path
    if notes:
        report.warnings.append(f"{path.name}: skipped the comment on line {some(notes)}.")
    if not blocks:
        raise InputError(f"{path}: no line lists an item.")
    layout = "a user followed by items" if with_user else "a basket, whose user is its line number"
    report.decisions.append(f"{path.name}: each line is {layout}")
    pairs = pa.concat_tables(blocks)
    _warn_of_titles(cells, pairs[:SAMPLE_ROWS].to_pydict(), report)
    roles = {"user": 0, "item": 1}
    places = np.asarray(pairs["line"], np.uint32)
    return Table(str(path), list(roles), pairs.column, places, roles=roles)
