"""The scores of `Auto`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.cached import cached
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import Barred, Floats, Lists, Scorer, UserBatch
from recbole_siurec.models.auto.engine import Engine, users_per_block

_FEW_USERS = 16  # each one's candidates bring their features, and all their words in the catalogue


class EngineScorer(Scorer):
    derives_item_vectors = True

    def __init__(self, pack: ServingArrays) -> None:
        super().__init__(pack)
        self.engine = Engine.from_stored(self.arrays["engine"])
        self.users_per_block = users_per_block(pack.n_items)

    def use_little_memory(self) -> None:
        super().use_little_memory()
        self.users_per_block = min(self.users_per_block, _FEW_USERS)

    def scores(self, asked: UserBatch) -> Floats:
        assert asked.events is not None
        return self.engine.all_scores(asked.events, len(asked.places))

    def top(self, asked: UserBatch, count: int, barred: Barred) -> Lists:
        assert asked.events is not None
        hidden = pair_matrix(*asked.hidden, asked.shape)
        scores, items = self.engine.top(asked.events, hidden, count, barred)
        return scores, items.astype(np.int64)

    def similarity(self, places: NDArray[Any]) -> Floats:
        alike = self.engine.similarity(places)
        return np.where(alike > 0, alike, -np.inf)

    @cached
    def item_vectors(self) -> Floats:
        return self.engine.item_vectors()

    def reasons(self, asked: UserBatch, row: int, picks: NDArray[Any]) -> NDArray[np.int64]:
        assert asked.events is not None
        return self.engine.reasons(asked.events.of_users([row]), picks)
