"""Normalised EASE, solved once for every item and cut down to each item's largest weights."""

from dataclasses import replace
from typing import Literal

import numpy as np
import scipy.sparse as sp
import torch

from recbole_siurec.kernels import Kernels
from recbole_siurec.models.normease.solver import EaseSolver, ItemSettings
from recbole_siurec.nn.spectrum import BLOCK_WIDTH

_ITEMS_PER_BLOCK = 4 * BLOCK_WIDTH
_USUAL_NEIGHBOURS = 512
_MOST_ITEMS_SOLVED = 50_000  # solving for each item takes time that grows with their square


def count_neighbours(
    setting: int | Literal["auto"] | None, is_dense: bool, n_items: int
) -> int | None:
    """Return how many weights each item keeps, or None if the model stays exact.

    Args:
        setting: The setting `item_neighbours`. `auto` replaces the polynomial, which reads all
            training pairs several times for each list.
        is_dense: Whether the inverse is held whole, so that a list only reads its history's rows.
        n_items: The number of items.
    """
    if setting != "auto":
        return setting
    is_cut = not is_dense and _USUAL_NEIGHBOURS < n_items <= _MOST_ITEMS_SOLVED
    return _USUAL_NEIGHBOURS if is_cut else None


def compute_sparse_weights(
    model: EaseSolver,
    kernels: Kernels,
    device: torch.device,
    settings: ItemSettings,
    n_neighbours: int,
) -> sp.csr_array:
    """Compute W row by row, and keep each row's weights of the largest magnitude.

    Args:
        model: The solver, with its training pairs.
        kernels: The kernels to compute with.
        device: Where to compute.
        settings: The model's settings. The half-life plays no part in W.
        n_neighbours: How many weights a row keeps.

    Returns:
        A matrix shaped (items, items), whose row i holds what item i in a history adds to the
        other items' scores.
    """
    settings = replace(settings, half_life=0)
    n_items = model.pairs.shape[1]
    n_kept = min(n_neighbours, n_items)
    trained_items = np.flatnonzero(model.pairs.sum(0))
    one_item_histories = sp.eye_array(n_items, format="csr", dtype=np.int32)
    values = np.zeros((n_items, n_kept), np.float32)
    neighbours = np.zeros((n_items, n_kept), np.int32)
    for start in range(0, len(trained_items), _ITEMS_PER_BLOCK):
        items = trained_items[start : start + _ITEMS_PER_BLOCK]
        rows = model.scores(kernels, device, settings, one_item_histories[items]).numpy(force=True)
        rows[np.arange(len(items)), items] = 0
        neighbours[items] = np.abs(rows).argpartition(-n_kept, axis=1)[:, -n_kept:]
        values[items] = np.take_along_axis(rows, neighbours[items], axis=1)

    index_type = np.int32 if values.size < 2**31 else np.int64
    indptr = np.arange(n_items + 1, dtype=index_type) * n_kept
    weights = sp.csr_array((values.ravel(), neighbours.ravel(), indptr), (n_items, n_items))
    weights.eliminate_zeros()
    weights.sort_indices()
    return weights
