"""Vectors for people from their items alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix

_MOST_USERS_FITTED = 100_000
_RIDGE = 1e-3
Table = NDArray[np.float32]


def unit_rows(table: NDArray[Any]) -> Table:
    return (table / np.linalg.norm(table, axis=1, keepdims=True).clip(1e-12)).astype(np.float32)


def _unit_halves(sums: Table) -> Table:
    halves = sums.reshape(len(sums), 2, sums.shape[1] // 2)
    lengths = np.maximum(np.sqrt(np.vecdot(halves, halves)), 1e-12)
    return (halves / lengths[..., None]).reshape(sums.shape).astype(np.float32, copy=False)


@dataclass(frozen=True)
class FoldIn:
    """A linear map from a history's summed item vectors to a user vector."""

    items: Table
    addends: Table  # what an item adds to a history: its vector, scaled in two ways
    mapping: Table | None  # without one, the sum of the addends is the vector

    @classmethod
    def fitted(cls, users: Table, items: Table, trained: sp.csr_array) -> "FoldIn":
        scaled = items / np.sqrt(trained.sum(0).clip(1))[:, None]
        addends = np.hstack([scaled.astype(np.float32), unit_rows(items)])
        known = np.flatnonzero(np.diff(trained.indptr))
        known = known[:: 1 + len(known) // _MOST_USERS_FITTED]
        features = _unit_halves(trained[known] @ addends).astype(np.float64)
        gram = features.T @ features
        gram += (_RIDGE * gram.trace() / len(gram) + 1e-12) * np.eye(len(gram))
        mapping = np.linalg.solve(gram, features.T @ users[known])
        return cls(items, addends, mapping.astype(np.float32))

    def _mapped(self, sums: Table) -> Table:
        return sums if self.mapping is None else _unit_halves(sums) @ self.mapping

    def __call__(self, histories: sp.csr_array) -> Table:
        return self._mapped(histories @ self.addends)

    def of_pairs(self, rows: NDArray[Any], items: NDArray[Any], count: int) -> Table:
        if count > 1:
            return self(pair_matrix(rows, items, (count, len(self.items))))
        return self._mapped(self.addends[np.unique(items)].sum(0, keepdims=True))

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "items": self.items,
            "addends": self.addends,
            "mapping": self.mapping,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "FoldIn":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            items=stored["items"],
            addends=stored["addends"],
            mapping=stored["mapping"],
        )
