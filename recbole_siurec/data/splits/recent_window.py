"""The window of time over which the recent best sellers are best counted."""

import numpy as np

from recbole_siurec.arrays.item_lists import best_first
from recbole_siurec.data.events import Events
from recbole_siurec.data.popularity import best_sellers
from recbole_siurec.data.splits.timeline import DAY, Timeline, Times

_HOURS = (1, 3, 6, 12)
_DAYS = (1, 2, 3, 5, 7, 14, 28, 56)
_PERIODS = (1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)
_USUAL_CUTOFF = 10
_EVENTS_PER_RANK = 2  # of a list; a window with fewer could win only by luck


def choose_window(
    timeline: Timeline, train: Events, valid: Events, repeats: bool, valid_metric: str
) -> float:
    """Return the window whose best sellers in `train` have the highest NDCG on `valid`.

    The NDCG has the cut-off of `valid_metric`. Without `repeats`, a user's own items leave both
    their list and what they are taken to want. Of equally good windows, the longest wins.
    """
    if not len(train) or not len(valid):
        return timeline.period
    cutoff = int(valid_metric.partition("@")[2] or _USUAL_CUTOFF)
    n_items = 1 + int(max(train.items.max(), valid.items.max()))
    shape = (1 + int(max(train.users.max(), valid.users.max())), n_items)
    had = Events.of() if repeats else train[np.isin(train.users, valid.users)]
    hidden = had.pairs(shape)
    hidden_users, hidden_items = hidden.nonzero()
    users, items = (valid.pairs(shape) > hidden).nonzero()
    # A user's row is a range of numbers, so one sort orders the hidden items of all users.
    hidden_starts = hidden_users.astype(np.int64) * n_items
    starts = users.astype(np.int64) * n_items
    gains = 1 / np.log2(np.arange(min(cutoff, n_items)) + 2)
    n_wanted = np.bincount(users)[users]
    best_gains = gains.cumsum()[n_wanted.clip(max=len(gains)) - 1]

    def sum_ndcg(window: float) -> float:
        ranks = np.zeros(n_items, np.int64)
        ranks[best_first(best_sellers(train, n_items, window))] = np.arange(n_items - 1)
        skipped = np.sort(hidden_starts + ranks[hidden_items])
        n_skipped = skipped.searchsorted(starts + ranks[items]) - skipped.searchsorted(starts)
        list_ranks = ranks[items] - n_skipped
        is_hit = list_ranks < cutoff
        return float((gains[list_ranks[is_hit]] / best_gains[is_hit]).sum())

    return max(_list_windows(timeline, train.times, _EVENTS_PER_RANK * cutoff), key=sum_ndcg)


def _list_windows(timeline: Timeline, times: Times, fewest_events: int) -> list[float]:
    """Return the windows to try, longest first: those that hold enough events, but not all."""
    windows = {share * timeline.period for share in _PERIODS}
    if timeline.calendar:
        usual = {hours * DAY / 24 for hours in _HOURS} | {float(days * DAY) for days in _DAYS}
        # A log whose periods are minutes or months needs windows of that size too.
        beyond = {window for window in windows if not min(usual) <= window <= max(usual)}
        windows = usual | {timeline.period} | {x for x in beyond if x >= timeline.period / 8}
    ages = times.max() - times
    useful = [x for x in windows if fewest_events <= np.count_nonzero(ages < x) < len(times)]
    return sorted(useful, reverse=True) or [timeline.period]
