"""Checks of the user and item columns against what they hold."""

import re
from collections.abc import Container

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.data.roles.evidence import FEWEST_ROWS, Contents, choices
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import DATED, kind_of_values, numbers_in
from recbole_siurec.io.column_names import split_type
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report
from recbole_siurec.io.spellings import ROUNDED_ID
from recbole_siurec.io.text.cells import SEPARATORS
from recbole_siurec.wording import pluralise, preview

_SPREADSHEET_DIGITS = 15
_FEWEST_CUT_IDS = 10


def check_ids(
    table: Table, ids: dict[str, pd.Categorical], chosen: Container[str], report: Report
) -> None:
    """Stop at a reading that may well be wrong, and at ids that were damaged on their way here.

    The `chosen` roles were named by the user or by a run's reading, and are taken as they are.
    """
    _check_unsplit_rows(table, (ids["user"] == "") | (ids["item"] == ""))
    for role, column in ids.items():
        if role not in chosen:
            _check_separators(table, role, report)
        if role in table.guessed:
            _check_kind(table, role)
        _check_damage(table, role, column)
    if len(table.lines) < FEWEST_ROWS:
        return
    if "item" in table.guessed:
        _check_few_items(table)
    if "user" in table.guessed:
        _check_users(table, ids["user"], ids["item"])


def _question(table: Table, cause: str, role: str = "item") -> InputError:
    offered = choices(table, f"--{role}_column", range(len(table.names)))
    return InputError(
        f"{table.source}: {cause}. Name the columns with --user_column and --item_column: "
        f"{offered}."
    )


def _check_unsplit_rows(table: Table, blank: NDArray[np.bool_]) -> None:
    """A row that is whole in its first cell came from a file with another separator."""
    if blank.any() and table.unit == "line" and pa.types.is_string(table.column(0).type):
        firsts = table.column(0).filter(blank).fill_null("")
        for mark in SEPARATORS:
            whole = pc.count_substring(firsts, mark).to_numpy() == len(table.names) - 1
            if mark == ",":  # not "Smith, Anna"
                whole &= ~pc.match_substring(firsts, ", ").to_numpy()
            if whole.any():
                raise InputError(
                    f"{table.source}, {table.at(np.flatnonzero(blank)[whole])}: separated by "
                    f"{mark!r}, unlike the rest. Save all rows with one --field_separator."
                )


def _check_separators(table: Table, role: str, report: Report) -> None:
    """Ids that are lists, or several columns in one."""
    place = table.roles[role]
    texts = list(dict.fromkeys(filter(None, table.sample(place))))
    declared = split_type(table.names[place])[1]
    joined = [text for text in texts if re.fullmatch(r"\[(.*,.*|['\"].*)\]", text)]
    is_list, cause = len(joined) * 2 > len(texts) or declared == "token_seq", "holds lists"
    for mark in () if is_list else (*SEPARATORS, " "):
        # A title may have ", " or " " in it.
        part = r"(\d[\d.]*|[a-zA-Z]{1,4}_?\d+)" if mark == " " else r"( ?\d+|[^\s,;|][^,;|]*)"
        pattern = re.compile(rf"{part}({re.escape(mark)}{part})+")
        joined = [text for text in texts if mark in text and pattern.fullmatch(text)]
        if len(joined) * 2 > max(len(texts), 4):
            is_list = len({text.count(mark) for text in joined}) > 1
            cause = f"holds several values with {mark!r} between them"
            break
    else:
        if not is_list:
            return
    message = (
        f"column {table.name_of(place)} {cause}, such as {(joined or texts or [''])[0][:40]!r}. "
        f"Give each {role} a row of its own, or name the separator with --field_separator. If "
        f"these are the ids, say so with --{role}_column={place + 1}."
    )
    if declared != "token" and (is_list or role in table.guessed):
        raise InputError(f"{table.source}: {message}")
    report.warnings.append(f"{table.label}: {message}")


