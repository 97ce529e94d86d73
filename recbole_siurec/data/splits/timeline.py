"""A log's calendar: the unit of its times, and the periods that a split by date cuts it into."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.config.log_settings import SECONDS, parse_horizon
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise

DAY = SECONDS["d"]
Times = NDArray[np.float64]
_HORIZONS = (1, 2, 7, 14, 28, 56, 91, 182, 364)  # in days
_FEWEST_PERIODS = 4  # one of history, one to learn from, one to choose on and one to test on
_USUAL_PERIODS = 8
_TESTED_SHARE = 0.05
_ENOUGH_EVENTS = 50_000
_FEWEST_EVENTS = 10
_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
SERIAL_OF_1970 = 25_569


def in_seconds(times: NDArray[Any]) -> tuple[Times, str | None]:
    """Seconds since 1970, and what the numbers were; or as they are, if they are no dates."""
    if (is_missing := np.isnan(times)).any():
        seconds, unit = np.full(len(times), np.nan), None
        if not is_missing.all():
            seconds[~is_missing], unit = in_seconds(times[~is_missing])
        return seconds, unit
    middle = float(np.median(times))
    if layout := _DIGITS.get(len(str(int(middle)))):
        with suppress(ValueError):
            codes, distinct = pd.factorize(times)
            dates = pd.to_datetime(distinct.astype(np.int64).astype(str), format=layout)
            if 1900 <= np.median(dates.year[codes]) <= 2100:
                return dates.to_numpy("datetime64[s]").astype(float)[codes], "dates in digits"
    if ((times > 25_000) & (times < 60_000)).mean() > 0.95:
        return (times - SERIAL_OF_1970) * float(DAY), "a spreadsheet's days"
    for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
        if 1e8 <= middle / 1000**power < 5e9:
            return times / 1000**power, unit
    return times.astype(np.float64), None


def after(time: float) -> float:
    return float(np.nextafter(time, math.inf))


@dataclass(frozen=True)
class Timeline:
    calendar: bool  # whether times are seconds since 1970
    period: float
    valid_from: float
    test_from: float
    best_window: float | None = None  # chosen on validation, when the events are split

    @property
    def window(self) -> float:
        """How far back the recent best sellers are counted. An older run did not choose it."""
        if self.best_window:
            return self.best_window
        return 7.0 * DAY if self.calendar and DAY < self.period <= 28 * DAY else self.period

    def parts_of(self, times: NDArray[Any]) -> NDArray[np.int64]:
        return np.searchsorted([self.valid_from, self.test_from], times, side="right")

    def moment(self, time: float) -> str:
        if not self.calendar:
            return f"{time:.10g}"
        text = str(np.datetime64(int(time), "s")).replace("T", " ")
        return text[: 10 if self.period > DAY else 16]

    def length(self, span: float) -> str:
        if not self.calendar:
            return f"{span:.6g}"
        unit, noun = (DAY, "day") if span >= DAY else (3600, "hour")
        if span < 3600:
            unit, noun = 60, "minute"
        return f"{round(span / unit, 1):,g} {noun}{'' if span == unit else 's'}"

    def describe(self, times: Times) -> str:
        starts = (times[times >= start].min() for start in (self.valid_from, self.test_from))
        return "Split by date: validation from {}, test from {}, to {}.".format(
            *map(self.moment, (*starts, times.max()))
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "calendar": self.calendar,
            "period": self.period,
            "valid_from": self.valid_from,
            "test_from": self.test_from,
            "best_window": self.best_window,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Timeline":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            calendar=stored["calendar"],
            period=stored["period"],
            valid_from=stored["valid_from"],
            test_from=stored["test_from"],
            best_window=stored.get("best_window"),
        )


def plan_timeline(times: Times, calendar: bool, split_dates: str, horizon: str | None) -> Timeline:
    first, last = float(times.min()), float(times.max())
    if split_dates == "auto":
        period = _period(horizon, calendar) if horizon else _usual_period(times, calendar)
        timeline = Timeline(calendar, period, after(last - 2 * period), after(last - period))
    else:
        valid_from, test_from = (_time(text, calendar) for text in split_dates.split(","))
        if valid_from >= test_from:
            raise InputError("split_dates: validation must begin before the test does.")
        period = _period(horizon, calendar) if horizon else test_from - valid_from
        timeline = Timeline(calendar, period, valid_from, test_from)
    covered = f"from {timeline.moment(first)} to {timeline.moment(last)}"
    if split_dates == "auto" and last - first < (_FEWEST_PERIODS - 0.5) * period:
        raise InputError(
            f"The log is too short: it covers {timeline.length(last - first)}, {covered}, and "
            f"needs {_FEWEST_PERIODS} periods of {timeline.length(period)}. Give more history or a "
            "shorter --horizon, or split at random with --time_column=none."
        )
    sizes = np.bincount(timeline.parts_of(times), minlength=3)
    for name, size in reversed(list(zip(("training", "validation", "test"), sizes, strict=True))):
        if split_dates != "auto" and not size:
            raise InputError(f"split_dates: no event is left for {name}. The log runs {covered}.")
        if split_dates == "auto" and size < _FEWEST_EVENTS:
            raise InputError(
                f"The log is too short or too thin: {name} would get {pluralise(size, 'event')}, "
                f"with periods of {timeline.length(period)}, and needs {_FEWEST_EVENTS}. The log "
                f"runs {covered}. If that last date is a stray one, remove it; or else give more "
                "events, another --horizon, or --split_dates."
            )
    return timeline


def _period(horizon: str, calendar: bool) -> float:
    number, unit = parse_horizon(horizon)
    if unit and not calendar:
        raise InputError(
            f"horizon: the log's times are plain numbers, not dates, so {horizon} means nothing in "
            "them. Give a number without a unit, or the dates' layout with --time_format."
        )
    return number * (SECONDS[unit or "d"] if calendar else 1)


def _usual_period(times: Times, calendar: bool) -> float:
    """Long enough for a twentieth of the events, and short enough to leave several lessons."""
    last, span = times.max(), np.ptp(times)
    wanted = (last - np.quantile(times, 1 - 2 * _TESTED_SHARE)) / 2
    if calendar:
        lengths = DAY * np.array(_HORIZONS, float)
        enough = last - np.quantile(times, max(0, 1 - _ENOUGH_EVENTS / len(times)))
        wanted = max(7 * DAY, min(wanted, enough))  # a week has each weekday, and suits a busy shop
    else:
        lengths = np.outer(10.0 ** np.arange(-6, 19), (1, 2, 5)).ravel()
        lengths = lengths[lengths >= np.diff(np.unique(times)).min() * 0.999]
    lengths = lengths[: max(1, np.searchsorted(lengths, span / _USUAL_PERIODS, "right"))]
    return float(lengths[np.abs(np.log(lengths / max(wanted, lengths[0]))).argmin()])


def _time(text: str, calendar: bool) -> float:
    with suppress(ValueError):
        if not calendar:
            return float(text)
        if text.isdigit() and len(text) > 4 and (read := in_seconds(np.array([int(text)])))[1]:
            return float(read[0][0])
        return pd.to_datetime(text, format="ISO8601", utc=True).timestamp()
    wanted = "a date such as 2024-03-01" if calendar else "a number, as the log's times are"
    raise InputError(f"split_dates: {text!r} is not {wanted}.")
