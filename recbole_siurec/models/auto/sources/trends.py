"""The source `trends`: how well each item sells at present, and which way that is going."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.data.popularity import log_share
from recbole_siurec.data.profiles import Columns
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateList, CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.fixed import IS_UNSOLD, shared_list
from recbole_siurec.models.auto.sources.inputs import LiveSales, Past, SourceBatch

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

_HALF_LIVES = (4, 1, 1 / 4, 1 / 16)  # in periods
_PRIOR_DIVISOR = 32  # a short memory is noisy, and leans by so little on the next longer one
_PRIOR_NEWCOMERS = 100  # who are taken to choose as everyone does
_OLD_AGE = 8  # periods; all older items are alike, whenever the log began
_AGE_STEPS = 4  # to a period, in the feature `age`
_QUIET_STEPS = 8  # likewise in `quiet`


class TrendsSource(CandidateSource):
    """Each item's share of the events, under memories of several lengths."""

    name = "trends"
    description = "what is rising and fading"
    forecasts_sales = True
    half_lives = _HALF_LIVES

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.is_split_by_date

    @override
    def fit(self, past: Past) -> SourceArrays:
        n_items = past.context.n_items
        profiles = past.profiles
        events = profiles.events
        counts = [count_faded_events(past, half_life) for half_life in _HALF_LIVES]
        features = _describe_shares(counts)
        expected_sales = np.exp(features["share_1"])

        is_first_visit = profiles.visits_ago == profiles.n_visits[events.users] - 1
        newcomers = np.bincount(events.items, is_first_visit * np.exp2(-profiles.ages), n_items)
        first_seen = np.zeros(n_items)
        np.maximum.at(first_seen, events.items, profiles.ages)
        last_seen = np.full(n_items, float(_OLD_AGE))
        np.minimum.at(last_seen, events.items, profiles.ages)

        features["newcomers"] = log_share(newcomers, expected_sales * _PRIOR_NEWCOMERS)
        return SourceArrays(
            item_features=features | _describe_ages(first_seen, last_seen),
            item_scores={self.name: expected_sales * (past.sales > 0)},
            tables={self.counts_key: np.array(counts, np.float32)},
        )

    @override
    def follow(self, state: "SourceState", live: LiveSales) -> SourceArrays:
        def stored(name: str) -> NDArray[np.float32]:
            return state.item_feature(f"{self.name}.{name}")

        features = _describe_shares(live.counts)
        # Live events do not tell who is new, so newcomers are taken to shift as everyone does.
        features["newcomers"] = stored("newcomers") + features["share_1"] - stored("share_1")
        was_sold = state.item_feature(IS_UNSOLD) == 0
        first_seen = np.expm1(stored("age")) / _AGE_STEPS + live.periods
        first_seen = np.where(was_sold, first_seen, live.first_ages.clip(0))
        last_seen = np.expm1(stored("quiet")) / _QUIET_STEPS + live.periods
        last_seen = np.minimum(last_seen, live.last_ages).clip(max=_OLD_AGE)
        is_sold = was_sold | np.isfinite(live.last_ages)
        return SourceArrays(
            item_features=features | _describe_ages(first_seen, last_seen),
            item_scores={self.name: np.exp(features["share_1"]) * is_sold},
        )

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


def _describe_shares(faded_counts: list[NDArray[np.float64]]) -> Columns:
    """Return each item's log share of the `faded_counts` under each half-life, and its rises."""
    shares = {}
    prior = np.zeros_like(faded_counts[0])
    for half_life, counts in zip(_HALF_LIVES, faded_counts, strict=True):
        shares[half_life] = log_share(counts, prior)
        prior = counts / _PRIOR_DIVISOR
    features = {f"share_{half_life:g}": share for half_life, share in shares.items()}
    return features | {"rise": shares[1 / 4] - shares[1], "slow_rise": shares[1] - shares[4]}


def _describe_ages(first_seen: NDArray[np.float64], last_seen: NDArray[np.float64]) -> Columns:
    """Return the features of how many periods ago each item's first and last events were."""
    return {
        "age": np.log1p(_AGE_STEPS * first_seen.clip(max=_OLD_AGE)),
        "quiet": np.log1p(_QUIET_STEPS * last_seen),
    }
