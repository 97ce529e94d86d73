"""Serving a stored model of the next item, without torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.ordered_events import OrderedEvents, Prefix, run_starts
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers import NEXT_ITEM_KIND
from recbole_siurec.inference.scorers.base import (
    BlockedItems,
    ScoredLists,
    Scorer,
    UserBatch,
)
from recbole_siurec.models.auto.next_item.candidates import MOST_STEPS
from recbole_siurec.models.auto.next_item.live_trends import NextItemFollower
from recbole_siurec.models.auto.next_item.predictor import NextItemPredictor

_CONTENT_WEIGHT = 0.5  # in a similarity, for an item that has links too


def pack_next_item(
    predictor: NextItemPredictor, sequences: OrderedEvents, n_users: int
) -> dict[str, Any]:
    """Return the arrays of a `NextItemScorer`, under keys that never change.

    Args:
        predictor: The fitted model.
        sequences: The events of the run's users.
        n_users: The number of users, with the padding.
    """
    first_events = np.flatnonzero(run_starts(sequences.users))
    users = sequences.users[first_events]
    spans = np.zeros((n_users, 2), np.int64)
    spans[users, 0] = first_events
    spans[users, 1] = np.append(first_events[1:], len(sequences))
    return {
        "kind": NEXT_ITEM_KIND,
        "repeats": predictor.state.setup.lists_repeats,
        "predictor": predictor.to_stored(),
        "user_spans": spans,
        "items": sequences.items,
        "weights": sequences.weights,
        "is_purchase": sequences.is_purchase,
    }


def _count_overlap(stored: list[int], added: list[int]) -> int:
    """Return how many of the last `stored` items are the first `added` ones again."""
    lengths = range(min(len(stored), len(added)), 0, -1)
    return next((length for length in lengths if stored[-length:] == added[:length]), 0)


class NextItemScorer(Scorer):
    """Scores each user's next item from their stored events, followed by those of the request.

    Attributes:
        predictor: The stored model.
        live_predictor: The same with the trends that were last published. It makes the lists.
    """

    reads_prefixes = True

    def __init__(self, serving_arrays: ServingArrays) -> None:
        super().__init__(serving_arrays)
        self.predictor = NextItemPredictor.from_stored(self.arrays["predictor"])
        self.live_predictor = self.predictor
        self.uses_all_cores = False  # its many small steps would only wait for one another

    @classmethod
    @override
    def find_content(cls, arrays: Mapping[str, Any]) -> Content | None:
        stored = arrays["predictor"]["state"]["content"]
        return Content.from_stored(stored) if stored else None

    @classmethod
    @override
    def find_items_known_by_content(cls, arrays: Mapping[str, Any]) -> NDArray[np.int64]:
        return np.flatnonzero(arrays["predictor"]["state"]["is_on_offer"])

    @override
    def follow_trends(self) -> NextItemFollower:
        return NextItemFollower(self)

    def _prefix(self, batch: UserBatch, row: int) -> Prefix:
        """Return all that is known of the user in this `row` of the batch."""
        arrays = self.arrays
        added = batch.prefixes[row]
        start, stop = arrays["user_spans"][batch.users[row]].tolist()
        if start == stop:
            return added
        # A visit that began before the run was updated is stored already, and must count once.
        if len(added.items) < MOST_STEPS:
            last_items = arrays["items"][max(start, stop - MOST_STEPS) : stop]
            stop -= _count_overlap(last_items.tolist(), added.items.tolist())
        stored = slice(start, stop)
        earlier = Prefix(
            arrays["items"][stored], arrays["weights"][stored], arrays["is_purchase"][stored], 0
        )
        return earlier.followed_by(added)

    @override
    def scores(self, batch: UserBatch) -> Floats:
        predictor = self.live_predictor
        prefixes = (self._prefix(batch, row) for row in range(len(batch.users)))
        return np.array([predictor.all_scores(prefix)[: batch.n_items] for prefix in prefixes])

    @override
    def top(self, batch: UserBatch, count: int, blocked: BlockedItems) -> ScoredLists:
        scores = np.empty((len(batch.users), count), np.float32)
        items = np.empty(scores.shape, np.int64)
        predictor = self.live_predictor
        if n_unlisted := predictor.state.setup.n_items - batch.n_items:
            blocked = np.zeros(batch.n_items, bool) if blocked is None else blocked
            blocked = np.append(blocked, np.ones(n_unlisted, bool))
        for row in range(len(batch.users)):
            excluded = batch.excluded.items[batch.excluded.rows == row]
            prefix = self._prefix(batch, row)
            scores[row], items[row] = predictor.top(prefix, count, excluded, blocked)
        return scores, items

    @override
    def similarity(self, items: NDArray[np.integer]) -> Floats:
        state = self.predictor.state
        links = state.links
        together = links.names.index("together")
        similarities = np.zeros((len(items), state.setup.n_items), np.float32)
        for row, item in enumerate(items):
            linked_items, strengths = links.read_row(item, together)
            similarities[row, linked_items] = strengths / strengths.max(initial=1e-9)
        if state.content:
            weights = np.where(similarities.any(1, keepdims=True), _CONTENT_WEIGHT, 1)
            similarities = (1 - weights) * similarities + weights * state.content.similarity(items)
        return np.where(similarities > 0, similarities, -np.inf).astype(np.float32)

    @cached
    def item_vectors(self) -> Floats:
        """Vectors whose cosines say how alike items are, shaped (n_items, width)."""
        return self.predictor.state.vectors["walk"]

    @override
    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        return self.live_predictor.explain(self._prefix(batch, row), picks)
