"""The rows of a later export that a log already has."""

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Integers, Mask, Numbers
from recbole_siurec.data.events import ORDER, POSITION, SIGNAL
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import FILE, Log
from recbole_siurec.data.logs.orders import order_starts
from recbole_siurec.data.time_units import DAY, MINUTE

_FINEST_PRECISION = 0.001  # seconds
_ROUNDING_TOLERANCE = 1e-4  # seconds; a float may lie just below the time that was written
_MIN_TIMES_FOR_DAYS = 3  # one time at midnight does not show that a file has no clock


def find_known_rows(log: Log, later: Log) -> Mask:
    """Return which rows of a `later` file the `log` has: same user, item, time and signal.

    Two equal rows are two events, so each of the log's rows accounts for one later row. Without
    times, the position or the order tells events apart.
    """
    log = log[pd.Index(log.users).isin(pd.unique(later.users))]
    if not log.n_rows:
        return np.zeros(later.n_rows, bool)
    if log.times is None or later.times is None:
        shared = [name for name in (ORDER, POSITION) if name in log.frame and name in later.frame]
        rows = pd.concat([log.frame[shared], later.frame[shared]])
        moments = rows.groupby(shared).ngroup().to_numpy() if shared else np.zeros(len(rows))
        return _match_rows(log, later, *np.split(moments, [log.n_rows]))

    log_times = log.times.astype(np.float64)
    later_times = later.times.astype(np.float64)
    step = max(find_precision(log_times), find_precision(later_times)) if log.calendar else 0
    log_moments = round_down(log_times, step)
    is_known = _match_rows(log, later, log_moments, round_down(later_times, step))
    # A run before format 3 kept only the time at which each order began.
    is_legacy = log.column(FILE) < 0
    if is_legacy.any() and ORDER in later.frame:
        starts = round_down(order_starts(later.users, later.column(ORDER), later_times), step)
        is_known |= _match_rows(log[is_legacy], later, log_moments[is_legacy], starts)
    return is_known


def find_precision(times: Floats) -> float:
    """Return the step, in seconds, in which times are written. A spreadsheet drops seconds."""
    distinct = np.unique(times[~np.isnan(times)])
    steps = (DAY, MINUTE, 1) if len(distinct) >= _MIN_TIMES_FOR_DAYS else (MINUTE, 1)
    for step in steps:
        if not (distinct % step).any():
            return step
    return _FINEST_PRECISION


def round_down(times: Floats, step: float) -> Floats:
    """Return the times in whole steps, or as they are if the step is 0. A missing time is -1."""
    if step:
        times = np.floor(times / step + _ROUNDING_TOLERANCE / step)
    return np.nan_to_num(times, nan=-1)


def _match_rows(log: Log, later: Log, log_moments: Numbers, later_moments: Numbers) -> Mask:
    """Return which later rows have a partner in the log. No row is the partner of two."""
    signals = np.append(log.column(SIGNAL), later.column(SIGNAL))
    rows = pd.DataFrame(
        {
            "user": np.append(log.users, later.users),
            "item": np.append(log.items, later.items),
            "moment": np.append(log_moments, later_moments),
            "signal": np.where(signals == Signal.LOOK, Signal.LIKE, signals),
        }
    )
    groups = rows.groupby(list(rows), sort=False).ngroup().to_numpy()
    log_groups, later_groups = np.split(groups, [log.n_rows])
    return find_partnered(later_groups, log_groups)


def find_partnered(groups: Integers, other_groups: Integers) -> Mask:
    """Return which rows get one of the other rows of their group, when the first choose first."""
    n_others = np.bincount(other_groups, minlength=groups.max() + 1)
    n_equal_before = pd.Series(groups).groupby(groups).cumcount().to_numpy()
    return n_equal_before < n_others[groups]
