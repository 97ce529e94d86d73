"""Files that are no plain table: lists of items, and blocks of rows under an id."""

import io
import re
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import kind_of_values, shape_of
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.cells import SAMPLE_ROWS, Cells, rows_equal_to
from recbole_siurec.wording import preview

_MOST_RATINGS = 10
_MOST_LINES = 0.9  # a share
_MOST_PREFIXES = 5
_BEFORE_COLON = re.compile(r' *(?!\d{4}-\d\d-\d\dT)([^\s:,;|"]+) ?:(?![:/])(.*)')
_USER_HEADER = re.compile(r"(?i)(user|customer)[ _]?(id)?s?")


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


def split_at_colons(cells: Cells, separator_given: bool, as_lists: bool = False) -> Cells | None:
    """Return lines such as `anna: tea jam` with the user as their first cell, or else None.

    `as_lists` says that the user has named a format of lists, so a first line is no table's header.
    """
    lines = [line.decode().rstrip() for line in islice(io.BytesIO(cells.text), SAMPLE_ROWS)]
    lines = [line for line in lines if line and not line.startswith("# ")]
    title = lines.pop(0) if len(lines) > 1 and ":" not in lines[0] else ""
    matches = list(filter(None, map(_BEFORE_COLON.fullmatch, lines)))
    users = [match[1] for match in matches]
    lists = [match[2] for match in matches if match[2]]
    if not lists or len(matches) < _MOST_LINES * len(lines):
        return None
    widths = {len(line.split(cells.separator)) for line in lines}
    has_header = not as_lists and max(widths) == len(title.split(cells.separator)) > 1
    has_more_colons = any(":" in items for items in lists)
    repeats_users = len(widths) == 1 and widths != {1} and len(set(users)) < len(users)
    is_spaced = all(items[0] in " \t" for items in lists)
    by_spaces = cells.separator == " " and not separator_given
    # The colon may also be part of the ids in a table's first column.
    if is_spaced and (has_header or repeats_users) and cells.separator != " ":
        return None
    if not is_spaced and (
        has_header or has_more_colons or _are_prefixes(users) or (repeats_users and not by_spaces)
    ):
        return None
    separator = next((x for x in ",;|\t" if any(x in items.strip() for items in lists)), " ")
    text = cells.text.replace(title.encode(), b"", 1)
    text = re.sub(rb"(?m)^ *([^:\n]*?) ?:[ \t]*", rb"\1" + separator.encode(), text)
    split = Cells(cells.path, text, separator, cells.quoted)
    rows = list(split.head().values())
    has_fields = len(set(map(len, rows))) == 1 and _has_ratings_or_times(rows)
    if (
        has_more_colons
        or has_fields
        or len(matches) < len(lines)
        or (repeats_users and not is_spaced)
    ):
        raise InputError(
            f"{cells.path}: lines such as {lines[0][:40]!r} could be a user, a colon and items, "
            "but not all of them fit that. Write `user: item item` on every line, or give a table "
            "a header and separate its cells by commas."
        )
    return split


def _are_prefixes(words: list[str]) -> bool:
    """Say whether a few words start all the lines, as in the ids `web:17` and `shop:17`."""
    distinct = set(words)
    return all(map(str.isalpha, distinct)) and len(distinct) <= min(_MOST_PREFIXES, len(words) / 2)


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


def _title_lines(cells: Cells, with_user: bool) -> list[int]:
    """Return the first lines if they have words that never recur, above items that are numbers."""
    head = cells.head()
    lines = list(head)
    if with_user and _USER_HEADER.fullmatch(head[lines[0]][0]):
        return lines[:1]
    words = {
        line: {cell for cell in row[with_user:] if cell and shape_of(cell) == "word"}
        for line, row in head.items()
    }
    worded = [line for line in lines if words[line]]
    above = [line for line in lines if len(head[line]) > with_user][: len(worded)]
    if not worded or worded != above or 2 * len(worded) >= len(lines):
        return []
    titles = set().union(*words.values())
    below = (row for line, row in cells.rows() if line > worded[-1])
    return worded if all(titles.isdisjoint(map(str.strip, row)) for row in below) else []


def read_lists(cells: Cells, with_user: bool, header: bool, report: Report) -> Table:
    """The lists as a table of pairs. A basket's user is its line number."""
    if (split := split_at_colons(cells, separator_given=not with_user, as_lists=True)) is not None:
        cells, with_user = split, True
    titles = _title_lines(cells, with_user)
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
            elif any("\n" in cell for cell in row):
                raise InputError(
                    f"{cells.path}, line {line}: a stray quote swallows the next lines into one "
                    'item. If it is part of the id, quote the id and write it "".'
                )
            elif line in titles:
                report.warnings.append(f"{cells.path.name}: skipped the title on line {line}.")
            else:
                listed = list(filter(str.strip, row[with_user:]))
                users += [row[0] if with_user else str(line)] * len(listed)
                items += listed
                lines += [line] * len(listed)
        blocks += [pa.table({"user": users, "item": items, "line": lines})] if items else []
    path = cells.path
    if notes:
        report.warnings.append(f"{path.name}: skipped the comment on line {preview(notes)}.")
    if not blocks:
        raise InputError(f"{path}: no line lists an item.")
    layout = "a user followed by items" if with_user else "a basket, whose user is its line number"
    report.decisions.append(f"{path.name}: each line is {layout}")
    pairs = pa.concat_tables(blocks)
    roles = {"user": 0, "item": 1}
    places = np.asarray(pairs["line"], np.uint32)
    return Table(str(path), list(roles), pairs.column, places, roles=roles)
