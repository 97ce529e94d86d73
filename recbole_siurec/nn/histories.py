"""Tensors from a sparse matrix of histories."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.portable import weighted_sums


def entry_indices(matrix: sp.csr_array) -> tuple[Tensor, Tensor]:
    """Return the row and the column of each stored entry, ready to index a dense tensor."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return torch.from_numpy(rows), torch.tensor(matrix.indices).long()


def multiply_sparse_rows(rows: sp.csr_array, table: Tensor) -> Tensor:
    """Return `rows @ table` as a dense tensor on the table's device."""
    matrix = Csr(rows).to(table.device)
    return weighted_sums(matrix.indptr, matrix.indices, matrix.weights, table)
