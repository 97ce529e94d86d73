"""The source `tastes`: which of the catalogue's words and labels a user favours or shuns."""

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sparse_rows import dense_product, ranges, row_sums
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
        content = batch.state.content
        assert content is not None
        liked = batch.profiles.liked
        counts = dense_product(liked, content.has_token)
        shares = batch.state.tables[self.name]
        if batch.n_users == 1:  # the lifts of all tokens cost less than looking some up
            lifts = _log_lifts(counts[0], row_sums(liked) * shares)
            return {"lift": content.dot_item_rows(items[0], lifts)}

        rows = content.item_rows
        flat_items = items.ravel()
        n_tokens = rows.indptr[flat_items + 1] - rows.indptr[flat_items]
        # These have a value for each token of each of the items.
        entries = ranges(rows.indptr[flat_items], n_tokens)
        tokens = rows.indices[entries]
        flat_indices = np.arange(len(flat_items)).repeat(n_tokens)
        users = flat_indices // items.shape[1]

        lifts = _log_lifts(counts[users, tokens], row_sums(liked)[users] * shares[tokens])
        terms = rows.data[entries] * lifts
        return {"lift": np.bincount(flat_indices, terms, len(flat_items)).reshape(items.shape)}


def _log_lifts(counts: NDArray[np.float32], expected: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.log((counts + 1) / (expected + 1))
