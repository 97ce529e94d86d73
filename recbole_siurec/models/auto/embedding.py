"""The lists and features that follow from one table of item vectors."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sparse_rows import AnyRows, coordinates, lengths
from recbole_siurec.arrays.topk import top_k
from recbole_siurec.cached import cached
from recbole_siurec.data.profiles import Columns
from recbole_siurec.inference.scorers.fold_in import FoldIn, unit_rows

# A history can be orthogonal to every other item, as under a filter of full rank. Its cosines are
# then rounding errors, which differ between processors and must not be ranked or scaled up.
_ROUNDING_ERROR = 1e-5


class Embedding:
    """Item vectors, with the map that gives a history its user vector.

    Attributes:
        fold_in: The vectors and the map.
    """

    def __init__(self, fold_in: FoldIn) -> None:
        self.fold_in = fold_in

    @cached
    def norms(self) -> NDArray[np.float32]:
        """The length of each item's vector. It is 0 for an item that was not trained."""
        return np.linalg.norm(self.fold_in.items, axis=1)

    @cached
    def _untrained_items(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.norms == 0)

    @cached
    def unit_vectors(self) -> NDArray[np.float32]:
        """The item vectors, scaled to length 1."""
        return unit_rows(self.fold_in.items)

    @cached
    def _log_relative_norms(self) -> NDArray[np.float32]:
        """The norms relative to their mean, since another training need not have the same scale."""
        return np.log(self.norms / self.norms.mean().clip(1e-12) + 0.01)

    def top_items(self, histories: AnyRows, excluded: AnyRows, count: int) -> ItemLists:
        """List the items with the highest inner products.

        Args:
            histories: Each user's items as entries of 1, shaped (users, n_items).
            excluded: The items that each user must not get, in the same shape.
            count: The length of a list.

        Returns:
            The lists, shaped (users, count). One is empty if the vectors say nothing of its user.
        """
        user_vectors = self.fold_in(histories)
        scores = user_vectors @ self.fold_in.items.T
        scores[:, self._untrained_items] = -np.inf
        scores[coordinates(excluded)] = -np.inf
        scores[lengths(histories) == 0] = -np.inf
        n_users, n_items = scores.shape
        top_scores, items = top_k(scores, min(count, n_items))
        noise = _ROUNDING_ERROR * np.linalg.norm(user_vectors, axis=1) * self.norms[items[:, 0]]
        is_meaningful = np.abs(top_scores[:, 0]) >= noise
        lists = np.zeros((n_users, count), np.int32)
        lists[:, :n_items] = items * is_meaningful[:, None]
        return lists

    def history_features(self, histories: AnyRows, items: ItemLists) -> Columns:
        """Measure how well each candidate fits its user's history as a whole.

        Args:
            histories: Each user's items as entries of 1, shaped (users, n_items).
            items: The candidates, shaped (users, count).

        Returns:
            `cosine`, with the user's vector, and `relative`, the inner product as a share of the
            largest among the user's candidates. Both are shaped like `items`.
        """
        user_vectors = unit_rows(self.fold_in(histories))
        cosines = (self.unit_vectors.take(items, axis=0) @ user_vectors[..., None])[..., 0]
        cosines[np.abs(cosines).max(1) < _ROUNDING_ERROR] = 0
        scores = cosines * self.norms[items]
        largest = np.abs(scores).max(1, keepdims=True).clip(1e-12)
        return {"cosine": cosines, "relative": scores / largest}

    def item_by_item_features(self, histories: AnyRows, items: ItemLists) -> Columns:
        """Compare each candidate with its user's items one by one.

        Args:
            histories: Each user's items, shaped (users, n_items).
            items: The candidates, shaped (users, count).

        Returns:
            `length`, of the candidate's vector, and `nearest` and `spread`, the largest of its
            cosines with the user's items and their standard deviation. All are shaped like `items`.
        """
        nearest = np.zeros(items.shape, np.float32)
        variances = np.zeros(items.shape, np.float32)
        for row, (start, stop) in enumerate(pairwise(histories.indptr.tolist())):
            size = stop - start
            if size:
                history_vectors = self.unit_vectors[histories.indices[start:stop]]
                cosines = history_vectors @ self.unit_vectors[items[row]].T
                nearest[row] = cosines.max(0)
                means = cosines.sum(0) / size
                variances[row] = np.einsum("hc,hc->c", cosines, cosines) / size - means**2
        return {
            "length": self._log_relative_norms[items],
            "nearest": nearest,
            "spread": variances.clip(0) ** 0.5,
        }


def vectors_to_stored(vectors: Mapping[str, FoldIn]) -> dict[str, Any]:
    """Return the sources' `vectors` as run folders hold them, under the key `vectors`."""
    return {name: fold_in.to_stored() for name, fold_in in vectors.items()}


def read_stored_vectors(stored: Mapping[str, Any]) -> dict[str, FoldIn]:
    """Return the sources' vectors by name, out of a `stored` state or checkpoint.

    The oldest runs have no key `vectors`. They hold at most one table, under `graph`.
    """
    tables = stored["vectors"] if "vectors" in stored else {"graph": stored["graph"]}
    return {name: FoldIn.from_stored(arrays) for name, arrays in tables.items() if arrays}
