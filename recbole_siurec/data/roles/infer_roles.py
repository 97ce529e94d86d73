"""Giving each column its role: by the user's flags, by a run's reading, or by the evidence."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recbole_siurec.data.reading import ColumnName
from recbole_siurec.data.roles.evidence import belongs_to_item, free_columns
from recbole_siurec.data.roles.id_roles import find_user_and_item
from recbole_siurec.data.roles.time_role import find_clock, find_time
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import infer_cell_type, parse_numbers
from recbole_siurec.io.column_names import Role, assign_columns
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, split_type

# Both are searched for in a name's letters.
_RATING_NAME = re.compile(
    r"rating|stars?$|^stars?|score|grade$|^(vote|rate|note)$|bewertung|valoraci"
)
_NOT_A_RATING_NAME = re.compile(
    r"avg|aver|mean|count|num|total|sum|global|imdb|critic|credit|risk|pred|model|sentiment"
    r"|^(age|content|max|min)|mpaa|upgrade|operating|id$|date|time|at$|ts$"
    r"|weighted|votescore|helpful|useful|fraud|spam|loyalty|relevan|match|seller|vendor|driver"
)
_MAX_RATING = 1000  # most cells of a column of ids are larger


def infer_roles(table: Table, roles: Sequence[Role], report: ReadReport) -> Table:
    """Return the table with its `roles` filled in, or stop and name the flags that would do so.

    The user's flags go first, then the columns of a run's first file, and then the evidence: for
    the user and the item, the rating by its name, the time, and the rating by its contents.

    Args:
        table: A table without roles.
        roles: The columns to look for.
        report: Is told of a doubtful time that is not needed.
    """
    role_by_name = {role.name: role for role in roles}
    if "user" not in role_by_name or "item" not in role_by_name:
        return _assign_by_name_or_position(table, roles)
    flagged_roles = [role for role in roles if role.column is not None]
    table = replace(table, roles=assign_columns(table.source, table.names, flagged_roles))
    table = find_user_and_item(_add_stored_columns(table, roles), roles)

    open_roles = {role.name for role in roles if role.column is None} - table.roles.keys()
    if "rating" in open_roles:
        table = _add_role(table, "rating", _find_rating_by_name(table, role_by_name["rating"]))
    if "time" in open_roles:
        table = _add_role(table, "time", find_time(table, role_by_name["time"], report))
    if "time" in table.roles and role_by_name["time"].column is None:
        table = _add_role(table, "clock", find_clock(table, table.roles["time"]))
    if "rating" in open_roles and "rating" not in table.roles:
        table = _add_role(table, "rating", _find_rating_by_contents(table))
        if "rating" in table.roles:
            table = replace(table, guessed=table.guessed | {"rating"})

    in_order = [name for name in (*role_by_name, "clock") if name in table.roles]
    return replace(table, roles={name: table.roles[name] for name in in_order})


def find_stored_column(table: Table, name: ColumnName | None) -> int | None:
    """Return where a `table` has the column that an earlier file had under a `name` or number."""
    if isinstance(name, int):
        return name - 1 if not table.named and name <= len(table.names) else None
    keys = list(map(name_key, table.names))
    return keys.index(name_key(name)) if name and name_key(name) in keys else None


def find_flagged_column(
    table: Table, role: str, column: ColumnName | None, required: bool
) -> int | None:
    """Return the index of the column that a flag names, or None if it names none.

    Args:
        table: The table to look in.
        role: The flag is `--ROLE_column`.
        column: The flag's value: a name, a number from 1, or "none".
        required: Whether it is an error if the table has no such column.
    """
    if column is None or str(column).lower() == "none":
        return None
    try:
        return assign_columns(table.source, table.names, [Role(role, None, column)])[role]
    except InputError:
        if required:
            raise
        return None


def _add_role(table: Table, role: str, index: int | None) -> Table:
    """Return the table with this column in the role, or unchanged if there is no column."""
    return table if index is None else replace(table, roles=table.roles | {role: index})


def _add_stored_columns(table: Table, roles: Sequence[Role]) -> Table:
    """Give each role without a flag the column that an earlier file had, if this one has it too."""
    for role in roles:
        index = find_stored_column(table, role.stored)
        if role.column is None and index not in table.roles.values():
            table = _add_role(table, role.name, index)
    return table


def _assign_by_name_or_position(table: Table, roles: Sequence[Role]) -> Table:
    """Settle a table that holds no interactions, such as a graph's triples or a list of items."""
    indices = assign_columns(table.source, table.names, roles)
    missing = [role for role in roles if role.required and role.name not in indices]
    free = free_columns(replace(table, roles=indices))
    max_free = len(missing) if table.named else len(roles)
    if missing and not len(missing) <= len(free) <= max_free:
        raise _missing_roles_error(table, missing)
    by_position = {role.name: index for role, index in zip(missing, free, strict=False)}
    indices |= by_position
    in_order = {role.name: indices[role.name] for role in roles if role.name in indices}
    return replace(table, roles=in_order, guessed=frozenset(by_position))


def _missing_roles_error(table: Table, missing: Sequence[Role]) -> InputError:
    flags = " and ".join(role.flag for role in missing)
    if len(table.names) == 1:
        cause = "only one column was found. Separate the columns by tabs or commas"
    elif table.named:
        wanted = " or ".join(f"the {role.name}" for role in missing)
        cause = (
            f"no column is named like {wanted}. Choose among {', '.join(table.names)} with {flags}"
        )
    else:
        cause = f"{len(table.names)} columns and no header. Number them from 1 with {flags}"
    return InputError(f"{table.source}: {cause}.")


def _find_rating_by_name(table: Table, role: Role) -> int | None:
    """Return the free column that has one of the usual names of a rating."""
    free = free_columns(table)
    free_names = [name if index in free else "" for index, name in enumerate(table.names)]
    index = assign_columns(table.source, free_names, [role]).get("rating")
    if index is None:
        return None
    # An item's mean rating, repeated on each of its rows, is not what this user thought of it.
    is_typed = split_type(table.names[index])[1]
    return index if is_typed or not belongs_to_item(table, index) else None


def _find_rating_by_contents(table: Table) -> int | None:
    """Return the first column of small numbers or, under a header, the only likely one."""
    candidates = [index for index in free_columns(table) if _could_be_rating(table, index)]
    if not candidates or (table.named and len(candidates) > 1):
        return None
    return candidates[0]


def _could_be_rating(table: Table, index: int) -> bool:
    if table.named:
        key = name_key(table.names[index])
        is_typed = split_type(table.names[index])[1]
        if is_typed or not _RATING_NAME.search(key) or _NOT_A_RATING_NAME.search(key):
            return False
    texts = table.sample(index)
    if infer_cell_type(texts) not in ("whole", "fraction"):
        return False
    if np.median(parse_numbers(texts)) >= _MAX_RATING:
        return False
    # Without a name to go by, even a few values that follow the item are rather its category.
    return not belongs_to_item(table, index, min_values_per_item=0.5 if table.named else 0)
