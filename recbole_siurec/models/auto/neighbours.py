"""Sparse items x items matrices that are counted: what goes together now, and what comes next."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pruned_product
from recbole_siurec.arrays.topk import prune_rows
from recbole_siurec.data.profiles import Profiles

_NEIGHBOURS = 64
_MOST_ITEMS_OF_ONE = 200  # a bot's pairs would grow with the square of its items
_REMEMBERED = 8  # periods


def _scaled(matrix: sp.csr_array, axis: int, power: float, shrink: float = 0.0) -> sp.csr_array:
    """Each row (axis 1) or column (axis 0), divided by a power of its sum."""
    factors: NDArray[Any] = (matrix.sum(axis) + shrink + 1e-12) ** -power
    spread = np.repeat(factors, np.diff(matrix.indptr)) if axis else factors[matrix.indices]
    data = (matrix.data * spread).astype(np.float32)
    return sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _linked(before: sp.csr_array, after: sp.csr_array) -> sp.csr_array:
    """From the items of a row of `before` to those of the same row of `after`."""
    before, after = (prune_rows(side, _MOST_ITEMS_OF_ONE) for side in (before, after))
    by_item = _scaled(_scaled(before, 1, 0.5), 0, 0.5, 1).T.tocsr()
    after = _scaled(_scaled(after, 1, 0.5), 0, 0.5, 1)
    return pruned_product(by_item, after, _NEIGHBOURS)


def together(everyone: Profiles) -> sp.csr_array:
    """What the users of each item have taken lately."""
    since = everyone.ages[everyone.lasts]
    lately = everyone.matrix(np.exp2(-since), 2.0**-4)
    return _linked(everyone.matrix(np.exp2(-since / 4), 2.0**-5), lately)


def transitions(everyone: Profiles) -> sp.csr_array:
    """What the users of each item took at their next moment."""
    kept = everyone.ages < _REMEMBERED
    events, moments = everyone.events[kept], everyone.moments[kept]
    shape = int(moments.max(initial=0)) + 2, everyone.shape[1]
    goes_on = everyone.moments_ago[kept] > 0
    before = sp.coo_array((goes_on.astype(np.float32), (moments + 1, events.items)), shape).tocsr()
    before.eliminate_zeros()
    fading = np.exp2(-everyone.ages[kept] / 4).astype(np.float32)
    return _linked(before, sp.coo_array((fading, (moments, events.items)), shape).tocsr())
