"""The time of each row, as a number that orders the rows."""

import re
import warnings
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from recbole_siurec.data.splits.timeline import DAY, SERIAL_OF_1970, in_seconds
from recbole_siurec.errors import InputError
from recbole_siurec.io.cell_types import is_serial_day, kind_of_values
from recbole_siurec.io.column_names import split_type
from recbole_siurec.io.columns import Table, as_values
from recbole_siurec.io.report import Report
from recbole_siurec.io.values import in_blocks, read_numbers
from recbole_siurec.wording import preview

Zones = Literal["none", "utc", "offsets"]
_LARGEST_EXACT_FLOAT = 2**53
_SMALLEST_EPOCH = 1e8  # in 1973
_YEAR_1901 = -69 * 365.25 * DAY
_ZERO_DATE = r"^(0000[-/.]00|00[-/.]00[-/.]00|0001-01-01|0?1[/.]0?1[/.]0001|9999-12-31|0$)"
_NUMBER = re.compile(r"(?!\d+\.\d\d?\.\d)[-+]?[\d.,' \xa0\u202f]+([eE][-+]?\d+)?")
_LAYOUTS = [
    "ISO8601",
    *(
        f"%Y-%m-%d %I:%M{seconds}{gap}%p{zone}"
        for zone in ("", " %z")
        for gap in (" ", "")
        for seconds in ("", ":%S")
    ),
]
_CLOCK = r":\d\d[\d.]*(?: ?[AaPp][Mm])?"
_ZONE_NAME = rf"{_CLOCK} ?(?P<zone>[A-Z]{{3,5}})\b"
# The zones of RFC 5322, and Europe's. Others, such as IST and BST, have several meanings.
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_ZONE_HOURS |= {"PST": -8, "PDT": -7}
_ADVICE = "Give its layout, such as --time_format='%d/%m/%Y %H:%M', or pass --time_column=none."


class Times(NamedTuple):
    """A column of times, and how it was written."""

    values: NDArray[Any]  # dates are seconds since 1970, and a missing time is NaN
    day_first: bool | None = None  # if they are written like 01/02/2024
    zones: Zones | None = None  # if they are text with a clock


def read_times(
    table: Table, time_format: str | None, report: Report, day_first: bool | None = None
) -> Times:
    """Read the table's time column, joined with its clock if it has one.

    `day_first` decides for dates that can be read both ways. Whole numbers too large for a float,
    such as nanoseconds, stay integers if none is missing.
    """
    place, clock = table.roles["time"], table.roles.get("clock")
    column = table.column(place)
    sample = _sample(table, place)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = Times(_seconds(column.to_numpy()))
    elif clock is not None and is_serial_day(sample):
        times = Times((read_numbers(table, place, "--time_column") - SERIAL_OF_1970) * DAY)
    elif sample and (time_format or clock is not None or not _mostly_numbers(sample)):
        times = _dates(table, place, time_format, day_first)
    else:
        return Times(_numbers(table, place, report))
    seconds = times.values
    # 1 January 1970 and the days around 1900 are what databases and spreadsheets make of a zero.
    is_zero = (np.abs(seconds) < DAY) | (seconds < _YEAR_1901)
    if is_zero.any() and (seconds > _SMALLEST_EPOCH).any():
        seconds[is_zero] = np.nan
    if clock is not None and _sample(table, clock):
        seconds += np.nan_to_num(_dates(table, clock, None, None).values)
    return times


def _sample(table: Table, place: int) -> list[str]:
    return [text for text in table.sample(place) if text and not re.match(_ZERO_DATE, text)]


