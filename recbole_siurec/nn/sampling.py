"""Negative sampling without a rejection loop, on any device."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn


class NegativeSampler(nn.Module):
    """Draws, for a row of a 0/1 matrix, a uniform column that is neither set nor the padding 0.

    It draws a rank among the row's free columns, and one binary search counts the set columns
    that come before it.

    Attributes:
        row_starts: For each row, the index of its first entry in `search_keys`.
        free: For each row, how many columns can be drawn.
        search_keys: For each set entry, `row * n_columns` plus the number of free columns before
            it. They ascend, so one search serves all rows.
    """

    row_starts: Tensor
    free: Tensor
    search_keys: Tensor

    def __init__(self, taken: sp.csr_array) -> None:
        """Index the entries that must not be drawn.

        Args:
            taken: Those entries, such as the training pairs, with each row's columns in order.
        """
        super().__init__()
        n_rows, self.n_columns = taken.shape
        row_starts = taken.indptr[:-1].astype(np.int64)
        row_sizes = np.diff(taken.indptr)
        rank_in_row = np.arange(taken.nnz) - np.repeat(row_starts, row_sizes)
        free_before = taken.indices - 1 - rank_in_row
        arrays = {
            "row_starts": row_starts,
            "free": self.n_columns - 1 - row_sizes.astype(np.int64),
            "search_keys": np.repeat(np.arange(n_rows) * self.n_columns, row_sizes) + free_before,
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        """Return one column for each of `rows`, or the padding id for a row that has none free."""
        n_free = self.free[rows]
        rank = (torch.rand(len(rows), dtype=torch.float64, device=rows.device) * n_free).long()
        key_idx = torch.searchsorted(self.search_keys, rows * self.n_columns + rank, right=True)
        n_skipped = key_idx - self.row_starts[rows]
        return (rank + 1 + n_skipped) * (n_free > 0)
