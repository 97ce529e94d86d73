"""A shop's rules for a list, and the choice of items under them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.inference.diversity import ItemFeatures, diversify, greedy_map, scaled_quality
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.scorers.base import ScoredLists


class Cap(NamedTuple):
    """A limit on the items of one list that share a label.

    Attributes:
        column: The catalogue's column whose labels are counted.
        max_items: How many items may have any one label.
    """

    column: CatalogColumn
    max_items: int


@dataclass(frozen=True)
class Rules:
    """How a list is picked from the scores, in terms of item indices.

    Attributes:
        top: The length of a list, at most the number of items.
        blocked: For each item, whether it may never be listed. None blocks nothing.
        caps: The limits on items that share a label.
        diversity: How much score is traded for items that differ, from 0 to 1.
        candidates: How many of the best items `diversity` picks from.
    """

    top: int
    blocked: NDArray[np.bool_] | None = None
    caps: tuple[Cap, ...] = ()
    diversity: float = 0.0
    candidates: int = 0

    @property
    def pool_size(self) -> int:
        """How many of the best items a list is picked from, unless caps make it look further."""
        return max(self.top, self.candidates) if self.diversity else self.top

    def pick_from_pool(self, pool: ScoredLists, features_of: ItemFeatures) -> ScoredLists:
        """Return the lists' scores and items, each shaped (lists, top). It applies no caps.

        Args:
            pool: The scores and indices of each list's best `pool_size` items, best first.
            features_of: Gives the vectors by which `diversity` compares items.
        """
        if not self.diversity:
            return pool
        scores, items = pool
        return diversify(scores, items, features_of, self.top, self.diversity)

    def pick(self, scores: Floats, features_of: ItemFeatures) -> ScoredLists:
        """Return the lists' scores and items, each shaped (lists, top).

        Args:
            scores: Shaped (lists, n_items), with minus infinity for each item that is blocked or
                excluded. They are overwritten.
            features_of: Gives the vectors by which `diversity` compares items.
        """
        if not self.caps:
            return self.pick_from_pool(top_k(scores, self.pool_size), features_of)
        list_scores = np.full((len(scores), self.top), -np.inf, np.float32)
        list_items = np.zeros((len(scores), self.top), np.int64)
        for row, item_scores in enumerate(scores):
            picks = self._pick_under_caps(item_scores, features_of)
            list_scores[row, : len(picks)] = list(picks.values())
            list_items[row, : len(picks)] = list(picks)
        return list_scores, list_items

    def _pick_under_caps(self, scores: Floats, features_of: ItemFeatures) -> dict[int, float]:
        """Return one list, as the score of each of its items in order.

        Diversity picks first, while its pool has any item left. From then on the list takes the
        best item of the whole catalogue that no cap rules out.
        """
        capped_list = _CappedList(scores, self.caps)
        if self.diversity:
            pool_scores, pool = top_k(scores[None], self.pool_size)

            def take_from_pool(positions: NDArray[np.int64]) -> NDArray[np.bool_]:
                capped_list.take(int(pool[0, positions[0]]))
                return scores[pool] == -np.inf

            quality = scaled_quality(pool_scores)
            greedy_map(features_of(pool), quality, self.top, self.diversity, take_from_pool)
        while len(capped_list.picks) < self.top:
            was_taken = capped_list.take(int(scores.argmax()))
            if not was_taken:
                break
        return capped_list.picks


class _CappedList:
    """One list being filled. It sets the score of each item that it rules out to minus infinity."""

    def __init__(self, scores: Floats, caps: Sequence[Cap]) -> None:
        self.picks: dict[int, float] = {}
        self._scores = scores
        self._caps = caps
        self._label_counts: list[Counter[int]] = [Counter() for _ in caps]

    def take(self, item: int) -> bool:
        """Add the item unless it is ruled out, and return whether it was added."""
        scores = self._scores
        if scores[item] == -np.inf:
            return False
        self.picks[item] = scores[item]
        scores[item] = -np.inf
        for cap, counts in zip(self._caps, self._label_counts, strict=True):
            for label in cap.column.labels_of(item):
                counts[label] += 1
                if counts[label] == cap.max_items:
                    scores[cap.column.items_of(label)] = -np.inf
        return True
