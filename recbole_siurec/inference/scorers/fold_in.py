"""Folding in: a vector for a user whom the model was not trained on, from their items alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.runs.histories import Pairs

_MAX_FITTED_USERS = 100_000
_RIDGE = 1e-3  # relative to the mean of the Gram matrix's diagonal
_EPSILON = 1e-12


def unit_rows(table: NDArray[np.floating]) -> Floats:
    """Return `table` with each row scaled to the length 1. A row of zeros stays as it is."""
    lengths = np.linalg.norm(table, axis=1, keepdims=True).clip(_EPSILON)
    return (table / lengths).astype(np.float32)


def _normalise_halves(sums: Floats) -> Floats:
    """Return `sums` with the left and the right half of each row scaled to the length 1."""
    halves = sums.reshape(len(sums), 2, sums.shape[1] // 2)
    lengths = np.maximum(np.sqrt(np.vecdot(halves, halves)), _EPSILON)
    return (halves / lengths[..., None]).reshape(sums.shape).astype(np.float32, copy=False)


@dataclass(frozen=True)
class FoldIn:
    """A map from a history to a user vector, by way of the sum of its items' addends.

    Attributes:
        items: The item vectors, shaped (n_items, width).
        addends: What each item adds to a history's sum. With a `mapping` it is the item's vector
            twice, side by side: divided by the root of its popularity, and at the length 1.
        mapping: The linear map from a sum, with both halves at the length 1, to a user vector,
            shaped (2 * width, width). If it is None, the sum itself is the user vector.
    """

    items: Floats
    addends: Floats
    mapping: Floats | None

    @classmethod
    def fit(cls, users: Floats, items: Floats, trained_pairs: sp.csr_array) -> "FoldIn":
        """Fit the map by ridge regression, so that it gives the trained users' vectors.

        Args:
            users: The user vectors, shaped (n_users, width).
            items: The item vectors, shaped (n_items, width).
            trained_pairs: The 0/1 matrix that they were trained on, shaped (n_users, n_items).
        """
        damped = items / np.sqrt(trained_pairs.sum(0).clip(1))[:, None]
        addends = np.hstack([damped.astype(np.float32), unit_rows(items)])
        trained_users = np.flatnonzero(np.diff(trained_pairs.indptr))
        sample = trained_users[:: 1 + len(trained_users) // _MAX_FITTED_USERS]
        features = _normalise_halves(trained_pairs[sample] @ addends).astype(np.float64)
        gram = features.T @ features
        gram += (_RIDGE * gram.trace() / len(gram) + _EPSILON) * np.eye(len(gram))
        mapping = np.linalg.solve(gram, features.T @ users[sample])
        return cls(items, addends, mapping.astype(np.float32))

    def __call__(self, histories: sp.csr_array) -> Floats:
        """Return a user vector for each row of `histories`, whose entries weigh the items."""
        return self._map_sums(histories @ self.addends)

    def map_pairs(self, pairs: Pairs, n_users: int) -> Floats:
        """Return the vectors of a batch of users, shaped (n_users, width).

        Args:
            pairs: The users' items. One that a user has several times counts once.
            n_users: The number of users in the batch.
        """
        if n_users > 1:
            return self(pair_matrix(pairs.rows, pairs.items, (n_users, len(self.items))))
        # For one user, building a sparse matrix would take longer than the sum.
        return self._map_sums(self.addends[np.unique(pairs.items)].sum(0, keepdims=True))

    def _map_sums(self, sums: Floats) -> Floats:
        if self.mapping is None:
            return sums
        return _normalise_halves(sums) @ self.mapping

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {"items": self.items, "addends": self.addends, "mapping": self.mapping}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "FoldIn":
        """Return the object whose `to_stored` gave `stored`."""
        return cls(items=stored["items"], addends=stored["addends"], mapping=stored["mapping"])
