"""Sets that a DPP should find unlikely. The recipes are a reconstruction, as `DPP` explains.

Sets are a tensor with a row of item ids for each, filled up with the padding id 0. An item's share
is the share of the training baskets that hold it.
"""

import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.models.dpp.algebra import Kernel

_MIN_WEIGHT = 1e-30  # so that an item can be drawn even if all weights are zero


def draw_dynamic(kernel: Kernel, sets: Tensor, shares: Tensor) -> Tensor:
    """Draw DYN's negatives, in which a popular item makes way for one that the model favours.

    Args:
        kernel: The model as it stands.
        sets: Real baskets, each of which gives one negative.
        shares: Each item's share.
    """
    replaced_columns = _draw_columns(shares[sets])
    gains = kernel.gains(sets.scatter(1, replaced_columns, 0))
    return _replace_items(sets, replaced_columns, gains)


def draw_explicit(
    baskets: sp.csr_array, by_item: sp.csr_array, sets: Tensor, shares: Tensor
) -> Tensor:
    """Draw EXP's negatives: beside a popular item, another makes way for one seldom seen with it.

    Args:
        baskets: All training baskets as a 0/1 matrix, shaped (baskets, n_items).
        by_item: Its transpose.
        sets: Real baskets. Each with two items or more gives one negative.
        shares: Each item's share.
    """
    sets = sets[(sets > 0).sum(1) > 1]
    anchor_columns = _draw_columns(shares[sets])
    anchors, anchor_rows = sets.gather(1, anchor_columns)[:, 0].unique(return_inverse=True)
    counts_together = (by_item[anchors.cpu().numpy()] @ baskets).toarray()
    shares_together = torch.from_numpy(counts_together).to(shares)[anchor_rows] / baskets.shape[0]
    replaced_columns = _draw_columns(shares[sets].scatter(1, anchor_columns, 0))
    return _replace_items(sets, replaced_columns, 1 - shares_together)


def draw_independent(shares: Tensor, n_sets: int, max_size: int) -> Tensor:
    """Draw the negatives of PROD and NCE, which hold each item by its own chance.

    Args:
        shares: Each item's share, which is that chance.
        n_sets: How many sets to draw.
        max_size: A larger set is cut to this many of its items, at random.
    """
    # A key is at most 1 with just that chance, and those keys are uniform.
    keys = (1 - torch.rand(n_sets, len(shares), device=shares.device)) / shares
    smallest_keys, items = keys.topk(min(max_size, len(shares)), dim=1, largest=False)
    return items * (smallest_keys <= 1)


def independent_log_probabilities(shares: Tensor, sets: Tensor) -> Tensor:
    """Return the log probability of each of the `sets`, if items are drawn by their `shares`."""
    log_odds = torch.where(sets > 0, shares[sets].logit(), 0)
    return log_odds.sum(1) + (-shares).log1p().sum()


def _draw_columns(weights: Tensor) -> Tensor:
    """Draw a column for each row, in proportion to its weight. The result is shaped (rows, 1)."""
    sums = weights.cumsum(1)
    thresholds = (1 - torch.rand_like(sums[:, :1])) * sums[:, -1:]
    return torch.searchsorted(sums, thresholds)


def _replace_items(sets: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    """Put an item from outside each set, drawn by `weights`, into the set's entry at `columns`.

    A set that holds all items gets the padding.
    """
    weights = (weights + _MIN_WEIGHT).scatter_(1, sets, 0)
    weights[:, 0] = 0
    return sets.scatter(1, columns, _draw_columns(weights))
