"""Keeping what `Auto` knows of each item's sales up to date with live events."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import best_first
from recbole_siurec.data.profiles import Columns
from recbole_siurec.inference.scorers.trends import FadingCounts, LiveBestSellers, TrendEvents
from recbole_siurec.models.auto.sources.fixed import POPULARITY, popular_list_name
from recbole_siurec.models.auto.sources.inputs import LiveSales

if TYPE_CHECKING:
    from recbole_siurec.models.auto.scorer import AutoScorer

_PERIODS_OF_PACE = 4  # the last so many tell how many events a period has


class AutoFollower:
    """Goes on with the counts that the sources have stored, and has them describe those anew.

    A period passes whenever as many live events have come as one of the log's last periods had.
    """

    def __init__(self, scorer: "AutoScorer") -> None:
        """Start from the counts with which the `scorer` was stored."""
        self._scorer = scorer
        self._pipeline = scorer.pipeline
        state = self._pipeline.state
        n_items = state.context.n_items
        events = scorer.serving_arrays.event_histories
        assert events is not None
        assert events.times is not None
        assert events.weights is not None
        is_recent = events.times > state.now - _PERIODS_OF_PACE * (state.context.period or np.inf)
        self._pace = max(1, float(events.weights.sum(where=is_recent)) / _PERIODS_OF_PACE)
        self._periods = 0.0
        self._first_periods = np.full(n_items, np.inf)
        self._last_periods = np.full(n_items, -np.inf)
        # A run from before the sources stored their counts has only its best sellers followed.
        self._counts = {
            source: [
                FadingCounts(counts, half_life * self._pace)
                for counts, half_life in zip(stored, source.half_lives, strict=True)
            ]
            for source in state.sources
            if (stored := state.tables.get(source.counts_key)) is not None
        }
        self._best_sellers = {
            popular_list_name(state.context): LiveBestSellers(scorer.serving_arrays.popularity)
        }
        if POPULARITY in self._pipeline.ranked_by.values():
            sales = np.bincount(events.items, minlength=n_items).astype(np.float64)
            self._best_sellers[POPULARITY] = LiveBestSellers(sales)

    def add(self, events: TrendEvents) -> None:
        """Count these `events`. Those of items that the run lacks go to the padding."""
        items = events.known_items(len(self._last_periods))
        for best_sellers in self._best_sellers.values():
            best_sellers.add(events)
        for memories in self._counts.values():
            for memory in memories:
                memory.add(items, events.weights, steps=events.weights)
        periods = self._periods + events.weights.cumsum(dtype=np.float64) / self._pace
        np.minimum.at(self._first_periods, items, periods)
        np.maximum.at(self._last_periods, items, periods)
        self._periods = periods[-1]

    def publish(self) -> None:
        """Give the scorer a pipeline with the features and the best sellers of the moment."""
        state = self._pipeline.state
        features = state.item_features.copy()
        scores: Columns = {name: sellers.scores() for name, sellers in self._best_sellers.items()}
        for source, memories in self._counts.items():
            arrays = source.follow(state, self._sum_up(memories))
            for name, column in arrays.item_features.items():
                features[:, state.item_feature_names.index(f"{source.name}.{name}")] = column
            scores |= arrays.item_scores
        orders = {name: self._order_by(item_scores) for name, item_scores in scores.items()}
        live_state = state.with_trends(features, state.item_orders | orders)
        self._scorer.pipeline = replace(self._pipeline, state=live_state)

    def _sum_up(self, memories: list[FadingCounts]) -> LiveSales:
        return LiveSales(
            counts=[memory.counts for memory in memories],
            periods=self._periods,
            first_ages=self._periods - self._first_periods,
            last_ages=self._periods - self._last_periods,
        )

    def _order_by(self, scores: NDArray[np.floating]) -> NDArray[np.int32]:
        """Return the items on offer by falling `scores`."""
        is_on_offer = np.isfinite(self._last_periods)
        is_on_offer[self._pipeline.state.item_orders[POPULARITY]] = True
        order = best_first(scores)
        return order[is_on_offer[order]]
