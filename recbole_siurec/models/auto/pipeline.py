"""A fitted `Auto`: lists, similar items and explanations for any users, from their events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sparse_rows import AnyRows, coordinates, unit_rows, values_at
from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.data.users.labels import Attributes, select_users
from recbole_siurec.models.auto.candidates import Candidates
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.sources.attributes import ATTRIBUTES
from recbole_siurec.models.auto.sources.base import explain_in_turn
from recbole_siurec.models.auto.sources.fixed import IS_UNSOLD, popular_list_name
from recbole_siurec.models.auto.sources.inputs import SourceBatch
from recbole_siurec.models.auto.state import SourceState

RANKER = "ranker"  # stands for the ranker's order among the names of lists
KNOWN_USERS = "known_users"
NEW_USERS = "new_users"  # those without events
USERS_PER_BLOCK = 256

_SCORES_PER_BLOCK = 1 << 23
_ITEM_VECTOR_WIDTH = 128
_ITEM_VECTOR_NOISE = 0.01
_FALLBACK_WEIGHT = 2  # of a source's fallback score, beside an item's popularity from 0 to 1
_GAP_BELOW_CANDIDATES = 8  # more than the fallback scores of the built-in sources add up to


def users_per_block(n_items: int) -> int:
    """Return how many users are scored at a time, if each gets a score for all `n_items`."""
    return max(1, min(USERS_PER_BLOCK, _SCORES_PER_BLOCK // n_items))


def split_into_blocks(
    users: NDArray[np.integer], size: int = USERS_PER_BLOCK
) -> Iterator[NDArray[np.integer]]:
    """Yield the `users` in blocks of at most this `size`."""
    for start in range(0, len(users), size):
        yield users[start : start + size]


@dataclass(frozen=True)
class Pipeline:
    """The sources, and the ranker that orders their candidates.

    Wherever a method takes `events`, they are in the order `sort_by_user`, with users numbered from
    0.

    Attributes:
        state: The fitted sources.
        ranker: The ranker, unless there was nothing to train it on.
        ranked_by: What `KNOWN_USERS` and `NEW_USERS` each get: `RANKER`, or the name of a list.
    """

    state: SourceState
    ranker: Ranker | None
    ranked_by: dict[str, str]

    @classmethod
    def without_ranker(cls, state: SourceState) -> "Pipeline":
        """Return a pipeline that serves the most trusted of the plain lists in `state`."""
        popular = popular_list_name(state.context)
        personal = (source.name for source in state.sources if source.replaces_ranker)
        return cls(state, None, {KNOWN_USERS: next(personal, popular), NEW_USERS: popular})

    def reads_attributes_of(self, group: str) -> bool:
        """Return whether attributes bear on the lists of `group`: `KNOWN_USERS` or `NEW_USERS`."""
        has_source = ATTRIBUTES in self.state.context.sources
        return has_source and self.ranked_by[group] in (RANKER, ATTRIBUTES)

    def _score_candidates(self, candidates: Candidates) -> tuple[Floats, ItemLists]:
        """Return the scores and the items of each user's candidates, in no order."""
        is_new = candidates.batch.is_new
        for_new = self.ranked_by[NEW_USERS]
        for_known = self.ranked_by[KNOWN_USERS]
        n_new = np.count_nonzero(is_new)
        if n_new == len(is_new) or for_new == for_known:
            return self._score_by(for_new, candidates)
        scores, items = self._score_by(for_known, candidates)
        if n_new:
            new_scores, new_items = self._score_by(for_new, candidates)
            scores[is_new] = new_scores[is_new]
            items[is_new] = new_items[is_new]
        return scores, items

    def _score_by(self, name: str, candidates: Candidates) -> tuple[Floats, ItemLists]:
        """Return what `_score_candidates` does if everyone gets the order with this `name`."""
        if name == RANKER and self.ranker:
            items = candidates.gather()
            return self.ranker.score(*candidates.features(items), items), items
        count = self.state.context.n_candidates
        items = candidates.standalone_list(name, count)
        return np.where(items > 0, np.arange(0, -count, -1, dtype=np.float32), -np.inf), items

    def top_candidates(self, candidates: Candidates, count: int) -> ItemLists:
        """Return the best `count` of each user's `candidates`, and no other item."""
        scores, items = self._score_candidates(candidates)
        return top_k(scores, count, items)[1]

    def top(
        self,
        events: Events,
        excluded: AnyRows,
        count: int,
        blocked: NDArray[np.bool_] | None = None,
        attributes: Attributes | None = None,
    ) -> tuple[Floats, ItemLists]:
        """Make each user's list. Other items follow where the candidates do not fill it.

        Args:
            events: The users' events.
            excluded: The items that each user must not get, shaped (users, n_items).
            count: The length of a list.
            blocked: For each item, whether nobody may get it.
            attributes: The users' labels in the user table, if any are known.

        Returns:
            The scores and their items, best first, each shaped (users, count).
        """
        n_users = excluded.shape[0]
        if 0 < n_users <= USERS_PER_BLOCK:
            return self._top_of_block(events, excluded, count, blocked, attributes)
        scores = np.zeros((n_users, count), np.float32)
        items = np.zeros((n_users, count), np.int32)
        for rows in split_into_blocks(np.arange(n_users)):
            scores[rows], items[rows] = self._top_of_block(
                events.select_users(rows),
                excluded.tocsr()[rows],
                count,
                blocked,
                select_users(attributes, rows),
            )
        return scores, items

    def _top_of_block(
        self,
        events: Events,
        excluded: AnyRows,
        count: int,
        blocked: NDArray[np.bool_] | None,
        attributes: Attributes | None,
    ) -> tuple[Floats, ItemLists]:
        n_users, n_items = excluded.shape
        candidate_scores, candidates = self._score_candidates(
            Candidates(self.state, events, n_users, attributes)
        )
        if len(excluded.indices):
            candidate_scores[values_at(excluded, candidates) > 0] = -np.inf
        if blocked is not None:
            candidate_scores[blocked[candidates]] = -np.inf
        if count <= candidates.shape[1]:
            scores, items = top_k(candidate_scores, count, candidates)
        else:
            scores = np.zeros((n_users, count), np.float32)
            items = np.zeros((n_users, count), np.int32)

        (short_rows,) = (items[:, -1] == 0).nonzero()
        if not len(short_rows):
            return scores, items
        for rows in split_into_blocks(short_rows, users_per_block(n_items)):
            all_scores = self.all_scores(
                events.select_users(rows), len(rows), select_users(attributes, rows)
            )
            all_scores[:, 0] = -np.inf
            excluded_rows = excluded if len(rows) == n_users else excluded.tocsr()[rows]
            all_scores[coordinates(excluded_rows)] = -np.inf
            if blocked is not None:
                np.copyto(all_scores, -np.inf, where=blocked)
            scores[rows], items[rows] = top_k(all_scores, count)
        return scores, items

    def all_scores(
        self, events: Events, n_users: int, attributes: Attributes | None = None
    ) -> Floats:
        """Score every item. The candidates come first, and a plain mix orders the other items.

        Args:
            events: The users' events.
            n_users: The number of users, which includes those without events.
            attributes: The users' labels in the user table, if any are known.

        Returns:
            The scores, shaped (n_users, n_items).
        """
        candidates = Candidates(self.state, events, n_users, attributes)
        candidate_scores, items = self._score_candidates(candidates)
        scores = np.tile(self._popularity_scores, (n_users, 1))
        for source in self.state.sources:
            fallback = source.fallback_scores(candidates.batch)
            if fallback is not None:
                scores += _FALLBACK_WEIGHT * fallback
        # Many sources of a user's own could add up to more than the gap.
        np.minimum(scores, _GAP_BELOW_CANDIDATES - 1, out=scores)
        lowest = np.where(items > 0, candidate_scores, 0).min(1, keepdims=True)
        scores += lowest - _GAP_BELOW_CANDIDATES
        rows, columns = items.nonzero()
        scores[rows, items[rows, columns]] = candidate_scores[rows, columns]
        return scores

    @cached
    def _popularity_scores(self) -> Floats:
        """1 for the best seller, 0 for an item without events, and far less if not on offer."""
        forecasts = [source.name for source in self.state.sources if source.forecasts_sales]
        order = self.state.item_orders[forecasts[-1]]
        is_unsold = self.state.item_feature(IS_UNSOLD)
        scores = np.full(self.state.context.n_items, -_GAP_BELOW_CANDIDATES, np.float32)
        scores[order] = np.linspace(1, 0, len(order)) * (1 - is_unsold[order])
        return scores

    def item_vectors(self) -> Floats:
        """Return a fixed random projection of the sources' item rows, which keeps their cosines."""
        generator = np.random.default_rng(0)
        descriptions = (source.item_rows(self.state) for source in self.state.sources)
        # An item of which nothing is known has only this noise, and so is like no other.
        noise_shape = (self.state.context.n_items, _ITEM_VECTOR_WIDTH)
        vectors = _ITEM_VECTOR_NOISE * generator.standard_normal(noise_shape, np.float32)
        for rows in descriptions:
            if rows is not None:
                shape = (rows.shape[1], _ITEM_VECTOR_WIDTH)
                vectors = vectors + unit_rows(rows) @ generator.standard_normal(shape, np.float32)
        return vectors

    def similarity(self, items: NDArray[np.integer]) -> Floats:
        """Measure how alike these `items` are to every item, from 0 to 1.

        Returns:
            The mean of what the events say and of what the catalogue says, or the one of them that
            says anything, shaped (items, n_items).
        """
        by_events = self._first_similarity(items, by_content=False)
        if not self.state.content:
            return by_events
        by_content = self._first_similarity(items, by_content=True)
        has_both = by_events.max(1, keepdims=True) * by_content.max(1, keepdims=True) > 0
        return np.where(has_both, (by_events + by_content) / 2, by_events + by_content)

    def _first_similarity(self, items: NDArray[np.integer], by_content: bool) -> Floats:
        """Take each item's row from the first source of that sort that knows the item."""
        similarities = np.zeros((len(items), self.state.context.n_items), np.float32)
        missing = np.arange(len(items))
        for source in self.state.sources:
            if source.reads_content != by_content or not len(missing):
                continue
            rows = source.similarity(self.state, items[missing])
            if rows is not None:
                similarities[missing] = rows
                missing = np.flatnonzero(~similarities.any(1))
        return similarities

    def explain(self, events: Events, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        """Find the item of one user's history that speaks most for each pick.

        An item that is taken again explains itself. For any other, the sources are asked in turn.

        Args:
            events: The user's events.
            picks: The items that were recommended.

        Returns:
            An item for each pick, or 0 where none speaks for it.
        """
        batch = SourceBatch(self.state, events, 1)

        def explain_repeats(picks: NDArray[np.integer]) -> NDArray[np.integer]:
            return np.where(np.isin(picks, batch.profiles.pair_items), picks, 0)

        by_sources = [partial(source.explain, batch) for source in self.state.sources]
        return explain_in_turn([explain_repeats, *by_sources], picks)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "snapshot": self.state.to_stored(),
            "ranker": self.ranker.to_stored() if self.ranker else None,
            "choice": self.ranked_by,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Pipeline":
        """Return the object whose `to_stored` gave the values in `stored`."""
        return cls(
            state=SourceState.from_stored(stored["snapshot"]),
            ranker=Ranker.from_stored(stored["ranker"]) if stored["ranker"] else None,
            ranked_by=stored["choice"],
        )
