"""Means over seeds, and tests over users and over seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from recbole_siurec.evaluation.list_metrics import sign_of

LEVEL = 0.05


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


def _over_seeds(first: pd.Series, second: pd.Series) -> float | None:
    """Welch's t-test: one seed means nothing alike to two models, so the runs are not paired.

    A model that ran once counts as a constant.
    """
    varying = [x for x in (first, second) if x.nunique() > 1]
    if len(varying) == 2:
        return float(stats.ttest_ind(first, second, equal_var=False).pvalue)
    if not varying:
        return None
    constant = second if varying[0] is first else first
    return float(stats.ttest_1samp(varying[0], constant.iloc[0]).pvalue)


def _corrected(p_values: Mapping[Any, float | None]) -> dict[Any, float]:
    made = {key: p for key, p in p_values.items() if p is not None}
    return dict(zip(made, holm(np.array(list(made.values()))).tolist(), strict=True))


def paired_tests(
    per_user: Mapping[str, pd.DataFrame],
    per_seed: Mapping[str, pd.DataFrame] | None = None,
    reference: str | None = None,
) -> list[dict[str, Any]]:
    """The reference against each other model; without one, each model against the best other.

    The tests are two-sided. Holm's method corrects the p-values and Bonferroni's the intervals,
    over the distinct pairs and the metrics, which are those of `per_seed` if it is given.
    """
    if len(per_user) < 2 or reference not in (None, *per_user):
        return []
    means = {
        label: frame.mean().combine_first(per_seed[label].mean())[per_seed[label].columns]
        if per_seed
        else frame.mean()
        for label, frame in per_user.items()
    }
    pairs = []
    for metric, row in pd.DataFrame(means).iterrows():
        for label in (label for label in per_user if label != reference):
            rival = (sign_of(str(metric)) * row.drop(label)).idxmax()
            pairs.append((metric, *((reference, label) if reference else (label, rival))))
    gaps = {
        (metric, model, against): (per_user[model][metric] - per_user[against][metric]).to_numpy()
        for metric, model, against in pairs
        if metric in per_user[model]
    }
    # Without any spread there is nothing to test against.
    outcomes = {pair: stats.ttest_1samp(gap, 0) for pair, gap in gaps.items() if np.ptp(gap) > 0}
    once = {pair: (pair[0], frozenset(pair[1:])) for pair in pairs}
    by_users = _corrected({once[x]: outcomes[x].pvalue if x in outcomes else 1.0 for x in gaps})
    by_seeds = _corrected(
        {once[x]: _over_seeds(*(per_seed[y][x[0]] for y in x[1:])) for x in pairs if per_seed}
    )
    tests = []
    for pair in pairs:
        (metric, model, against), outcome = pair, outcomes.get(pair)
        interval = outcome and list(outcome.confidence_interval(1 - LEVEL / len(by_users)))
        tests.append(
            {"model": model, "against": against, "metric": metric}
            | {"difference": means[model][metric] - means[against][metric], "interval": interval}
            | {"p": by_users.get(once[pair]), "p_seeds": by_seeds.get(once[pair])}
        )
    return tests
