"""Files whose lines are lists: baskets of items, or LightGCN's user followed by items."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.data.cells import Cells, read_cells
from recbole_siurec.data.report import Report, some
from recbole_siurec.data.table import Dialect, Table
from recbole_siurec.errors import InputError


def looks_like_adjacency(path: Path, dialect: Dialect) -> bool:
    """A .txt file of numbers between spaces, in which no line repeats the first one of another."""
    if not path.name.lower().removesuffix(".gz").endswith(".txt") or dialect.header:
        return False
    cells = read_cells(path, dialect.encoding, dialect.separator, Report())
    firsts = cells.column(0)
    numbers = all(cell.isdigit() for row in cells.head(100) for cell in row)
    return cells.separator in " \t" and numbers and len(firsts.unique()) == len(firsts)


def _without_notes(path: Path, cells: Cells, report: Report) -> Cells:
    """Drop `# comments` and Markdown fences. An item may still be called #1."""
    comment = r"^\s*#\s*$" if cells.separator == " " else r"^\s*#\s"
    notes = pc.match_substring_regex(cells.column(0), comment + "|^```")
    rows = notes.to_numpy(zero_copy_only=False)
    if not rows.any():
        return cells
    report.warnings.append(f"{path.name}: skipped the comment on line {some(cells.lines[rows])}.")
    return cells[~rows]


def read_lists(path: Path, dialect: Dialect, with_user: bool, report: Report) -> Table:
    """The lists as a table of pairs. A basket's user is its line number."""
    cells = read_cells(path, dialect.encoding, dialect.separator, report, ragged=True)
    cells = _without_notes(path, cells, report)
    cells = cells[1:] if dialect.header else cells
    lists = pc.list_slice(cells.rows, int(with_user))
    filled = pc.not_equal(pc.utf8_trim_whitespace(lists.flatten()), "")
    items, rows = lists.flatten().filter(filled), pc.list_parent_indices(lists).filter(filled)
    if not len(items):
        raise InputError(f"{path}: no line lists an item.")
    users = (cells.column(0) if with_user else pa.array(cells.lines)).take(rows)
    layout = "a user followed by items" if with_user else "a basket, whose user is its line number"
    report.decisions.append(f"{path.name}: each line is {layout}")
    lines = cells.lines[np.asarray(rows)]
    return Table(
        str(path), ["user", "item"], (users, items).__getitem__, lines, {"user": 0, "item": 1}
    )
