"""The lead of a model's lists over several periods, with its interval."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recbole_siurec.evaluation.holdout_lists import CONFIDENCE, find_interval
from recbole_siurec.evaluation.list_metrics import Floats
from recbole_siurec.wording import pluralise


def summarise_periods(periods: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Average each period's lead over its own best baseline.

    Each period is one observation of the t-interval, which so speaks of other periods.

    Args:
        periods: Each period's figures. One that had nothing to score has no `comparison`.

    Returns:
        The `metric`; the means of the `model` and of the best `baseline`, with their `difference`
        and its `interval`; the numbers of `periods` and of those `won`; and a `sentence`. It is
        None if no period was scored.
    """
    comparisons = [period["comparison"] for period in periods if "comparison" in period]
    if not comparisons:
        return None
    leads = np.array([comparison["difference"] for comparison in comparisons])
    summary = {
        "metric": comparisons[0]["metric"],
        "model": np.mean([comparison["model"] for comparison in comparisons]),
        "baseline": np.mean([comparison["baseline"] for comparison in comparisons]),
        "difference": leads.mean(),
        "interval": _find_overall_interval(comparisons, leads),
        "periods": len(leads),
        "won": int((leads > 0).sum()),
    }
    return summary | {"sentence": _describe(summary)}


def _find_overall_interval(
    comparisons: Sequence[Mapping[str, Any]], leads: Floats
) -> list[float] | None:
    """Return the t-interval over the periods, widened to what their users alone leave open.

    A few periods may agree far more closely than their own intervals give reason to expect.
    """
    interval = find_interval(leads, np.arange(len(leads)))
    if not interval:
        return None
    own_widths = [np.ptp(comparison["interval"] or [0]) for comparison in comparisons]
    margin = max(np.ptp(interval), np.linalg.norm(own_widths) / len(leads)) / 2
    return [float(leads.mean() - margin), float(leads.mean() + margin)]


def _describe(summary: Mapping[str, Any]) -> str:
    sentence = (
        f"The lists beat the best simple list in {summary['won']} of "
        f"{pluralise(summary['periods'], 'period')}: {summary['metric']} {summary['model']:.4f} "
        f"against {summary['baseline']:.4f} on average"
    )
    if not summary["interval"]:
        return sentence + "."
    low, high = summary["interval"]
    sentence += f"; the gap is {low:+.4f} to {high:+.4f} with {CONFIDENCE:.0%} confidence"
    return sentence + (", so it may be chance." if low <= 0 <= high else ".")
