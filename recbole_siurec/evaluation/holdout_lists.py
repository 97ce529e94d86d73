"""A model's lists beside the baselines' lists, for the same users, and what followed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy import stats

from recbole_siurec.evaluation.baselines import NAMES
from recbole_siurec.evaluation.list_metrics import ListMetrics

MODEL = "model"


@dataclass(frozen=True)
class HoldoutLists:
    truth: sp.csr_array  # a row for each user; an item that the run lacks has a column too
    is_new: NDArray[np.bool_]  # whether nothing was known of the user
    lists: dict[str, NDArray[Any]]  # the model's, and each baseline's
    counts: NDArray[Any]  # each item's interactions before
    recent_window: str | None = None  # that of recent popularity, in words

    def _metrics(self, judge: ListMetrics, rows: NDArray[Any]) -> dict[str, Any]:
        found = {
            name: judge.metrics(own[rows], self.truth[rows]) for name, own in self.lists.items()
        }
        return {"users": len(rows), "test": found.pop(MODEL), "baselines": found}

    def means(self, judge: ListMetrics) -> dict[str, Any]:
        means = {name: judge.per_user(x, self.truth).mean() for name, x in self.lists.items()}
        return {"users": len(self.is_new), "model": means.pop(MODEL), "baselines": means}

    def figures(self, judge: ListMetrics) -> dict[str, Any]:
        groups = {"known_users": ~self.is_new, "new_users": self.is_new}
        top = min(10, judge.length)
        return self._metrics(judge, np.arange(len(self.is_new))) | {
            **{name: self._metrics(judge, np.flatnonzero(rows)) for name, rows in groups.items()},
            "recent_window": self.recent_window,
            "comparison": self._comparison(judge),
            "coverage": {
                name: np.count_nonzero(np.unique(own[:, :top])) / (len(self.counts) - 1)
                for name, own in self.lists.items()
            },
        }

    def _comparison(self, judge: ListMetrics) -> dict[str, Any]:
        """With the baseline that did best here, by a paired t-interval over users."""
        values = {name: judge.per_user(x, self.truth) for name, x in self.lists.items()}
        own = values.pop(MODEL)
        rival = max(values, key=lambda name: values[name].mean())
        gaps, interval = own - values[rival], None
        if np.ptp(gaps) > 0:
            interval = list(map(float, stats.ttest_1samp(gaps, 0).confidence_interval(0.95)))
        found = {"metric": judge.metric, "against": rival, "model": own.mean()}
        found |= {"baseline": values[rival].mean(), "difference": gaps.mean(), "interval": interval}
        return found | {"sentence": _in_words(found, len(own))}

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "truth": self.truth,
            "is_new": self.is_new,
            "lists": self.lists,
            "counts": self.counts,
            "recent_window": self.recent_window,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "HoldoutLists":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            truth=stored["truth"],
            is_new=stored["is_new"],
            lists=stored["lists"],
            counts=stored["counts"],
            recent_window=stored.get("recent_window"),
        )


def _in_words(found: dict[str, Any], users: int) -> str:
    rival, (low, high) = NAMES[found["against"]], found["interval"] or (0, 0)
    gap = f"{abs(found['difference']) / found['baseline']:.0%} " if found["baseline"] else ""
    verdict = f"no different from {rival}, as far as these users can tell"
    if low > 0 or high < 0:
        verdict = f"{gap}{'better' if low > 0 else 'worse'} than {rival}, the best simple list"
    interval = f"; the gap is {low:+.4f} to {high:+.4f} with 95% confidence" * (low < high)
    return (
        f"For {users:,} user{'s' * (users != 1)}, the lists were {verdict}: {found['metric']} "
        f"{found['model']:.4f} against {found['baseline']:.4f}{interval}."
    )
