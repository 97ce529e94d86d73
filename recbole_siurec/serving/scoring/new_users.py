"""Vectors for people who were not in training, from their items alone."""

import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.auto import fold_in


class FoldIn:
    """`auto.fold_in.FoldIn`, for tensors."""

    def __init__(self, users: Tensor, items: Tensor, trained: sp.csr_array) -> None:
        own, table = (each.float().numpy(force=True) for each in (users, items))
        self._fitted = fold_in.FoldIn.fitted(own, table, trained)

    def __call__(self, histories: sp.csr_array) -> Tensor:
        return torch.from_numpy(self._fitted(histories))
