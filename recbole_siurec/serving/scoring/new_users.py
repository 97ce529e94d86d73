"""Vectors for people who were not in training, from their items alone."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.kernels.functional import unit_rows

_MOST_USERS_FITTED = 100_000
_RIDGE = 1e-3


class FoldIn:
    """A linear map from a history's summed item vectors to a user vector, fitted to known users."""

    def __init__(self, users: Tensor, items: Tensor, trained: sp.csr_array) -> None:
        counts = torch.from_numpy(trained.sum(0)).clamp_min(1)[:, None]
        self._item_features = (items.cpu() / counts.sqrt()).float(), unit_rows(items.cpu())
        known = np.flatnonzero(np.diff(trained.indptr))
        known = known[:: 1 + len(known) // _MOST_USERS_FITTED]
        features, targets = self._features(trained[known]).double(), users.cpu()[known].double()
        gram = features.T @ features
        gram += (_RIDGE * gram.trace() / len(gram) + 1e-12) * torch.eye(len(gram))
        self._map = torch.linalg.solve(gram, features.T @ targets).float()

    def _features(self, histories: sp.csr_array) -> Tensor:
        sums = (torch.from_numpy(histories @ table.numpy()) for table in self._item_features)
        return torch.cat([unit_rows(part) for part in sums], dim=1)

    def __call__(self, histories: sp.csr_array) -> Tensor:
        return self._features(histories) @ self._map
