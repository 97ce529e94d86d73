"""Which column is the time of an event, from the names and the contents together."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from recbole_siurec.data.interactions.times import read_times
from recbole_siurec.data.roles.evidence import choices
from recbole_siurec.data.splits.timeline import DAY, in_seconds
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import (
    DATED,
    NUMERIC,
    Kind,
    is_serial_day,
    kind_of_values,
    numbers_in,
)
from recbole_siurec.io.column_names import Rank, Role, Tier, key_of, rank_of, ranks_in, split_type
from recbole_siurec.io.columns import Table
from recbole_siurec.io.report import Report

# Each is searched for in a name's letters.
_TIME = re.compile(
    r"time|date|stamp|epoch|unix|when|utc|day|zeit|datum|fecha|(ts|dt|ed|edat|edon)$"
)
_CLOCK = re.compile(r"time|clock|hour|zeit|heure|hora|^column\d+$")
_OTHER_DATE = re.compile(
    r"releas|birth|^dob$|born|publi|signup|regist|join|since|expir|ship|deliver|^due|launch|premier"
    r"|^air|founded|crawl|scrap|export|(user|account|customer|item|product)creat|firsttouch"
)
_LATER_STEP = re.compile(
    r"paid|payment|fulfil|complet|updat|modif|cancel|refund|return|approv|closed|process|previous"
    r"|ingest|load|sync|receiv|server|^end"
)
_DURATION = re.compile(
    r"duration|elapsed|spent|dwell|length|total|watch|play|listen|run|read|view|session|wait|stay"
)
_CALENDAR_UNIT = re.compile(r"(day|week|month|period)(no|nr|number|id|index)?")
_LEAST_REPEATS = 10


def find_time(table: Table, role: Role, report: Report) -> dict[str, int]:
    """Return the index of the time's column, and of a clock that goes with it, if there are any.

    If the job depends on the time, a doubt stops the reader.
    """
    free = free_columns(table)
    kinds = {index: kind_of_values(table.sample(index)) for index in free}
    names = ranks_in(table.names, role)
    orders = {index: _order(table, index, kinds[index], names.get(index)) for index in free}
    fitting = {index: order for index, order in orders.items() if order}
    best = [index for index, order in fitting.items() if order == min(fitting.values())]
    if best and (index := _most_precise(table, best, list(fitting))) is not None:
        return {"time": index} | find_clock(table, index)
    doubtful = best or [index for index in free if _may_hold_times(table, index, kinds[index])]
    if not doubtful:
        return {}
    cause = "several columns could be" if best else "no column is clearly"
    offered = choices(table, role.flag, doubtful)
    if role.matters:
        raise InputError(
            f"{table.source}: {cause} the time of an event. Add {offered}; or {role.flag}=none if "
            "the events have no times."
        )
    report.decisions.append(
        f"{table.label}: {cause} the time of an event, and none is needed. To read one, add "
        f"{offered}"
    )
    return {}


def free_columns(table: Table) -> list[int]:
    """Return the indices of the columns that have a name and no role yet."""
    taken = table.roles.values()
    return [index for index, name in enumerate(table.names) if name and index not in taken]


def belongs_to_item(table: Table, index: int, least_values: float = 0.5) -> bool:
    """Return whether the column never differs within an item, and has many values among them.

    It takes more than `least_values` times as many values as there are items.
    """
    cells = zip(table.sample(table.roles["item"]), table.sample(index), strict=False)
    pairs = [pair for pair in cells if all(pair)]
    n_items = len({item for item, _ in pairs})
    if len(pairs) - n_items < _LEAST_REPEATS or n_items <= 2:
        return False
    n_values = len({value for _, value in pairs})
    return len(set(pairs)) == n_items and n_values > max(1, least_values * n_items)


def _order(table: Table, index: int, kind: Kind, rank: Rank | None) -> tuple[int, ...] | None:
    """Return how likely a column is the event's time: lower is better, and None is not at all."""
    name = table.names[index]
    key = key_of(name)
    texts = table.sample(index)
    is_typed = split_type(name)[1] is not None
    timelike = kind in (*DATED, "large")
    timelike |= "date" in key and kind in NUMERIC and is_serial_day(texts)
    if kind in ("clock", "empty") or pa.types.is_duration(table.column(index).type):
        return None
    if not table.named:
        return (0, index) if timelike else None
    if kind in DATED and not is_typed and belongs_to_item(table, index):  # such as its release
        return None
    is_mostly_blank = 2 * texts.count("") > len(texts)
    if rank and rank[0] <= Tier.QUALIFIED:
        is_plain_number = rank[0] <= Tier.EXACT and kind in NUMERIC
        return (not timelike and not is_plain_number, is_mostly_blank, False, *rank)
    if rank:  # small numbers under a name such as play_time are a duration
        fits = timelike or kind == "text" or not key.endswith("time")
    else:
        fits = not is_typed and (kind in DATED or (timelike and bool(_TIME.search(key))))
    if not fits or _OTHER_DATE.search(key) or belongs_to_item(table, index):
        return None
    return (not timelike, is_mostly_blank, bool(_LATER_STEP.search(key)), *(rank or (Tier.WEAK, 0)))


