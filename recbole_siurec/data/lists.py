"""Files whose lines are lists: baskets of items, or LightGCN's user followed by items."""

import re
from itertools import islice

import numpy as np
import pyarrow as pa

from recbole_siurec.data.cells import SAMPLE_ROWS, Cells
from recbole_siurec.data.report import Report, some
from recbole_siurec.data.table import Table
from recbole_siurec.errors import InputError


def looks_like_adjacency(cells: Cells) -> bool:
    """Numbers between spaces, where no line repeats the first one of another."""
    head = islice(cells.head().values(), 100)
    if cells.separator not in " \t" or not all(cell.isdigit() for row in head for cell in row):
        return False
    firsts: dict[str, int] = {}
    return all(firsts.setdefault(row[0], line) == line for line, row in cells.rows())


def read_lists(cells: Cells, with_user: bool, header: bool, report: Report) -> Table:
    """The lists as a table of pairs. A basket's user is its line number."""
    # Comments and Markdown fences. An item may still be called #1.
    note = re.compile(r"\s*#\s*$|```" if cells.separator == " " else r"\s*#\s|```")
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
    roles = {"user": 0, "item": 1}
    return Table(str(path), list(roles), pairs.column, np.asarray(pairs["line"], np.uint32), roles)
