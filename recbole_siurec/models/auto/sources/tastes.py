"""The source `tastes`: which of the catalogue's words and labels a user favours or shuns."""

import numpy as np
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.data.profiles import Columns
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import CandidateSource, SourceArrays
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch


class TastesSource(CandidateSource):
    """Compares how often a history has each of an item's tokens with how often everyone's does.

    `catalog` measures only what a history has. Here a long history without a common token counts
    against the item. The source's table holds each token's share of everyone's items.
    """

    name = "tastes"
    description = "the words and labels that a user favours or shuns"
    min_gain = 0.0

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.has_catalog

    @override
    def is_default(self, log: LogTraits) -> bool:
        return log.is_split_by_date

    @override
    def fit(self, past: Past) -> SourceArrays:
        liked = past.profiles.liked
        weights = np.bincount(liked.indices, liked.data, past.context.n_items)
        shares = past.content.has_token.T @ weights / weights.sum()
        return SourceArrays(tables={self.name: shares.astype(np.float32)}, content=past.content)

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        shares = batch.state.tables[self.name]
        return {"lift": batch.tokens_of(items).sum_lifts(batch.profiles.liked, shares)}
