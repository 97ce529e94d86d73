"""Which column is the time of an event, from the names and the contents together."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.interactions.times import read_times
from recbole_siurec.data.roles.evidence import belongs_to_item, free_columns, offer_columns
from recbole_siurec.data.time_units import DAY, to_seconds
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import (
    DATED,
    NUMERIC,
    CellType,
    are_serial_days,
    infer_cell_type,
    parse_numbers,
)
from recbole_siurec.io.column_names import NameRank, Role, Tier, rank_columns, rank_name
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, split_type

# These are matched against a name's letters.
_TIME_NAME = re.compile(
    r"time|date|stamp|epoch|unix|when|utc|day|zeit|datum|fecha|(ts|dt|ed|edat|edon)$"
)
_DATE_NAME = re.compile("date|datum|stamp|zeit|fecha")
_CLOCK_NAME = re.compile(r"time|clock|hour|zeit|heure|hora|^column\d+$")
_UNRELATED_DATE_NAME = re.compile(
    r"releas|birth|^dob$|born|publi|signup|regist|join|since|expir|ship|deliver|^due|launch|premier"
    r"|^air|founded|crawl|scrap|export|(user|account|customer|item|product)creat|firsttouch"
)
_LATER_STEP_NAME = re.compile(
    r"paid|payment|fulfil|complet|updat|modif|cancel|refund|return|approv|closed|process|previous"
    r"|ingest|load|sync|receiv|server|^end"
)
_DURATION_NAME = re.compile(
    r"duration|elapsed|spent|dwell|length|total|watch|play|listen|run|read|view|session|wait|stay"
)
_CALENDAR_UNIT_NAME = re.compile(r"(day|week|month|period)(no|nr|number|id|index)?")

_MONTH = re.compile(r"(19|20)\d\d[-/][01]?\d")
_LATEST_LIKELY_TIME = 2.2e9  # seconds, in 2039
_MIN_DAY_IN_DIGITS = 19_000_000  # 1900, written like 20231214
_MAX_DAY_IN_DIGITS = 21_000_000
# A day in the shop's zone, and its moments in UTC, lie within a day and a half of each other.
_SAME_MOMENT_SECONDS = 1.6 * DAY
_MIN_AGREEING_SHARE = 0.95


class _Fitness(NamedTuple):
    """How likely a column is the event's time. Lower is better, and earlier fields weigh more."""

    has_odd_cells: bool
    is_mostly_blank: bool
    is_later_step: bool  # such as the payment or the refund
    name_rank: NameRank


def find_time(table: Table, role: Role, report: ReadReport) -> int | None:
    """Return the index of the column of the events' times, if one clearly is.

    Args:
        table: Interactions whose user and item are known.
        role: The time's role. If it `matters`, a doubt stops the reader.
        report: Is told of a doubt that does not matter.
    """
    cell_types = {index: infer_cell_type(table.sample(index)) for index in free_columns(table)}
    name_ranks = rank_columns(table.names, role)
    candidates: dict[int, _Fitness] = {}
    for index, cell_type in cell_types.items():
        if fitness := _rate_column(table, index, cell_type, name_ranks.get(index)):
            candidates[index] = fitness

    if candidates:
        best_fitness = min(candidates.values())
        best = [index for index, fitness in candidates.items() if fitness == best_fitness]
        most_precise = _find_most_precise(table, best, list(candidates))
        if most_precise is None:
            _report_doubt(table, role, best, "several columns could be", report)
        return most_precise
    possible = [index for index in cell_types if _may_hold_times(table, index, cell_types[index])]
    if possible:
        _report_doubt(table, role, possible, "no column is clearly", report)
    return None


def find_clock(table: Table, day_index: int) -> int | None:
    """Return the one column of clock times that goes with a column of days, if there is one.

    Args:
        table: The interactions.
        day_index: The column of the times. If they are more precise than days, no clock is sought.
    """
    if not _holds_days(table.sample(day_index)):
        return None
    day_key = name_key(table.names[day_index])
    clocks = [
        index
        for index in free_columns(table)
        if infer_cell_type(table.sample(index)) == "clock"
        and _is_clock_of(name_key(table.names[index]), day_key)
    ]
    return clocks[0] if len(clocks) == 1 else None


def _report_doubt(
    table: Table, role: Role, indices: list[int], cause: str, report: ReadReport
) -> None:
    """Offer these columns as the time: in an error if the time matters, or else in the report."""
    offered = offer_columns(table, role.flag, indices)
    if role.matters:
        raise InputError(
            f"{table.source}: {cause} the time of an event. Add {offered}; or {role.flag}=none if "
            "the events have no times."
        )
    report.decisions.append(
        f"{table.label}: {cause} the time of an event, and none is needed. To read one, add "
        f"{offered}"
    )


