"""The metrics of finished top lists, in NumPy.

Each metric has RecBole's definition and gives RecBole's value, but needs neither RecBole nor torch.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import entr

Metrics = dict[str, float]  # by names such as "ndcg@10"
ItemLists = NDArray[np.integer]  # shaped (users, length), best item first; 0 pads a short list
Hits = NDArray[np.bool_]  # shaped like the lists
Counts = NDArray[np.integer]
Floats = NDArray[np.float64]

_SMALLER_IS_BETTER = ("averagepopularity", "giniindex", "logloss", "mae", "rmse")
_DEFAULT_TAIL_RATIO = 0.1


class SettingsLookup(Protocol):
    """Gives a setting by its key, as this package's `Settings` and RecBole's `Config` both do."""

    def __getitem__(self, key: str, /) -> Any: ...


def metric_sign(metric: str) -> int:
    """Return 1 if more of `metric` is better, and -1 if less is. It is named as in `ndcg@10`."""
    name = metric.partition("@")[0].lower()
    return -1 if name in _SMALLER_IS_BETTER else 1


def find_hits(lists: ItemLists, truth: sp.csr_array) -> Hits:
    """Look up each listed item in its user's row of a matrix.

    Args:
        lists: The items, shaped (users, length).
        truth: A row for each list and a column for each item.

    Returns:
        Whether the row has an entry for the item, shaped like `lists`.
    """
    rows = np.repeat(np.arange(len(lists)), lists.shape[1])
    entries = truth[rows, lists.flatten()]
    return np.reshape(entries, lists.shape).astype(bool)


def _ranks(lists: NDArray[np.generic]) -> Counts:
    return np.arange(1, lists.shape[1] + 1)


def _running_mean(values: NDArray[np.integer | np.bool_]) -> Floats:
    """Return, in column k - 1, the mean of each row's first k values."""
    return values.cumsum(axis=1) / _ranks(values)


def _most_hits(hits: Hits, n_relevant: Counts) -> Counts:
    """Return the hits of a perfect list at each cut-off, but at least 1: they are divided by."""
    return np.minimum(_ranks(hits), n_relevant[:, None]).clip(min=1)


def _hit(hits: Hits, n_relevant: Counts) -> Floats:
    return np.logical_or.accumulate(hits, axis=1).astype(np.float64)


def _reciprocal_rank(hits: Hits, n_relevant: Counts) -> Floats:
    return np.maximum.accumulate(hits / _ranks(hits), axis=1)


def _precision(hits: Hits, n_relevant: Counts) -> Floats:
    return _running_mean(hits)


def _recall(hits: Hits, n_relevant: Counts) -> Floats:
    return hits.cumsum(axis=1) / n_relevant[:, None]


def _average_precision(hits: Hits, n_relevant: Counts) -> Floats:
    precision_at_hits = _running_mean(hits) * hits
    return precision_at_hits.cumsum(axis=1) / _most_hits(hits, n_relevant)


def _ndcg(hits: Hits, n_relevant: Counts) -> Floats:
    discounts = 1.0 / np.log2(_ranks(hits) + 1.0)
    gains = (hits * discounts).cumsum(axis=1)
    ideal_gains = discounts.cumsum()[_most_hits(hits, n_relevant) - 1]
    return gains / ideal_gains


# The metrics that have a value for each user. Each takes the hits, shaped (users, length), and each
# user's number of relevant items. In column k - 1 it returns each user's value at cut-off k.
USER_METRICS: dict[str, Callable[[Hits, Counts], Floats]] = {
    "hit": _hit,
    "map": _average_precision,
    "mrr": _reciprocal_rank,
    "ndcg": _ndcg,
    "precision": _precision,
    "recall": _recall,
}


def _item_coverage(listings: Counts, n_items: int) -> float:
    return len(listings) / n_items


def _shannon_entropy(listings: Counts, n_items: int) -> float:
    """RecBole divides the entropy by the number of distinct items that are listed."""
    return entr(listings / listings.sum()).sum() / len(listings)


def _gini_index(listings: Counts, n_items: int) -> float:
    """The items that no list holds take the lowest positions, and add nothing to the sum."""
    positions = np.arange(n_items - len(listings) + 1, n_items + 1)
    weighted_sum = np.sum((2 * positions - n_items - 1) * np.sort(listings))
    return weighted_sum / listings.sum() / n_items


# The metrics of how all lists together spread over the catalogue. Each takes the number of times
# that each listed item is listed, and the size of the catalogue.
_SPREAD_METRICS: dict[str, Callable[[Counts, int], float]] = {
    "giniindex": _gini_index,
    "itemcoverage": _item_coverage,
    "shannonentropy": _shannon_entropy,
}


