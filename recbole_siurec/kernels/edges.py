"""An undirected graph as a list of directed edges, for operations with a value on each edge."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_siurec.kernels.csr import Sparse


class Edges(nn.Module):
    """The entries of a symmetric matrix, sorted by receiver. `reverse` is each one's opposite."""

    indptr: Tensor
    receivers: Tensor
    senders: Tensor
    reverse: Tensor

    def __init__(self, matrix: sp.csr_array) -> None:
        super().__init__()
        self.n_nodes = n = matrix.shape[0]
        rows, columns = (ids.astype(np.int64) for ids in matrix.sorted_indices().nonzero())
        arrays = {
            "indptr": np.searchsorted(rows, np.arange(n + 1)),
            "receivers": rows,
            "senders": columns,
            "reverse": np.lexsort((rows, columns)),
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)
        # Times a table for receivers above one for senders, it adds up each edge's two ends.
        count = len(rows)
        self.ends = Sparse(
            np.ones(2 * count),
            np.tile(np.arange(count), 2),
            np.concatenate([rows, n + columns]),
            (count, 2 * n),
        )

    def sum_at_receivers(self, messages: Tensor) -> Tensor:
        sums = messages.new_zeros(self.n_nodes, *messages.shape[1:])
        return sums.index_add_(0, self.receivers, messages)

    def max_at_receivers(self, messages: Tensor) -> Tensor:
        places = self.receivers[:, None].expand_as(messages)
        lowest = messages.new_full((self.n_nodes, messages.shape[1]), -torch.inf)
        return lowest.scatter_reduce(0, places, messages, "amax")
