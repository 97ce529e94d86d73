"""Times that are written as text: their layout, the order of day and month, and their zones.

The texts are first rewritten, by regular expressions, into a form that begins with the year and has
a numeric offset. pandas then parses them.
"""

import re
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from recbole_siurec.data.array_types import Floats, Mask, Numbers
from recbole_siurec.data.reading import Zones
from recbole_siurec.data.table_helpers import match_texts
from recbole_siurec.errors import InputError
from recbole_siurec.io.arrow_types import as_values
from recbole_siurec.io.cell_types import infer_cell_type
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import convert_in_blocks
from recbole_siurec.wording import preview

_Rewrites = list[tuple[str, str]]  # patterns with their replacements, applied in order
_DayFirst = bool | None  # None where the layout leaves no doubt

# What databases write for a missing date.
_ZERO_DATE = r"^(0000[-/.]00|00[-/.]00[-/.]00|0001-01-01|0?1[/.]0?1[/.]0001|9999-12-31|0$)"
_YEAR_FIRST_LAYOUTS = [
    "ISO8601",
    *(
        f"%Y-%m-%d %I:%M{seconds}{gap}%p{zone}"
        for zone in ("", " %z")
        for gap in (" ", "")
        for seconds in ("", ":%S")
    ),
]
_HAS_MONTH_NAME = "(?i)[a-z]{3}.*:|[a-z]{3}.*\\d\\d$"
_CENTURY_OF_YEAR = {r"\d{4}": "", r"69|[7-9]\d": "19", r"\d\d": "20"}
_CLOCK = r":\d\d[\d.]*(?: ?[AaPp][Mm])?"
_ANY_ZONE = rf"{_CLOCK} ?(Z\b|[+-]\d\d|[A-Z]{{3,5}}\b)"
_UTC_ZONE = rf"{_CLOCK} ?(Z\b|[+-]00(:?00)?($| )|(UTC|GMT)($| ))"
_NAMED_ZONE = rf"{_CLOCK} ?(?P<zone>[A-Z]{{3,5}})\b"
# The zones of RFC 5322, and Europe's. Others, such as IST and BST, have several meanings.
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_ZONE_HOURS |= {"PST": -8, "PDT": -7}


class TimeColumn(NamedTuple):
    """A column of times, and how it was written.

    Attributes:
        values: Each row's time. Dates are seconds since 1970, and a missing time is NaN.
        day_first: Whether the day came first, if they were written like 01/02/2024.
        zones: How they said their zone, if they were text with a clock.
    """

    values: Numbers
    day_first: bool | None = None
    zones: Zones | None = None


def sample_times(table: Table, index: int) -> list[str]:
    """Return a sample of a `table`'s column `index`, without blanks and zero dates."""
    return [text for text in table.sample(index) if text and not re.match(_ZERO_DATE, text)]


def datetimes_to_seconds(dates: NDArray[np.datetime64]) -> Floats:
    """Return the `dates` as seconds since 1970, with NaN for a missing one."""
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def parse_dates(
    table: Table, index: int, time_format: str | None = None, day_first: bool | None = None
) -> TimeColumn:
    """Read a column of dates or of clock times. Stop at a cell that is none, or could be two.

    Args:
        table: The table that has the column.
        index: The column's index. Its sample must have a time.
        time_format: The layout as for `strptime`, or None to work it out.
        day_first: Decides for dates that can be read both ways.
    """
    column = table.column(index)
    is_filled = (
        convert_in_blocks(column, lambda block: _clean_texts(block).is_valid().to_numpy()) > 0
    )
    zones = None if time_format else _find_zones(table, index)
    zone_rewrites = _zone_rewrites(table, index) if zones in ("utc", "offsets") else []
    with warnings.catch_warnings(action="ignore"):  # pandas warns of every guess that it makes
        outcomes = _parse_each_way(column, sample_times(table, index), time_format, zone_rewrites)

    complete = [order for order, times in outcomes.items() if not np.isnan(times[is_filled]).any()]
    if not complete:
        is_unread = min((np.isnan(times) & is_filled for times in outcomes.values()), key=np.sum)
        raise _cell_error(table, index, is_unread, "is not a time")
    if day_first in complete:
        return TimeColumn(outcomes[day_first], day_first, zones)
    if len(complete) == 1:
        return TimeColumn(outcomes[complete[0]], complete[0], zones)
    is_ambiguous = (outcomes[False] != outcomes[True]) & is_filled
    if is_ambiguous.any():
        raise _cell_error(table, index, is_ambiguous, "could have the day or the month first")
    return TimeColumn(outcomes[False], None, zones)


def _cell_error(table: Table, index: int, is_faulty: Mask, problem: str) -> InputError:
    """Return the error that shows the first faulty cell."""
    row = int(is_faulty.argmax())
    return InputError(
        f"{table.source}, {table.describe_rows([row])}: {str(table.column(index)[row])[:40]!r} in "
        f"column {table.name_of(index)} {problem}. Give its layout, such as "
        "--time_format='%d/%m/%Y %H:%M', or pass --time_column=none."
    )


