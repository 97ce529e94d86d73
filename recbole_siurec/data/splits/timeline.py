"""The periods that a split by date cuts a log into, and its times in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recbole_siurec.data.array_types import Floats, Integers, Numbers
from recbole_siurec.data.time_units import DAY, HOUR, MINUTE

# Lists are chosen on validation and on the periods just before it, so many in all. Which of two
# lists wins a single period is largely a matter of what happened to be launched in it.
N_JUDGED_PERIODS = 4


def just_after(time: float) -> float:
    """Return the smallest float above a `time`, to begin a period that just leaves it out."""
    return float(np.nextafter(time, math.inf))


@dataclass(frozen=True)
class Timeline:
    """Where a log is cut into train, valid and test. All values are in the unit of its times.

    Attributes:
        calendar: Whether the times are seconds since 1970, and not plain numbers.
        period: The horizon: how far ahead a list is meant to look.
        valid_from: The first time that belongs to valid.
        test_from: The first time that belongs to test.
        best_window: The window for recent best sellers that did best up to valid. None until
            the events are split, and in a run that stored none.
    """

    calendar: bool
    period: float
    valid_from: float
    test_from: float
    best_window: float | None = None

    @property
    def window(self) -> float:
        """How far back the recent best sellers are counted: `best_window`, or else a default."""
        if self.best_window:
            return self.best_window
        if self.calendar and DAY < self.period <= 28 * DAY:
            return 7.0 * DAY
        return self.period

    def split_times(self, times: Numbers) -> Integers:
        """Return the split of each of the `times`: 0 for train, 1 for valid and 2 for test."""
        return np.searchsorted([self.valid_from, self.test_from], times, side="right")

    def format_time(self, time: float) -> str:
        """Return a `time` in words. It has hours and minutes only if periods are a day or less."""
        if not self.calendar:
            return f"{time:.10g}"
        text = str(np.datetime64(int(time), "s")).replace("T", " ")
        layout = "YYYY-MM-DD" if self.period > DAY else "YYYY-MM-DD hh:mm"
        return text[: len(layout)]

    def format_duration(self, span: float) -> str:
        """Return a `span` of time in words, such as "7 days"."""
        if not self.calendar:
            return f"{span:.6g}"
        if span >= DAY:
            return _in_unit(span, DAY, "day")
        if span >= HOUR:
            return _in_unit(span, HOUR, "hour")
        return _in_unit(span, MINUTE, "minute")

    def describe(self, times: Floats) -> str:
        """Return a sentence that says where events with these `times` are cut."""
        valid_start = self.format_time(times[times >= self.valid_from].min())
        test_start = self.format_time(times[times >= self.test_from].min())
        end = self.format_time(times.max())
        return f"Split by date: validation from {valid_start}, test from {test_start}, to {end}."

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
        """Return the timeline whose `to_stored` gave the `stored` values."""
        return cls(
            calendar=stored["calendar"],
            period=stored["period"],
            valid_from=stored["valid_from"],
            test_from=stored["test_from"],
            best_window=stored.get("best_window"),
        )


def _in_unit(span: float, unit: float, noun: str) -> str:
    return f"{round(span / unit, 1):,g} {noun}{'' if span == unit else 's'}"
