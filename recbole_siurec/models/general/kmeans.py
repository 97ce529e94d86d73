"""Lloyd's k-means, drawing from torch's generator."""

import torch
from torch import Tensor

_ROWS_PER_CENTRE = 256
_DISTANCES_PER_BLOCK = 1 << 20


def nearest(x: Tensor, centres: Tensor) -> Tensor:
    halves, step = centres.square().sum(1) / 2, max(1, _DISTANCES_PER_BLOCK // len(centres))
    distances = (torch.addmm(halves, block, centres.T, alpha=-1) for block in x.split(step))
    return torch.cat([block.argmin(1) for block in distances])


@torch.no_grad()
def kmeans(x: Tensor, count: int, rounds: int = 25) -> Tensor:
    """The centres, of which there are no more than rows. An empty one moves to a random row."""
    x = x[torch.randperm(len(x), device=x.device)[: _ROWS_PER_CENTRE * count]]
    centres = x[:count]
    for _ in range(rounds):
        places = nearest(x, centres)
        sizes = torch.zeros_like(centres[:, :1]).index_add_(0, places, torch.ones_like(x[:, :1]))
        means = torch.zeros_like(centres).index_add_(0, places, x) / sizes
        centres = means.where(sizes > 0, x[torch.randint(len(x), [len(means)], device=x.device)])
    return centres
