"""Checks of the user and item columns against what they hold."""

import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.data.array_types import Mask
from recbole_siurec.data.roles.evidence import MIN_ROWS, ColumnSample, offer_columns
from recbole_siurec.data.table_helpers import match_texts
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import DATED, infer_cell_type, parse_numbers
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.spellings import ROUNDED_ID
from recbole_siurec.io.table import Table
from recbole_siurec.io.text.separators import SEPARATORS
from recbole_siurec.io.vocabulary import split_type
from recbole_siurec.wording import pluralise, preview

_SPREADSHEET_DIGITS = 15  # it writes zeros for any further ones
_MIN_CUT_IDS = 10  # fewer may all end in zeros by chance
_MIN_JOINED_IDS = 3  # fewer may have a separator in them by chance
_MAX_STARS = 5
_FEW_VALUES = 10
_MAX_ITEMS_PER_USER = 4  # in a file whose items mostly occur once; more suggest swapped columns
_BRACKETED_LIST = re.compile(r"\[(.*,.*|['\"].*)\]")
# One value among several in a cell. They leave out titles, which may have " " or ", " in them.
_VALUE_BETWEEN_SPACES = r"(\d[\d.]*|[a-zA-Z]{1,4}_?\d+)"
_VALUE_BETWEEN_SEPARATORS = r"( ?\d+|[^\s,;|][^,;|]*)"


class _JoinedValues(NamedTuple):
    """The finding that a column's cells hold several values."""

    description: str
    example: str
    are_lists: bool  # whether their number varies; otherwise they may be the parts of one id


def check_ids(
    table: Table, ids: dict[str, pd.Categorical], trusted_roles: Container[str], report: ReadReport
) -> None:
    """Stop at a reading that may well be wrong, and at ids that were damaged on their way here.

    Args:
        table: The interactions, with their roles.
        ids: The cells of the "user" and of the "item", with the empty text for a missing id.
        trusted_roles: Those that a flag or a run's reading named. Their ids may have separators.
        report: Takes the warnings about ids that are only odd.
    """
    _check_unsplit_rows(table, (ids["user"] == "") | (ids["item"] == ""))
    for role, role_ids in ids.items():
        if role not in trusted_roles:
            _check_single_values(table, role, report)
        if role in table.guessed:
            _check_cell_type(table, role)
        _check_damage(table, role, role_ids)
    if len(table.lines) < MIN_ROWS:
        return
    if "item" in table.guessed:
        _check_guessed_items(table)
    if "user" in table.guessed:
        _check_guessed_users(table, ids["user"], ids["item"])


def _ask_for_columns(table: Table, role: str, cause: str) -> InputError:
    offered = offer_columns(table, f"--{role}_column", range(len(table.names)))
    return InputError(
        f"{table.source}: {cause}. Name the columns with --user_column and --item_column: "
        f"{offered}."
    )


def _check_unsplit_rows(table: Table, lacks_id: Mask) -> None:
    """Stop at a row that is whole in its first cell: it came from a file with another separator."""
    if not lacks_id.any() or table.unit != "line" or not pa.types.is_string(table.column(0).type):
        return
    first_cells = table.column(0).filter(lacks_id).fill_null("")
    for separator in SEPARATORS:
        is_unsplit = pc.count_substring(first_cells, separator).to_numpy() == len(table.names) - 1
        if separator == ",":  # not "Smith, Anna"
            is_unsplit &= ~pc.match_substring(first_cells, ", ").to_numpy()
        if is_unsplit.any():
            rows = np.flatnonzero(lacks_id)[is_unsplit]
            raise InputError(
                f"{table.source}, {table.describe_rows(rows)}: separated by {separator!r}, unlike "
                "the rest. Save all rows with one --field_separator."
            )


def _check_single_values(table: Table, role: str, report: ReadReport) -> None:
    """Stop at ids that are lists, and warn of ids that may be several columns in one."""
    index = table.roles[role]
    texts = list(dict.fromkeys(filter(None, table.sample(index))))
    declared_type = split_type(table.names[index])[1]
    joined = _find_joined_values(texts, declared_type)
    if joined is None:
        return
    message = (
        f"column {table.name_of(index)} {joined.description}, such as {joined.example[:40]!r}. "
        f"Give each {role} a row of its own, or name the separator with --field_separator. If "
        f"these are the ids, say so with --{role}_column={index + 1}."
    )
    if declared_type != "token" and (joined.are_lists or role in table.guessed):
        raise InputError(f"{table.source}: {message}")
    report.warnings.append(f"{table.label}: {message}")


def _find_joined_values(texts: list[str], declared_type: str | None) -> _JoinedValues | None:
    """Return how most of these distinct cells hold several values, or None if they do not."""
    lists = list(filter(_BRACKETED_LIST.fullmatch, texts))
    if 2 * len(lists) > len(texts) or declared_type == "token_seq":
        example = next(iter(lists or texts), "")
        return _JoinedValues("holds lists", example, are_lists=True)
    for separator in (*SEPARATORS, " "):
        value = _VALUE_BETWEEN_SPACES if separator == " " else _VALUE_BETWEEN_SEPARATORS
        pattern = re.compile(rf"{value}({re.escape(separator)}{value})+")
        joined = [text for text in texts if separator in text and pattern.fullmatch(text)]
        if 2 * len(joined) > len(texts) and len(joined) >= _MIN_JOINED_IDS:
            description = f"holds several values with {separator!r} between them"
            lengths = {text.count(separator) for text in joined}
            return _JoinedValues(description, joined[0], are_lists=len(lengths) > 1)
    return None


