"""Lists made a little too long, so that the test can take its own from the validation's."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.evaluation.judge import hits_of
from recbole_siurec.models.history import HistoryRecommender

_SPARE = 32
Rank = Callable[[Tensor, sp.csr_array, int], Tensor]  # users, their hidden items, k


@dataclass(frozen=True)
class _Lists:
    key: Hashable
    users: NDArray[np.int64]  # sorted
    seen: sp.csr_array
    items: NDArray[np.int64]

    def without(self, users: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, NDArray[np.bool]]:
        """The first k that are not in `seen`, and for which users those are the true best."""
        rows = self.users.searchsorted(users.numpy()).clip(max=len(self.users) - 1)
        items = self.items[rows]
        hidden = hits_of(items, seen)
        first = np.take_along_axis(items, hidden.argsort(1, kind="stable")[:, :k], 1)
        hides_no_less = (self.seen[rows] > seen).sum(1) == 0
        known = (self.users[rows] == users.numpy()) & hides_no_less & ((~hidden).sum(1) >= k)
        return torch.from_numpy(first), known


_kept: WeakKeyDictionary[HistoryRecommender, _Lists] = WeakKeyDictionary()


def lists_of(model: object, users: Tensor, seen: sp.csr_array, k: int, rank: Rank) -> Tensor:
    """What `rank` gives, with as few calls as the model's `ranking_key` allows."""
    if not isinstance(model, HistoryRecommender) or (key := model.ranking_key) is None:
        return rank(users, seen, k)
    kept = _kept.get(model)
    if kept is None or kept.key != key or k > kept.items.shape[1]:
        items = rank(users, seen, max(k, min(k + _SPARE, seen.shape[1]))).cpu()
        _kept[model] = _Lists(key, users.numpy(), seen, items.numpy())
        return items[:, :k].clone()
    lists, known = kept.without(users, seen, k)
    if len(rest := np.flatnonzero(~known)):
        lists[rest] = rank(users[rest], seen[rest], k).cpu()
    return lists
