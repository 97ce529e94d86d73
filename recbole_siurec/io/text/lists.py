"""Files that are no plain table: lists of items, and blocks of rows under an id."""

import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import cell_shape, infer_cell_type
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.text.cells import SAMPLE_ROWS, Cells, rows_equal_to
from recbole_siurec.wording import preview

_MAX_DISTINCT_RATINGS = 10
_MIN_ITEMS_PER_RATING = 3
_ROWS_CHECKED_FOR_DIGITS = 100
_MIN_SHARE_WITH_COLON = 0.9
_MAX_PREFIXES = 5
_USER_COLON_ITEMS = re.compile(r' *(?!\d{4}-\d\d-\d\dT)([^\s:,;|"]+) ?:(?![:/])(.*)')
_USER_HEADER = re.compile(r"(?i)(user|customer)[ _]?(id)?s?")


def looks_like_adjacency(cells: Cells, beside_a_table: bool) -> bool:
    """Say whether each line is a user's number followed by items' numbers, as LightGCN's are.

    Args:
        cells: The text.
        beside_a_table: Whether another split of the data set is a plain table. Lines that are all
            as long are then taken for a table too.
    """
    rows = list(cells.head().values())
    is_all_digits = all(cell.isdigit() for row in rows[:_ROWS_CHECKED_FOR_DIGITS] for cell in row)
    if cells.separator not in " \t" or not is_all_digits:
        return False
    if _have_one_width(rows) and (beside_a_table or _has_ratings_or_times(rows)):
        return False
    users = set()
    for _, row in cells.rows():
        if row[0] in users:
            return False
        users.add(row[0])
    return True


def _have_one_width(rows: list[list[str]]) -> bool:
    return len(set(map(len, rows))) == 1


def _has_ratings_or_times(rows: list[list[str]]) -> bool:
    """Say whether a later column is unlike the items in the second, as with one event a user."""
    if len(rows[0]) not in (3, 4):
        return False
    _, items, *later_columns = zip(*rows, strict=True)
    items_are_large = infer_cell_type(items) == "large"
    max_ratings = min(len(set(items)) / _MIN_ITEMS_PER_RATING, _MAX_DISTINCT_RATINGS)
    for column in later_columns:
        differs_in_size = (infer_cell_type(column) == "large") != items_are_large
        looks_like_ratings = max(map(len, column)) <= 2 and len(set(column)) <= max_ratings
        if differs_in_size or looks_like_ratings:
            return True
    return False


def split_at_colons(cells: Cells, separator_given: bool, as_lists: bool = False) -> Cells | None:
    """Split lines such as `anna: tea jam`, so that the user is their first cell.

    Args:
        cells: The text.
        separator_given: Whether the user named the separator.
        as_lists: Whether the user named a format of lists, so that no first line is a header.

    Returns:
        The new cells, or None if the text is not written so.

    Raises:
        InputError: Most lines are written so, but others contradict it.
    """
    lines = [line.decode().rstrip() for line in islice(io.BytesIO(cells.text), SAMPLE_ROWS)]
    lines = [line for line in lines if line and not line.startswith("# ")]
    title = lines.pop(0) if len(lines) > 1 and ":" not in lines[0] else ""
    matches = list(filter(None, map(_USER_COLON_ITEMS.fullmatch, lines)))
    users = [match[1] for match in matches]
    item_lists = [match[2] for match in matches if match[2]]
    if not item_lists or len(matches) < _MIN_SHARE_WITH_COLON * len(lines):
        return None

    # The colon may also be part of the ids in the first column of a table.
    widths = {len(line.split(cells.separator)) for line in lines}
    has_header = not as_lists and max(widths) == len(title.split(cells.separator)) > 1
    has_more_colons = any(":" in items for items in item_lists)
    repeats_users = len(widths) == 1 and widths != {1} and len(set(users)) < len(users)
    has_space_after_colon = all(items[0] in " \t" for items in item_lists)
    if has_space_after_colon:
        is_table = (has_header or repeats_users) and cells.separator != " "
    else:
        has_own_separator = separator_given or cells.separator != " "
        is_table = (
            has_header
            or has_more_colons
            or _are_prefixes(users)
            or (repeats_users and has_own_separator)
        )
    if is_table:
        return None

    lists = _replace_first_colons(cells, title, _item_separator(item_lists))
    rows = list(lists.head().values())
    if (
        has_more_colons
        or (_have_one_width(rows) and _has_ratings_or_times(rows))
        or len(matches) < len(lines)
        or (repeats_users and not has_space_after_colon)
    ):
        raise InputError(
            f"{cells.path}: lines such as {lines[0][:40]!r} could be a user, a colon and items, "
            "but not all of them fit that. Write `user: item item` on every line, or give a table "
            "a header and separate its cells by commas."
        )
    return lists


def _are_prefixes(words: list[str]) -> bool:
    """Say whether a few words start all the lines, as in the ids `web:17` and `shop:17`."""
    distinct = set(words)
    return all(map(str.isalpha, distinct)) and len(distinct) <= min(_MAX_PREFIXES, len(words) / 2)


def _item_separator(item_lists: list[str]) -> str:
    for separator in ",;|\t":
        if any(separator in items.strip() for items in item_lists):
            return separator
    return " "


