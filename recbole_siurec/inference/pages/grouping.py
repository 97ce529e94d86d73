"""Finding the orders and visits among a run's events."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.data.array_types import Floats, Integers, Mask
from recbole_siurec.data.events import ORDER, SESSION, SIGNAL, Events
from recbole_siurec.data.interactions.times import to_seconds
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.visits import are_positions
from recbole_siurec.data.ordered_events import VISIT_GAP, run_starts
from recbole_siurec.inference.pages.baskets import Baskets
from recbole_siurec.inference.pages.visits import Visits
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.storage.run_data import SPLITS

_PERIODS_WITHOUT_HORIZON = 16  # into which a run is cut that was not split by date
_NO_GROUP = -1


def make_page_values(run: RunArrays) -> dict[str, Any] | None:
    """Return what the weights' file holds under `pages`: nothing if the run has only pairs."""
    if not run.data.events and not run.latest_time:
        return None
    visits = find_visits(run)
    baskets = Baskets.from_visits(visits, len(run.user_ids))
    return {"visits": visits.to_stored(), "baskets": baskets.to_stored()}


def find_visits(run: RunArrays) -> Visits:
    """Group the events of all splits by their order, or else their session, or else their time.

    With dates, a visit ends at a pause of `VISIT_GAP`. With plain numbers it is one moment. An
    event that has none of these is a visit of its own.
    """
    events, groups, is_look = _read_log(run) if run.data.log else _read_splits(run)
    order = np.lexsort((events.times, groups, is_look, events.users))
    events = events[order]
    groups = groups[order]
    is_look = is_look[order]

    has_dates = run.reading.calendar
    if has_dates is None:  # only a split by date says
        seconds, unit = to_seconds(events.times)
        events = replace(events, times=seconds)
        has_dates = unit is not None
    opens_user = run_starts(events.users)
    has_times = bool(np.ptp(events.times))
    if has_times and not has_dates:
        has_times = not are_positions(events.times, opens_user)
    pauses = np.diff(events.times, prepend=0) if has_times else np.full(len(events), np.inf)
    is_after_pause = (groups == _NO_GROUP) & (pauses > (VISIT_GAP if has_dates else 0))
    opens_visit = opens_user | run_starts(is_look) | run_starts(groups) | is_after_pause

    starts = events.times[opens_visit]
    ages = _count_periods_back(starts, run) if has_times else np.zeros(len(starts))
    visit_of_event = opens_visit.cumsum(dtype=np.int32) - 1
    return Visits(
        users=events.users[opens_visit],
        ages=ages.astype(np.float32),
        is_look=is_look[opens_visit],
        items=pair_matrix(visit_of_event, events.items, (len(starts), len(run.item_ids))),
    )


def _count_periods_back(times: Floats, run: RunArrays) -> Floats:
    period = run.timeline.period if run.timeline else np.ptp(times) / _PERIODS_WITHOUT_HORIZON
    return (times.max() - times) / (period or 1)


def _read_log(run: RunArrays) -> tuple[Events, Integers, Mask]:
    """Return the events, the order or else the session of each, and which are mere looks."""
    log = run.read_logged_events()
    users = pd.Index(run.user_ids).get_indexer(log.users)
    items = pd.Index(run.item_ids).get_indexer(log.items)
    times = None if log.times is None else np.minimum(log.times, run.latest_time)
    orders = log.column(ORDER)
    is_look = log.column(SIGNAL) == Signal.LOOK
    return (
        Events.from_arrays(users, items, times),
        np.where(orders == _NO_GROUP, log.column(SESSION), orders),
        is_look & ~is_look.all(),
    )


def _read_splits(run: RunArrays) -> tuple[Events, Integers, Mask]:
    """Return what `_read_log` does, for a run that has kept no log."""
    events = Events.concatenate(*map(run.split_events, SPLITS))
    return events, np.full(len(events), _NO_GROUP), np.zeros(len(events), bool)
