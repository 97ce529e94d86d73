"""Tensors from a matrix of histories."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.portable import weighted_sums


def entries(matrix: sp.csr_array) -> tuple[Tensor, Tensor]:
    """The row and the column of each stored entry."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return torch.from_numpy(rows), torch.tensor(matrix.indices).long()


def rows_times(rows: sp.csr_array, table: Tensor) -> Tensor:
    given = Csr(rows).to(table.device)
    return weighted_sums(given.indptr, given.indices, given.weights, table)


def latest_items(histories: sp.csr_array, count: int) -> Tensor:
    """Each row's latest `count` items, newest first, filled up with the padding id."""
    rows, items = entries(histories)
    ages = torch.tensor(histories.data).long() - 1
    order = (rows * histories.shape[1] + ages).argsort()
    places = torch.arange(len(rows)) - torch.tensor(histories.indptr).long()[rows]
    sets, kept = torch.zeros(histories.shape[0], count, dtype=torch.long), places < count
    sets[rows[kept], places[kept]] = items[order][kept]
    return sets


def standardised(scores: Tensor, histories: sp.csr_array) -> Tensor:
    """In place: zero mean and unit variance over each row's unseen items."""
    seen = entries(histories)
    own, scores[seen], scores[:, 0] = scores[seen], 0, 0
    count = (scores.shape[1] - 1 - torch.tensor(np.diff(histories.indptr))).clamp_min(1).to(scores)
    mean = scores.sum(1) / count
    spread = (scores.norm(dim=1).square() / count - mean.square()).clamp_min(1e-24).sqrt()
    scores[seen] = own
    return scores.sub_(mean[:, None]).div_(spread[:, None])