def _replace_first_colons(cells: Cells, title: str, separator: str) -> Cells:
    """Drop the title, and put the separator in place of each line's first colon."""
    text = cells.text.replace(title.encode(), b"", 1)
    text = re.sub(rb"(?m)^ *([^:\n]*?) ?:[ \t]*", rb"\1" + separator.encode(), text)
    return Cells(cells.path, text, separator, cells.quoted)


def read_blocks(cells: Cells, role: str) -> Table:
    """Read rows that stand under an id on a line of its own. That id becomes the last column.

    Args:
        cells: The text.
        role: What the id is of, `user` or `item`, for the error.
    """
    grid, lines = cells.grid(min(cells.head()), 1)
    first_cells = pc.utf8_trim_whitespace(grid[0])
    is_alone = rows_equal_to(grid.drop_columns("0"), [""] * (grid.num_columns - 1))
    has_colon = is_alone & pc.ends_with(first_cells, ":").to_numpy()
    is_heading = has_colon if has_colon.any() else is_alone
    if not is_heading[0] or is_heading.all():
        raise InputError(
            f"{cells.path}, line {lines[0]}: expected the {role}'s id on a line of its own, as in "
            "`7:`, with its rows below."
        )
    block_ids = pc.utf8_rtrim(first_cells.filter(is_heading), ": ")
    block_of_row = is_heading.cumsum()[~is_heading] - 1
    rows = grid.filter(~is_heading).append_column("block", block_ids.take(block_of_row))
    names = [f"column {index + 1}" for index in range(grid.num_columns)] + ["the block's id"]
    return Table(str(cells.path), names, rows.column, lines[~is_heading], named=False)


def read_lists(cells: Cells, with_user: bool, header: bool, report: ReadReport) -> Table:
    """Read lines that list items, as a table of users and items.

    Args:
        cells: The text.
        with_user: Whether a line starts with its user. Otherwise it is a basket, whose user is its
            line number.
        header: Whether to skip the first line.
        report: Collects what was decided and skipped.
    """
    path = cells.path
    lists = split_at_colons(cells, separator_given=not with_user, as_lists=True)
    if lists is not None:
        cells = lists
        with_user = True
    first_item = 1 if with_user else 0

    rows = _list_rows(cells, first_item, header, report)
    tables = []
    while block := list(islice(rows, SAMPLE_ROWS)):
        users: list[str] = []
        items: list[str] = []
        lines: list[int] = []
        for line, row in block:
            listed = list(filter(str.strip, row[first_item:]))
            user = row[0] if with_user else str(line)
            users += [user] * len(listed)
            items += listed
            lines += [line] * len(listed)
        if items:
            tables.append(pa.table({"user": users, "item": items, "line": lines}))
    if not tables:
        raise InputError(f"{path}: no line lists an item.")

    layout = "a user followed by items" if with_user else "a basket, whose user is its line number"
    report.decisions.append(f"{path.name}: each line is {layout}")
    pairs = pa.concat_tables(tables)
    roles = {"user": 0, "item": 1}
    line_numbers = np.asarray(pairs["line"], np.uint32)
    return Table(str(path), list(roles), pairs.column, line_numbers, roles=roles)


def _list_rows(
    cells: Cells, first_item: int, skip_header: bool, report: ReadReport
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows with their lines, but no header, title or comment."""
    path = cells.path
    title_lines = _find_title_lines(cells, first_item)
    # A comment has a space after its sign, since an item may be called #1.
    comment = re.compile(r"\s*#\s*$" if cells.separator == " " else r"\s*#\s")
    comment_lines = []
    for line, row in cells.rows():
        if comment.match(row[0]):
            comment_lines.append(line)
        elif skip_header:
            skip_header = False
        elif any("\n" in cell for cell in row):
            raise InputError(
                f"{path}, line {line}: a stray quote swallows the next lines into one "
                'item. If it is part of the id, quote the id and write it "".'
            )
        elif line in title_lines:
            report.warnings.append(f"{path.name}: skipped the title on line {line}.")
        else:
            yield line, row
    if comment_lines:
        report.warnings.append(
            f"{path.name}: skipped the comment on line {preview(comment_lines)}."
        )


def _find_title_lines(cells: Cells, first_item: int) -> list[int]:
    """Return the first lines if they have words that never recur, above items that are numbers."""
    head = cells.head()
    lines = list(head)
    if first_item and _USER_HEADER.fullmatch(head[lines[0]][0]):
        return lines[:1]
    words_by_line = {
        line: {cell for cell in row[first_item:] if cell and cell_shape(cell) == "word"}
        for line, row in head.items()
    }
    with_words = [line for line in lines if words_by_line[line]]
    with_items = [line for line in lines if len(head[line]) > first_item]
    come_first = with_words == with_items[: len(with_words)]
    if not with_words or not come_first or len(with_words) >= len(lines) / 2:
        return []
    words = set().union(*words_by_line.values())
    rows_below = (row for line, row in cells.rows() if line > with_words[-1])
    never_recur = all(words.isdisjoint(map(str.strip, row)) for row in rows_below)
    return with_words if never_recur else []
