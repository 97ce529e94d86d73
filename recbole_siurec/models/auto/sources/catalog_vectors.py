"""The source `catalog_vectors`: items whose vectors in the catalogue are like a history's."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sparse_rows import SparseRows, coordinates
from recbole_siurec.arrays.topk import Floats, top_k
from recbole_siurec.data.catalog.projection import scale_to_unit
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
from recbole_siurec.models.auto.sources.catalog import CatalogSource
from recbole_siurec.models.auto.sources.inputs import Past, SourceBatch

if TYPE_CHECKING:
    from recbole_siurec.models.auto.state import SourceState

_SALES_WEIGHT = 1 / 16  # of an item's log share of the sales, beside its cosine, in the list
_MOST_UNSOLD_CANDIDATES = 8
_MOST_COMPARED_ITEMS = 256  # of a history, the weightiest, are compared one by one
_RIDGE = 1.0


class CatalogVectorsSource(CandidateSource):
    """Finds items by the cosines of the user's own embeddings, items without events included.

    Its table holds what each item's sales add to its score in the list: minus infinity for an item
    without events, which has a list of its own.
    """

    name = "catalog_vectors"
    description = "like vectors in the catalogue"
    min_gain = 0.0
    reads_content = True

    @override
    def applies(self, log: LogTraits) -> bool:
        return log.has_item_vectors

    @override
    def fit(self, past: Past) -> SourceArrays:
        vectors = past.content.vectors
        assert vectors is not None
        sales = log_share(past.expected_sales)
        is_sold = past.sales > 0
        # How well items with such vectors sell is all that is known of a new one's sales.
        sold = vectors[is_sold]
        gram = sold.T @ sold + _RIDGE * np.eye(vectors.shape[1])
        weights = np.linalg.solve(gram, sold.T @ (sales[is_sold] - sales[is_sold].mean()))
        bonus = np.where(is_sold, _SALES_WEIGHT * sales, -np.inf).astype(np.float32)
        return SourceArrays(
            item_features={"alike_now": vectors @ weights},
            tables={self.name: bonus},
            content=past.content,
        )

    @override
    def candidates(self, batch: SourceBatch) -> list[CandidateList]:
        vectors = _vectors_of(batch.state)
        bonus = batch.state.tables[self.name]
        cosines = scale_to_unit(batch.profiles.liked @ vectors) @ vectors.T
        cosines[cosines <= 0] = -np.inf  # as for a user or an item without any vector
        cosines[coordinates(batch.excluded)] = -np.inf
        count = min(batch.context.n_candidates, len(vectors))
        sold = top_k(cosines + bonus, count)[1]
        cosines[:, np.isfinite(bonus)] = -np.inf
        unsold = top_k(cosines, min(count, _MOST_UNSOLD_CANDIDATES))[1]
        return [
            CandidateList(
                f"{self.name}.unsold", unsold.astype(np.int32), position=10, can_stand_alone=False
            ),
            CandidateList(self.name, sold.astype(np.int32), position=50),
        ]

    @override
    def features(self, batch: SourceBatch, items: ItemLists) -> Columns:
        vectors = _vectors_of(batch.state)
        histories = {"liked": batch.profiles.liked}
        if batch.context.is_ordered:
            histories["recent"] = batch.profiles.recent
        candidates = vectors[items]
        columns = {}
        for name, weights in histories.items():
            tastes = scale_to_unit(weights @ vectors)
            columns[name] = (candidates @ tastes[..., None])[..., 0]
        columns["nearest"] = _find_nearest(vectors, batch.profiles.liked, items)
        return columns

    @override
    def fallback_scores(self, batch: SourceBatch) -> Floats | None:
        if CatalogSource.name in batch.context.sources:  # whose scores count the vectors too
            return None
        assert batch.state.content is not None
        return batch.state.content.history_cosines(batch.profiles.liked)

    @override
    def similarity(self, state: "SourceState", items: Items) -> Floats:
        assert state.content is not None
        return state.content.similarity(items)

    @override
    def item_rows(self, state: "SourceState") -> sp.csr_array:
        return sp.csr_array(_vectors_of(state))

    @override
    def explain(self, batch: SourceBatch, picks: Items) -> Items:
        vectors = _vectors_of(batch.state)
        history = batch.profiles.pair_items

        def attributions(rows: slice) -> Floats:
            return batch.explanation_weights[rows] * (vectors[history[rows]] @ vectors[picks].T)

        return strongest_reasons(history, len(picks), attributions, vectors.shape[1])


def _vectors_of(state: "SourceState") -> NDArray[np.float32]:
    assert state.content is not None
    assert state.content.vectors is not None
    return state.content.vectors


def _find_nearest(vectors: NDArray[np.float32], histories: SparseRows, items: ItemLists) -> Floats:
    """Return each candidate's largest cosine with another item of its user, shaped like `items`."""
    nearest = np.zeros(items.shape, np.float32)
    for row, (start, stop) in enumerate(pairwise(histories.indptr.tolist())):
        if start < stop:
            weightiest = np.argsort(-histories.data[start:stop], kind="stable")
            own = histories.indices[start:stop][weightiest[:_MOST_COMPARED_ITEMS]]
            cosines = vectors[own] @ vectors[items[row]].T
            nearest[row] = np.where(own[:, None] == items[row], 0, cosines).max(0)
    return nearest
