"""The rows of a later export that a log already has."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.data.events import ORDER, SIGNAL
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import FILE, Log
from recbole_siurec.data.logs.orders import order_starts
from recbole_siurec.data.splits.timeline import DAY

Mask = NDArray[np.bool_]
_PRECISIONS = (DAY, 60, 1)  # in seconds
_FINEST = 0.001
_FEWEST_TIMES = 3  # one time at midnight does not show that a file has no clock


def known_rows(log: Log, later: Log) -> Mask:
    """Return which of the later rows the log has: the same user, item, time and kind of signal.

    Two equal rows are two events, so each of the log's rows accounts for one later row. Without
    times, the order tells events apart.
    """
    log = log[pd.Index(log.users).isin(pd.unique(later.users))]
    if not len(log.frame):
        return np.zeros(len(later.frame), bool)
    if log.times is None or later.times is None:
        has_orders = ORDER in log.frame and ORDER in later.frame
        moments = (x.column(ORDER) if has_orders else np.zeros(len(x.frame)) for x in (log, later))
        return _matched(log, later, *moments)
    old, new = log.times.astype(np.float64), later.times.astype(np.float64)
    step = max(_precision(old), _precision(new)) if log.calendar else 0
    is_known = _matched(log, later, _floored(old, step), _floored(new, step))
    # A run before format 3 kept only the time at which each order began.
    is_legacy = log.column(FILE) < 0
    if is_legacy.any() and ORDER in later.frame:
        starts = order_starts(later.users, later.column(ORDER), new)
        legacy = log[is_legacy]
        is_known |= _matched(legacy, later, _floored(old[is_legacy], step), _floored(starts, step))
    return is_known


def _precision(times: NDArray[np.float64]) -> float:
    """Return the step in which times are written. A spreadsheet drops their seconds."""
    distinct = np.unique(times[~np.isnan(times)])
    steps = _PRECISIONS if len(distinct) >= _FEWEST_TIMES else _PRECISIONS[1:]
    return next((step for step in steps if not (distinct % step).any()), _FINEST)


def _floored(times: NDArray[np.float64], step: float) -> NDArray[np.float64]:
    return np.nan_to_num(np.floor(times / step + 1e-4 / step) if step else times, nan=-1)


def _matched(log: Log, later: Log, old: NDArray[Any], new: NDArray[Any]) -> Mask:
    signals = np.append(log.column(SIGNAL), later.column(SIGNAL))
    rows = pd.DataFrame(
        {
            "user": np.append(log.users, later.users),
            "item": np.append(log.items, later.items),
            "moment": np.append(old, new),
            "signal": np.where(signals == Signal.LOOK, Signal.LIKE, signals),
        }
    )
    groups = rows.groupby(list(rows), sort=False).ngroup().to_numpy()
    own, others = groups[: len(old)], groups[len(old) :]
    counts = np.bincount(own, minlength=groups.max() + 1)
    return pd.Series(others).groupby(others).cumcount().to_numpy() < counts[others]
