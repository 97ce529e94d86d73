"""The window of time over which the recent best sellers are best counted."""

import numpy as np

from recbole_siurec.arrays.item_lists import best_first
from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.events import Events
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.data.splits.timeline import N_JUDGED_PERIODS, Timeline
from recbole_siurec.data.time_units import DAY, HOUR

# The windows that are tried.
_HOURS = (1 / 4, 1 / 2, 1, 3, 6, 12)
_DAYS = (1, 2, 3, 5, 7, 14, 28, 56)
_PERIODS = (1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)
_MIN_PERIODS_WITH_CALENDAR = 1 / 8
_DEFAULT_CUTOFF = 10
_MIN_EVENTS_PER_RANK = 2  # of a list; a window with fewer could win only by luck


def choose_window(
    timeline: Timeline, train: Events, valid: Events, repeats: bool, valid_metric: str
) -> float:
    """Return the window whose best sellers have the highest NDCG on `valid` and just before it.

    The last few periods of `train` count too, each foretold from the events before it. Of equally
    good windows, the longest wins.

    Args:
        timeline: The log's periods, which set the scale of the windows.
        train: The events that are counted.
        valid: The events that the best sellers should foretell.
        repeats: If False, a user's training items leave both their list and what they should get.
        valid_metric: A name such as "NDCG@20", which gives the cut-off.
    """
    if not len(train) or not len(valid):
        return timeline.period
    cutoff = int(valid_metric.partition("@")[2] or _DEFAULT_CUTOFF)
    windows = _list_windows(timeline, train.times, _MIN_EVENTS_PER_RANK * cutoff)
    sums = _sum_ndcg(windows, train, valid, repeats, cutoff)
    for _ in range(N_JUDGED_PERIODS - 1):
        is_past = train.times <= train.times.max() - timeline.period
        if not is_past.any() or np.ptp(train.times[is_past]) < timeline.period:
            break
        later = train[~is_past]
        train = train[is_past]
        sums += _sum_ndcg(windows, train, later, repeats, cutoff)
    return windows[int(sums.argmax())]


def _sum_ndcg(
    windows: list[float], train: Events, valid: Events, repeats: bool, cutoff: int
) -> Floats:
    """Return the NDCG of each window's best sellers in `train`, summed over `valid`'s users."""
    n_users = 1 + int(max(train.users.max(), valid.users.max()))
    n_items = 1 + int(max(train.items.max(), valid.items.max()))
    histories = Events.from_arrays() if repeats else train[np.isin(train.users, valid.users)]
    excluded = histories.pairs((n_users, n_items))
    excluded_users, excluded_items = excluded.nonzero()
    target_users, target_items = (valid.pairs((n_users, n_items)) > excluded).nonzero()
    # Each user has a range of `n_items` numbers, so one sort orders all users' excluded items.
    excluded_offsets = excluded_users.astype(np.int64) * n_items
    target_offsets = target_users.astype(np.int64) * n_items
    gains = 1 / np.log2(np.arange(min(cutoff, n_items)) + 2)
    n_targets = np.bincount(target_users)[target_users]
    ideal_gains = gains.cumsum()[n_targets.clip(max=len(gains)) - 1]

    def sum_ndcg(window: float) -> float:
        item_ranks = np.zeros(n_items, np.int64)
        item_ranks[best_first(best_sellers(train, n_items, window))] = np.arange(n_items - 1)
        target_ranks = item_ranks[target_items]
        # A target moves up in its user's list by the number of excluded items above it.
        excluded_keys = np.sort(excluded_offsets + item_ranks[excluded_items])
        n_above = excluded_keys.searchsorted(target_offsets + target_ranks)
        n_above -= excluded_keys.searchsorted(target_offsets)
        list_ranks = target_ranks - n_above
        is_hit = list_ranks < cutoff
        return float((gains[list_ranks[is_hit]] / ideal_gains[is_hit]).sum())

    return np.array(list(map(sum_ndcg, windows)))


def _list_windows(timeline: Timeline, times: Floats, min_events: int) -> list[float]:
    """Return the windows to try, longest first: those that hold enough events, but not all."""
    period = timeline.period
    windows = {share * period for share in _PERIODS}
    if timeline.calendar:
        usual = {float(hours * HOUR) for hours in _HOURS} | {float(days * DAY) for days in _DAYS}
        # A log whose periods are minutes or months needs windows of that size too.
        beyond_usual = {
            window
            for window in windows
            if window >= _MIN_PERIODS_WITH_CALENDAR * period
            and not min(usual) <= window <= max(usual)
        }
        windows = usual | {period} | beyond_usual
    ages = times.max() - times
    useful = [
        window for window in windows if min_events <= np.count_nonzero(ages < window) < len(times)
    ]
    return sorted(useful, reverse=True) or [period]
