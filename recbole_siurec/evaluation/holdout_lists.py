"""A model's lists beside the baselines' lists, and what the same users went on to take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy import stats

from recbole_siurec.evaluation.list_metrics import Floats, ItemLists, ListMetrics
from recbole_siurec.wording import pluralise

MODEL_KEY = "model"  # the key of the model's lists, among those of the baselines
BASELINE_LABELS = {
    "popularity": "popularity",
    "recent_popularity": "recent popularity",
    "buy_again": "buy again",
    "followed": "what followed the last item",
}
_COVERAGE_CUTOFF = 10
CONFIDENCE = 0.95


@dataclass(frozen=True)
class HoldoutLists:
    """The lists that were made before a held-out period, and the items that were taken in it.

    Attributes:
        truth: The items that each user took, in a row for each user. An item that the run does not
            know has a column too, and so counts as a miss.
        is_new: For each user, whether nothing was known of them.
        lists: The lists of the model, under `MODEL_KEY`, and of each baseline, shaped (users,
            length).
        item_counts: Each item's number of interactions before the period.
        recent_window: The window of recent popularity in words, such as `3 days`.
        case_users: The user of each row, if the rows are next items, of which a user may have many.
    """

    truth: sp.csr_array
    is_new: NDArray[np.bool_]
    lists: Mapping[str, ItemLists]
    item_counts: NDArray[np.number]
    recent_window: str | None = None
    case_users: NDArray[np.integer] | None = None

    def means(self, list_metrics: ListMetrics) -> dict[str, Any]:
        """Average the main metric of `list_metrics` over the users.

        Returns:
            The number of `users`, the mean of the `model`, and those of the `baselines` by name.
        """
        means = {name: values.mean() for name, values in self._user_values(list_metrics).items()}
        model_mean = means.pop(MODEL_KEY)
        return {"users": len(self.is_new), "model": model_mean, "baselines": means}

    def figures(self, list_metrics: ListMetrics) -> dict[str, Any]:
        """Compute all that `result.json` says of a test, with the metrics of `list_metrics`.

        Returns:
            The number of `users`, the model's metrics as `test`, and those of the `baselines`; the
            same for the `known_users` and the `new_users` alone; the `recent_window`; the
            `comparison` with the best baseline; and the `coverage` of each kind of list.
        """
        return {
            **self._group_metrics(list_metrics, np.arange(len(self.is_new))),
            "known_users": self._group_metrics(list_metrics, np.flatnonzero(~self.is_new)),
            "new_users": self._group_metrics(list_metrics, np.flatnonzero(self.is_new)),
            "recent_window": self.recent_window,
            "comparison": self._compare_with_best_baseline(list_metrics),
            "coverage": self._coverage(min(_COVERAGE_CUTOFF, list_metrics.length)),
        }

    def _user_values(self, list_metrics: ListMetrics) -> dict[str, Floats]:
        return {
            name: list_metrics.per_user(lists, self.truth) for name, lists in self.lists.items()
        }

    def _group_metrics(
        self, list_metrics: ListMetrics, rows: NDArray[np.integer]
    ) -> dict[str, Any]:
        truth = self.truth[rows]
        metrics = {
            name: list_metrics.metrics(lists[rows], truth) for name, lists in self.lists.items()
        }
        model_metrics = metrics.pop(MODEL_KEY)
        return {"users": len(rows), "test": model_metrics, "baselines": metrics}

    def _coverage(self, cutoff: int) -> dict[str, float]:
        """Return the share of the items that are in some list. The padding is no item."""
        n_items = len(self.item_counts) - 1
        return {
            name: np.count_nonzero(np.unique(lists[:, :cutoff])) / n_items
            for name, lists in self.lists.items()
        }

    def _compare_with_best_baseline(self, list_metrics: ListMetrics) -> dict[str, Any]:
        """Compare with the baseline that did best here, by a paired t-interval over users."""
        user_values = self._user_values(list_metrics)
        model_values = user_values.pop(MODEL_KEY)
        best_baseline = max(user_values, key=lambda name: user_values[name].mean())
        gaps = model_values - user_values[best_baseline]
        users = np.arange(len(gaps)) if self.case_users is None else self.case_users
        counted = pluralise(len(gaps), "user" if self.case_users is None else "next item")
        comparison = {
            "metric": list_metrics.metric,
            "against": best_baseline,
            "model": model_values.mean(),
            "baseline": user_values[best_baseline].mean(),
            "baselines": {name: values.mean() for name, values in user_values.items()},
            "difference": gaps.mean(),
            "interval": find_interval(gaps, users),
        }
        return comparison | {"sentence": _describe_comparison(comparison, counted)}

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "truth": self.truth,
            "is_new": self.is_new,
            "lists": self.lists,
            "counts": self.item_counts,
            "recent_window": self.recent_window,
            "case_users": self.case_users,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "HoldoutLists":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            truth=stored["truth"],
            is_new=stored["is_new"],
            lists=stored["lists"],
            item_counts=stored["counts"],
            recent_window=stored.get("recent_window"),
            case_users=stored.get("case_users"),
        )


def find_interval(gaps: Floats, users: NDArray[np.integer]) -> list[float] | None:
    """Return the t-interval of the mean of `gaps`. Those of one of the `users` are one observation.

    There is none for a single user, or for gaps that are all alike.
    """
    _, groups = np.unique(users, return_inverse=True)
    deviations = np.bincount(groups, gaps - gaps.mean())
    n_users = len(deviations)
    if n_users < 2 or not np.ptp(gaps):
        return None
    error = np.sqrt(n_users / (n_users - 1) * (deviations**2).sum()) / len(gaps)
    margin = error * stats.t.ppf((1 + CONFIDENCE) / 2, n_users - 1)
    return [float(gaps.mean() - margin), float(gaps.mean() + margin)]


def _describe_comparison(comparison: Mapping[str, Any], counted: str) -> str:
    """Say in one sentence how the lists did against the best baseline's, for those `counted`."""
    baseline = BASELINE_LABELS[comparison["against"]]
    low, high = comparison["interval"] or (0, 0)
    if low > 0 or high < 0:
        direction = "better" if low > 0 else "worse"
        verdict = f"{direction} than {baseline}, the best simple list"
        if comparison["baseline"]:
            relative_gap = abs(comparison["difference"]) / comparison["baseline"]
            verdict = f"{relative_gap:.0%} {verdict}"
    else:
        verdict = f"no different from {baseline}, as far as these users can tell"
    sentence = (
        f"For {counted}, the lists were {verdict}: {comparison['metric']} "
        f"{comparison['model']:.4f} against {comparison['baseline']:.4f}"
    )
    if low < high:
        sentence += f"; the gap is {low:+.4f} to {high:+.4f} with {CONFIDENCE:.0%} confidence"
    return sentence + "."
