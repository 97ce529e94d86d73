"""One visitor's candidates for the next item, and the features that the ranker orders them by."""

import math
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import are_among
from recbole_siurec.arrays.sparse_rows import SparseRows
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.item_tokens import look_up_tokens
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.models.auto.next_item.links import LINKS_PER_ITEM, LiveLinks
from recbole_siurec.models.auto.next_item.state import NextItemState

MOST_STEPS = 32  # so many of a visitor's last events are followed along their links

# The ways to weigh those events: the last, the one before, fading quickly, fading slowly, and those
# of the current visit by their strength.
_WEIGHTINGS = ("last", "second_last", "quick", "slow", "visit")
_LAST, _SECOND_LAST, _QUICK, _SLOW, _VISIT = range(len(_WEIGHTINGS))
_STEPS_BACK = np.arange(MOST_STEPS)
_STEP_WEIGHTS = np.array(
    [_STEPS_BACK == 0, _STEPS_BACK == 1, 0.6**_STEPS_BACK, 0.93**_STEPS_BACK, _STEPS_BACK >= 0],
    np.float32,
)
_WEIGHTING_MIX = np.array([0, 0, 0.5, 0.35, 0.15], np.float32)  # for the choice of candidates
_COMPARED = np.array([_LAST, _QUICK, _SLOW])  # the weightings under which items are compared
# An older event is followed along its strongest links only.
_LINKS_BY_STEP = (LINKS_PER_ITEM * 0.85**_STEPS_BACK).clip(64).astype(np.int64)
_POPULAR_WEIGHT = 0.5
_OWN_ITEM_WEIGHT = 0.5
_LINK_FLOOR = 3e-4  # keeps the logarithm of a missing link finite
_TINY = 1e-9


class _Features(NamedTuple):
    """Some features of all candidates.

    Attributes:
        names: The features' names.
        values: Shaped (features, candidates), or (features, 1) if all candidates share them.
    """

    names: tuple[str, ...]
    values: NDArray[np.generic]


@cache
def _join_names(prefixes: tuple[str, ...], suffixes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}.{suffix}" for prefix in prefixes for suffix in suffixes)


