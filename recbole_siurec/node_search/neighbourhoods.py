"""A graph in the forms that the aggregators compute with."""

from typing import Literal, cast

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_siurec.kernels import Kernels, backend_for_width, choose
from recbole_siurec.kernels.csr import Sparse
from recbole_siurec.kernels.edges import Edges

MatrixName = Literal["sum", "mean", "gcn", "laplacian"]


class Neighbourhoods(Edges):
    """An undirected graph whose edges give each node its neighbours and itself."""

    def __init__(
        self, adjacency: sp.csr_array, backend: str = "auto", softmax_over: str = "receiver"
    ) -> None:
        """Add a loop to each node, and build the matrices that the aggregators multiply by.

        Args:
            adjacency: A symmetric matrix without self-loops, shaped (nodes, nodes).
            backend: Which kernels compute, as the setting `backend` names them.
            softmax_over: Whose edges attention is normalised over: `receiver` or `sender`.
        """
        with_loops = (adjacency + sp.eye_array(adjacency.shape[0], dtype=bool)).tocsr()
        super().__init__(with_loops)
        self.backend = backend
        self.softmax_over = softmax_over
        rows = self.receivers.numpy()
        columns = self.senders.numpy()
        sizes = np.bincount(rows).astype(float)
        degrees = (sizes - 1).clip(1)
        entries = {
            "sum": np.ones(len(rows)),
            "mean": 1 / sizes[rows],
            "gcn": (sizes[rows] * sizes[columns]) ** -0.5,
            "laplacian": (rows != columns) * -((degrees[rows] * degrees[columns]) ** -0.5),
        }
        self.matrices = nn.ModuleDict()
        for name, values in entries.items():
            self.matrices[name] = Sparse(values, rows, columns, with_loops.shape)

    def kernels(self, x: Tensor) -> Kernels:
        """Return the kernels that suit the width, device and type of `x`."""
        return choose(backend_for_width(self.backend, x.shape[1:].numel()), x.device, x.dtype)

    def multiply(self, name: MatrixName, x: Tensor) -> Tensor:
        """Return the matrix of this name times `x`, which is shaped (nodes, width)."""
        return self.kernels(x).sparse_product(cast(Sparse, self.matrices[name]), x)

    def add_ends(self, at_receiver: Tensor, at_sender: Tensor) -> Tensor:
        """Return `at_receiver[receiver] + at_sender[sender]` for each edge."""
        both = torch.cat([at_receiver, at_sender])
        return self.kernels(at_receiver).sparse_product(self.ends, both)

    def dropout(self, x: Tensor, rate: float, training: bool) -> Tensor:
        """Drop out the entries of `x` at this rate, but only in training."""
        return self.kernels(x).dropout(x, rate) if training else x
