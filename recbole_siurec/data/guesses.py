"""The roles that no usual name settles: by position, and by what the columns hold."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from recbole_siurec.data.columns import Table
from recbole_siurec.data.kinds import DATED, NUMERIC, is_serial_day, kind_of_values, numbers_in
from recbole_siurec.data.report import Report
from recbole_siurec.data.roles import Role, assign, key_of, rank_of, split_type
from recbole_siurec.errors import InputError

# Each is searched for in a name's letters.
_RATING = re.compile(r"rating|stars?$|^stars?|score|grade$|^(vote|rate|note)$|bewertung|valoraci")
_NOT_A_RATING = re.compile(
    r"avg|aver|mean|count|num|total|sum|global|imdb|critic|credit|risk|pred|model|sentiment"
    r"|^(age|content|max|min)|mpaa|upgrade|operating|id$|date|time|at$|ts$"
)
_TIME = re.compile(
    r"time|date|stamp|epoch|unix|when|utc|day|zeit|datum|fecha|(ts|dt|ed|edat|edon)$"
)
_CLOCK = re.compile(r"time|clock|hour|zeit|heure|hora|^column\d+$")
_OTHER_DATE = re.compile(
    r"releas|birth|^dob$|born|publi|signup|regist|join|since|expir|ship|deliver|^due|launch|premier"
    r"|^air|founded|crawl|scrap|export|(user|account|customer|item|product)creat"
)
_DURATION = re.compile(
    r"duration|elapsed|spent|dwell|length|total|watch|play|listen|run|read|view|session|wait|stay"
)
_SETTLED_BY_NAME = 1  # the last tier of roles.py that is a time's usual name
_LEAST_REPEATS = 10


def settle_roles(table: Table, roles: Sequence[Role], report: Report) -> Table:
    places = assign(table.source, table.names, roles)
    by_position = _by_position(table, roles, places)
    places |= by_position
    guessed = set(by_position)
    open_roles = {role.name: role for role in roles if not role.required and role.column is None}
    if time := open_roles.get("time"):
        by_name = places.pop("time", None)
        places |= _find_time(replace(table, roles=dict(places)), time, report)
        guessed |= {role for role in ("time", "clock") if places.get(role, by_name) != by_name}
    if "rating" in open_roles and "rating" not in places:
        places |= (rating := _find_rating(replace(table, roles=places)))
        guessed |= set(rating)
    order = [role.name for role in roles] + ["clock"]
    places = {name: places[name] for name in order if name in places}
    return replace(table, roles=places, guessed=frozenset(guessed))


def _by_position(table: Table, roles: Sequence[Role], places: dict[str, int]) -> dict[str, int]:
    missing = [role for role in roles if role.required and role.name not in places]
    free = [p for p, name in enumerate(table.names) if p not in places.values() and name]
    fits = len(free) == len(missing) if table.named else len(missing) <= len(free) <= len(roles)
    if fits or not missing:
        return {role.name: place for role, place in zip(missing, free, strict=False)}
    flags = " and ".join(role.flag for role in missing)
    if len(table.names) == 1:
        cause = "only one column was found. " + (
            "Name the separator with --field_separator"
            if roles[0].name == "user"
            else "Separate the columns by tabs or commas"
        )
    elif table.named:
        cause = (
            f"no column is named like {' or '.join(f'the {role.name}' for role in missing)}. "
            f"Choose among {', '.join(table.names)} with {flags}"
        )
    else:
        cause = (
            f"{len(table.names)} columns and no header. Number them from 1 with {flags}, "
            "or use --format=baskets if each line is a list of items"
        )
    raise InputError(f"{table.source}: {cause}.")


def _free(table: Table) -> list[int]:
    return [p for p, name in enumerate(table.names) if name and p not in table.roles.values()]


def _find_rating(table: Table) -> dict[str, int]:
    """The first column of small numbers without a header; with one, the only likely name."""
    found = []
    for place in _free(table):
        key, typed = key_of(table.names[place]), split_type(table.names[place])[1]
        if not table.named or (not typed and _RATING.search(key) and not _NOT_A_RATING.search(key)):
            texts = table.sample(place)
            small = kind_of_values(texts) in ("whole", "fraction")
            own = not table.named or not _belongs_to_item(table, place)
            found += [place] if small and own else []
    return {"rating": found[0]} if len(found) == 1 or (found and not table.named) else {}


def _belongs_to_item(table: Table, place: int) -> bool:
    """Whether the column differs between items, and never within one."""
    items, values = table.sample(table.roles["item"]), table.sample(place)
    pairs = [pair for pair in zip(items, values, strict=False) if all(pair)]
    if len(pairs) - (n_items := len({item for item, _ in pairs})) < _LEAST_REPEATS:
        return False
    return len(set(pairs)) == n_items and 2 * len({value for _, value in pairs}) > n_items > 2


def _time_rank(table: Table, role: Role, place: int, kind: str) -> tuple[int, ...] | None:
    """How likely a column is the event's time: lower is better, None is not at all."""
    name, key = table.names[place], key_of(table.names[place])
    rank, timelike = rank_of(role, name), kind in (*DATED, "large")
    timelike |= "date" in key and kind in NUMERIC and is_serial_day(table.sample(place))
    if kind == "clock" or pa.types.is_duration(table.column(place).type):
        return None
    if rank and rank[0] <= _SETTLED_BY_NAME:
        return (not timelike and not (rank[0] < 0 and kind in NUMERIC), *rank)
    if not table.named:
        return (0, place) if timelike else None
    if rank:  # small numbers under a name such as play_time are a duration
        fits = timelike or kind in ("text", "empty") or not key.endswith("time")
    else:
        fits = not split_type(name)[1] and (kind in DATED or (timelike and bool(_TIME.search(key))))
    if not fits or _OTHER_DATE.search(key) or _belongs_to_item(table, place):
        return None
    return (not timelike, *(rank or (3, 0)))


