"""Which items are new, going by when each was first taken."""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.open_run import OpenRun

_DAY = 86_400
# By default an item is new for this share of the log's span, but for no more than so many days.
_NEW_SHARE_OF_LOG = 0.1
_MAX_DEFAULT_DAYS = 30
_UNIX_TIMES = (1e8, 5e9)  # from 1973 to 2128


def find_new_items(run: OpenRun, days: float | None) -> NDArray[np.bool_]:
    """Return for each item whether it has no event, or had its first shortly before the log ends.

    Args:
        run: The run. Its last event counts as now, so that a list does not depend on the clock.
        days: How shortly. The default follows from the log's span.

    Raises:
        InputError: There are `days`, but the run's times are no dates.
    """
    vocabulary = run.vocabulary
    first_times = vocabulary.first_times
    if first_times is None:  # an older run did not store them
        first_times = run.arrays.first_item_times
    now = vocabulary.latest_time
    has_dates = vocabulary.calendar
    if has_dates is None:
        has_dates = _UNIX_TIMES[0] <= now < _UNIX_TIMES[1]
    if days is None:
        span = _NEW_SHARE_OF_LOG * (now - first_times.min())
        span = min(span, _MAX_DEFAULT_DAYS * _DAY) if has_dates else span
    elif has_dates:
        span = days * _DAY
    else:
        raise InputError("new_items: this run's events have no dates, so it takes no days.")
    return first_times > now - span
