"""Reusing the validation's ranking for the test, for models whose ranking is the slow part.

The test ranks the same users under the same model, and only hides a few more items. So the lists
are made a little too long and kept, and the test strikes its hidden items from them.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.base.history import HistoryRecommender
from recbole_siurec.evaluation.list_metrics import find_hits

_SPARE_ITEMS = 32  # the items that a kept list has beyond those that were asked for

# Takes users, their seen items and a length, and returns scores and items, as `top_items` does.
RankItems = Callable[[Tensor, sp.csr_array, int], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class _LongLists:
    """Lists with spare items.

    Attributes:
        ranking_key: The model's `ranking_key` when the lists were made.
        users: The users, in rising order.
        seen: The items that were left out, in a row for each user.
        items: The lists. They hold 0 from the first tie on, since the order of tied items depends
            on the length that is asked for.
    """

    ranking_key: Hashable
    users: NDArray[np.int64]
    seen: sp.csr_array
    items: NDArray[np.int64]

    @classmethod
    def make(
        cls, ranking_key: Hashable, users: Tensor, seen: sp.csr_array, k: int, rank: RankItems
    ) -> "_LongLists":
        """Rank the items. One more than is kept shows whether the last one is tied."""
        top_scores, top_items = rank(users, seen, k + _SPARE_ITEMS + 1)
        scores = top_scores.numpy(force=True)
        items = top_items.numpy(force=True)[:, :-1]
        is_before_ties = np.logical_and.accumulate(scores[:, :-1] > scores[:, 1:], axis=1)
        return cls(ranking_key, users.numpy(), seen, np.where(is_before_ties, items, 0))

    def shorten(
        self, users: Tensor, seen: sp.csr_array, k: int
    ) -> tuple[Tensor, NDArray[np.bool_]]:
        """Return each user's first k items outside `seen`, and whether those are the true best."""
        rows = self.users.searchsorted(users.numpy()).clip(max=len(self.users) - 1)
        items = self.items[rows]
        is_struck = find_hits(items, seen) | (items == 0)
        columns = is_struck.argsort(1, kind="stable")[:, :k]
        lists = np.take_along_axis(items, columns, 1)

        has_list = self.users[rows] == users.numpy()
        hides_no_less = (self.seen[rows] > seen).sum(1) == 0
        has_enough = (~is_struck).sum(1) >= k
        return torch.from_numpy(lists), has_list & hides_no_less & has_enough


_lists_by_model: WeakKeyDictionary[object, _LongLists] = WeakKeyDictionary()


def rank_with_reuse(
    model: object, users: Tensor, seen: sp.csr_array, k: int, rank: RankItems
) -> Tensor:
    """Return the items that `rank` would give, but rank as few users as possible.

    Args:
        model: The model. Its lists are kept for as long as its `ranking_key` stays the same.
        users: The users, in rising order.
        seen: The items to leave out, in a row for each user.
        k: The number of items in a list.
        rank: Makes the model's lists.

    Returns:
        The items, shaped (users, k).
    """
    ranking_key = model.ranking_key if isinstance(model, HistoryRecommender) else None
    if ranking_key is None or k + _SPARE_ITEMS >= seen.shape[1]:
        return rank(users, seen, k)[1]

    kept = _lists_by_model.get(model)
    if kept is None or kept.ranking_key != ranking_key or k > kept.items.shape[1]:
        kept = _LongLists.make(ranking_key, users, seen, k, rank)
        _lists_by_model[model] = kept
    lists, is_exact = kept.shorten(users, seen, k)
    inexact_rows = np.flatnonzero(~is_exact)
    if len(inexact_rows):
        _, items = rank(users[inexact_rows], seen[inexact_rows], k)
        lists[inexact_rows] = items.cpu()
    return lists
