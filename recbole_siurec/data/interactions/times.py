"""The time of each row, as a number that orders the rows."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from recbole_siurec.data.array_types import Floats, Numbers
from recbole_siurec.data.interactions.dates import (
    TimeColumn,
    datetimes_to_seconds,
    parse_dates,
    sample_times,
)
from recbole_siurec.data.time_units import DAY, MIN_UNIX_TIME, from_spreadsheet_days, to_seconds
from recbole_siurec.errors import InputError
from recbole_siurec.io.arrow_types import as_values
from recbole_siurec.io.cell_types import are_serial_days
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.values import read_numbers
from recbole_siurec.io.vocabulary import split_type

_MAX_EXACT_FLOAT = 2**53
_YEAR_1901 = -69 * 365.25 * DAY
_POWERS_OF_TEN = np.arange(4, 21)  # from a spreadsheet's days to nanoseconds
_POWER_OF_UNIX_SECONDS = 9
# A number as any country writes it, but not a date such as 14.12.2023.
_NUMBER = re.compile(r"(?!\d+\.\d\d?\.\d)[-+]?[\d.,' \xa0\u202f]+([eE][-+]?\d+)?")


def read_times(
    table: Table, time_format: str | None, report: ReadReport, day_first: bool | None = None
) -> TimeColumn:
    """Read a table's time column, joined with its clock if it has one.

    Dates become seconds since 1970. Numbers keep their unit, unless they mix several.

    Args:
        table: A table with the role "time", and perhaps "clock".
        time_format: The dates' layout as for `strptime`, or None to work it out.
        report: Is told of mixed units.
        day_first: Decides for dates that can be read both ways.
    """
    index = table.roles["time"]
    clock_index = table.roles.get("clock")
    has_clock = clock_index is not None
    column = table.column(index)
    sample = sample_times(table, index)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = TimeColumn(datetimes_to_seconds(column.to_numpy()))
    elif has_clock and are_serial_days(sample):
        times = TimeColumn(from_spreadsheet_days(read_numbers(table, index, "--time_column")))
    elif sample and (time_format or has_clock or not _are_mostly_numbers(sample)):
        times = parse_dates(table, index, time_format, day_first)
    else:
        return TimeColumn(_read_numeric_times(table, index, report))

    seconds = times.values  # changed in place, since the column may be long
    # 1 January 1970 and the days around 1900 are what databases and spreadsheets make of a zero.
    is_zero = (np.abs(seconds) < DAY) | (seconds < _YEAR_1901)
    if is_zero.any() and (seconds > MIN_UNIX_TIME).any():
        seconds[is_zero] = np.nan
    if clock_index is not None and sample_times(table, clock_index):
        seconds += np.nan_to_num(parse_dates(table, clock_index).values)
    return times


def _are_mostly_numbers(texts: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(text)) for text in texts) >= len(texts)


def _read_numeric_times(table: Table, index: int, report: ReadReport) -> Numbers:
    """Return times that are written as numbers. Among dates, 0 and -1 are missing ones.

    Whole numbers too large for a float, such as nanoseconds, stay integers if none is missing.
    """
    numbers = read_numbers(table, index, "--time_column")
    is_zero = (numbers == 0) | (numbers == -1)
    is_typed = split_type(table.names[index])[1]
    if is_zero.any() and not is_typed:
        others = numbers[~is_zero & np.isfinite(numbers)]
        if len(others) and to_seconds(others)[1]:
            numbers[is_zero] = np.nan
    if _mixes_units(numbers):
        return _unify_units(table, index, numbers, report)
    if (numbers > _MAX_EXACT_FLOAT).any() and not np.isnan(numbers).any():
        with suppress(pa.ArrowException):
            return as_values(table.column(index)).cast(pa.int64()).to_numpy()
    return numbers


def _mixes_units(numbers: Floats) -> bool:
    """Return whether the times skip a whole power of ten, as seconds beside milliseconds do."""
    counts = np.histogram(numbers, 10.0**_POWERS_OF_TEN)[0]
    used_powers = _POWERS_OF_TEN[np.flatnonzero(counts)]
    has_unix_times = (used_powers >= _POWER_OF_UNIX_SECONDS).any()
    return bool(has_unix_times and (np.diff(used_powers) > 1).any())


def _unify_units(table: Table, index: int, numbers: Floats, report: ReadReport) -> Floats:
    """Return seconds since 1970. The numbers of each size are read in the unit that fits them."""
    name = table.name_of(index)
    is_filled = ~np.isnan(numbers)
    powers = np.floor(np.log10(np.nan_to_num(numbers).clip(1)))
    seconds = np.full(len(numbers), np.nan)
    units = []
    for power in np.unique(powers[is_filled]):
        rows = (powers == power) & is_filled
        seconds[rows], unit = to_seconds(numbers[rows])
        if not unit:
            raise InputError(
                f"{table.source}, {table.describe_rows(rows)}: column {name} mixes units, and "
                f"{numbers[rows][0]:.0f} is no date in seconds, milliseconds or digits. Write all "
                "times in one unit, or pass --time_column=none."
            )
        units.append(unit)
    report.decisions.append(
        f"{table.label}: {name} mixes {' and '.join(dict.fromkeys(units))}, which are brought to "
        "one unit"
    )
    return seconds
