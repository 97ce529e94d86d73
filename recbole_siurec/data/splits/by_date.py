"""The split of a whole log: by date or, without times, at random by order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.events import Events
from recbole_siurec.data.interactions.reader import Interactions
from recbole_siurec.data.splits.timeline import Timeline, plan_timeline
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise

_RANDOM_CUTS = (0.8, 0.9)
_FEWEST_ROWS = 30


def timeline_of(data: Interactions, settings: DataSettings) -> Timeline | None:
    """Return the periods of a log's events, or None without times. Too short a log is refused."""
    frame, report = data.frame, data.report
    if len(frame) < _FEWEST_ROWS and settings.split_dates == "auto":
        raise InputError(
            f"The log is too short: {pluralise(len(frame), 'event')} cannot be split into training, "
            f"validation and test. It takes at least {_FEWEST_ROWS}."
        )
    if settings.TIME_FIELD not in frame:
        report.warnings.append(
            "The log has no times, so it is split at random. The figures then say how well hidden "
            "events are found, not how well the next ones are foretold. See --time_column."
        )
        return None
    times = frame[settings.TIME_FIELD].to_numpy()
    if times.min() == times.max():
        raise InputError(
            "The log is too short: all events have the same time. To split them at random, pass "
            "--time_column=none."
        )
    timeline = plan_timeline(times, data.calendar, settings.split_dates or "", settings.horizon)
    report.decisions.append(timeline.describe(times))
    return timeline


def random_parts(
    events: Events, orders: NDArray[Any] | None, repeats: bool, seed: int | None
) -> NDArray[Any]:
    """An order stays whole; without repeats, so do the events of a pair."""
    units = np.arange(len(events)) if repeats else events.items
    units = units if orders is None else np.where(orders >= 0, -1 - orders, units)
    _, codes = np.unique((events.users.astype(np.int64) << 32) + units, return_inverse=True)
    drawn = np.random.default_rng(seed).permutation(count := codes.max() + 1)
    return np.searchsorted(np.multiply(_RANDOM_CUTS, count), drawn, side="right")[codes]


def pair_rows(events: Events, parts: NDArray[Any], repeats: bool) -> NDArray[np.bool_]:
    """Each pair's last event in each part; without `repeats`, only in its first part."""
    keys = (events.users.astype(np.int64) << 32) + events.items
    order = np.lexsort((-events.times, parts, keys))
    opens = np.diff(keys[order], prepend=-1) != 0
    kept = np.zeros(len(events), bool)
    kept[order] = opens | (repeats & (np.diff(parts[order], prepend=-1) != 0))
    return kept