def _find_time(table: Table, role: Role, report: Report) -> dict[str, int]:
    kinds = {place: kind_of_values(table.sample(place)) for place in _free(table)}
    ranks = {p: rank for p, kind in kinds.items() if (rank := _time_rank(table, role, p, kind))}
    best = [place for place, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) > 1:
        report.warnings.append(
            f"{table.label}: {' and '.join(map(table.name_of, best))} could each be the time, so "
            "none is read. Choose with --time_column."
        )
    if len(best) != 1:
        for place in kinds if not best else ():
            if rank_of(role, table.names[place]) or kinds[place] in DATED:
                report.decisions.append(
                    f"{table.label}: {table.name_of(place)} does not look like the time of an "
                    "event (--time_column would make it one)"
                )
        return {}
    (place,) = best
    if kinds[place] in DATED and _belongs_to_item(table, place):
        report.warnings.append(
            f"{table.label}: column {table.name_of(place)} is the same in all rows of an item, "
            "like a release date. If it is not the event's time, pass --time_column."
        )
    clocks = [
        other
        for other, kind in kinds.items()
        if kind == "clock" and _is_clock_of(key_of(table.names[other]), key_of(table.names[place]))
    ]
    texts = table.sample(place)
    digits = kinds[place] == "large" and 19e6 < max(numbers_in(texts)) < 21e6  # 20231214
    days = kinds[place] == "day" or digits or (kinds[place] == "whole" and is_serial_day(texts))
    return {"time": place} | ({"clock": clocks[0]} if days and len(clocks) == 1 else {})


def _is_clock_of(key: str, day_key: str) -> bool:
    """`view_time` goes with `view_date`; beside any other date it is how long the view took."""
    if key.replace("time", "date") == day_key or key.isdigit():
        return True
    return bool(_CLOCK.search(key)) and not _DURATION.search(key) and not _OTHER_DATE.search(key)
