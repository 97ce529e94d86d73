"""What every `Auto` has, whatever its setting `sources`: the baselines and the user's activity."""

from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists, first_k_allowed
from recbole_siurec.arrays.topk import top_k_sparse
from recbole_siurec.data.popularity import best_sellers, log_share
from recbole_siurec.data.profiles import Columns
from recbole_siurec.models.auto.context import LogContext
from recbole_siurec.models.auto.sources.base import CandidateList, CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.inputs import LiveSales, Past, SourceBatch

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

# The baselines' lists.
POPULARITY = "popularity"
RECENT_POPULARITY = "recent_popularity"
BUY_AGAIN = "buy_again"

IS_UNSOLD = f"{POPULARITY}.unsold"  # the item feature that is 1 for an item without events

_PRIOR_BUYERS = 2  # of typical activity, who are added to each item's own
_LONGEST_TENURE = 12  # periods; users who have been there for longer are alike


def popular_list_name(context: LogContext) -> str:
    """Return the name of the best list that needs no history, for a log with this `context`."""
    return RECENT_POPULARITY if context.window else POPULARITY


def shared_list(batch: SourceBatch, name: str) -> CandidateList:
    """Return the list that the item order `name` gives the users of `batch`. It goes first."""
    order = batch.state.item_orders[name]
    items = first_k_allowed(order, batch.excluded, batch.context.n_candidates)
    return CandidateList(name, items, position=0)


class Popularity(CandidateSource):
    """The best sellers, of all time and of a recent window."""

    name = POPULARITY
    forecasts_sales = True
    feature_position = 40
    degree_features = ("unsold", "buyers", "events", "buyers_activity", "unusual")
    half_lives = (np.inf,)

    @override
    def fit(self, past: Past) -> SourceArrays:
        n_items = past.context.n_items
        item_scores = {POPULARITY: past.sales}
        if past.context.window:
            item_scores[RECENT_POPULARITY] = best_sellers(past.events, n_items, past.context.window)

        profiles = past.profiles
        buyers = np.bincount(profiles.pair_items, minlength=n_items)
        user_activity = np.log1p(profiles.n_distinct_items)
        activity = np.bincount(profiles.pair_items, user_activity[profiles.pair_users], n_items)
        typical_activity = activity.sum() / max(1, buyers.sum())
        mean_activity = (activity + _PRIOR_BUYERS * typical_activity) / (buyers + _PRIOR_BUYERS)
        event_weights = np.bincount(profiles.events.items, profiles.events.weights, n_items)
        item_features = {
            "unsold": buyers == 0,
            "buyers": log_share(buyers),
            "events": log_share(event_weights),
            "buyers_activity": mean_activity - typical_activity,
        }
        tables = {self.counts_key: np.array([event_weights], np.float32)}
        return SourceArrays(item_features=item_features, item_scores=item_scores, tables=tables)

    @override
    def follow(self, state: "SourceState", live: LiveSales) -> SourceArrays:
        (event_weights,) = live.counts
        events = log_share(event_weights)
        growth = events - state.item_feature(f"{POPULARITY}.events")
        item_features: Columns = {
            "unsold": state.item_feature(IS_UNSOLD) * np.isinf(live.last_ages),
            "buyers": state.item_feature(f"{POPULARITY}.buyers") + growth,
            "events": events,
        }
        return SourceArrays(item_features=item_features)

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        lists = [shared_list(batch, POPULARITY)]
        if batch.context.window:
            lists.append(shared_list(batch, RECENT_POPULARITY))
        return lists

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        profiles = batch.profiles
        popularity = batch.state.item_feature(f"{POPULARITY}.buyers")
        sums = np.bincount(profiles.pair_users, popularity[profiles.pair_items], batch.n_users)
        usual = sums / np.maximum(profiles.n_distinct_items, 1)
        unusual = popularity[items] - usual[:, None]
        unusual[usual >= 0.0] = 0.0  # a log share is below 0, so these users have no history
        return {"unusual": unusual}


class UserActivity(CandidateSource):
    """How much a user has done, and when. It lets the ranker weigh the sources by the user."""

    name = "user"
    feature_position = 0
    degree_features = ("items", "moments")

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        profiles = batch.profiles
        times_taken = np.bincount(profiles.pair_users, profiles.times_taken, batch.n_users)
        by_user = {
            "is_new": batch.is_new,
            "items": np.log1p(profiles.n_distinct_items),
            "moments": np.log1p(profiles.n_visits),
            "idle": np.log1p(4 * profiles.idle),
            "tenure": np.log1p(np.minimum(profiles.tenure, _LONGEST_TENURE)),
            "repeat_share": 1 - (profiles.n_distinct_items + 1) / (times_taken + 1),
        }
        return {name: values[:, None] for name, values in by_user.items()}


class BuyAgain(CandidateSource):
    """The user's own items, by how often and how lately they took them, if lists may hold those."""

    name = BUY_AGAIN

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        if not batch.context.lists_repeats:
            return []
        counts = batch.profiles.matrix(batch.profiles.buy_again_counts)
        items = top_k_sparse(counts, batch.excluded, batch.context.n_candidates)
        return [CandidateList(BUY_AGAIN, items, position=40, turns=3)]