def _parse_each_way(
    column: pa.ChunkedArray, sample: list[str], time_format: str | None, zone_rewrites: _Rewrites
) -> dict[_DayFirst, Floats]:
    """Return the column's times under each order of day and month that may be right."""
    date_rewrites: dict[_DayFirst, _Rewrites] = {None: []}
    if time_format:
        layouts = [time_format]
    else:
        date_rewrites, layouts = _guess_layouts(sample)
    parsers = {
        order: partial(_parse_block, rewrites=zone_rewrites + rewrites, layouts=layouts)
        for order, rewrites in date_rewrites.items()
    }
    try:
        # An order that fails on the sample is not tried on every row, unless all of them fail.
        fitting = {
            order: parse
            for order, parse in parsers.items()
            if not np.isnan(parse(pa.chunked_array([sample]))).any()
        }
        return {
            order: convert_in_blocks(column, parse) for order, parse in (fitting or parsers).items()
        }
    except (ValueError, re.error) as error:
        raise InputError(f"time_format: {error}.") from None


def _guess_layouts(sample: list[str]) -> tuple[dict[_DayFirst, _Rewrites], list[str]]:
    """Return the rewrites for each possible order of day and month, and the layouts to try."""
    example = sample[0]
    rewrites: dict[_DayFirst, _Rewrites] = {None: []}
    layouts = _YEAR_FIRST_LAYOUTS
    if infer_cell_type(sample) == "clock":
        rewrites = {None: [(r"^(\d)", r"1970-01-01 \1")]}
    elif re.match(r"\d\d?[-/.]\d", example):
        rewrites = {order: _year_first_rewrites(day_first=order) for order in (False, True)}
    elif re.match(r"\d{4}[/.]\d", example):
        rewrites = {None: [(r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-")]}
    elif not re.match(r"\d{4}-?\d", example):  # the month has a name
        layouts = [guess_datetime_format(example) or "ISO8601", "ISO8601"]
    return rewrites, [*layouts, "mixed"]


def _year_first_rewrites(day_first: bool) -> _Rewrites:
    """Return the rewrites that turn a date such as 14/12/23 into 2023-12-14."""
    month_and_day = r"\2-\1" if day_first else r"\1-\2"
    return [
        (rf"^(\d\d?)[-/.](\d\d?)[-/.]({year})\b,?", rf"{century}\3-{month_and_day}")
        for year, century in _CENTURY_OF_YEAR.items()
    ]


def _clean_texts(block: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells as text, with null for a missing time or a zero date."""
    texts = as_values(block)
    return pc.if_else(pc.match_substring_regex(texts, _ZERO_DATE), None, texts)


def _parse_block(block: pa.ChunkedArray, rewrites: _Rewrites, layouts: list[str]) -> Floats:
    """Return each cell, rewritten and read in the first layout that fits it; NaN if none does."""
    texts = _clean_texts(block)
    for pattern, replacement in rewrites:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    times = np.full(len(texts), np.nan)
    is_unread = texts.is_valid().to_numpy()
    for layout in layouts:
        if layout == "mixed":  # it would swap a day and a month in digits to make them fit
            is_unread = is_unread & match_texts(texts, _HAS_MONTH_NAME)
        if is_unread.any():
            unread = texts.to_numpy()[is_unread]
            dates = pd.to_datetime(unread, format=layout, utc=True, errors="coerce")
            times[is_unread] = datetimes_to_seconds(dates.values)
            is_unread = is_unread & np.isnan(times)
    return times


def _find_zones(table: Table, index: int) -> Zones | None:
    """Return how the times say their zone. Stop if only some do: those cannot be put in order."""
    column = table.column(index)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return None
    has_clock = match_texts(column, _CLOCK) & ~match_texts(column, _ZERO_DATE)
    has_zone = match_texts(column, _ANY_ZONE) & has_clock
    if not has_zone.any():
        return "none" if has_clock.any() else None
    lacks_zone = has_clock & ~has_zone
    if lacks_zone.any():
        rarer_rows = min(lacks_zone, has_zone, key=np.sum)
        raise InputError(
            f"{table.source}, {table.describe_rows(rarer_rows)}: column {table.name_of(index)} "
            "has times with "
            "a zone and times without one, so their order is unknown. Write an offset such as "
            "+01:00 after every time, or after none."
        )
    return "utc" if match_texts(column, _UTC_ZONE)[has_zone].all() else "offsets"


def _zone_rewrites(table: Table, index: int) -> _Rewrites:
    """Return the rewrites that leave each time with one offset, and with no zone's name."""
    column = table.column(index)
    with_name = column.filter(match_texts(column, _NAMED_ZONE))
    zones = sorted(
        pc.struct_field(pc.extract_regex(with_name, _NAMED_ZONE), 0).unique().to_pylist()
    )
    unknown = [zone for zone in zones if zone not in _ZONE_HOURS]
    # A single zone orders the times correctly, whatever it means.
    if unknown and len(zones) > 1:
        raise InputError(
            f"{table.source}: column {table.name_of(index)} mixes the zones {preview(zones)}, and "
            f"{unknown[0]} is unknown or has several meanings. Write offsets such as +01:00, or "
            "pass --time_column=none."
        )
    # Go and Java add the zone's name after its offset.
    rewrites = [(r"([+-]\d\d:?\d\d)( [A-Z+-]\w{1,4}( m=\S+)?|\[\S+\])$", r"\1")]
    if zones:  # JavaScript writes GMT+0100 (CET)
        rewrites.append((r" ?(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?", r" \1"))
    for zone in zones:
        rewrites.append((rf"({_CLOCK}) ?{zone}\b", rf"\1 {_ZONE_HOURS.get(zone, 0):+03}00"))
    return rewrites
