"""Normalised EASE, solved once for every item and cut down to each item's largest weights."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch

from recbole_siurec.kernels import Kernels
from recbole_siurec.models.normease.solver import BLOCK, ItemItem, ItemSettings


def sparse_weights(
    model: ItemItem, kernels: Kernels, device: torch.device, settings: ItemSettings, count: int
) -> sp.csr_array:
    """Row i holds what item i, in a history, adds to the scores of `count` other items."""
    n_items, settings = model.pairs.shape[1], replace(settings, half_life=0)
    count, used = min(count, n_items), np.flatnonzero(model.pairs.sum(0))
    units = sp.eye_array(n_items, format="csr", dtype=np.int32)
    values, items = np.zeros((n_items, count), np.float32), np.zeros((n_items, count), np.int32)
    for start in range(0, len(used), 4 * BLOCK):
        rows = used[start : start + 4 * BLOCK]
        scores = model.scores(kernels, device, settings, units[rows]).numpy(force=True)
        scores[np.arange(len(rows)), rows] = 0
        items[rows] = np.abs(scores).argpartition(-count, axis=1)[:, -count:]
        values[rows] = np.take_along_axis(scores, items[rows], axis=1)
    indptr = np.arange(n_items + 1, dtype=np.int32 if values.size < 2**31 else np.int64) * count
    weights = sp.csr_array((values.ravel(), items.ravel(), indptr), (n_items, n_items))
    weights.eliminate_zeros()
    weights.sort_indices()
    return weights
