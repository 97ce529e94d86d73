"""Whether the ids of new events still mean what they did.

One day with shuffled ids hardly moves the lists, yet every later run learns from it. Real events
follow the past in three ways that such a file does not, and a log's own end shows how strongly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from recbole_siurec.data.events import Events
from recbole_siurec.evaluation.holdout_lists import find_interval
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.storage.run_data import SPLITS

# The usual strength is that of as many of the served run's last events as are new, within these
# shares of them all.
_USUAL_SHARES = (0.1, 0.5)
_MIN_OBSERVATIONS = 10  # users or items


class _Pattern(NamedTuple):
    """How far some events follow earlier ones in one way.

    Attributes:
        words: What the events do if they follow it.
        strengths: For each event, a number whose mean is 0 if the ids are random.
        groups: For each event, its user or item. The events of one are one observation.
    """

    words: str
    strengths: NDArray[np.float64]
    groups: NDArray[np.integer]

    @property
    def interval(self) -> list[float] | None:
        """The 95% interval of the mean strength, or None if there is too little to tell."""
        if len(np.unique(self.groups)) < _MIN_OBSERVATIONS:
            return None
        return find_interval(self.strengths, self.groups)


def measure_ids(served: RunArrays, new: RunArrays) -> tuple[float, str]:
    """Return the share of its usual strength that the weakest pattern keeps, and that in words.

    The new events get the benefit of both intervals, so a small or unusual day is not blamed.

    Args:
        served: The run that is in service.
        new: A run with later events. With those of few users, or without times, the share is 1.
    """
    weakest = (1.0, "nothing suggests that the new events' ids are mixed up")
    past = served.events(SPLITS)
    later = new.events(SPLITS)
    later = later[later.times > served.latest_time]
    # One customer's large order can hold any items.
    if not served.latest_time or len(np.unique(later.users)) < _MIN_OBSERVATIONS:
        return weakest
    users = pd.Index(served.user_ids).get_indexer(new.user_ids).clip(0)[later.users]
    items = pd.Index(served.item_ids).get_indexer(new.item_ids).clip(0)[later.items]
    share = np.clip(len(later) / len(past), *_USUAL_SHARES)
    is_last = past.times > np.quantile(past.times, 1 - share)

    usual_patterns = _find_patterns(
        past[~is_last], past.users[is_last], past.items[is_last], served.shape
    )
    patterns = _find_patterns(past, users, items, served.shape)
    for usual, pattern in zip(usual_patterns, patterns, strict=True):
        usual_interval = usual.interval
        interval = pattern.interval
        if usual_interval and interval and usual_interval[0] > 0:
            kept = max(interval[1], 0) / usual_interval[0]
            if kept < weakest[0]:
                weakest = (kept, f"the new events {pattern.words} {kept:.0%} as strongly as usual")
    return weakest


def _find_patterns(
    past: Events, users: NDArray[np.integer], items: NDArray[np.integer], shape: tuple[int, int]
) -> Iterator[_Pattern]:
    """Yield the three patterns for the events with these `users` and `items`, where 0 is new."""
    user_counts = np.bincount(past.users, minlength=shape[0])
    item_counts = np.bincount(past.items, minlength=shape[1])
    yield _favour_busy("favour the items that were popular", item_counts, items)
    yield _favour_busy("come from the users who were active", user_counts, users)

    is_known = user_counts[users] > 0
    users = users[is_known]
    items = items[is_known]
    strengths = np.zeros(len(users))
    if len(users):
        had = past.pairs(shape)
        others_items = np.random.default_rng(0).permutation(items)
        strengths = had[users, items].astype(np.float64) - had[users, others_items]
    yield _Pattern("repeat their users' own items", strengths, users)


def _favour_busy(words: str, counts: NDArray[np.integer], ids: NDArray[np.integer]) -> _Pattern:
    """Return how far above the middle the known `ids` rank, by their `counts` of past events."""
    is_known = counts > 0
    ranks = np.zeros(len(counts))
    ranks[is_known] = rankdata(counts[is_known]) / (is_known.sum() + 1) - 0.5
    ids = ids[is_known[ids]]
    return _Pattern(words, ranks[ids], ids)
