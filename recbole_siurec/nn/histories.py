"""Users' histories as a sparse matrix whose entries count back from the latest item, 1."""

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def history_matrix(
    rows: ArrayLike, items: ArrayLike, shape: tuple[int, int], times: ArrayLike | None = None
) -> sp.csr_array:
    """Without `times`, and among equal ones, a later pair is newer. A repeat keeps its latest."""
    rows, items = np.asarray(rows, np.int64), np.asarray(items, np.int64)
    newest_first = np.lexsort((rows,) if times is None else (np.asarray(times), rows))[::-1]
    pairs = (rows * shape[1] + items)[newest_first]
    kept = newest_first[np.sort(np.unique(pairs, return_index=True)[1])]
    rows, items = rows[kept], items[kept]
    ages = np.arange(len(rows)) - np.searchsorted(-rows, -rows) + 1
    return sp.coo_array((ages.astype(np.int32), (rows, items)), shape=shape).tocsr()


def followed_by(older: sp.csr_array, newer: sp.csr_array) -> sp.csr_array:
    """Each row's two histories as one."""
    first, second = older.tocoo(), newer.tocoo()
    ages = np.concatenate([first.data + np.int64(older.shape[1]), second.data])
    rows, items = np.hstack([first.coords, second.coords])
    return history_matrix(rows, items, older.shape, -ages)


def entries(matrix: sp.csr_array) -> tuple[Tensor, Tensor]:
    """The row and the column of each stored entry."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return torch.from_numpy(rows), torch.tensor(matrix.indices).long()


def latest_items(histories: sp.csr_array, count: int) -> Tensor:
    """Each row's latest `count` items, newest first, filled up with the padding id."""
    rows, items = entries(histories)
    ages = torch.tensor(histories.data).long() - 1
    order = (rows * histories.shape[1] + ages).argsort()
    places = torch.arange(len(rows)) - torch.tensor(histories.indptr).long()[rows]
    sets, kept = torch.zeros(histories.shape[0], count, dtype=torch.long), places < count
    sets[rows[kept], places[kept]] = items[order][kept]
    return sets
