"""Serving a stored `Auto`, without torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_rows
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import BlockedItems, ScoredLists, Scorer, UserBatch
from recbole_siurec.models.auto.live_trends import AutoFollower
from recbole_siurec.models.auto.pipeline import KNOWN_USERS, NEW_USERS, Pipeline, users_per_block

# With little memory. Each user's candidates bring their features, and all their catalogue tokens.
_FEW_USERS = 16


class AutoScorer(Scorer):
    """Answers requests from the run's `Pipeline`.

    Attributes:
        pipeline: The sources and the ranker, with the trends that were last published.
    """

    reads_events = True
    derives_item_vectors = True

    def __init__(self, pack: ServingArrays) -> None:
        super().__init__(pack)
        self.pipeline = Pipeline.from_stored(self.arrays["engine"])
        self.users_per_block = users_per_block(pack.n_items)
        self.tells_newcomers_apart = self.pipeline.reads_attributes_of(NEW_USERS)
        self.reads_attributes = any(
            map(self.pipeline.reads_attributes_of, (KNOWN_USERS, NEW_USERS))
        )

    @classmethod
    @override
    def select_fitted_arrays(cls, fitted: Mapping[str, Any]) -> dict[str, Any]:
        return {"engine": fitted["engine"]}

    @classmethod
    @override
    def find_content(cls, arrays: Mapping[str, Any]) -> Content | None:
        stored = arrays["engine"]["snapshot"]["content"]
        return Content.from_stored(stored) if stored else None

    @classmethod
    @override
    def find_items_known_by_content(cls, arrays: Mapping[str, Any]) -> NDArray[np.int64]:
        content = cls.find_content(arrays)
        if not content:
            return super().find_items_known_by_content(arrays)
        return np.flatnonzero(content.is_described)

    @override
    def use_little_memory(self) -> None:
        super().use_little_memory()
        self.users_per_block = min(self.users_per_block, _FEW_USERS)

    @override
    def follow_trends(self) -> AutoFollower:
        return AutoFollower(self)

    @override
    def scores(self, batch: UserBatch) -> Floats:
        assert batch.events is not None
        return self.pipeline.all_scores(batch.events, batch.shape[0], batch.attributes)

    @override
    def top(self, batch: UserBatch, count: int, blocked: BlockedItems) -> ScoredLists:
        assert batch.events is not None
        excluded = pair_rows(*batch.excluded, batch.shape)
        scores, items = self.pipeline.top(batch.events, excluded, count, blocked, batch.attributes)
        return scores, items.astype(np.int64)

    @override
    def similarity(self, items: NDArray[np.integer]) -> Floats:
        similarities = self.pipeline.similarity(items)
        return np.where(similarities > 0, similarities, -np.inf)

    @cached
    def item_vectors(self) -> Floats:
        """Vectors whose cosines say how alike items are, shaped (n_items, width)."""
        return self.pipeline.item_vectors()

    @override
    def reasons(self, batch: UserBatch, row: int, picks: NDArray[np.integer]) -> NDArray[np.int64]:
        assert batch.events is not None
        return self.pipeline.explain(batch.events.select_users([row]), picks)
