"""The time of each row, as a number that orders the rows."""

import re
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from recbole_siurec.data.columns import Table, as_values
from recbole_siurec.data.kinds import is_serial_day, kind_of_values
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.timeline import SERIAL_OF_1970
from recbole_siurec.data.values import in_blocks, read_numbers
from recbole_siurec.errors import InputError

_LARGEST_EXACT_FLOAT = 2**53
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


def read_times(table: Table, time_format: str | None, report: Report) -> NDArray[Any]:
    """Times as numbers (dates as seconds since 1970), with NaN for a blank cell.

    Whole numbers too large for a float, such as nanoseconds, stay integers.
    """
    place, clock = table.roles["time"], table.roles.get("clock")
    column = table.column(place)
    sample = list(filter(None, table.sample(place)))
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = _seconds(column.to_numpy())
    elif clock is not None and is_serial_day(sample):
        times = (read_numbers(table, place, "--time_column") - SERIAL_OF_1970) * 86_400
    elif sample and (time_format or clock is not None or not _mostly_numbers(sample)):
        times = _dates(table, place, sample, time_format, report)
    else:
        return _numbers(table, place, report)
    if clock is not None:
        times += np.nan_to_num(_dates(table, clock, table.sample(clock), None, report))
    return times


def _mostly_numbers(texts: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(text)) for text in texts) >= len(texts)


def _numbers(table: Table, place: int, report: Report) -> NDArray[Any]:
    numbers = read_numbers(table, place, "--time_column")
    _warn_of_mixed_units(table, place, numbers, report)
    if (numbers > _LARGEST_EXACT_FLOAT).any():
        try:
            whole = as_values(table.column(place)).cast(pa.int64())
        except pa.ArrowException:
            return numbers
        return whole.fill_null(pc.min(whole)).to_numpy()
    return numbers


def _warn_of_mixed_units(table: Table, place: int, numbers: NDArray[Any], report: Report) -> None:
    """Seconds beside milliseconds, or beside 20231214, leave a whole power of ten empty."""
    counts = np.histogram(numbers, 10.0 ** np.arange(4, 21))[0]
    powers = np.flatnonzero(counts) + 4
    if len(powers) and powers[-1] >= 9 and (gaps := np.diff(powers) > 1).any():
        large = numbers >= 10.0 ** powers[1:][gaps][-1]
        rare = min(large, ~large & (numbers >= 1e4), key=np.sum)
        report.warnings.append(
            f"{table.label}: column {table.name_of(place)} mixes units, such as seconds and "
            f"milliseconds, which spoils the order: {counted(rare.sum(), 'time')} of another size "
            f"({table.at(rare)})."
        )


def _seconds(dates: NDArray[np.datetime64]) -> NDArray[np.float64]:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _parsed(
    block: pa.ChunkedArray, rewrites: list[tuple[str, str]], layouts: list[str]
) -> NDArray[np.float64]:
    """Each text, rewritten, in the first layout that fits it."""
    texts = as_values(block)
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


def _zones_as_offsets(table: Table, place: int, report: Report) -> list[tuple[str, str]]:
    column, name = table.column(place), table.name_of(place)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return []
    zoned = _matching(column, rf"{_CLOCK} ?(Z\b|[+-]\d\d|[A-Z]{{3,5}}\b)")
    if not zoned.any():
        return []
    if (unzoned := _matching(column, _CLOCK) & ~zoned).any():
        report.warnings.append(
            f"{table.label}: column {name} has times with a zone and without one, which may spoil "
            f"the order. Those without are taken as UTC ({table.at(unzoned)})."
        )
    named = column.filter(_matching(column, _ZONE_NAME))
    zones = sorted(pc.struct_field(pc.extract_regex(named, _ZONE_NAME), 0).unique().to_pylist())
    if len(zones) > 1 and (unknown := [zone for zone in zones if zone not in _ZONE_HOURS]):
        raise InputError(
            f"{table.source}: column {name} mixes the zones {some(zones)}, and {unknown[0]} is "
            "unknown or has several meanings. Write offsets such as +01:00, or pass "
            "--time_column=none."
        )
    offsets = [
        (rf"({_CLOCK}) ?{zone}\b", rf"\1 {_ZONE_HOURS.get(zone, 0):+03}00") for zone in zones
    ]
    return [(r" ?(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?", r" \1"), *offsets] if zones else []


def _dates(
    table: Table, place: int, sample: list[str], time_format: str | None, report: Report
) -> NDArray[np.float64]:
    sample = list(filter(None, sample))
    column, example = table.column(place), sample[0]
    filled = in_blocks(column, lambda block: as_values(block).is_valid().to_numpy()) > 0
    zones = [] if time_format else _zones_as_offsets(table, place, report)
    layouts, rewrites = _LAYOUTS, [zones]
    with warnings.catch_warnings(action="ignore"):
        if time_format:
            layouts = [time_format]
        elif kind_of_values(sample) == "clock":
            rewrites = [[*zones, (r"^(\d)", r"1970-01-01 \1")]]
        elif re.match(r"\d\d?[-/.]\d", example):
            rewrites = [zones + _year_first(order) for order in (r"\1-\2", r"\2-\1")]
        elif re.match(r"\d{4}[/.]\d", example):
            rewrites = [[*zones, (r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-")]]
        elif not re.match(r"\d{4}-?\d", example):  # the month has a name
            layouts = [guess_datetime_format(example) or "ISO8601", "ISO8601"]
        layouts = layouts if time_format else [*layouts, "mixed"]
        readers = [partial(_parsed, rewrites=each, layouts=layouts) for each in rewrites]
        try:
            # An order of day and month that fails on the sample is not tried on every row.
            fitting = [
                read for read in readers if not np.isnan(read(pa.chunked_array([sample]))).any()
            ]
            readings = [in_blocks(column, read) for read in fitting or readers]
        except (ValueError, re.error) as error:
            raise InputError(f"time_format: {error}.") from None
    complete = [times for times in readings if not np.isnan(times[filled]).any()]
    if not complete:
        unread = min((np.isnan(times) & filled for times in readings), key=np.sum)
        row, problem = int(unread.argmax()), "is not a time"
    elif (unlike := (complete[0] != complete[-1]) & filled).any():
        row, problem = int(unlike.argmax()), "could have the day or the month first"
    else:
        return complete[0]
    raise InputError(
        f"{table.source}, {table.at([row])}: {str(column[row])[:40]!r} in column "
        f"{table.name_of(place)} {problem}. {_ADVICE}"
    )
