"""The best sellers, of all time or of a recent window."""

from typing import Any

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


def log_share(counts: NDArray[Any], prior: NDArray[Any] | float = 0.0) -> NDArray[np.float64]:
    """A share, not a count, so that a busy period looks like a quiet one."""
    smoothed = counts + prior
    return np.log(smoothed / max(smoothed.sum(), 1e-9) + 1e-6)
