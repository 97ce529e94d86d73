"""Small operations that are the same on every backend."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

MIN_NORM = 1e-12


def reciprocal_above(x: Tensor, floor: float) -> Tensor:
    """1/x, and zero with no gradient where x is at most `floor`."""
    return (x > floor) / x.clamp_min(floor)


def unit_rows(x: Tensor) -> Tensor:
    """Rows at unit length; a zero row stays zero."""
    return x * reciprocal_above(x.norm(dim=1, keepdim=True), MIN_NORM)


def with_noise(x: Tensor, length: float) -> Tensor:
    """Each row moved by `length` in a random direction that keeps its signs."""
    direction = torch.rand_like(x)
    direction *= length / direction.norm(dim=1, keepdim=True)
    return torch.addcmul(x, x.detach().sign(), direction)


def mean_of_kept(values: Tensor, keep: Tensor | None) -> Tensor:
    return values.mean() if keep is None else values.where(keep, 0).sum() / keep.sum()


def top_unseen(scores: Tensor, seen: sp.csr_array, k: int) -> tuple[Tensor, Tensor]:
    """Each row's best scores and columns, without padding and `seen`. Overwrites `scores`.

    Places for which no item is left hold item 0 and a score of minus infinity.
    """
    scores[:, 0] = -math.inf
    rows, columns = (torch.from_numpy(index.astype(np.int64)) for index in seen.nonzero())
    scores[rows, columns] = -math.inf
    best, items = scores.topk(k, dim=1)
    return best, items.masked_fill_(best == -math.inf, 0)
