"""The source `trends`: how well each item sells at present, and which way that is going."""

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.data.popularity import log_share
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateList, CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.fixed import shared_list
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

_HALF_LIVES = (4, 1, 1 / 4, 1 / 16)  # in periods
_PRIOR_DIVISOR = 32  # a short memory is noisy, and leans by so little on the next longer one
_PRIOR_NEWCOMERS = 100  # who are taken to choose as everyone does
_OLD_AGE = 8  # periods; all older items are alike, whenever the log began


class TrendsSource(CandidateSource):
    """Each item's share of the events, under memories of several lengths."""

    name = "trends"
    description = "what is rising and fading"
    forecasts_sales = True

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.is_split_by_date

    @override
    def fit(self, past: Past) -> SourceArrays:
        n_items = past.context.n_items
        profiles = past.profiles
        events = profiles.events
        shares = _log_shares(past)
        expected_sales = np.exp(shares[1])

        is_first_visit = profiles.visits_ago == profiles.n_visits[events.users] - 1
        newcomers = np.bincount(events.items, is_first_visit * np.exp2(-profiles.ages), n_items)
        first_seen = np.zeros(n_items)
        np.maximum.at(first_seen, events.items, profiles.ages)
        last_seen = np.full(n_items, float(_OLD_AGE))
        np.minimum.at(last_seen, events.items, profiles.ages)

        features = {f"share_{half_life:g}": share for half_life, share in shares.items()}
        features |= {
            "rise": shares[1 / 4] - shares[1],
            "slow_rise": shares[1] - shares[4],
            "newcomers": log_share(newcomers, expected_sales * _PRIOR_NEWCOMERS),
            "age": np.log1p(4 * first_seen.clip(max=_OLD_AGE)),
            "quiet": np.log1p(8 * last_seen),
        }
        item_scores = {self.name: expected_sales * (past.sales > 0)}
        return SourceArrays(item_features=features, item_scores=item_scores)

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        return [shared_list(batch, self.name)]


def count_faded_events(past: Past, half_life: float) -> NDArray[np.float64]:
    """Return the weight of each item's events in `past`, halved in each `half_life` periods."""
    profiles = past.profiles
    # If lists hold no repeats, it is first purchases that are to be foretold.
    counted = slice(None) if past.context.lists_repeats else profiles.first_events
    weights = profiles.events.weights[counted] * np.exp2(-profiles.ages[counted] / half_life)
    counts = np.bincount(profiles.events.items[counted], weights, past.context.n_items)
    return counts.astype(np.float64, copy=False)


def _log_shares(past: Past) -> dict[float, NDArray[np.float64]]:
    """Return each item's log share of the faded events, by the half-life of the fading."""
    shares = {}
    prior = np.zeros(past.context.n_items)
    for half_life in _HALF_LIVES:
        counts = count_faded_events(past, half_life)
        shares[half_life] = log_share(counts, prior)
        prior = counts / _PRIOR_DIVISOR
    return shares
