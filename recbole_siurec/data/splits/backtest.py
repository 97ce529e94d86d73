"""The periods at the end of a log that `fit --backtest` tests."""

import math
from dataclasses import dataclass

import numpy as np

from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.splits.planning import plan_timeline
from recbole_siurec.data.splits.timeline import Timeline, just_after
from recbole_siurec.data.time_units import HOUR
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise


@dataclass(frozen=True)
class BacktestPlan:
    """Consecutive periods of one length, of which the last ends with the log.

    Attributes:
        timeline: The whole log's timeline, which has the periods' length.
        horizon: That length as the setting `horizon` takes it.
        starts: The first time that belongs to each period, earliest first.
    """

    timeline: Timeline
    horizon: str
    starts: list[float]

    @property
    def spans(self) -> list[tuple[float, float]]:
        """Each period's first time, and the first time after it."""
        return list(zip(self.starts, [*self.starts[1:], math.inf], strict=True))


def plan_backtest(events: Log, n_periods: int) -> BacktestPlan:
    """Return a log's last periods, each of which has enough events before it for `fit`.

    Args:
        events: The selected events. Their settings' `horizon` or `split_dates` give the length of
            a period.
        n_periods: How many periods are wanted.

    Raises:
        InputError: The log has no times, or is too short for so many periods.
    """
    if events.times is None:
        raise InputError("backtest: the log has no times, and so no periods. See --time_column.")
    times = events.times.astype(np.float64)
    calendar = events.calendar
    settings = events.settings
    timeline = plan_timeline(times, calendar, settings.split_dates or "auto", settings.horizon)
    if calendar:
        horizon = np.format_float_positional(timeline.period / HOUR, trim="-") + "h"
    else:
        horizon = np.format_float_positional(timeline.period, trim="-")

    starts: list[float] = []
    while len(starts) < n_periods:
        start = just_after(times.max() - (len(starts) + 1) * timeline.period)
        try:
            plan_timeline(times[times < start], calendar, "auto", horizon)
        except ValueError:  # an `InputError`, or NumPy's for a past without any event
            periods = f"{pluralise(n_periods, 'period')} of"
            raise InputError(
                f"backtest: the log is too short or too thin for {periods} "
                f"{timeline.format_duration(timeline.period)}, as each needs enough events before "
                f"it for a fit of its own. The largest possible is --backtest={len(starts)}. A "
                "shorter --horizon may allow more."
            ) from None
        starts.insert(0, start)
    return BacktestPlan(timeline, horizon, starts)
