"""The best sellers, of all time or of a recent window."""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import Events


def best_sellers(events: Events, n_items: int, window: float | None = None) -> NDArray[np.float64]:
    """Each item's events; or those in the last `window` of time, with all time's to break ties."""
    counts = np.bincount(events.items, minlength=n_items).astype(np.float64)
    if window is None or not len(events):
        return counts
    recent = events.items[events.times > events.times.max() - window]
    return np.bincount(recent, minlength=n_items) + counts / (counts.max() + 1)


def best_first(sales: NDArray[np.floating]) -> NDArray[np.int32]:
    """All items but the padding."""
    return 1 + np.argsort(-sales[1:], kind="stable").astype(np.int32)
