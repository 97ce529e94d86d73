"""The split of a whole log: by date or, without times, by position or at random by order.

A row's *split* is a number: 0 for train, 1 for valid and 2 for test.
"""

import numpy as np

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Integers, Mask
from recbole_siurec.data.events import Events, encode_pairs
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.splits import by_ratio
from recbole_siurec.data.splits.planning import plan_timeline
from recbole_siurec.data.splits.timeline import Timeline
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise

_RANDOM_CUTS = (0.8, 0.9)  # the shares at which valid and test begin
_MIN_EVENTS = 30
_CODES_PER_USER = 1 << 32  # more than there can be items, orders or events


def plan_split_by_date(data: Log, settings: DataSettings) -> Timeline | None:
    """Return the periods of a log, or None if it has no times. Too short a log is refused.

    Args:
        data: The selected events. Its report is told of the split.
        settings: `split_dates` and `horizon`.
    """
    if data.n_rows < _MIN_EVENTS and settings.split_dates == "auto":
        raise InputError(
            f"The log is too short: {pluralise(data.n_rows, 'event')} cannot be split into "
            f"training, validation and test. It takes at least {_MIN_EVENTS}."
        )
    times = data.times
    if times is None and data.reading and "position" in data.reading.columns:
        data.report.notices.append(
            "The log has an order but no times, so each user's last event is the test, and the one "
            "before it is validation."
        )
        return None
    if times is None:
        data.report.warnings.append(
            "The log has no times, so it is split at random. The figures then say how well hidden "
            "events are found, not how well the next ones are foretold. See --time_column."
        )
        return None
    if times.min() == times.max():
        raise InputError(
            "The log is too short: all events have the same time. To split them at random, pass "
            "--time_column=none."
        )
    timeline = plan_timeline(times, data.calendar, settings.split_dates or "", settings.horizon)
    data.report.decisions.append(timeline.describe(times))
    return timeline


def split_at_random(
    events: Events, orders: Integers | None, allows_repeats: bool, seed: int | None
) -> Integers:
    """Return each event's split, drawn so that every order stays whole.

    Args:
        events: The events of a log without times.
        orders: Each event's order, numbered from 0, or -1 for an event without one.
        allows_repeats: If False, the events of a pair that are in no order stay together too.
        seed: The seed of the draw.
    """
    # The events of a user that have one unit go together. Orders have the negative units.
    units: Integers = np.arange(len(events)) if allows_repeats else events.items
    if orders is not None:
        units = np.where(orders >= 0, -1 - orders, units)
    _, groups = np.unique(encode_pairs(events.users, units, _CODES_PER_USER), return_inverse=True)
    n_groups = groups.max() + 1
    positions = np.random.default_rng(seed).permutation(n_groups)
    split_of_group = np.searchsorted(np.multiply(_RANDOM_CUTS, n_groups), positions, side="right")
    return split_of_group[groups]


def split_off_last(events: Events) -> Integers:
    """Return each event's split: a user's last is test, and the one before it valid.

    Args:
        events: The events of a log without times, in their order. Train keeps each user's first.
    """
    rows, group_sizes = by_ratio.group_rows(events.users)
    sizes = by_ratio.leave_one_out_sizes(group_sizes, "valid_and_test")
    splits = np.zeros(len(events), np.int64)
    for split, split_rows in enumerate(by_ratio.cut_rows(rows, sizes)):
        splits[split_rows] = split
    return splits


def choose_pair_rows(events: Events, splits: Integers, allows_repeats: bool) -> Mask:
    """Return which events become RecBole's rows: each pair's last event within a split.

    Args:
        events: All events.
        splits: Each event's split.
        allows_repeats: If False, a pair has a row only in the first split in which it occurs.
    """
    pairs = encode_pairs(events.users, events.items, _CODES_PER_USER)
    order = np.lexsort((-events.times, splits, pairs))
    is_chosen = np.diff(pairs[order], prepend=-1) != 0
    if allows_repeats:
        is_chosen |= np.diff(splits[order], prepend=-1) != 0
    is_row = np.zeros(len(events), bool)
    is_row[order] = is_chosen
    return is_row
