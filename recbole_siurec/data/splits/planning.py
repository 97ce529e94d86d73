"""Choosing a log's `Timeline`, from `split_dates` and `horizon` or from the log itself."""

from contextlib import suppress

import numpy as np
import pandas as pd

from recbole_siurec.config.log_settings import SECONDS_PER_UNIT, parse_horizon
from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.splits.timeline import Timeline, just_after
from recbole_siurec.data.time_units import DAY, to_seconds
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise

_HORIZON_DAYS = (1, 2, 7, 14, 28, 56, 91, 182, 364)
_MIN_PERIODS = 4  # one of history, one to learn from, one to choose on and one to test on
_USUAL_PERIODS = 8  # so many should fit into the log, so that a ranker can learn from several
_TESTED_SHARE = 0.05  # of the events, which one period should hold
_ENOUGH_EVENTS = 50_000  # a period need not hold more
_MIN_EVENTS_PER_SPLIT = 10
_DIGITS_OF_YEAR = 4


def plan_timeline(times: Floats, calendar: bool, split_dates: str, horizon: str | None) -> Timeline:
    """Return where to cut a log. Stop if a split would be too small.

    Args:
        times: Each event's time.
        calendar: Whether the times are seconds since 1970.
        split_dates: "auto" for the last two periods, or the starts of valid and test with a comma.
        horizon: The length of a period, such as "7d". None chooses one.
    """
    if split_dates == "auto":
        return _plan_last_periods(times, calendar, horizon)
    return _plan_by_dates(times, calendar, split_dates, horizon)


def _plan_last_periods(times: Floats, calendar: bool, horizon: str | None) -> Timeline:
    """Return the timeline that tests on the last period, and validates on the one before."""
    period = _parse_period(horizon, calendar) if horizon else _choose_period(times, calendar)
    last = float(times.max())
    timeline = Timeline(calendar, period, just_after(last - 2 * period), just_after(last - period))
    duration = last - float(times.min())
    if duration < (_MIN_PERIODS - 0.5) * period:  # half a period of history will do
        raise InputError(
            f"The log is too short: it covers {timeline.format_duration(duration)}, "
            f"{_describe_range(timeline, times)}, and needs {_MIN_PERIODS} periods of "
            f"{timeline.format_duration(period)}. Give more history or a shorter --horizon, or "
            "split at random with --time_column=none."
        )
    for name, size in _count_events(timeline, times).items():
        if size < _MIN_EVENTS_PER_SPLIT:
            raise InputError(
                f"The log is too short or too thin: {name} would get {pluralise(size, 'event')}, "
                f"with periods of {timeline.format_duration(period)}, and needs "
                f"{_MIN_EVENTS_PER_SPLIT}. "
                f"The log runs {_describe_range(timeline, times)}. If that last date is a stray "
                "one, remove it; or else give more events, another --horizon, or --split_dates."
            )
    return timeline


def _plan_by_dates(
    times: Floats, calendar: bool, split_dates: str, horizon: str | None
) -> Timeline:
    """Return the timeline that the user's two dates give."""
    valid_from, test_from = (_parse_time(text, calendar) for text in split_dates.split(","))
    if valid_from >= test_from:
        raise InputError("split_dates: validation must begin before the test does.")
    period = _parse_period(horizon, calendar) if horizon else test_from - valid_from
    timeline = Timeline(calendar, period, valid_from, test_from)
    for name, size in _count_events(timeline, times).items():
        if not size:
            raise InputError(
                f"split_dates: no event is left for {name}. The log runs "
                f"{_describe_range(timeline, times)}."
            )
    return timeline


def _count_events(timeline: Timeline, times: Floats) -> dict[str, int]:
    """Return the size of each split, in the order in which a fault is best told."""
    n_train, n_valid, n_test = np.bincount(timeline.split_times(times), minlength=3)
    return {"test": n_test, "validation": n_valid, "training": n_train}


def _describe_range(timeline: Timeline, times: Floats) -> str:
    first = timeline.format_time(float(times.min()))
    last = timeline.format_time(float(times.max()))
    return f"from {first} to {last}"


def _parse_period(horizon: str, calendar: bool) -> float:
    """Return a horizon in the unit of the times. With a calendar, a bare number means days."""
    number, unit = parse_horizon(horizon)
    if calendar:
        return number * SECONDS_PER_UNIT[unit or "d"]
    if unit:
        raise InputError(
            f"horizon: the log's times are plain numbers, not dates, so {horizon} means nothing in "
            "them. Give a number without a unit, or the dates' layout with --time_format."
        )
    return number


def _choose_period(times: Floats, calendar: bool) -> float:
    """Return a round length that holds enough events to test on, and fits often into the log."""
    last = times.max()
    # Valid and test together should hold twice the tested share.
    wanted = (last - np.quantile(times, 1 - 2 * _TESTED_SHARE)) / 2
    if calendar:
        lengths = DAY * np.array(_HORIZON_DAYS, float)
        enough = last - np.quantile(times, max(0, 1 - _ENOUGH_EVENTS / len(times)))
        wanted = max(7 * DAY, min(wanted, enough))  # a week has each weekday, and suits a busy shop
    else:
        # 1, 2, 5, 10, 20 and so on, from the finest step of the times, give or take a rounding.
        lengths = np.outer(10.0 ** np.arange(-6, 19), (1, 2, 5)).ravel()
        lengths = lengths[lengths >= np.diff(np.unique(times)).min() * 0.999]
    n_fitting = np.searchsorted(lengths, np.ptp(times) / _USUAL_PERIODS, "right")
    lengths = lengths[: max(1, n_fitting)]
    distances = np.abs(np.log(lengths / max(wanted, lengths[0])))
    return float(lengths[distances.argmin()])


def _parse_time(text: str, calendar: bool) -> float:
    """Return one of `split_dates` in the unit of the times."""
    with suppress(ValueError):
        if not calendar:
            return float(text)
        if text.isdigit() and len(text) > _DIGITS_OF_YEAR:
            seconds, unit = to_seconds(np.array([int(text)]))
            if unit:
                return float(seconds[0])
        return pd.to_datetime(text, format="ISO8601", utc=True).timestamp()
    expected = "a date such as 2024-03-01" if calendar else "a number, as the log's times are"
    raise InputError(f"split_dates: {text!r} is not {expected}.")
