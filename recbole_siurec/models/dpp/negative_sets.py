"""Sets that a DPP should find unlikely. The recipes are a reconstruction: see docs/baskets.md."""

import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.models.dpp.algebra import Kernel

_TINY = 1e-30


def _draw(weights: Tensor) -> Tensor:
    """A column for each row, in proportion to its weight."""
    sums = weights.cumsum(1)
    drawn = (1 - torch.rand_like(sums[:, :1])) * sums[:, -1:]
    return torch.searchsorted(sums, drawn)


def _replaced(sets: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """Each set with one place given to an item from outside it; to none if it has them all."""
    weights = (weights + _TINY).scatter_(1, sets, 0)
    weights[:, 0] = 0
    return sets.scatter(1, places, _draw(weights))


def dynamic(kernel: Kernel, sets: Tensor, shares: Tensor) -> Tensor:
    """DYN: a popular item makes way for one that the model now favours."""
    places = _draw(shares[sets])
    return _replaced(sets, places, kernel.gains(sets.scatter(1, places, 0)))


def explicit(baskets: sp.csr_array, by_item: sp.csr_array, sets: Tensor, shares: Tensor) -> Tensor:
    """EXP: beside a popular item, another makes way for one that is seldom seen with it."""
    sets = sets[(sets > 0).sum(1) > 1]
    kept = _draw(shares[sets])
    anchors, rows = sets.gather(1, kept)[:, 0].unique(return_inverse=True)
    together = (by_item[anchors.cpu().numpy()] @ baskets).toarray()
    apart = 1 - torch.from_numpy(together).to(shares)[rows] / baskets.shape[0]
    return _replaced(sets, _draw(shares[sets].scatter(1, kept, 0)), apart)


def independent(shares: Tensor, count: int, most_items: int) -> Tensor:
    """PROD: each item with its own share. A larger set is cut to a random `most_items`."""
    keys = (1 - torch.rand(count, len(shares), device=shares.device)) / shares
    smallest, items = keys.topk(min(most_items, len(shares)), dim=1, largest=False)
    return items * (smallest <= 1)


def log_independent(shares: Tensor, sets: Tensor) -> Tensor:
    """The log probability with which `independent` draws each set."""
    odds = torch.where(sets > 0, shares[sets].logit(), 0)
    return odds.sum(1) + (-shares).log1p().sum()