def _read_tail_ratio(settings: SettingsLookup) -> float:
    """No defaults file has this key. `Config` gives `None` for it, and `Settings` raises."""
    try:
        tail_ratio = settings["tail_ratio"]
    except KeyError:
        return _DEFAULT_TAIL_RATIO
    return tail_ratio if tail_ratio and tail_ratio > 0 else _DEFAULT_TAIL_RATIO


class ListMetrics:
    """Computes the metrics that a run's settings ask for, for any top lists.

    Attributes:
        length: The largest cut-off, and so the number of items that a list needs.
        n_items: The number of items, with RecBole's padding.
        metric: The metric that `per_user` computes, such as `ndcg@10`. It is the validation metric,
            or NDCG if that has no value for a single user, as with coverage.
    """

    def __init__(self, settings: SettingsLookup, item_counts: NDArray[np.number]) -> None:
        """Read which metrics are wanted.

        Args:
            settings: Holds `metrics`, `topk`, `valid_metric` and `metric_decimal_place`, and
                may hold `tail_ratio`.
            item_counts: Each item's number of training interactions, shaped (n_items,).
        """
        self._names: list[str] = [name.lower() for name in settings["metrics"]]
        self._cutoffs: list[int] = list(settings["topk"])
        self._decimals: int = settings["metric_decimal_place"]
        self._tail_ratio = _read_tail_ratio(settings)
        self._item_counts = item_counts.astype(np.int64)
        self.length = max(self._cutoffs)
        self.n_items = len(item_counts)

        name, _, cutoff = settings["valid_metric"].lower().partition("@")
        self._user_metric = name if name in USER_METRICS else "ndcg"
        self._user_cutoff = int(cutoff or self.length)
        self.metric = f"{self._user_metric}@{self._user_cutoff}"

    def metrics(self, lists: ItemLists, truth: sp.csr_array) -> Metrics:
        """Compute every metric at every cut-off.

        Args:
            lists: Each user's items, shaped (users, `length` or more).
            truth: Each user's relevant items, in a row for each list.

        Returns:
            The rounded metrics, by names such as `recall@10`. There are none without any user.

        Raises:
            ValueError: A metric needs more than top lists, as GAUC does.
        """
        if not len(lists):
            return {}
        lists = lists[:, : self.length]
        hits = find_hits(lists, truth)
        n_relevant = np.diff(truth.indptr)
        metrics = {}
        for name in self._names:
            values = self._at_each_cutoff(name, lists, hits, n_relevant)
            for cutoff, value in zip(self._cutoffs, values, strict=True):
                metrics[f"{name}@{cutoff}"] = float(round(value, self._decimals))
        return metrics

    def per_user(self, lists: ItemLists, truth: sp.csr_array) -> Floats:
        """Return each user's unrounded value of `metric`, shaped (users,).

        Args:
            lists: Each user's items, shaped (users, any length).
            truth: Each user's relevant items, in a row for each list.
        """
        cutoff = self._user_cutoff
        padded_lists = np.pad(lists, ((0, 0), (0, cutoff)))[:, :cutoff]
        hits = find_hits(padded_lists, truth)
        return USER_METRICS[self._user_metric](hits, np.diff(truth.indptr))[:, -1]

    def _at_each_cutoff(
        self, name: str, lists: ItemLists, hits: Hits, n_relevant: Counts
    ) -> list[float]:
        if name in _SPREAD_METRICS:
            return [self._spread(name, lists[:, :cutoff]) for cutoff in self._cutoffs]
        if name in USER_METRICS:
            user_values = USER_METRICS[name](hits, n_relevant)
        elif name == "averagepopularity":
            user_values = _running_mean(self._item_counts[lists])
        elif name == "tailpercentage":
            user_values = _running_mean(self._is_in_tail[lists])
        else:
            raise ValueError(f"{name} cannot be computed from top lists.")
        means = user_values.mean(axis=0)
        return [means[cutoff - 1] for cutoff in self._cutoffs]

    def _spread(self, name: str, lists: ItemLists) -> float:
        _, listings = np.unique(lists, return_counts=True)
        return _SPREAD_METRICS[name](listings, self.n_items)

    @cached_property
    def _is_in_tail(self) -> NDArray[np.bool_]:
        """Whether each item is in the long tail. An item without any interaction is not.

        A `tail_ratio` above 1 is the most interactions that such an item has. Up to 1, it is the
        share of the items, from the rarest on.
        """
        counts = self._item_counts
        if self._tail_ratio > 1:
            return (counts > 0) & (counts <= self._tail_ratio)
        items = np.flatnonzero(counts)
        rarest_first = items[counts[items].argsort(kind="stable")]
        tail_size = max(int(len(items) * self._tail_ratio), 1)
        is_in_tail = np.zeros(self.n_items, bool)
        is_in_tail[rarest_first[:tail_size]] = True
        return is_in_tail
