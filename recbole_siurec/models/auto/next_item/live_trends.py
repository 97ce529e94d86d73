"""Keeping a stored model of the next item up to date with live events."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from recbole_siurec.inference.scorers.trends import LiveBestSellers, TrendEvents
from recbole_siurec.models.auto.next_item.live_links import LiveSteps
from recbole_siurec.models.auto.next_item.live_statistics import LiveStatistics

if TYPE_CHECKING:
    from recbole_siurec.models.auto.next_item.scorer import NextItemScorer

_FLOOR_SHARE = 1e-9  # keeps the logarithm finite for an item that nobody takes


class NextItemFollower:
    """Follows the items' statistics and links. It does so for live items too."""

    def __init__(self, scorer: "NextItemScorer") -> None:
        """Start from the counts with which the `scorer` was stored."""
        self._scorer = scorer
        state = scorer.predictor.state
        self._statistics = LiveStatistics(state)
        self._steps = LiveSteps(state)
        self._live_items = scorer.live_items
        # Without times the statistics are of all time, and would hardly move.
        self._best_sellers = None
        if not state.has_times:
            self._best_sellers = LiveBestSellers(self._statistics.counts.copy())

    def add(self, events: TrendEvents) -> None:
        """Count these `events`."""
        self._statistics.add(events)
        self._steps.add(events)
        if self._best_sellers:
            self._best_sellers.add(events)
        self._live_items = events.live_items

    def publish(self) -> None:
        """Give the scorer a predictor with the statistics and the links of the moment."""
        predictor = self._scorer.predictor
        stored = predictor.state
        n_items = stored.setup.n_items + len(self._live_items)
        for_new_items = (0, len(self._live_items))
        counts = self._statistics.counts[:n_items]
        is_on_offer = np.pad(stored.is_on_offer, for_new_items) | (counts > 0)
        is_on_offer[0] = False
        live_shares = None
        if self._best_sellers:
            sales = self._best_sellers.scores()[:n_items]
            live_shares = sales / sales.sum() + _FLOOR_SHARE
        state = replace(
            stored,
            setup=replace(stored.setup, n_items=n_items),
            links=replace(stored.links, starts=np.pad(stored.links.starts, for_new_items, "edge")),
            statistics=self._statistics.measure(n_items),
            is_on_offer=is_on_offer,
            live_links=self._steps.measure(counts),
            live_shares=live_shares,
        )
        _ = state.popular_items  # so that no request has to wait for them
        self._scorer.live_predictor = replace(predictor, state=state)
        # Only now may a request name them, or it could meet a predictor that lacks them.
        self._scorer.live_items = self._live_items
