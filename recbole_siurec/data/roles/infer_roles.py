"""Giving each column its role: by the user's flags, by a run's reading, or by the evidence."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recbole_siurec.data.roles.id_roles import settle_ids
from recbole_siurec.data.roles.time_role import belongs_to_item, find_clock, find_time, free_columns
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import kind_of_values, numbers_in
from recbole_siurec.io.column_names import Role, assign, key_of, split_type
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report

# Each is searched for in a name's letters.
_RATING = re.compile(r"rating|stars?$|^stars?|score|grade$|^(vote|rate|note)$|bewertung|valoraci")
_NOT_A_RATING = re.compile(
    r"avg|aver|mean|count|num|total|sum|global|imdb|critic|credit|risk|pred|model|sentiment"
    r"|^(age|content|max|min)|mpaa|upgrade|operating|id$|date|time|at$|ts$"
    r"|weighted|votescore|helpful|useful|fraud|spam|loyalty|relevan|match|seller|vendor|driver"
)
_LARGEST_RATING = 1000  # most cells of a column of ids are larger


def settle_roles(table: Table, roles: Sequence[Role], report: Report) -> Table:
    """Return the table with its `roles`, or stop and name the flags that would settle them."""
    by_name = {role.name: role for role in roles}
    if not {"user", "item"} <= by_name.keys():
        return _by_names_or_order(table, roles)
    places = assign(table.source, table.names, [x for x in roles if x.column is not None])
    table = settle_ids(replace(table, roles=_with_stored(table, roles, places)), roles)
    places, guessed = dict(table.roles), set(table.guessed)
    is_open = {role.name: role.column is None and role.name not in places for role in roles}
    if is_open.get("rating"):
        places |= _rating_by_name(table, by_name["rating"])
    if is_open.get("time"):
        places |= find_time(replace(table, roles=dict(places)), by_name["time"], report)
    elif "time" in places and by_name["time"].column is None:
        places |= find_clock(table, places["time"])
    if is_open.get("rating") and "rating" not in places:
        places |= _rating_by_contents(replace(table, roles=dict(places)))
        guessed |= places.keys() & {"rating"}
    order = [*by_name, "clock"]
    places = {name: places[name] for name in order if name in places}
    return replace(table, roles=places, guessed=frozenset(guessed))


def _with_stored(table: Table, roles: Sequence[Role], places: dict[str, int]) -> dict[str, int]:
    """Add the columns that an earlier file had, wherever this one has them too."""
    places = dict(places)
    for role in (role for role in roles if role.column is None):
        index = stored_index(table, role.stored)
        if index is not None and index not in places.values():
            places[role.name] = index
    return places


def stored_index(table: Table, name: str | int | None) -> int | None:
    """Return where a table has the column that an earlier file had under this name or number."""
    if isinstance(name, int):
        return name - 1 if not table.named and name <= len(table.names) else None
    keys = list(map(key_of, table.names))
    return keys.index(key_of(name)) if name and key_of(name) in keys else None


def _by_names_or_order(table: Table, roles: Sequence[Role]) -> Table:
    """For a table that holds no interactions, such as a graph's triples or a list of items."""
    places = assign(table.source, table.names, roles)
    missing = [role for role in roles if role.required and role.name not in places]
    free = free_columns(replace(table, roles=places))
    fits = len(free) == len(missing) if table.named else len(missing) <= len(free) <= len(roles)
    if fits or not missing:
        by_order = {role.name: place for role, place in zip(missing, free, strict=False)}
        places |= by_order
        places = {role.name: places[role.name] for role in roles if role.name in places}
        return replace(table, roles=places, guessed=frozenset(by_order))
    flags = " and ".join(role.flag for role in missing)
    if len(table.names) == 1:
        cause = "only one column was found. Separate the columns by tabs or commas"
    elif table.named:
        cause = (
            f"no column is named like {' or '.join(f'the {role.name}' for role in missing)}. "
            f"Choose among {', '.join(table.names)} with {flags}"
        )
    else:
        cause = f"{len(table.names)} columns and no header. Number them from 1 with {flags}"
    raise InputError(f"{table.source}: {cause}.")


def _rating_by_name(table: Table, role: Role) -> dict[str, int]:
    """An item's mean rating, repeated on each of its rows, is not what this user thought of it."""
    free = free_columns(table)
    names = [name if index in free else "" for index, name in enumerate(table.names)]
    found = assign(table.source, names, [role])
    is_typed = found and split_type(names[found["rating"]])[1]
    return {} if found and not is_typed and belongs_to_item(table, found["rating"]) else found


def _rating_by_contents(table: Table) -> dict[str, int]:
    """Take the first column of small numbers without a header; with one, the only likely name."""
    found = []
    for index in free_columns(table):
        key = key_of(table.names[index])
        is_typed = split_type(table.names[index])[1]
        if table.named and (is_typed or not _RATING.search(key) or _NOT_A_RATING.search(key)):
            continue
        texts = table.sample(index)
        if kind_of_values(texts) not in ("whole", "fraction"):
            continue
        is_small = np.median(numbers_in(texts)) < _LARGEST_RATING
        if is_small and not belongs_to_item(table, index, least_values=0.5 if table.named else 0):
            found.append(index)
    return {"rating": found[0]} if len(found) == 1 or (found and not table.named) else {}
