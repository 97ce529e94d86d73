"""The few rows that would steer everyone's lists: a robot's events, and misdated ones.

Every bound here is relative to the log itself, so that a small shop and a large site are treated
alike.

- A robot is one of a few accounts that each have several times the events of the busiest other.
- Rows at the log's start are misdated if a gap of over a year follows them, which is also longer
  than the log. Rows at its end are if they follow an unusual gap, unless a crowd of users shows
  that the log goes on.
- A thin trickle at the end is kept, and counts as of the last busy time.

A *moment* is a distinct user and time. The lines of one order are one moment, so that a misdated
order does not pass for a crowd.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Integers, Mask
from recbole_siurec.data.events import encode_pairs
from recbole_siurec.data.time_units import DAY

_MIN_USERS = 10  # fewer show no norm
_MIN_ROBOT_EVENTS = 200
_ROBOT_FACTOR = 5  # times what the busiest ordinary account has
_MAX_ROBOTS = 10  # accounts, unless the next share of them is more
_MAX_ROBOT_SHARE = 0.001
_MIN_USERS_PER_ROBOT = 5

_MIN_MOMENTS = 30
_MAX_MISDATED_SHARE = 0.05  # of the moments, at either end of the log
_MAX_STRAGGLER_SHARE = 0.01  # of the moments
_GAP_FACTOR = 4  # times the longest gap within the log, which is still an ordinary pause
_RARE_GAP_QUANTILE = 0.99
_MIN_CROWD = 3  # moments
_USUAL_CROWD = 30  # a window is widened until it usually holds so many moments
_QUIET_FACTOR = 10  # times fewer moments than usual make a window quiet
HARMLESS_PAUSE_DAYS = 14
_SHORT_PAUSE_DAYS = 90
_YEAR_DAYS = 365


class TrustedSpan(NamedTuple):
    """The times that a log's events can have.

    Attributes:
        first: The earliest time that can be right.
        last: The latest time that can be right.
        end: When the log ends. Rows between this and `last` are stragglers: too few to say that
            time has moved on.
    """

    first: float
    last: float
    end: float


def day_length(times: Floats, calendar: bool) -> float:
    """Return a day or, for `times` without a `calendar`, about a hundredth of the log."""
    if calendar:
        return DAY
    # The middle 80% of the rows make 80 days, so that a misdated row changes nothing.
    start, stop = np.quantile(times, [0.1, 0.9])
    return float(stop - start) / 80 or 1.0


def robot_rows(users: Integers, items: Integers, days: Integers | None) -> Mask:
    """Return which rows are of an account that does far more than any ordinary one.

    An account can stand out in all, on one day, or with one item. Only those rows are marked.

    Args:
        users: Each row's user, numbered from 0.
        items: Each row's item, numbered from 0.
        days: Each row's day, numbered from 0. None in a log without times.
    """
    is_robot = np.zeros(len(users), bool)
    all_alike = np.zeros(len(users), np.int64)
    for labels in (all_alike, days, items):
        rows = np.flatnonzero(~is_robot)
        if labels is not None and len(rows):
            is_robot[rows] = _is_in_huge_group(users[rows], labels[rows])
    return is_robot


def _is_in_huge_group(users: Integers, labels: Integers) -> Mask:
    """Group each user's rows by label, and return which rows are in a group far above the rest."""
    n_labels = int(labels.max()) + 1
    groups, group_keys = pd.factorize(encode_pairs(users, labels, n_labels))
    group_sizes = np.bincount(groups)
    largest_of_user = np.zeros(users.max() + 1, np.int64)
    np.maximum.at(largest_of_user, group_keys // n_labels, group_sizes)
    ranked_sizes = np.sort(largest_of_user[largest_of_user > 0])[::-1]
    n_users = len(ranked_sizes)
    if n_users < _MIN_USERS:
        return np.zeros(len(users), bool)

    max_robots = max(_MAX_ROBOTS, int(_MAX_ROBOT_SHARE * n_users))
    max_robots = min(max_robots, n_users // _MIN_USERS_PER_ROBOT)
    # Each of the busiest users is compared with the next. All above the last big step are robots.
    bounds = np.maximum(_ROBOT_FACTOR * ranked_sizes[1 : max_robots + 1], _MIN_ROBOT_EVENTS)
    big_steps = np.flatnonzero(ranked_sizes[:max_robots] > bounds)
    if not len(big_steps):
        return np.zeros(len(users), bool)
    return group_sizes[groups] > bounds[big_steps[-1]]


def trusted_span(users: Integers, times: Floats, is_newest: Mask, day: float) -> TrustedSpan:
    """Return the span of time outside which a row must be misdated.

    Args:
        users: Each row's user.
        times: Each row's time.
        is_newest: Marks the rows of the file that came last, if there are several files.
        day: The length of a day, in the unit of the times.
    """
    moments = np.sort(pd.DataFrame({"user": users, "time": times}).drop_duplicates()["time"])
    n_moments = len(moments)
    if n_moments < _MIN_MOMENTS:
        return TrustedSpan(times.min(), times.max(), times.max())

    # Only the moments at either edge can be misdated. The core between them shows what is usual.
    n_edge = int(_MAX_MISDATED_SHARE * n_moments) + 1
    gaps = np.diff(moments)
    usual_gap = _GAP_FACTOR * gaps[n_edge:-n_edge].max()  # a night, a weekend, the closed season
    core_length = moments[-n_edge - 1] - moments[n_edge]
    longest_gap = max(usual_gap, core_length, _YEAR_DAYS * day)
    early_gaps = np.flatnonzero(gaps[:n_edge] > longest_gap)
    first = early_gaps[-1] + 1 if len(early_gaps) else 0

    is_crowded = _is_crowded(moments, max(n_edge, _MIN_MOMENTS), day)
    newest_median = np.median(times[is_newest]) if is_newest.any() else -np.inf

    def log_goes_on_after(index: int) -> bool:
        """A crowd after a pause is real. After a long pause, the newest file must lie there too."""
        gap = gaps[index]
        if gap <= max(usual_gap, HARMLESS_PAUSE_DAYS * day):
            return True
        is_short = gap <= min(core_length, _SHORT_PAUSE_DAYS * day)
        is_resumed = newest_median > moments[index] and gap <= longest_gap
        is_soon_after = moments[index + 1 :] < moments[index + 1] + core_length
        has_crowd = is_crowded[index + 1 :][is_soon_after].any()
        return bool(has_crowd and (is_short or is_resumed))

    last = n_moments - n_edge - 1
    while last < n_moments - 1 and log_goes_on_after(last):
        last += 1
    end = _find_end(is_crowded, last)
    return TrustedSpan(float(moments[first]), float(moments[last]), float(moments[end]))


def _find_end(is_crowded: Mask, last: int) -> int:
    """Return the last crowded moment up to `last`, or `last` if too many moments follow it."""
    max_stragglers = max(_MIN_CROWD, int(_MAX_STRAGGLER_SHARE * len(is_crowded)))
    crowded = np.flatnonzero(is_crowded[: last + 1])
    if len(crowded) and crowded[-1] >= last - max_stragglers:
        return int(crowded[-1])
    return last


def _is_crowded(moments: Floats, n_edge: int, day: float) -> Mask:
    """Return for each of the sorted moments whether it has company.

    It has none if the time before it was far quieter than usual, or if unusual gaps separate it
    from nearly all other moments. The latest moments, four times `n_edge`, show what is usual.
    """
    recent = slice(max(0, len(moments) - 4 * n_edge), None)
    wanted_count = min(_USUAL_CROWD, len(moments) / 4)
    window = day
    while True:
        counts = np.searchsorted(moments, moments, "right")
        counts -= np.searchsorted(moments, moments - window, "right")
        usual_count = np.median(counts[recent])
        if usual_count >= wanted_count:
            break
        window *= 2
    is_busy = counts >= max(_MIN_CROWD, usual_count / _QUIET_FACTOR)

    gaps = np.diff(moments, prepend=moments[0])
    stretches = np.cumsum(gaps > max(day, np.quantile(gaps, _RARE_GAP_QUANTILE)))
    is_in_long_stretch = np.bincount(stretches)[stretches] >= _MIN_CROWD
    return is_in_long_stretch & is_busy
