"""The user, the item and the order of each row of a table."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Integers
from recbole_siurec.data.events import USER_IS_SESSION
from recbole_siurec.data.logs.orders import (
    hash_orders,
    name_guests,
    order_columns,
    read_group_ids,
    visit_columns,
)
from recbole_siurec.data.reading import Reading
from recbole_siurec.data.roles.id_checks import check_ids
from recbole_siurec.data.roles.infer_roles import find_flagged_column, find_stored_column
from recbole_siurec.data.roles.placeholders import ZEROS, blank_out, find_placeholders
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import names_session
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import as_whole_numbers, encode_ids
from recbole_siurec.io.vocabulary import split_type
from recbole_siurec.wording import pluralise, preview


class OrderColumn(NamedTuple):
    """A table's column of orders or sessions.

    Attributes:
        column_index: Where the table has it.
        numbers: A number for each row's order, or -1 for a row without one.
    """

    column_index: int
    numbers: Integers


def read_user_and_item(
    table: Table, settings: DataSettings, earlier: Reading | None, report: ReadReport
) -> dict[str, pd.Categorical]:
    """Return the checked ids of the "user" and the "item", with the empty text for a missing one.

    Args:
        table: The interactions, with their roles.
        settings: The flags that name the two columns.
        earlier: A run's reading, which says whether 0 and -1 are ids.
        report: Is told of placeholders and repairs.
    """
    ids = {}
    trusted_roles = []
    for role, flag_value in (("user", settings.user_column), ("item", settings.item_column)):
        ids[role] = _read_ids(table, role, earlier, report)
        stored_index = find_stored_column(table, earlier.columns.get(role)) if earlier else None
        if flag_value is not None or stored_index == table.roles[role]:
            trusted_roles.append(role)
    check_ids(table, ids, trusted_roles, report)
    return ids


def _read_ids(
    table: Table, role: str, earlier: Reading | None, report: ReadReport
) -> pd.Categorical:
    index = table.roles[role]
    ids = encode_ids(table, index, report)
    if split_type(table.names[index])[1]:  # under RecBole's own header, every cell is an id
        return ids
    is_missing = find_placeholders(ids, role, earlier.real_zeros.get(role) if earlier else None)
    placeholders = ids.categories[is_missing & (ids.categories != "")]
    if len(placeholders):
        report.decisions.append(
            f"{table.label}: {preview(placeholders)} in column {table.name_of(index)} stands for a "
            "missing id"
        )
    return as_whole_numbers(blank_out(ids, is_missing))


def find_real_zeros(ids: pd.Categorical) -> list[str]:
    """Return which of "0" and "-1" are among the `ids`, once placeholders have been blanked."""
    return sorted(set(ids.categories.intersection(ZEROS).str.removesuffix(".0")))


def read_orders(
    table: Table, settings: DataSettings, required: bool, report: ReadReport
) -> OrderColumn | None:
    """Return the column that groups rows into orders or sessions, if the table has a usable one.

    Args:
        table: The interactions, with their roles.
        settings: Its `order_column` overrules the guess.
        required: Whether the column that `order_column` names must be there.
        report: Is told which column it is.
    """
    if settings.order_column is None:
        candidates = order_columns(table)
    else:
        flagged = find_flagged_column(table, "order", settings.order_column, required)
        candidates = [] if flagged is None else [flagged]
    for index in candidates:
        orders = read_group_ids(table, index)
        if orders is not None:
            report.decisions.append(f"{table.label}: order = {table.name_of(index)}")
            return OrderColumn(index, hash_orders(orders))
    return None


def read_sessions(
    table: Table, settings: DataSettings, required: bool, report: ReadReport
) -> OrderColumn | None:
    """Return the column that groups rows into visits, if the table has a usable one.

    Args:
        table: The interactions, with their roles.
        settings: Its `session_column` overrules the guess.
        required: Whether the column that `session_column` names must be there.
        report: Is told which column it is.
    """
    user_index = table.roles["user"]
    if settings.session_column is None:
        named = [*order_columns(table), user_index] if table.named else []
        candidates = [index for index in named if names_session(table.name_of(index))]
    else:
        flagged = find_flagged_column(table, "session", settings.session_column, required)
        candidates = [] if flagged is None else [flagged]
    for index in candidates:
        if index == user_index:
            return OrderColumn(index, np.full(len(table.lines), USER_IS_SESSION))
        if index in table.roles.values():
            raise InputError(f"{table.source}: --session_column names a column with another role.")
        sessions = read_group_ids(table, index)
        if sessions is not None:
            report.decisions.append(f"{table.label}: session = {table.name_of(index)}")
            return OrderColumn(index, hash_orders(sessions))
    return None


def add_guests(
    table: Table, users: pd.Categorical, groups: list[OrderColumn], report: ReadReport
) -> tuple[pd.Categorical, int | None]:
    """Make anonymous visits of the rows without a user, by the most lasting id that each has.

    Args:
        table: The interactions, with their roles.
        users: Each row's user, or the empty text.
        groups: The table's sessions and orders, whose ids are the last resort.
        report: Is told of the guests.

    Returns:
        The users, and the index of the first column that named a guest, if any did.
    """
    candidates = visit_columns(table)
    for group in groups:
        if group.column_index not in (*candidates, table.roles["user"]):
            candidates.append(group.column_index)
    first_used = None
    for index in candidates:
        n_blank = (users == "").sum()
        if not n_blank:
            break
        visits = read_group_ids(table, index)
        if visits is None:
            continue
        users = name_guests(users, visits)
        if n_guest_rows := n_blank - (users == "").sum():
            first_used = index if first_used is None else first_used
            report.decisions.append(
                f"{table.label}: guests have {pluralise(n_guest_rows, 'row')}, kept as anonymous "
                f"visits by {table.name_of(index)}"
            )
    return users, first_used
