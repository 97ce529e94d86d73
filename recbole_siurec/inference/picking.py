"""The choice of a list's items under a shop's rules. No rule changes an item's score."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.inference.diversity import ItemFeatures, diversify, greedy_map, scaled_quality
from recbole_siurec.inference.rules import Rules
from recbole_siurec.inference.runs.histories import Pairs
from recbole_siurec.inference.scorers.base import ScoredLists, mask_scores

_POOL_GROWTH = 8  # when the caps have ruled out all of a pool


def pick_from_pool(rules: Rules, pool: ScoredLists, features_of: ItemFeatures) -> ScoredLists:
    """Return the lists' scores and items, each shaped (lists, top).

    Args:
        rules: Rules that do not need all scores.
        pool: The scores and indices of each list's best `pool_size` items, best first.
        features_of: Gives the vectors by which `diversity` compares items.
    """
    if not rules.diversity:
        return pool
    scores, items = pool
    return diversify(scores, items, features_of, rules.top, rules.diversity)


def pick_lists(
    rules: Rules, scores: Floats, excluded: Pairs, features_of: ItemFeatures
) -> ScoredLists:
    """Return the lists' scores and items, each shaped (lists, top).

    Args:
        rules: Any rules.
        scores: Shaped (lists, n_items). They are overwritten. An item whose score is minus infinity
            is listed only if it is pinned, and then with the score NaN.
        excluded: The items that single lists leave out, pinned or not.
        features_of: Gives the vectors by which `diversity` compares items.
    """
    scores = mask_scores(scores, excluded, rules.blocked)
    if not rules.needs_all_scores:
        return pick_from_pool(rules, top_k(scores, rules.pool_size), features_of)
    list_scores = np.full((len(scores), rules.top), -np.inf, np.float32)
    list_items = np.zeros((len(scores), rules.top), np.int64)
    for row, item_scores in enumerate(scores):
        builder = _ListBuilder(rules, item_scores, excluded.items[excluded.rows == row])
        picks = builder.build(features_of)
        pick_scores = item_scores[picks]
        list_scores[row, : len(picks)] = np.where(pick_scores > -np.inf, pick_scores, np.nan)
        list_items[row, : len(picks)] = picks
    return list_scores, list_items


class _ListBuilder:
    """Fills one list from its first rank to its last.

    The pins are counted against the caps before anything else. Every rank that is neither a pin's
    nor a slot's takes the best item that is still allowed, in the order that the boosts give.
    """

    def __init__(self, rules: Rules, scores: Floats, excluded: NDArray[np.integer]) -> None:
        self._rules = rules
        self._scores = scores
        self._picks: list[int] = []
        self._label_counts: list[Counter[str]] = [Counter() for _ in rules.caps]
        # Marks what is blocked, excluded, listed, waiting for its rank, or ruled out by a cap.
        self._is_closed = (
            np.zeros(len(scores), bool) if rules.blocked is None else rules.blocked.copy()
        )
        self._is_closed[excluded] = True
        self._pin_by_rank: dict[int, int] = {}
        self._slot_ranks: set[int] = set()
        self._reserve_ranks()

    def _reserve_ranks(self) -> None:
        """Give each pin its rank, and then each slot. One whose rank is taken gets the next."""
        rules = self._rules
        for item, wanted_rank in rules.pins:
            rank = self._find_free_rank(wanted_rank)
            if rank <= rules.top and not self._is_closed[item]:
                self._pin_by_rank[rank] = item
                self._close(item)
        for wanted_rank in rules.slots.ranks if rules.slots else ():
            self._slot_ranks.add(self._find_free_rank(wanted_rank))

    def _find_free_rank(self, rank: int) -> int:
        while rank in self._pin_by_rank or rank in self._slot_ranks:
            rank += 1
        return rank

    def build(self, features_of: ItemFeatures) -> list[int]:
        """Return the list's items in order. If the others run out, the remaining pins move up."""
        rules = self._rules
        self._fill_reserved_ranks()
        count = rules.pool_size
        pool_scores, pool = self._find_best(count)
        if rules.diversity and len(pool):
            self._take_diverse_items(pool_scores, pool, features_of)
        while len(self._picks) < rules.top:
            open_items = pool[~self._is_closed[pool]]
            if len(open_items):
                self._take(int(open_items[0]))
            elif self._scores.max(where=~self._is_closed, initial=-np.inf) > -np.inf:
                count *= _POOL_GROWTH
                _, pool = self._find_best(count)
            else:
                break
        return self._picks + [item for _, item in sorted(self._pin_by_rank.items())]

    def _find_best(self, count: int) -> tuple[Floats, NDArray[np.int64]]:
        """Return the `count` highest scores, and the first `count` items under the boosts."""
        boosts = self._rules.boosts
        depth = math.ceil(count * boosts.reach) if boosts else count
        (scores,), (items,) = top_k(self._scores[None], min(depth, len(self._scores) - 1))
        items = items[items > 0]
        if boosts:
            factors = boosts.factors[items]
            boosted_ranks = np.arange(1, len(items) + 1) / factors
            items = items[np.lexsort((-factors, boosted_ranks))[:count]]
        return scores[: len(items)], items

    def _take_diverse_items(
        self, pool_scores: Floats, pool: NDArray[np.int64], features_of: ItemFeatures
    ) -> None:
        """Let diversity pick from the pool, for as long as the list has room and the pool items."""
        rules = self._rules

        def take(positions: NDArray[np.int64]) -> NDArray[np.bool_]:
            item = int(pool[positions[0]])
            if len(self._picks) < rules.top and not self._is_closed[item]:
                self._take(item)
            return self._is_closed[pool]

        quality = np.where(self._is_closed[pool], np.nan, scaled_quality(pool_scores[None]))
        count = min(rules.top, len(pool))
        greedy_map(features_of(pool[None]), quality, count, rules.diversity, take)

    def _take(self, item: int) -> None:
        self._picks.append(item)
        self._close(item)
        self._fill_reserved_ranks()

    def _fill_reserved_ranks(self) -> None:
        """Add items for as long as the next rank is a pin's, or a slot that an item is left for."""
        for rank in range(len(self._picks) + 1, self._rules.top + 1):
            if rank in self._pin_by_rank:
                self._picks.append(self._pin_by_rank.pop(rank))
            elif rank in self._slot_ranks and (item := self._find_best_for_slot()):
                self._picks.append(item)
                self._close(item)
            else:
                return

    def _find_best_for_slot(self) -> int:
        """Return the item with the highest score that may take a slot, or 0 if there is none."""
        assert self._rules.slots is not None
        items = self._rules.slots.items
        scores = np.where(self._is_closed[items], -np.inf, self._scores[items])
        return int(items[scores.argmax()]) if scores.max(initial=-np.inf) > -np.inf else 0

    def _close(self, item: int) -> None:
        """Count an item as listed, and rule out those that share a label whose cap it fills."""
        self._is_closed[item] = True
        for cap, counts in zip(self._rules.caps, self._label_counts, strict=True):
            for label in cap.column.labels_of(item):
                counts[label] += 1
                if counts[label] == cap.max_items:
                    self._is_closed[cap.column.items_of(label)] = True
