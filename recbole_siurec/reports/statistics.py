"""Means over seeds, and significance tests over users and over seeds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from recbole_siurec.evaluation.list_metrics import metric_sign

SIGNIFICANCE_LEVEL = 0.05

# A metric and two labels in no order. A against B and B against A count as one test.
_Hypothesis = tuple[str, frozenset[str]]


class _Pair(NamedTuple):
    """Two models that are compared on one metric."""

    metric: str
    model: str
    against: str

    @property
    def hypothesis(self) -> _Hypothesis:
        return self.metric, frozenset((self.model, self.against))


def summarise(runs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float | None]]:
    """Average the test metrics in the results of one model's `runs`.

    Returns:
        For each metric its `mean` and its sample standard deviation `std`, which is `None` for a
        single run.
    """
    frame = pd.DataFrame([run["test"] for run in runs])
    return {
        metric: {"mean": values.mean(), "std": values.std() if len(values) > 1 else None}
        for metric, values in frame.items()
    }


def adjust_by_holm(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `p_values` in the same order, corrected for their number by Holm's method."""
    order = np.argsort(p_values)
    tests_left = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * tests_left)
    return adjusted.clip(max=1)


def paired_tests(
    per_user: Mapping[str, pd.DataFrame],
    per_seed: Mapping[str, pd.DataFrame] | None = None,
    reference: str | None = None,
) -> list[dict[str, Any]]:
    """Test whether models differ, over users and over seeds.

    The tests are two-sided. Holm's method corrects the p-values, and Bonferroni's the intervals,
    over all distinct pairs of models and all metrics.

    Args:
        per_user: For each model's label, a row for each user and a column for each metric.
        per_seed: For each label, a row for each seed and a column for each metric. If it is given,
            its metrics are the ones that are tested.
        reference: The label that is tested against each other one. Without it, each model is tested
            against the best other one.

    Returns:
        For each metric and pair: `model`, `against`, `metric`, the `difference` of their means, its
        `interval`, the p-value over users as `p`, and that over seeds as `p_seeds`. Each of the
        last three is `None` where no such test can be made. The list is empty if there is only one
        model, or if the reference is missing.
    """
    if len(per_user) < 2 or reference not in (None, *per_user):
        return []
    means = _mean_table(per_user, per_seed)
    pairs = _choose_pairs(means, reference)
    user_p_values, intervals = _test_over_users(pairs, per_user)
    seed_p_values = _test_over_seeds(pairs, per_seed) if per_seed else {}
    return [
        {
            "model": pair.model,
            "against": pair.against,
            "metric": pair.metric,
            "difference": means.at[pair.metric, pair.model] - means.at[pair.metric, pair.against],
            "interval": intervals.get(pair),
            "p": user_p_values.get(pair.hypothesis),
            "p_seeds": seed_p_values.get(pair.hypothesis),
        }
        for pair in pairs
    ]


def _mean_table(
    per_user: Mapping[str, pd.DataFrame], per_seed: Mapping[str, pd.DataFrame] | None
) -> pd.DataFrame:
    """Return the means, with a row for each metric and a column for each label."""
    columns = {}
    for label, user_values in per_user.items():
        means = user_values.mean()
        if per_seed:
            # The seeds' figures are rounded, so they serve only for a metric such as coverage,
            # which has no value for a single user.
            seed_values = per_seed[label]
            means = means.combine_first(seed_values.mean())[seed_values.columns]
        columns[label] = means
    return pd.DataFrame(columns)


def _choose_pairs(means: pd.DataFrame, reference: str | None) -> list[_Pair]:
    pairs = []
    for metric in means.index:
        for label in means.columns:
            if not reference:
                other_scores = metric_sign(metric) * means.loc[metric].drop(label)
                pairs.append(_Pair(metric, label, other_scores.idxmax()))
            elif label != reference:
                pairs.append(_Pair(metric, reference, label))
    return pairs


def _test_over_users(
    pairs: list[_Pair], per_user: Mapping[str, pd.DataFrame]
) -> tuple[dict[_Hypothesis, float], dict[_Pair, list[float]]]:
    """Return the corrected p-values and intervals of paired t-tests."""
    p_values = {}
    t_tests = {}
    for pair in pairs:
        if pair.metric not in per_user[pair.model]:
            continue
        gaps = (per_user[pair.model][pair.metric] - per_user[pair.against][pair.metric]).to_numpy()
        if np.ptp(gaps) > 0:
            t_tests[pair] = stats.ttest_1samp(gaps, 0)
            p_values[pair.hypothesis] = t_tests[pair].pvalue
        else:  # without any spread there is nothing to test against
            p_values[pair.hypothesis] = 1.0
    intervals = {
        pair: list(t_test.confidence_interval(1 - SIGNIFICANCE_LEVEL / len(p_values)))
        for pair, t_test in t_tests.items()
    }
    return _correct(p_values), intervals


def _test_over_seeds(
    pairs: list[_Pair], per_seed: Mapping[str, pd.DataFrame]
) -> dict[_Hypothesis, float]:
    """Return the corrected p-values of the pairs in which some model varies with its seed."""
    p_values = {}
    for pair in pairs:
        first = per_seed[pair.model][pair.metric]
        second = per_seed[pair.against][pair.metric]
        p_value = _unpaired_p_value(first, second)
        if p_value is not None:
            p_values[pair.hypothesis] = p_value
    return _correct(p_values)


def _unpaired_p_value(first: pd.Series, second: pd.Series) -> float | None:
    """Return the p-value of Welch's t-test. A model that never varies counts as a constant.

    The runs are not paired, since one seed means nothing alike to two models.
    """
    first_varies = first.nunique() > 1
    second_varies = second.nunique() > 1
    if first_varies and second_varies:
        return float(stats.ttest_ind(first, second, equal_var=False).pvalue)
    if first_varies:
        return float(stats.ttest_1samp(first, second.iloc[0]).pvalue)
    if second_varies:
        return float(stats.ttest_1samp(second, first.iloc[0]).pvalue)
    return None


def _correct(p_values: dict[_Hypothesis, float]) -> dict[_Hypothesis, float]:
    adjusted = adjust_by_holm(np.array(list(p_values.values())))
    return dict(zip(p_values, adjusted.tolist(), strict=True))
