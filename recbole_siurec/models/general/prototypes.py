"""Soft assignments of nodes to prototypes."""

import torch
from torch import Tensor

_SHARPNESS = 0.05


@torch.no_grad()
def sinkhorn(scores: Tensor, iterations: int = 3, keep: Tensor | None = None) -> Tensor:
    """Rows that sum to 1 and share the columns about equally; zero outside `keep`."""
    kept = scores.new_ones(len(scores)) if keep is None else keep.to(scores)
    n_rows, n_columns = kept.sum(), scores.shape[1]
    # Below e^-60 an entry counts for nothing, and subnormal numbers are very slow.
    q = (scores - scores.amax(1, keepdim=True)).div_(_SHARPNESS).clamp_min_(-60).exp_()
    rows, columns = kept, q.new_ones(n_columns)
    for _ in range(iterations):
        columns /= n_columns * (columns * (rows @ q) + 1e-8)
        rows = kept / (n_rows * (q @ columns))
    return q.mul_(columns).mul_(n_rows * rows[:, None])