def _may_hold_times(table: Table, index: int, kind: Kind) -> bool:
    """Return whether a column that was not taken as the time might be it all the same."""
    name = table.names[index]
    if kind in DATED or _CALENDAR_UNIT.fullmatch(key_of(name)):
        return True
    if kind == "large":  # Unix time under a name that does not say so
        numbers = np.array(numbers_in(table.sample(index)))
        seconds, unit = in_seconds(numbers)
        is_id = key_of(name).endswith("id") or rank_of(Role("basket"), name)
        return bool(unit and not is_id and np.ptp(seconds) > DAY and seconds.max() < 2.2e9)
    if kind == "clock":
        return key_of(name) in ("time", "timestamp")
    texts = list(filter(None, table.sample(index)))
    holds_months = texts and all(re.fullmatch(r"(19|20)\d\d[-/][01]?\d", text) for text in texts)
    is_named_so = re.search("date|datum|stamp|zeit|fecha", key_of(name))
    return kind == "text" and bool(holds_months or is_named_so)


def _sampled_seconds(table: Table, index: int) -> NDArray[np.float64] | None:
    cells = pd.DataFrame({"time": table.sample(index)})
    sample = Table.of_frame(cells)
    sample.roles["time"] = 0
    try:
        seconds, unit = in_seconds(read_times(sample, None, Report()).values)
    except InputError:
        return None
    return seconds if unit else None


def _most_precise(table: Table, best: list[int], others: list[int]) -> int | None:
    """Return the most precise of the columns that tell one moment, or None if `best` differ."""
    if len(others) == 1:
        return best[0]
    times = {index: _sampled_seconds(table, index) for index in others}
    first = times[best[0]]
    if first is None:
        return best[0] if len(best) == 1 else None
    is_day = not np.nansum(first % DAY)
    rivals = [x for x in others if is_day and not _LATER_STEP.search(key_of(table.names[x]))]
    moments = {}
    for index in dict.fromkeys([*best, *rivals]):
        own = times[index]
        if own is not None and _tell_one_moment(first, own):
            moments[index] = len(np.unique(own))
    return max(moments, key=moments.__getitem__) if moments.keys() >= set(best) else None


def _tell_one_moment(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    """A day in the shop's zone, and its moments in UTC, lie within a day and a half."""
    is_close = np.abs(second - first) < 1.6 * DAY
    return bool(is_close.sum() >= 0.95 * np.isfinite(first).sum())


def find_clock(table: Table, day: int) -> dict[str, int]:
    """Return the index of the one column of clock times that goes with a column of days, if any."""
    texts = table.sample(day)
    kind = kind_of_values(texts)
    in_digits = kind == "large" and 19e6 < max(numbers_in(texts)) < 21e6  # 20231214
    if not (kind == "day" or in_digits or (kind == "whole" and is_serial_day(texts))):
        return {}
    clocks = [
        index
        for index in free_columns(table)
        if kind_of_values(table.sample(index)) == "clock"
        and _is_clock_of(key_of(table.names[index]), key_of(table.names[day]))
    ]
    return {"clock": clocks[0]} if len(clocks) == 1 else {}


def _is_clock_of(key: str, day_key: str) -> bool:
    """`view_time` goes with `view_date`; beside any other date it is how long the view took."""
    if key.replace("time", "date") == day_key or key.isdigit():
        return True
    return bool(_CLOCK.search(key)) and not _DURATION.search(key) and not _OTHER_DATE.search(key)
