"""Negative sampling without a rejection loop, on any device."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn


class NegativeSampler(nn.Module):
    """Draws, for a row of a 0/1 matrix, a uniform column that is neither set nor the padding 0.

    It draws a rank among the row's free columns, and one binary search counts the set columns
    that come before it.
    """

    starts: Tensor
    free: Tensor
    keys: Tensor

    def __init__(self, taken: sp.csr_array) -> None:
        super().__init__()
        self.n_columns = taken.shape[1]
        starts, counts = taken.indptr[:-1].astype(np.int64), np.diff(taken.indptr)
        rank_in_row = np.arange(taken.nnz) - np.repeat(starts, counts)
        free_before = taken.indices - 1 - rank_in_row
        arrays = {
            "starts": starts,
            "free": self.n_columns - 1 - counts.astype(np.int64),
            "keys": np.repeat(np.arange(len(counts)) * self.n_columns, counts) + free_before,
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        """One column for each of `rows`; the padding id for a row that has none free."""
        free = self.free[rows]
        rank = (torch.rand(len(rows), dtype=torch.float64, device=rows.device) * free).long()
        skipped = torch.searchsorted(self.keys, rows * self.n_columns + rank, right=True)
        return (rank + 1 + skipped - self.starts[rows]) * (free > 0)
