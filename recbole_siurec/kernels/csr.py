"""Any constant sparse matrix, on a device."""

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
    indptr: Tensor
    indices: Tensor
    weights: Tensor

    def __init__(self, matrix: sp.csr_array) -> None:
        super().__init__()
        self.register_buffer("indptr", torch.tensor(matrix.indptr).int(), persistent=False)
        self.register_buffer("indices", torch.tensor(matrix.indices).int(), persistent=False)
        self.register_buffer("weights", torch.tensor(matrix.data).float(), persistent=False)
        self.blocks = balanced_blocks(matrix.indptr)
        self.pool = BufferPool()


class Sparse(nn.Module):
    """A constant sparse matrix beside its transpose, so that both directions gather."""

    def __init__(self, values: Weights, rows: Ids, columns: Ids, shape: tuple[int, int]) -> None:
        super().__init__()
        matrix = sp.coo_array((values, (rows, columns)), shape=shape)
        self.plain, self.transposed = Csr(matrix.tocsr()), Csr(matrix.T.tocsr())