def _check_cell_type(table: Table, role: str) -> None:
    """Stop if a column that has its role only by its position cannot hold ids."""
    column = ColumnSample(table, table.roles[role])
    if column.cell_type in (*DATED, "clock"):
        contents = "times"
    elif column.cell_type == "fraction":
        contents = "fractions"
    elif column.is_measure:
        contents = "amounts"
    else:
        return
    cause = f"by its place, {column.name} would be the {role}, but it holds {contents}"
    raise _ask_for_columns(table, role, cause)


def _check_guessed_items(table: Table) -> None:
    """Stop if the item column has so few values that it looks like ratings or like relations."""
    items = table.sample(table.roles["item"])
    if infer_cell_type(items) == "whole" and max(parse_numbers(items)) <= _MAX_STARS:
        name = table.name_of(table.roles["item"])
        raise _ask_for_columns(table, "item", f"{name} looks like ratings or relations, not items")
    if _looks_like_triples(table):
        cause = "the rows look like a knowledge graph's triples: head, relation and tail"
        raise _ask_for_columns(table, "item", cause)


def _looks_like_triples(table: Table) -> bool:
    """Return whether, of three columns of ids, the item's has far fewer values than the others."""
    if len(table.names) != 3 or "time" in table.roles:
        return False
    user_index = table.roles["user"]
    item_index = table.roles["item"]
    (tail_index,) = {0, 1, 2} - {user_index, item_index}
    n_heads = len(set(table.sample(user_index)))
    n_relations = len(set(table.sample(item_index)))
    tails = table.sample(tail_index)
    return (
        n_heads > 2 * n_relations
        and len(set(tails)) > max(_FEW_VALUES, 3 * n_relations)
        and infer_cell_type(tails) in ("whole", "text")
    )


def _check_guessed_users(table: Table, users: pd.Categorical, items: pd.Categorical) -> None:
    """Stop if the column that is the user only by its position looks like something else."""
    column = ColumnSample(table, table.roles["user"])
    if len(table.names) > 2 and column.numbers_rows and column.never_repeats:
        cause = f"{column.name} numbers the rows, so it is hardly the user"
        raise _ask_for_columns(table, "user", cause)
    n_users = len(users.categories)
    n_items = len(items.categories)
    has_many_items = n_items > max(_MAX_ITEMS_PER_USER * n_users, len(items) / 2)
    if "item" in table.guessed and n_users > 1 and has_many_items:
        first = table.roles["user"] + 1
        second = table.roles["item"] + 1
        raise InputError(
            f"{table.source}: most items occur once, and there would be "
            f"{pluralise(n_users, 'user')} such as {users[0][:30]!r} for {n_items:,} items such as "
            f"{items[0][:30]!r}. Add --user_column={second} --item_column={first} if the item "
            f"comes first, or else --user_column={first} --item_column={second}."
        )


def _check_damage(table: Table, role: str, ids: pd.Categorical) -> None:
    """Stop at ids that a spreadsheet or a float has merged, or that hold several rows."""
    index = table.roles[role]
    texts = pa.array(ids.categories, pa.large_string())

    def refuse(is_damaged: Mask, cause: str) -> None:
        if is_damaged.any():
            examples = preview([repr(text[:40]) for text in ids.categories[is_damaged]])
            raise InputError(
                f"{table.source}, {table.describe_rows(is_damaged[ids.codes])}: column "
                f"{table.name_of(index)} "
                f"has {pluralise(is_damaged.sum(), 'id')} ({examples}) {cause}."
            )

    has_line_break = match_texts(texts, r"\n")
    refuse(has_line_break, "with a line break, as when a stray quote swallows the next rows")
    if split_type(table.names[index])[1] == "token":
        return
    rounded = f"rounded as by a spreadsheet, which merges different {role}s. Export them as text"
    refuse(match_texts(texts, ROUNDED_ID), rounded)

    arrow_type = table.column(index).type
    if pa.types.is_floating(arrow_type):
        first_inexact = 2.0 ** (np.finfo(arrow_type.to_pandas_dtype()).nmant + 1)
        numbers = pd.to_numeric(ids.categories, errors="coerce").to_numpy(float)
        refuse(
            np.abs(numbers) >= first_inexact,
            f"too large for a float, which has rounded them and merged {role}s. Store them as text",
        )
        return
    is_long = match_texts(texts, rf"^\d{{{_SPREADSHEET_DIGITS + 1},}}$")
    is_cut = match_texts(texts, rf"^\d{{{_SPREADSHEET_DIGITS}}}0+$")
    if is_cut.sum() == is_long.sum() >= _MIN_CUT_IDS:
        refuse(is_cut, rounded)
