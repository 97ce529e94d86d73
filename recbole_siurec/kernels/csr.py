"""Any constant sparse matrix, as a module that follows its model to a device."""

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recbole_siurec.kernels.buffers import BufferPool
from recbole_siurec.kernels.graph import balanced_blocks

Ids = NDArray[np.int64]
Weights = NDArray[np.float64]


class Csr(nn.Module):
    """A sparse matrix in compressed sparse rows. Its arrays stay out of the `state_dict`.

    Attributes:
        indptr: Where each row's entries start, and last the number of entries.
        indices: The column of each entry.
        weights: The value of each entry.
        blocks: The bounds of blocks of rows that take about equal work.
        pool: Memory for the tables that the CPU's kernels compute with this matrix.
    """

    indptr: Tensor
    indices: Tensor
    weights: Tensor

    def __init__(self, matrix: sp.csr_array) -> None:
        """Copy `matrix`, with its values as float32."""
        super().__init__()
        self.register_buffer("indptr", torch.tensor(matrix.indptr).int(), persistent=False)
        self.register_buffer("indices", torch.tensor(matrix.indices).int(), persistent=False)
        self.register_buffer("weights", torch.tensor(matrix.data).float(), persistent=False)
        self.blocks = balanced_blocks(matrix.indptr)
        self.pool = BufferPool()


class Sparse(nn.Module):
    """A constant sparse matrix beside its transpose, so that the backward pass gathers too.

    Attributes:
        csr: The matrix itself.
        transposed: Its transpose.
    """

    def __init__(self, values: Weights, rows: Ids, columns: Ids, shape: tuple[int, int]) -> None:
        """Build the matrix from its entries. Entries at the same position are added up.

        Args:
            values: The value of each entry.
            rows: The row of each entry.
            columns: The column of each entry.
            shape: The numbers of rows and of columns.
        """
        super().__init__()
        matrix = sp.coo_array((values, (rows, columns)), shape=shape)
        self.csr = Csr(matrix.tocsr())
        self.transposed = Csr(matrix.T.tocsr())
