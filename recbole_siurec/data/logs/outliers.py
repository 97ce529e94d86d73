"""The few rows that would steer everyone's lists: a robot's events, and misdated ones.

Every bound here is relative to the log itself, so that a small shop and a large site are treated
alike. docs/fit.md gives the rules.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.data.splits.timeline import DAY

Mask = NDArray[np.bool_]
Times = NDArray[np.float64]
_FEWEST_USERS = 10  # fewer show no norm
_FEWEST_ROBOT_EVENTS = 200
_ROBOT_FACTOR = 5  # times what the busiest ordinary account has
_MOST_ROBOTS = 10, 0.001  # so many accounts, or this share of them
_FEWEST_MOMENTS = 30
_MOST_MISDATED = 0.05  # of the moments
_MOST_STRAGGLERS = 0.01
_SMALLEST_CROWD = 3
_USUAL_CROWD = 30  # a window is widened until it usually holds so many moments
_THIN = 10  # times fewer than usual
_NEAR_DAYS = 14
_FAR_DAYS = 90
_YEAR_DAYS = 365


def day_length(times: Times, calendar: bool) -> float:
    """Return a day or, for times that are plain numbers, a hundredth of the log."""
    if calendar:
        return DAY
    low, high = np.quantile(times, [0.1, 0.9])
    return float(high - low) / 80 or 1.0


def robot_rows(users: NDArray[Any], items: NDArray[Any], days: NDArray[Any] | None) -> Mask:
    """Return which rows are of an account that does far more than any ordinary one.

    An account can stand out in all, on one day, or with one item; only those rows are marked.
    Users, items and days are whole numbers from 0.
    """
    is_robot = np.zeros(len(users), bool)
    for part in (np.zeros(len(users), np.int64), days, items):
        rows = np.flatnonzero(~is_robot)
        if part is not None and len(rows):
            is_robot[rows] = _in_huge_group(users[rows], part[rows])
    return is_robot


def _in_huge_group(users: NDArray[Any], parts: NDArray[Any]) -> Mask:
    width = int(parts.max()) + 1
    groups, keys = pd.factorize(users.astype(np.int64) * width + parts)
    sizes = np.bincount(groups)
    largest = np.zeros(users.max() + 1, np.int64)
    np.maximum.at(largest, keys // width, sizes)
    largest = -np.sort(-largest[largest > 0])
    if len(largest) < _FEWEST_USERS:
        return np.zeros(len(users), bool)
    count = min(len(largest) // 5, max(_MOST_ROBOTS[0], int(_MOST_ROBOTS[1] * len(largest))))
    bounds = np.maximum(_ROBOT_FACTOR * largest[1 : count + 1], _FEWEST_ROBOT_EVENTS)
    steps = np.flatnonzero(largest[:count] > bounds)
    return sizes[groups] > bounds[steps[-1]] if len(steps) else np.zeros(len(users), bool)


def trusted_span(
    users: NDArray[Any], times: Times, is_newest: Mask, day: float
) -> tuple[float, float, float]:
    """Return the first and the last time that can be right, and the time at which the log ends.

    Rows between the end and the last time are stragglers: too few to say that time has moved on.
    `is_newest` marks the rows of the file that came last.
    """
    # The lines of one order are one moment, so that a misdated order is no crowd.
    moments = np.sort(pd.DataFrame({"user": users, "time": times}).drop_duplicates()["time"])
    if len(moments) < _FEWEST_MOMENTS:
        return times.min(), times.max(), times.max()
    n_few = int(_MOST_MISDATED * len(moments)) + 1
    gaps = np.diff(moments)
    usual_gap = 4 * gaps[n_few:-n_few].max()  # a night, a weekend, or the closed season
    span = moments[-n_few - 1] - moments[n_few]
    longest = max(usual_gap, span, _YEAR_DAYS * day)
    early = np.flatnonzero(gaps[:n_few] > longest)
    first = moments[early[-1] + 1 if len(early) else 0]

    is_crowded = _is_crowded(moments, max(n_few, _FEWEST_MOMENTS), day)
    resumed_at = np.median(times[is_newest]) if is_newest.any() else -np.inf
    last = len(moments) - 1
    for index in range(len(moments) - n_few - 1, len(moments) - 1):
        if gaps[index] <= max(usual_gap, _NEAR_DAYS * day):
            continue
        # A crowd after a pause is real. After a long pause, its file must begin there too.
        is_short = gaps[index] <= min(span, _FAR_DAYS * day)
        is_resumed = resumed_at > moments[index] and gaps[index] <= longest
        has_crowd = is_crowded[index + 1 :][moments[index + 1 :] < moments[index + 1] + span].any()
        if not (has_crowd and (is_short or is_resumed)):
            last = index
            break
    earliest_end = last - max(_SMALLEST_CROWD, int(_MOST_STRAGGLERS * len(moments)))
    ends = np.flatnonzero(is_crowded[: last + 1])
    end = ends[-1] if len(ends) and ends[-1] >= earliest_end else last
    return float(first), float(moments[last]), float(moments[end])


def _is_crowded(moments: Times, n_few: int, day: float) -> Mask:
    """Return for each moment whether it has company.

    It has none if the time before it was far quieter than usual, or if unusual gaps part it
    from nearly all other moments.
    """
    window = day
    recent = slice(max(0, len(moments) - 4 * n_few), None)
    while True:
        counts = np.searchsorted(moments, moments, "right")
        counts -= np.searchsorted(moments, moments - window, "right")
        usual = np.median(counts[recent])
        if usual >= min(_USUAL_CROWD, len(moments) / 4):
            break
        window *= 2
    gaps = np.diff(moments, prepend=moments[0])
    stretches = np.cumsum(gaps > max(day, np.quantile(gaps, 0.99)))
    is_in_company = np.bincount(stretches)[stretches] >= _SMALLEST_CROWD
    return is_in_company & (counts >= max(_SMALLEST_CROWD, usual / _THIN))
