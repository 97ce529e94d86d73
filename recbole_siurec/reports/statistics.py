"""Means over seeds, and paired tests over users."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

_LEVEL = 0.05


def summarise(runs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each test metric's mean and, from two seeds on, its sample standard deviation."""
    frame = pd.DataFrame([run["test"] for run in runs])
    return {
        name: {"mean": values.mean(), "std": values.std() if len(values) > 1 else None}
        for name, values in frame.items()
    }


def holm(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def paired_tests(per_user: Mapping[str, pd.DataFrame]) -> list[dict[str, Any]]:
    """Each model against the best other one, in each metric, by a two-sided t-test over users.

    The p-values are corrected by Holm's method, and the intervals widened by Bonferroni's, so
    that all of them hold together at 95%.
    """
    if len(per_user) < 2:
        return []
    tests, gaps = [], []
    for metric in next(iter(per_user.values())):
        scores = pd.DataFrame({label: frame[metric] for label, frame in per_user.items()})
        for label in scores:
            rival = scores.drop(columns=label).mean().idxmax()
            tests.append({"model": label, "against": rival, "metric": metric})
            gaps.append((scores[label] - scores[rival]).to_numpy())
    p_values = np.ones(len(tests))
    for place, (test, gap) in enumerate(zip(tests, gaps, strict=True)):
        test |= {"difference": gap.mean(), "interval": None}
        if np.ptp(gap) > 0:  # without any spread there is nothing to test against
            outcome = stats.ttest_1samp(gap, 0)
            p_values[place] = outcome.pvalue
            test["interval"] = list(outcome.confidence_interval(1 - _LEVEL / len(tests)))
    return [test | {"p": p} for test, p in zip(tests, holm(p_values).tolist(), strict=True)]
