"""Small operations that are the same on every backend."""

import math
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

# The `ctx` of an autograd function takes any attribute, which torch's class for it does not say.
AutogradContext: TypeAlias = Any

MIN_NORM = 1e-12  # A row that is no longer than this counts as zero.


def reciprocal_above(x: Tensor, floor: float) -> Tensor:
    """Return 1 / `x`, and zero with no gradient where `x` is at most `floor`."""
    return (x > floor) / x.clamp_min(floor)


def unit_rows(x: Tensor) -> Tensor:
    """Return the rows of `x` scaled to unit length. A zero row stays zero."""
    return x * reciprocal_above(x.norm(dim=1, keepdim=True), MIN_NORM)


def with_noise(x: Tensor, length: float) -> Tensor:
    """Return `x` with each row moved by `length`, in a random direction that keeps its signs."""
    direction = torch.rand_like(x)
    direction *= length / direction.norm(dim=1, keepdim=True)
    return torch.addcmul(x, x.detach().sign(), direction)


def mean_of_kept(values: Tensor, keep: Tensor | None) -> Tensor:
    """Return the mean of the `values` that the mask `keep` marks, or of all without a mask."""
    if keep is None:
        return values.mean()
    return values.where(keep, 0).sum() / keep.sum()


def top_unseen(scores: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, Tensor]:
    """Find each user's best items, leaving out the padding and the seen items.

    Args:
        scores: The scores, shaped (users, n_items). They are overwritten.
        seen: The items to leave out, in the same shape.
        k: The length of each list.

    Returns:
        The best scores and their items, both shaped (users, k). A list that runs out of items is
        filled with item 0 at a score of minus infinity.
    """
    scores[:, 0] = -math.inf
    rows, columns = (torch.from_numpy(index.astype(np.int64)) for index in seen.nonzero())
    scores[rows, columns] = -math.inf
    best_scores, items = scores.topk(k, dim=1)
    return best_scores, items.masked_fill_(best_scores == -math.inf, 0)
