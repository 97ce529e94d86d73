"""The best sellers, of all time or of a recent window."""

import numpy as np

from recbole_siurec.data.array_types import Floats, Numbers
from recbole_siurec.data.events import Events

_MIN_TOTAL = 1e-9  # keeps a period without events from dividing by zero
_SHARE_FLOOR = 1e-6  # keeps the logarithm finite for an item without events


def best_sellers(events: Events, n_items: int, window: float | None = None) -> Floats:
    """Return each item's number of events, shaped (n_items,).

    Args:
        events: The events to count.
        n_items: The number of items, with the padding.
        window: Count only so far back from the latest event. The counts of all time then add a
            fraction below 1, which breaks ties.
    """
    counts = np.bincount(events.items, minlength=n_items).astype(np.float64)
    if window is None or not len(events):
        return counts
    recent_items = events.items[events.times > events.times.max() - window]
    return np.bincount(recent_items, minlength=n_items) + counts / (counts.max() + 1)


def log_share(counts: Numbers, prior: Numbers | float = 0.0) -> Floats:
    """Return the logarithm of each count's share of the total.

    Unlike a count, a share looks the same in a busy period as in a quiet one.

    Args:
        counts: A count for each item.
        prior: What is added to the counts first, to smooth them.
    """
    smoothed = counts + prior
    return np.log(smoothed / max(smoothed.sum(), _MIN_TOTAL) + _SHARE_FLOOR)
