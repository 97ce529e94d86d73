"""The source `repeats`: whether an item that a user has had is due again."""

import numpy as np
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sparse_rows import values_at
from recbole_siurec.data.profiles import BUY_AGAIN_PERIODS, Columns, Profiles
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.fixed import BUY_AGAIN
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

_PRIOR_BUYERS = 3  # who are added to each item's own, and come back as often as anyone
_VISITS_HALF_LIFE = 4
_PRIOR_VISITS = 2  # without the item, so that a single visit gives no share of 1
_PRIOR_GAP = 0.25  # periods, which keep the ratio of two short times from being extreme


class RepeatsSource(CandidateSource):
    """Features for the candidates of the baseline "buy again", whose list counts as its own."""

    name = "repeats"
    description = "what people take again"
    feature_position = 50

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.is_split_by_date or log.allows_repeats

    @override
    def owns(self, key: str) -> bool:
        return key == BUY_AGAIN or super().owns(key)

    @override
    def fit(self, past: Past) -> SourceArrays:
        n_items = past.context.n_items
        profiles = past.profiles
        buyers = np.bincount(profiles.pair_items, minlength=n_items)
        repeat_buyers = np.bincount(profiles.pair_items, profiles.times_taken > 1, n_items)
        prior = _PRIOR_BUYERS * repeat_buyers.sum() / max(1, buyers.sum())
        share = (repeat_buyers + prior) / (buyers + _PRIOR_BUYERS)
        return SourceArrays(item_features={"repeat_buyers": share})

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        if not batch.context.lists_repeats:
            return {}
        profiles = batch.profiles
        # Pairs are counted from 1, so that a candidate which its user has not had gets the 0.
        n_pairs = len(profiles.pair_items)
        pairs = values_at(profiles.matrix(np.arange(1, n_pairs + 1)), items).astype(np.int64)
        features = pair_features(profiles)
        table = np.zeros((len(features), n_pairs + 1), np.float32)
        table[:, 1:] = list(features.values())
        return dict(zip(features, table.take(pairs, axis=1), strict=True))


def pair_features(profiles: Profiles) -> Columns:
    """Return what says whether an item is due again, with a value for each pair of `profiles`."""
    times_taken = profiles.times_taken
    since = profiles.ages.take(profiles.last_events)
    span = profiles.ages.take(profiles.first_events) - since
    mean_gap = span / np.maximum(times_taken - 1.0, 1.0)
    visits_since_first = profiles.visits_ago.take(profiles.first_events) + 1
    faded_by_visits = profiles.count_visits(np.exp2(profiles.visits_ago / -_VISITS_HALF_LIFE))
    overdue = np.log((since + _PRIOR_GAP) / (mean_gap + _PRIOR_GAP))
    return {
        "owned": np.ones(len(times_taken)),
        "times": np.log1p(times_taken),
        "strength": np.log1p(profiles.pair_weights / times_taken),
        "faded_1": np.log1p(4.0 * profiles.faded_counts(1)),
        f"faded_{BUY_AGAIN_PERIODS}": np.log1p(4.0 * profiles.buy_again_counts),
        "faded_by_moments": np.log1p(4.0 * faded_by_visits),
        "since": np.log1p(8.0 * since),
        "moments_since": np.log1p(profiles.visits_ago.take(profiles.last_events)),
        "share_of_moments": np.sqrt(times_taken / (visits_since_first + _PRIOR_VISITS)),
        "gap": np.log1p(4.0 * mean_gap),
        "due": overdue * (mean_gap > 0.0),
    }
