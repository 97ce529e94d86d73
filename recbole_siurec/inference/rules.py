"""A shop's rules for a list, and the choice of items under them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import top_k
from recbole_siurec.inference.diversity import Rows, diversify, greedy_map, scaled_quality
from recbole_siurec.inference.runs.catalog_index import Column
from recbole_siurec.inference.scorers.base import Barred, Floats, Lists


@dataclass(frozen=True)
class Rules:
    top: int
    blocked: Barred = None
    caps: tuple[tuple[Column, int], ...] = ()  # so many items may share a value of the column
    diversity: float = 0.0
    candidates: int = 0  # what diversity picks from

    @property
    def ranked(self) -> int:
        """How many of the best items are looked at, without caps."""
        return max(self.top, self.candidates) if self.diversity else self.top

    def varied(self, best: Lists, rows_of: Rows) -> Lists:
        return diversify(*best, rows_of, self.top, self.diversity) if self.diversity else best

    def choose(self, scores: Floats, rows_of: Rows) -> Lists:
        """From all items' scores, in which the barred ones are minus infinity. Overwrites them."""
        if not self.caps:
            return self.varied(top_k(scores, self.ranked), rows_of)
        lists = (
            np.full((len(scores), self.top), -np.inf, np.float32),
            np.zeros((len(scores), self.top), int),
        )
        for place, row in enumerate(scores):
            own = self._capped(row, rows_of)
            lists[0][place, : len(own)], lists[1][place, : len(own)] = list(own.values()), list(own)
        return lists

    def _capped(self, row: Floats, rows_of: Rows) -> dict[int, float]:
        """Always the best item that no cap rules out. Diversity picks first, while it has any."""
        chosen: dict[int, float] = {}
        counts: Counter[tuple[int, int]] = Counter()

        def take(item: int) -> bool:
            if row[item] == -np.inf:
                return False
            chosen[item], row[item] = row[item], -np.inf
            for place, (column, most) in enumerate(self.caps):
                for label in column.labels_of(item):
                    counts[place, label] += 1
                    if counts[place, label] == most:
                        row[column.items_of(label)] = -np.inf
            return True

        if self.diversity:
            scores, pool = top_k(row[None], self.ranked)

            def barred_after(pick: NDArray[Any]) -> NDArray[np.bool_]:
                take(int(pool[0, pick[0]]))
                return row[pool] == -np.inf

            greedy_map(
                rows_of(pool), scaled_quality(scores), self.top, self.diversity, barred_after
            )
        while len(chosen) < self.top and take(int(row.argmax())):
            pass
        return chosen
