"""The source `catalog`: items whose words, categories and numbers are like a history's."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.item_scores import score_by_links
from recbole_siurec.arrays.matrices import prune_rows
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.popularity import log_share
from recbole_siurec.data.profiles import Columns
from recbole_siurec.inference.scorers.reasons import strongest_reasons
from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.base import (
    CandidateList,
    CandidateSource,
    Items,
    SourceArrays,
)
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

# The keys of its two matrices of tokens x items.
_SOLD = "sold"
_UNSOLD = "unsold"

_SOLD_ITEMS_OF_A_TOKEN = 32
_UNSOLD_ITEMS_OF_A_TOKEN = 128
_MOST_UNSOLD_CANDIDATES = 8


class CatalogSource(CandidateSource):
    """Finds items by their tokens. It can list an item without events."""

    name = "catalog"
    description = "like words, categories and numbers"
    reads_content = True
    feature_position = 30

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.has_catalog

    @override
    def owns(self, key: str) -> bool:
        return key in (_SOLD, _UNSOLD) or super().owns(key)

    @override
    def fit(self, past: Past) -> SourceArrays:
        content = past.content
        expected_sales = past.expected_sales
        links = {
            _SOLD: _index_by_token(content, np.sqrt(expected_sales), _SOLD_ITEMS_OF_A_TOKEN),
            _UNSOLD: _index_by_token(content, expected_sales == 0, _UNSOLD_ITEMS_OF_A_TOKEN),
        }
        features: Columns = {
            "alike_now": _sales_of_similar_items(content, expected_sales),
            "alike_ever": _sales_of_similar_items(content, past.sales),
        }
        for index, column in enumerate(content.numbers.T):
            features[f"number_{index}"] = column
        return SourceArrays(item_features=features, links=links, content=content)

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        count = batch.context.n_candidates
        tastes = _content_of(batch.state).history_rows(batch.profiles.liked)
        sold = score_by_links(tastes, batch.state.links[_SOLD]).top(batch.excluded, count)
        lists = [CandidateList(self.name, sold, position=50)]
        if len(batch.state.links[_UNSOLD].data):
            scores = score_by_links(tastes, batch.state.links[_UNSOLD])
            unsold = scores.top(batch.excluded, min(count, _MOST_UNSOLD_CANDIDATES))
            name = f"{self.name}.{_UNSOLD}"
            lists.append(CandidateList(name, unsold, position=10, can_stand_alone=False))
        return lists

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        histories = {"liked": batch.profiles.liked}
        if batch.context.is_ordered:
            histories["recent"] = batch.profiles.recent
        roots = np.sqrt(batch.tokens_of(items).affinities(list(histories.values())))
        return {
            f"{weighting}_{group}": roots[index, group]
            for index, weighting in enumerate(histories)
            for group in range(roots.shape[1])
        }

    @override
    def fallback_scores(self, batch: SourceBatch) -> Floats:
        return _content_of(batch.state).history_cosines(batch.profiles.liked)

    @override
    def similarity(self, state: "SourceState", items: Items) -> Floats:
        return _content_of(state).similarity(items)

    @override
    def item_rows(self, state: "SourceState") -> sp.csr_array:
        return _content_of(state).item_rows

    @override
    def explain(self, batch: SourceBatch, picks: Items) -> Items:
        tokens = _content_of(batch.state).item_rows
        history = batch.profiles.pair_items
        picked = tokens[picks].T.tocsr()

        def attributions(rows: slice) -> Floats:
            return batch.explanation_weights[rows] * (tokens[history[rows]] @ picked).toarray()

        return strongest_reasons(history, len(picks), attributions, tokens.nnz // tokens.shape[0])


def _content_of(state: "SourceState") -> Content:
    assert state.content is not None
    return state.content


def _index_by_token(
    content: Content, item_weights: NDArray[np.floating | np.bool_], count: int
) -> sp.csr_array:
    """Return a matrix of tokens x items that keeps each token's `count` weightiest items."""
    by_token = (content.item_rows * item_weights[:, None].astype(np.float32)).T.tocsr()
    by_token.eliminate_zeros()
    return prune_rows(by_token, count)


def _sales_of_similar_items(content: Content, sales: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return for each item, as a log share, how well the items with its tokens sell on average."""
    rows = content.item_rows
    sales_by_token = rows.T @ sales / (rows.sum(0) + 1)
    return log_share(rows @ sales_by_token)
