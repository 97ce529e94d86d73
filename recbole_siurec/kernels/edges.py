"""An undirected graph as a list of directed edges, for operations with a value on each edge."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_siurec.kernels.csr import Sparse


class Edges(nn.Module):
    """The entries of a symmetric matrix as edges, sorted by receiver.

    Attributes:
        n_nodes: The number of nodes.
        indptr: Where each receiver's edges start, and last the number of edges.
        receivers: The node at which each edge ends, which is the entry's row.
        senders: The node at which each edge starts, which is the entry's column.
        reverse: For each edge, the index of the opposite edge.
        ends: A matrix shaped (edges, 2 * n_nodes). Its product with a table for receivers stacked
            on a table for senders adds up the two ends of each edge.
    """

    indptr: Tensor
    receivers: Tensor
    senders: Tensor
    reverse: Tensor

    def __init__(self, matrix: sp.csr_array) -> None:
        """List the entries of the symmetric `matrix` that are not zero."""
        super().__init__()
        self.n_nodes = matrix.shape[0]
        rows, columns = matrix.sorted_indices().nonzero()
        receivers = rows.astype(np.int64)
        senders = columns.astype(np.int64)
        arrays = {
            "indptr": np.searchsorted(receivers, np.arange(self.n_nodes + 1)),
            "receivers": receivers,
            "senders": senders,
            "reverse": np.lexsort((receivers, senders)),
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)
        n_edges = len(receivers)
        self.ends = Sparse(
            values=np.ones(2 * n_edges),
            rows=np.tile(np.arange(n_edges), 2),
            columns=np.concatenate([receivers, self.n_nodes + senders]),
            shape=(n_edges, 2 * self.n_nodes),
        )

    def sum_at_receivers(self, messages: Tensor) -> Tensor:
        """Return each node's sum of `messages`: (edges, ...) becomes (n_nodes, ...)."""
        sums = messages.new_zeros(self.n_nodes, *messages.shape[1:])
        return sums.index_add_(0, self.receivers, messages)

    def max_at_receivers(self, messages: Tensor) -> Tensor:
        """Return each node's maximum of `messages`: (edges, width) becomes (n_nodes, width)."""
        receivers = self.receivers[:, None].expand_as(messages)
        lowest = messages.new_full((self.n_nodes, messages.shape[1]), -torch.inf)
        return lowest.scatter_reduce(0, receivers, messages, "amax")
