"""Lloyd's k-means, which draws from torch's generator and so follows a run's seed."""

import torch
from torch import Tensor

_MAX_ROWS_PER_CENTRE = 256
_DISTANCES_PER_BLOCK = 1 << 20


def nearest_centres(x: Tensor, centres: Tensor) -> Tensor:
    """Return, for each row of `x`, the index of the nearest of the `centres`."""
    half_squares = centres.square().sum(1) / 2
    block_size = max(1, _DISTANCES_PER_BLOCK // len(centres))
    # ‖c‖² / 2 − x · c orders the centres as ‖x − c‖² does.
    nearest = [
        torch.addmm(half_squares, block, centres.T, alpha=-1).argmin(1)
        for block in x.split(block_size)
    ]
    return torch.cat(nearest)


@torch.no_grad()
def kmeans(x: Tensor, n_centres: int, rounds: int = 25) -> Tensor:
    """Cluster a random sample of the rows. A centre that loses all its rows moves to a random one.

    Args:
        x: The points, shaped (rows, width).
        n_centres: How many clusters are wanted.
        rounds: How often the rows are assigned and the centres moved.

    Returns:
        The centres, shaped (min(n_centres, rows), width).
    """
    x = x[torch.randperm(len(x), device=x.device)[: _MAX_ROWS_PER_CENTRE * n_centres]]
    centres = x[:n_centres]
    ones = torch.ones_like(x[:, :1])
    for _ in range(rounds):
        clusters = nearest_centres(x, centres)
        sizes = torch.zeros_like(centres[:, :1]).index_add_(0, clusters, ones)
        means = torch.zeros_like(centres).index_add_(0, clusters, x) / sizes
        random_rows = x[torch.randint(len(x), [len(means)], device=x.device)]
        centres = means.where(sizes > 0, random_rows)
    return centres
