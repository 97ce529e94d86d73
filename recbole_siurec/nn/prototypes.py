"""Soft assignments of nodes to prototypes."""

import torch
from torch import Tensor

_SHARPNESS = 0.05


@torch.no_grad()
def sinkhorn(scores: Tensor, iterations: int = 3) -> Tensor:
    """Rows that sum to 1 and share the columns about equally."""
    n_rows, n_columns = scores.shape
    # Below e^-60 an entry counts for nothing, and subnormal numbers are very slow.
    q = (scores - scores.amax(1, keepdim=True)).div_(_SHARPNESS).clamp_min_(-60).exp_()
    rows, columns = q.new_ones(n_rows), q.new_ones(n_columns)
    for _ in range(iterations):
        columns /= n_columns * (columns * (rows @ q) + 1e-8)
        rows = 1 / (n_rows * (q @ columns))
    return q.mul_(columns).mul_(n_rows * rows[:, None])