class Candidates:
    """What the counts say of one visitor. Its cost does not depend on the size of the log.

    Attributes:
        recent_items: The visitor's last items, the latest first, with 0 for an unknown one.
        items: The candidates, best first by a fixed mix of the links.
        mix: The score of each candidate in that mix.
    """

    def __init__(self, state: NextItemState, prefix: Prefix) -> None:
        """Choose the candidates.

        Args:
            state: The counts.
            prefix: What the visitor has done. It has at least one event.
        """
        self._state = state
        self._prefix = prefix
        # A ranker that has never met a purchase would make nonsense of one.
        self._is_purchase = prefix.is_purchase & state.setup.has_purchases
        recent_items = prefix.items[: -MOST_STEPS - 1 : -1]
        self.recent_items = recent_items * state.is_on_offer.take(recent_items)
        n_steps = len(recent_items)
        self._visit_length = prefix.visit_length if state.setup.has_visits else n_steps
        self._weightings = self._weigh_steps()
        self._step_weights = _WEIGHTING_MIX @ self._weightings

        # These have an entry for each link that is followed.
        self._links, n_links = state.links.find_strongest(
            self.recent_items, _LINKS_BY_STEP[:n_steps]
        )
        self._link_steps = _STEPS_BACK[:n_steps].repeat(n_links)
        self._linked_items = state.links.items[self._links]
        self._link_scores = state.links.strengths[self._links] * self._step_weights.repeat(n_links)
        if state.live_links:
            self._live_links = self._follow_live_links(state.live_links)

        self.items, self.mix, self._link_candidates = self._choose()
        self._rows = state.rows_of(self.items)
        self._recent_rows = state.rows_of(self.recent_items)

    def _follow_live_links(self, live: LiveLinks) -> NDArray[np.int64]:
        """Follow the `live` links too, after the stored ones, and return their indices."""
        recent_items = self.recent_items
        links, n_links = live.added.find_strongest(
            recent_items, _LINKS_BY_STEP[: len(recent_items)]
        )
        steps = _STEPS_BACK[: len(recent_items)].repeat(n_links)
        stored_scores = self._link_scores * live.kept_strengths[recent_items][self._link_steps]
        live_scores = live.added.strengths[links] * self._step_weights[steps]
        self._link_steps = np.concatenate([self._link_steps, steps])
        self._linked_items = np.concatenate([self._linked_items, live.added.items[links]])
        self._link_scores = np.concatenate([stored_scores, live_scores])
        return links

    def _weigh_steps(self) -> Floats:
        """Return the weight of each recent event in each weighting, shaped (weightings, steps)."""
        n_steps = len(self.recent_items)
        weightings = _STEP_WEIGHTS[:, :n_steps].copy()
        weightings[_VISIT] = np.log2(1 + self._prefix.weights[: -n_steps - 1 : -1])
        weightings[_VISIT, self._visit_length :] = 0
        weightings /= np.maximum(np.add.reduce(weightings, axis=1, keepdims=True), _TINY)
        return weightings

    def _choose(self) -> tuple[NDArray[np.int32], Floats, NDArray[np.int64]]:
        """Return the candidates, their scores, and the candidate that each link leads to, or -1."""
        state = self._state
        setup = state.setup
        own_items = self._prefix.items
        popular = state.popular_items[: setup.n_candidates // 2]
        proposed = np.concatenate([self._linked_items, popular, self.recent_items])
        scores = np.concatenate(
            [
                self._link_scores,
                _POPULAR_WEIGHT * state.shares.take(popular),
                _OWN_ITEM_WEIGHT * self._step_weights * (self.recent_items > 0),
            ]
        )
        # The last proposal of an item stands for all of them. This needs no sorting, and never
        # touches the entries of other items.
        proposal_of_item = np.empty(setup.n_items, np.int32)
        proposal_of_item[own_items] = len(proposed)
        proposal_of_item[proposed] = np.arange(len(proposed))
        proposals = proposal_of_item.take(proposed)
        totals = np.bincount(proposals, scores, len(proposed) + 1)
        if not setup.lists_repeats:
            totals[proposal_of_item[own_items]] = 0

        (chosen,) = totals.nonzero()
        if len(chosen) > setup.n_candidates:
            chosen = chosen[totals[chosen].argpartition(-setup.n_candidates)[-setup.n_candidates :]]
        chosen = chosen[np.lexsort((proposed[chosen], -totals[chosen]))]
        candidate_of_proposal = np.full(len(proposed), -1)
        candidate_of_proposal[chosen] = np.arange(len(chosen))
        link_candidates = candidate_of_proposal[proposals[: len(self._linked_items)]]
        return proposed[chosen], totals[chosen].astype(np.float32), link_candidates

    def features(self) -> tuple[list[str], Floats]:
        """Return the names of what the ranker reads, and its values as (candidates, features)."""
        groups = [
            *self._link_features(),
            *self._vector_features(),
            *self._content_features(),
            *self._encoder_features(),
            *self._own_item_features(),
            *self._item_features(),
            self._visitor_features(),
        ]
        names = list(chain.from_iterable([group.names for group in groups]))
        table = np.empty((len(names), len(self.items)), np.float32)
        start = 0
        for group in groups:
            table[start : start + len(group.names)] = group.values
            start += len(group.names)
        return names, table.T

    @cached
    def _link_values(self) -> Floats:
        """From each recent item to each candidate, shaped (steps, measures, candidates)."""
        links = self._state.links
        shape = (len(self.recent_items), len(links.names), len(self.items))
        values = np.zeros(shape, np.float32)
        n_stored = len(self._links)
        (used,) = (self._link_candidates[:n_stored] >= 0).nonzero()
        cells = self._link_steps[used], slice(None), self._link_candidates[used]
        values[cells] = links.values.take(self._links[used], axis=0)
        if live := self._state.live_links:
            values *= live.kept[self.recent_items, :, None]
            used = n_stored + (self._link_candidates[n_stored:] >= 0).nonzero()[0]
            cells = self._link_steps[used], slice(None), self._link_candidates[used]
            values[cells] += live.added.values.take(self._live_links[used - n_stored], axis=0)
        return values

    def _link_features(self) -> list[_Features]:
        names = tuple(self._state.links.names)
        values = self._link_values
        sums = self._weightings @ values.reshape(len(values), -1)
        sums = sums.reshape(len(_WEIGHTINGS) * len(names), len(self.items))
        from_last = values[0]
        best_from_last = np.maximum.reduce(from_last, axis=1, keepdims=True, initial=_TINY)
        overall = [
            np.log(self.mix),
            np.log1p(np.arange(len(self.items))),
            self._weightings[_SLOW] @ (values[:, names.index("together")] > 0),
        ]
        return [
            _Features(_join_names(_WEIGHTINGS, names), np.log(sums + _LINK_FLOOR)),
            _Features(
                _join_names(("strongest",), names), np.log(np.maximum.reduce(values) + _LINK_FLOOR)
            ),
            _Features(_join_names(("share_of_best",), names), np.sqrt(from_last / best_from_last)),
            _Features(("mix", "mix_rank", "linked_share"), np.array(overall)),
        ]

    def _vector_features(self) -> list[_Features]:
        tables = self._state.vectors
        content = self._state.content
        if content and content.vectors is not None:
            tables = tables | {"catalog_vectors": content.vectors}
        cosines = np.empty((len(tables), len(self.recent_items), len(self.items)), np.float32)
        for index, table in enumerate(tables.values()):
            recent_vectors = table.take(self._recent_rows, axis=0)
            cosines[index] = recent_vectors @ table.take(self._rows, axis=0).T
        means = self._weightings.take(_COMPARED, axis=0) @ cosines
        values = np.concatenate([means, np.maximum.reduce(cosines, axis=1, keepdims=True)], axis=1)
        names = _join_names(tuple(tables), ("last", "quick", "slow", "max"))
        return [_Features(names, values.reshape(len(names), len(self.items)))]

    def _content_features(self) -> list[_Features]:
        """Say for each column of the catalogue how much of the recent items is like a candidate."""
        content = self._state.content
        if not content or not len(content.shares) or not len(self.items):
            return []
        n_items = len(content.listed)
        distinct, step_items = np.unique(self._recent_rows, return_inverse=True)
        histories = [
            SparseRows.one_row(np.bincount(step_items, weights), distinct, n_items)
            for weights in self._weightings[_COMPARED]
        ]
        affinities = look_up_tokens(content, self._rows[None]).affinities(histories)
        columns = tuple(f"column_{group}" for group in range(len(content.shares)))
        names = _join_names(("catalog.last", "catalog.quick", "catalog.slow"), columns)
        return [_Features(names, affinities.reshape(len(names), len(self.items)))]

    def _encoder_features(self) -> list[_Features]:
        encoder = self._state.encoder
        if not encoder:
            return []
        known_items = self._recent_rows[self._recent_rows > 0]
        cosines = encoder.item_vectors[self._rows] @ encoder.encode(known_items[::-1])
        values = np.array([cosines, cosines - cosines.max()])
        return [_Features(("sasrec.cosine", "sasrec.below_best"), values)]

    def _own_item_features(self) -> list[_Features]:
        """Say whether, how lately and how the visitor has had each candidate."""
        if not self._state.setup.lists_repeats:
            return []
        prefix = self._prefix
        is_same = self.recent_items[:, None] == self.items
        by_weighting = self._weightings @ is_same
        values = [
            np.log1p(is_same.sum(0)),
            by_weighting[_VISIT] > 0,
            are_among(self.items, prefix.items),
            are_among(self.items, prefix.items[self._is_purchase]),
        ]
        return [
            _Features(_join_names(("had",), _WEIGHTINGS), by_weighting),
            _Features(("had.times", "had.now", "had.ever", "had.bought"), np.array(values)),
        ]

    def _item_features(self) -> list[_Features]:
        """Give the statistics of each candidate, and those of the item that it would follow."""
        names = tuple(self._state.statistic_names)
        statistics = self._state.statistics
        return [
            _Features(_join_names(("item",), names), statistics.take(self.items, axis=0).T),
            _Features(
                _join_names(("last_item",), names), statistics[self.recent_items[0], :, None]
            ),
        ]

    def _visitor_features(self) -> _Features:
        """Describe the visitor, so that the ranker knows which of the other features to trust."""
        n_steps = len(self.recent_items)
        latest = self._state.vectors["walk"].take(self._recent_rows[:4], axis=0)
        values = {
            "visitor.steps": math.log(n_steps),
            "visitor.visit_steps": math.log1p(min(self._visit_length, n_steps)),
            "visitor.just_came": self._visit_length == 1,
            "visitor.between_visits": self._visit_length == 0,
            "visitor.distinct_share": len(set(self.recent_items.tolist())) / n_steps,
            "visitor.focus": (latest[1:] @ latest[0]).sum() / max(1, len(latest) - 1),
            "visitor.just_bought": self._is_purchase[-1],
        }
        return _Features(tuple(values), np.array(list(values.values()), np.float32)[:, None])

    def link_scores(self) -> Floats:
        """Return what the links alone add to each item's score in the mix, shaped (n_items,)."""
        n_items = self._state.setup.n_items
        return np.bincount(self._linked_items, self._link_scores, n_items).astype(np.float32)

    def explain(self, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        """Return for each of the `picks` the recent item whose link adds most to it, or 0."""
        order = np.lexsort((-self._link_scores, self._linked_items))
        linked_items = np.append(self._linked_items[order], self._state.setup.n_items)
        sources = np.append(self.recent_items[self._link_steps[order]], 0)
        strongest = linked_items.searchsorted(picks)
        return np.where(linked_items[strongest] == picks, sources[strongest], 0).astype(np.int64)
