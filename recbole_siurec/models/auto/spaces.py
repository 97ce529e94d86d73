"""What a source that gives vectors says of a block of users: its lists and its features."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import top_k
from recbole_siurec.cached import cached
from recbole_siurec.data.profiles import Columns
from recbole_siurec.inference.scorers.fold_in import FoldIn, unit_rows

SOURCES = ("graph", "softmax", "als", "spectrum")
# A history can be orthogonal to every other item, as under a filter of full rank. Its cosines are
# then rounding errors, which differ between processors and must not be ranked or scaled up.
_ROUNDING = 1e-5


class Space:
    def __init__(self, fold_in: FoldIn) -> None:
        self.fold_in = fold_in

    @cached
    def lengths(self) -> NDArray[np.float32]:
        return np.linalg.norm(self.fold_in.items, axis=1)

    @cached
    def units(self) -> NDArray[np.float32]:
        return unit_rows(self.fold_in.items)

    @cached
    def _sizes(self) -> NDArray[np.float32]:
        """Beside the usual length, which another training need not repeat."""
        return np.log(self.lengths / self.lengths.mean().clip(1e-12) + 0.01)

    def lists(self, owned: sp.csr_array, hidden: sp.csr_array, count: int) -> NDArray[np.int32]:
        users = self.fold_in(owned)
        scores = users @ self.fold_in.items.T
        scores[:, np.flatnonzero(self.lengths == 0)] = scores[hidden.nonzero()] = -np.inf
        scores[np.diff(owned.indptr) == 0] = -np.inf
        lists = np.zeros((len(scores), count), np.int32)
        best, items = top_k(scores, min(count, scores.shape[1]))
        rounding = _ROUNDING * np.linalg.norm(users, axis=1) * self.lengths[items[:, 0]]
        lists[:, : scores.shape[1]] = items * (np.abs(best[:, 0]) >= rounding)[:, None]
        return lists

    def fits(self, owned: sp.csr_array, items: NDArray[np.int32]) -> Columns:
        """How well each of a user's `items` fits the history as a whole."""
        cosines = (self.units[items] @ unit_rows(self.fold_in(owned))[..., None])[..., 0]
        cosines[np.abs(cosines).max(1) < _ROUNDING] = 0
        scores = cosines * self.lengths[items]
        best = np.abs(scores).max(1, keepdims=True).clip(1e-12)
        return {"cosine": cosines, "relative": scores / best}

    def details(self, owned: sp.csr_array, items: NDArray[np.int32]) -> Columns:
        """Each item's length, and its cosines with the user's own items, one by one."""
        nearest, spread = np.zeros((2, *items.shape), np.float32)
        for row, (start, end) in enumerate(pairwise(owned.indptr.tolist())):
            if start < end:
                cosines = self.units[owned.indices[start:end]] @ self.units[items[row]].T
                nearest[row], means = cosines.max(0), cosines.sum(0) / (end - start)
                spread[row] = np.einsum("oi,oi->i", cosines, cosines) / (end - start) - means**2
        return {"length": self._sizes[items], "nearest": nearest, "spread": spread.clip(0) ** 0.5}
