"""Closing the pause between a log's end and the live events that follow it.

A run may be made from an export that is months or years old. If that pause counted, every model
that prefers recent events would learn from the first few live ones alone. A log keeps the real
times, so a later export that fills the pause opens it again.
"""

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Floats, Mask
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.logs.outliers import HARMLESS_PAUSE_DAYS, trusted_span
from recbole_siurec.data.time_units import DAY, HOUR

_CLOSED_PAUSE = HOUR  # it still ends a visit


def close_pauses(log: Log, is_event: Mask) -> Floats:
    """Return each row's time, moved back so far that no long pause comes before a live event.

    Args:
        log: All the rows so far, which have times.
        is_event: Marks the rows that show when anything happened.
    """
    assert log.times is not None
    times = log.times.astype(np.float64)
    is_live = log.is_live & is_event
    dates = log.dates if is_live.any() else None
    if dates is None:
        return times
    longest_pause = HARMLESS_PAUSE_DAYS * DAY
    live_dates = np.append(np.sort(dates[is_live]), np.inf)
    next_live = live_dates[live_dates[:-1].searchsorted(dates)]
    leads_to_live = is_event & (next_live - dates <= longest_pause)

    # One misdated row within a pause must not keep it open.
    is_earlier = is_event & ~leads_to_live & np.isfinite(next_live)
    if is_earlier.any():
        users = pd.factorize(log.users[is_earlier])[0]
        span = trusted_span(users, dates[is_earlier], np.zeros(len(users), bool), DAY)
        is_earlier &= dates <= span.last

    rows = np.flatnonzero(is_earlier | leads_to_live)
    rows = rows[dates[rows].argsort()]
    pauses = np.diff(dates[rows], prepend=dates[rows[0]])
    is_closed = (pauses > longest_pause) & leads_to_live[rows]
    # The times may be in another unit than the dates, so each pause loses a share of its length.
    lost_shares = is_closed * (1 - _CLOSED_PAUSE / pauses.clip(_CLOSED_PAUSE))
    lost = np.cumsum(lost_shares * np.diff(times[rows], prepend=0))
    return times - np.interp(times, times[rows], lost)
