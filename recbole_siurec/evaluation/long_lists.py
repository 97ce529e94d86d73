"""Lists made a little too long, so that the test can take its own from the validation's."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.evaluation.list_metrics import hits_of

_SPARE = 32
Rank = Callable[[Tensor, sp.csr_array, int], tuple[Tensor, Tensor]]  # as `top_items`


@dataclass(frozen=True)
class _Lists:
    key: Hashable
    users: NDArray[np.int64]  # sorted
    seen: sp.csr_array
    items: NDArray[np.int64]  # 0 from the first tie on, whose order depends on the length asked for

    def without(self, users: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, NDArray[np.bool]]:
        """The first k that are not in `seen`, and for which users those are the true best."""
        rows = self.users.searchsorted(users.numpy()).clip(max=len(self.users) - 1)
        items = self.items[rows]
        hidden = hits_of(items, seen) | (items == 0)
        first = np.take_along_axis(items, hidden.argsort(1, kind="stable")[:, :k], 1)
        hides_no_less = (self.seen[rows] > seen).sum(1) == 0
        known = (self.users[rows] == users.numpy()) & hides_no_less & ((~hidden).sum(1) >= k)
        return torch.from_numpy(first), known


_kept: WeakKeyDictionary[object, _Lists] = WeakKeyDictionary()


def lists_of(model: object, users: Tensor, seen: sp.csr_array, k: int, rank: Rank) -> Tensor:
    """The items that `rank` gives, with as few calls as the model's `ranking_key` allows."""
    key = model.ranking_key if isinstance(model, HistoryRecommender) else None
    if key is None or k + _SPARE >= seen.shape[1]:
        return rank(users, seen, k)[1]
    kept = _kept.get(model)
    if kept is None or kept.key != key or k > kept.items.shape[1]:
        scores, items = (x.numpy(force=True) for x in rank(users, seen, k + _SPARE + 1))
        is_clear = np.logical_and.accumulate(scores[:, :-1] > scores[:, 1:], axis=1)
        kept = _kept[model] = _Lists(key, users.numpy(), seen, items[:, :-1] * is_clear)
    lists, known = kept.without(users, seen, k)
    if len(rest := np.flatnonzero(~known)):
        lists[rest] = rank(users[rest], seen[rest], k)[1].cpu()
    return lists
