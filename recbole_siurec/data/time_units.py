"""Telling the unit of times that are written as numbers."""

import numpy as np
import pandas as pd

from recbole_siurec.config.log_settings import SECONDS_PER_UNIT
from recbole_siurec.data.array_types import Floats, Numbers

MINUTE = 60
HOUR = 3600
DAY = SECONDS_PER_UNIT["d"]
MIN_UNIX_TIME = 1e8  # in 1973; smaller numbers are rather counts or durations
SPREADSHEET_DAYS = "a spreadsheet's days"
_MAX_UNIX_TIME = 5e9  # in 2128
UNIX_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_LAYOUT_BY_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_FIRST_YEAR = 1900
_LAST_YEAR = 2100
_SPREADSHEET_1970 = 25_569  # the number of 1 January 1970 in a spreadsheet
_FIRST_SPREADSHEET_DAY = 25_000  # in 1968
_LAST_SPREADSHEET_DAY = 60_000  # in 2064
_MIN_SPREADSHEET_SHARE = 0.95


def to_seconds(times: Numbers) -> tuple[Floats, str | None]:
    """Convert `times`, in which NaN is a missing one, from whatever unit they are in.

    Returns:
        Seconds since 1970, and the unit in words. Numbers that are no dates come back as they are,
        with None for the unit.
    """
    is_missing = np.isnan(times)
    if not is_missing.any():
        return _convert(times)
    seconds = np.full(len(times), np.nan)
    unit = None
    if not is_missing.all():
        seconds[~is_missing], unit = _convert(times[~is_missing])
    return seconds, unit


def from_spreadsheet_days(days: Numbers) -> Floats:
    """Return seconds since 1970, for `days` as a spreadsheet counts them."""
    return (days - _SPREADSHEET_1970) * float(DAY)


def _convert(times: Numbers) -> tuple[Floats, str | None]:
    """Return what `to_seconds` does, for times of which none is missing."""
    median = float(np.median(times))
    layout = _LAYOUT_BY_DIGITS.get(len(str(int(median))))
    if layout and (seconds := _from_digits(times, layout)) is not None:
        return seconds, "dates in digits"
    could_be_day = (times > _FIRST_SPREADSHEET_DAY) & (times < _LAST_SPREADSHEET_DAY)
    if could_be_day.mean() > _MIN_SPREADSHEET_SHARE:
        return from_spreadsheet_days(times), SPREADSHEET_DAYS
    for power, unit in enumerate(UNIX_UNITS):
        per_second = 1000**power
        if MIN_UNIX_TIME <= median / per_second < _MAX_UNIX_TIME:
            return times / per_second, unit
    return times.astype(np.float64), None


def _from_digits(times: Numbers, layout: str) -> Floats | None:
    """Return seconds for numbers such as 20231214, or None if they do not fit the layout."""
    codes, distinct = pd.factorize(times)
    try:
        dates = pd.to_datetime(distinct.astype(np.int64).astype(str), format=layout)
    except ValueError:
        return None
    if not _FIRST_YEAR <= np.median(dates.year[codes]) <= _LAST_YEAR:
        return None
    return dates.to_numpy("datetime64[s]").astype(float)[codes]