def _texts(block: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells as text, with null for a missing time or a zero date."""
    texts = as_values(block)
    return pc.if_else(pc.match_substring_regex(texts, _ZERO_DATE), None, texts)


def _mostly_numbers(texts: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(text)) for text in texts) >= len(texts)


def _numbers(table: Table, place: int, report: Report) -> NDArray[Any]:
    numbers = read_numbers(table, place, "--time_column")
    is_zero = (numbers == 0) | (numbers == -1)
    if is_zero.any() and not split_type(table.names[place])[1]:
        others = numbers[~is_zero & np.isfinite(numbers)]
        if len(others) and in_seconds(others)[1]:
            numbers[is_zero] = np.nan
    if _mixes_units(numbers):
        return _in_one_unit(table, place, numbers, report)
    if (numbers > _LARGEST_EXACT_FLOAT).any() and not np.isnan(numbers).any():
        with suppress(pa.ArrowException):
            return as_values(table.column(place)).cast(pa.int64()).to_numpy()
    return numbers


def _mixes_units(numbers: NDArray[np.float64]) -> bool:
    """Seconds beside milliseconds, or beside 20231214, leave a whole power of ten empty."""
    counts = np.histogram(numbers, 10.0 ** np.arange(4, 21))[0]
    powers = np.flatnonzero(counts) + 4
    return bool(len(powers) and powers[-1] >= 9 and (np.diff(powers) > 1).any())


def _in_one_unit(
    table: Table, place: int, numbers: NDArray[np.float64], report: Report
) -> NDArray[np.float64]:
    """Return seconds since 1970. The numbers of each size are read in the unit that fits them."""
    sizes = np.floor(np.log10(np.nan_to_num(numbers).clip(1)))
    seconds = np.full(len(numbers), np.nan)
    units = []
    for size in np.unique(sizes[~np.isnan(numbers)]):
        rows = (sizes == size) & ~np.isnan(numbers)
        seconds[rows], unit = in_seconds(numbers[rows])
        if not unit:
            raise InputError(
                f"{table.source}, {table.at(rows)}: column {table.name_of(place)} mixes units, and "
                f"{numbers[rows][0]:.0f} is no date in seconds, milliseconds or digits. Write all "
                "times in one unit, or pass --time_column=none."
            )
        units.append(unit)
    report.decisions.append(
        f"{table.label}: {table.name_of(place)} mixes {' and '.join(dict.fromkeys(units))}, which "
        "are brought to one unit"
    )
    return seconds


def _seconds(dates: NDArray[np.datetime64]) -> NDArray[np.float64]:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _parsed(
    block: pa.ChunkedArray, rewrites: list[tuple[str, str]], layouts: list[str]
) -> NDArray[np.float64]:
    """Each text, rewritten, in the first layout that fits it."""
    texts = _texts(block)
    for pattern, replacement in rewrites:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    times, left = np.full(len(texts), np.nan), texts.is_valid().to_numpy()
    for layout in layouts:
        if layout == "mixed":  # it would swap a day and a month in digits to make them fit
            left = left & _matching(texts, "(?i)[a-z]{3}.*:|[a-z]{3}.*\\d\\d$")
        if left.any():
            dates = pd.to_datetime(texts.to_numpy()[left], format=layout, utc=True, errors="coerce")
            times[left] = _seconds(dates.values)
            left = left & np.isnan(times)
    return times


def _matching(texts: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy()


def _year_first(order: str) -> list[tuple[str, str]]:
    """How 14/12/23 becomes 2023-12-14, with its month and day in this order."""
    years = {r"\d{4}": "", r"69|[7-9]\d": "19", r"\d\d": "20"}
    return [
        (rf"^(\d\d?)[-/.](\d\d?)[-/.]({year})\b,?", rf"{century}\3-{order}")
        for year, century in years.items()
    ]


def _zones_of(table: Table, place: int) -> Zones | None:
    """Return how the times say their zone. Times with one cannot be ordered among times without."""
    column = table.column(place)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return None
    has_clock = _matching(column, _CLOCK) & ~_matching(column, _ZERO_DATE)
    zoned = _matching(column, rf"{_CLOCK} ?(Z\b|[+-]\d\d|[A-Z]{{3,5}}\b)") & has_clock
    if not zoned.any():
        return "none" if has_clock.any() else None
    if (unzoned := has_clock & ~zoned).any():
        rare = min(unzoned, zoned, key=np.sum)
        raise InputError(
            f"{table.source}, {table.at(rare)}: column {table.name_of(place)} has times with a "
            "zone and times without one, so their order is unknown. Write an offset such as "
            "+01:00 after every time, or after none."
        )
    in_utc = _matching(column, rf"{_CLOCK} ?(Z\b|[+-]00(:?00)?($| )|(UTC|GMT)($| ))")
    return "utc" if in_utc[zoned].all() else "offsets"


def _zones_as_offsets(table: Table, place: int) -> list[tuple[str, str]]:
    """Return the rewrites that leave each time with one offset, and with no zone's name."""
    column = table.column(place)
    named = column.filter(_matching(column, _ZONE_NAME))
    zones = sorted(pc.struct_field(pc.extract_regex(named, _ZONE_NAME), 0).unique().to_pylist())
    if len(zones) > 1 and (unknown := [zone for zone in zones if zone not in _ZONE_HOURS]):
        raise InputError(
            f"{table.source}: column {table.name_of(place)} mixes the zones {preview(zones)}, and "
            f"{unknown[0]} is unknown or has several meanings. Write offsets such as +01:00, or "
            "pass --time_column=none."
        )
    offsets = [
        (rf"({_CLOCK}) ?{zone}\b", rf"\1 {_ZONE_HOURS.get(zone, 0):+03}00") for zone in zones
    ]
    # Go and Java add the zone's name after its offset.
    rewrites = [(r"([+-]\d\d:?\d\d)( [A-Z+-]\w{1,4}( m=\S+)?|\[\S+\])$", r"\1")]
    if zones:
        rewrites += [(r" ?(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?", r" \1"), *offsets]
    return rewrites


def _dates(table: Table, place: int, time_format: str | None, day_first: bool | None) -> Times:
    sample = _sample(table, place)
    column, example = table.column(place), sample[0]
    filled = in_blocks(column, lambda block: _texts(block).is_valid().to_numpy()) > 0
    written_zones = None if time_format else _zones_of(table, place)
    zones = _zones_as_offsets(table, place) if written_zones in ("utc", "offsets") else []
    layouts = _LAYOUTS
    rewrites: dict[bool | None, list[tuple[str, str]]] = {None: zones}  # by whether day is first
    with warnings.catch_warnings(action="ignore"):
        if time_format:
            layouts = [time_format]
        elif kind_of_values(sample) == "clock":
            rewrites = {None: [*zones, (r"^(\d)", r"1970-01-01 \1")]}
        elif re.match(r"\d\d?[-/.]\d", example):
            rewrites = {False: zones + _year_first(r"\1-\2"), True: zones + _year_first(r"\2-\1")}
        elif re.match(r"\d{4}[/.]\d", example):
            rewrites = {None: [*zones, (r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-")]}
        elif not re.match(r"\d{4}-?\d", example):  # the month has a name
            layouts = [guess_datetime_format(example) or "ISO8601", "ISO8601"]
        layouts = layouts if time_format else [*layouts, "mixed"]
        readers = {
            order: partial(_parsed, rewrites=each, layouts=layouts)
            for order, each in rewrites.items()
        }
        try:
            # An order of day and month that fails on the sample is not tried on every row.
            fitting = {
                order: read
                for order, read in readers.items()
                if not np.isnan(read(pa.chunked_array([sample]))).any()
            }
            readings = {x: in_blocks(column, read) for x, read in (fitting or readers).items()}
        except (ValueError, re.error) as error:
            raise InputError(f"time_format: {error}.") from None
    complete = {x: times for x, times in readings.items() if not np.isnan(times[filled]).any()}
    if len(complete) == 1 or day_first in complete:
        order = day_first if day_first in complete else next(iter(complete))
        return Times(complete[order], order, written_zones)
    if not complete:
        unread = min((np.isnan(times) & filled for times in readings.values()), key=np.sum)
        row, problem = int(unread.argmax()), "is not a time"
    elif (unlike := (complete[False] != complete[True]) & filled).any():
        row, problem = int(unlike.argmax()), "could have the day or the month first"
    else:
        return Times(complete[False], None, written_zones)
    raise InputError(
        f"{table.source}, {table.at([row])}: {str(column[row])[:40]!r} in column "
        f"{table.name_of(place)} {problem}. {_ADVICE}"
    )
