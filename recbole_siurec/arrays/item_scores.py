"""Scores that follow from sparse links: sparse rows for a block of users, a dense row for one."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from recbole_siurec.arrays.item_lists import ItemLists, as_one_list
from recbole_siurec.arrays.sparse_rows import (
    AnyRows,
    SparseRows,
    dense_product,
    lengths,
    product,
    values_at,
)
from recbole_siurec.arrays.topk import Floats, top_k_sparse

_ITEM_BITS = 32  # of a sort key that holds a score above its item


@dataclass(slots=True)
class BlockScores:
    """The scores of any number of users.

    Attributes:
        rows: Shaped (users, n_items).
    """

    rows: SparseRows

    def divide(self, divisors: Floats) -> None:
        """Divide each user's scores by their entry in `divisors`, in place."""
        self.rows.data /= divisors.repeat(lengths(self.rows))

    def top(self, excluded: SparseRows, count: int) -> ItemLists:
        """Return the `count` best items above zero that are not `excluded`, as `top_k_sparse`."""
        return top_k_sparse(self.rows, excluded, count)

    def at(self, items: ItemLists) -> Floats:
        """Return each user's scores of their own row of `items`."""
        return values_at(self.rows, items)

    def toarray(self) -> Floats:
        """Return all scores, shaped (users, n_items)."""
        return self.rows.toarray()


@dataclass(slots=True)
class OneUserScores:
    """What `BlockScores` is for one user, with far fewer calls to NumPy.

    Attributes:
        row: Shaped (n_items,).
    """

    row: Floats

    def divide(self, divisors: Floats) -> None:
        """Divide the scores by the only entry of `divisors`, in place."""
        if divisor := divisors.item():  # it is 0 for an empty history
            self.row /= divisor

    def top(self, excluded: SparseRows, count: int) -> ItemLists:
        """Return the `count` best items above zero that are not `excluded`, shaped (1, count)."""
        (items,) = ((self.row > 0.0) & excluded.is_absent).nonzero()
        # The bits of positive floats sort as the floats do, so one key holds a score and its item.
        keys = self.row.take(items).view(np.int32).astype(np.int64)
        keys <<= _ITEM_BITS
        np.subtract(items, keys, out=keys)
        if len(keys) > count:
            keys.partition(count)
            keys = keys[:count]
        keys.sort()
        return as_one_list(keys.astype(np.int32), count)  # their lower halves are the items

    def at(self, items: ItemLists) -> Floats:
        """Return the scores of the `items`, in their shape."""
        return self.row.take(items)

    def toarray(self) -> Floats:
        """Return all scores, shaped (1, n_items). The caller must not change them."""
        return self.row[None]


ItemScores: TypeAlias = BlockScores | OneUserScores


def score_by_links(weights: AnyRows, links: sp.csr_array) -> ItemScores:
    """Return some users' `weights` times `links`, which has a column for each item."""
    if weights.shape[0] == 1:
        return OneUserScores(dense_product(weights, links)[0])
    return BlockScores(product(weights, links))