def _rate_column(
    table: Table, index: int, cell_type: CellType, rank: NameRank | None
) -> _Fitness | None:
    """Return how likely a column is the event's time, or None if it is not at all.

    `rank` says how well its name fits a time, if it fits.
    """
    if cell_type in ("clock", "empty") or pa.types.is_duration(table.column(index).type):
        return None
    key = name_key(table.names[index])
    texts = table.sample(index)
    is_spreadsheet_date = "date" in key and cell_type in NUMERIC and are_serial_days(texts)
    looks_like_time = cell_type in (*DATED, "large") or is_spreadsheet_date
    if not table.named:  # the first such column wins
        return _Fitness(False, False, False, (Tier.WEAK, index)) if looks_like_time else None

    is_typed = split_type(table.names[index])[1] is not None
    if cell_type in DATED and not is_typed and belongs_to_item(table, index):  # such as its release
        return None
    is_mostly_blank = 2 * texts.count("") > len(texts)
    if rank and rank[0] <= Tier.QUALIFIED:
        is_declared_number = rank[0] <= Tier.EXACT and cell_type in NUMERIC
        return _Fitness(not (looks_like_time or is_declared_number), is_mostly_blank, False, rank)

    if rank:  # small numbers under a name such as play_time are a duration
        fits = looks_like_time or cell_type == "text" or not key.endswith("time")
    elif is_typed:
        fits = False
    else:
        fits = cell_type in DATED or (looks_like_time and bool(_TIME_NAME.search(key)))
    if not fits or _UNRELATED_DATE_NAME.search(key) or belongs_to_item(table, index):
        return None
    is_later_step = bool(_LATER_STEP_NAME.search(key))
    return _Fitness(not looks_like_time, is_mostly_blank, is_later_step, rank or (Tier.WEAK, 0))


def _may_hold_times(table: Table, index: int, cell_type: CellType) -> bool:
    """Return whether a column that was not taken as the time might be it all the same."""
    name = table.names[index]
    key = name_key(name)
    if cell_type in DATED or _CALENDAR_UNIT_NAME.fullmatch(key):
        return True
    if cell_type == "large":  # Unix time under a name that does not say so
        if key.endswith("id") or rank_name(Role("basket"), name):
            return False
        seconds, unit = to_seconds(np.array(parse_numbers(table.sample(index))))
        return bool(unit and np.ptp(seconds) > DAY and seconds.max() < _LATEST_LIKELY_TIME)
    if cell_type == "clock":
        return key in ("time", "timestamp")
    if cell_type != "text":
        return False
    texts = list(filter(None, table.sample(index)))
    holds_months = texts and all(map(_MONTH.fullmatch, texts))
    return bool(holds_months or _DATE_NAME.search(key))


def _find_most_precise(table: Table, best: list[int], candidates: list[int]) -> int | None:
    """Return the most precise of the columns that tell one moment, or None if the `best` differ.

    If the best column has only days, a lesser candidate may have the same days with a clock.
    """
    if len(candidates) == 1:
        return best[0]
    seconds = {index: _sample_seconds(table, index) for index in candidates}
    reference = seconds[best[0]]
    if reference is None:
        return best[0] if len(best) == 1 else None
    contenders = list(best)
    has_only_days = not np.nansum(reference % DAY)
    if has_only_days:
        contenders += [
            index
            for index in candidates
            if not _LATER_STEP_NAME.search(name_key(table.names[index]))
        ]
    n_distinct = {}
    for index in contenders:
        times = seconds[index]
        if times is not None and _tell_same_moments(reference, times):
            n_distinct[index] = len(np.unique(times))
    if not all(index in n_distinct for index in best):
        return None
    return max(n_distinct, key=n_distinct.__getitem__)


def _sample_seconds(table: Table, index: int) -> Floats | None:
    """Return a column's sample as seconds since 1970, or None if it holds no dates."""
    sample = Table.from_frame(pd.DataFrame({"time": table.sample(index)}))
    try:
        times = read_times(replace(sample, roles={"time": 0}), None, ReadReport())
    except InputError:
        return None
    seconds, unit = to_seconds(times.values)
    return seconds if unit else None


def _tell_same_moments(reference: Floats, times: Floats) -> bool:
    is_close = np.abs(times - reference) < _SAME_MOMENT_SECONDS
    return bool(is_close.sum() >= _MIN_AGREEING_SHARE * np.isfinite(reference).sum())


def _holds_days(texts: list[str]) -> bool:
    """Return whether the cells are days without a clock: as dates, in digits or as day numbers."""
    cell_type = infer_cell_type(texts)
    if cell_type == "large":
        return _MIN_DAY_IN_DIGITS < max(parse_numbers(texts)) < _MAX_DAY_IN_DIGITS
    return cell_type == "day" or (cell_type == "whole" and are_serial_days(texts))


def _is_clock_of(key: str, day_key: str) -> bool:
    """Return whether a column's name suits the clock of the column named `day_key`.

    `view_time` goes with `view_date`. Beside any other date it is how long the view took.
    """
    if key.replace("time", "date") == day_key or key.isdigit():
        return True
    is_something_else = _DURATION_NAME.search(key) or _UNRELATED_DATE_NAME.search(key)
    return bool(_CLOCK_NAME.search(key)) and not is_something_else