def _check_kind(table: Table, role: str) -> None:
    column = Contents(table, table.roles[role])
    if column.kind in (*DATED, "clock"):
        held = "times"
    elif column.kind == "fraction":
        held = "fractions"
    elif column.is_measure:
        held = "amounts"
    else:
        return
    raise _question(
        table, f"by its place, {column.name} would be the {role}, but it holds {held}", role
    )


def _check_few_items(table: Table) -> None:
    """Stop if the item column has so few values that it looks like relations or like ratings."""
    users, items = (table.sample(table.roles[role]) for role in ("user", "item"))
    few = len(set(items))
    taken = [table.roles[role] for role in ("user", "item", "time") if role in table.roles]
    others = [table.sample(place) for place in range(len(table.names)) if place not in taken]
    has_wider = any(
        len(set(texts)) > max(10, 3 * few) and kind_of_values(texts) in ("whole", "text")
        for texts in others
    )
    if kind_of_values(items) == "whole" and max(numbers_in(items)) <= 5:
        name = table.name_of(table.roles["item"])
        raise _question(table, f"{name} looks like ratings or relations, not items")
    if has_wider and len(table.names) == 3 and len(set(users)) > 2 * few:
        cause = "the rows look like a knowledge graph's triples: head, relation and tail"
        raise _question(table, cause)


def _check_users(table: Table, users: pd.Categorical, items: pd.Categorical) -> None:
    """Stop if the column that is the user only by its place looks like something else."""
    column = Contents(table, table.roles["user"])
    if len(table.names) > 2 and column.numbers_rows and column.never_repeats:
        raise _question(table, f"{column.name} numbers the rows, so it is hardly the user", "user")
    n_users = len(users.categories)
    n_items = len(items.categories)
    if "item" in table.guessed and n_users > 1 and n_items > max(4 * n_users, len(items) / 2):
        first, second = (table.roles[role] + 1 for role in ("user", "item"))
        raise InputError(
            f"{table.source}: most items occur once, and there would be {pluralise(n_users, 'user')} "
            f"such as {users[0][:30]!r} for {n_items:,} items such as {items[0][:30]!r}. Add "
            f"--user_column={second} --item_column={first} if the item comes first, or else "
            f"--user_column={first} --item_column={second}."
        )


def _check_damage(table: Table, role: str, ids: pd.Categorical) -> None:
    """Stop at ids that a spreadsheet or a float has merged, or that hold several rows."""
    place = table.roles[role]
    texts = pa.array(ids.categories, pa.large_string())
    column = table.column(place)

    def refuse(damaged: NDArray[np.bool_], cause: str) -> None:
        if damaged.any():
            examples = preview([repr(text[:40]) for text in ids.categories[damaged]])
            raise InputError(
                f"{table.source}, {table.at(damaged[ids.codes])}: column {table.name_of(place)} "
                f"has {pluralise(damaged.sum(), 'id')} ({examples}) {cause}."
            )

    def matching(pattern: str) -> NDArray[np.bool_]:
        return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)

    refuse(matching(r"\n"), "with a line break, as when a stray quote swallows the next rows")
    if split_type(table.names[place])[1] == "token":
        return
    rounded = f"rounded as by a spreadsheet, which merges different {role}s. Export them as text"
    refuse(matching(ROUNDED_ID), rounded)
    is_long = matching(rf"^\d{{{_SPREADSHEET_DIGITS + 1},}}$")
    is_cut = matching(rf"^\d{{{_SPREADSHEET_DIGITS}}}0+$")
    if pa.types.is_floating(column.type):
        exact = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        refuse(
            np.abs(pd.to_numeric(ids.categories, errors="coerce").to_numpy(float)) >= exact,
            f"too large for a float, which has rounded them and merged {role}s. Store them as text",
        )
    elif is_cut.sum() == is_long.sum() >= _FEWEST_CUT_IDS:
        refuse(is_cut, rounded)
