"""RecBole's splits, row for row, computed for all users at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Sizes = NDArray[np.int64]  # groups x parts
_MOST_TIES = 0.1  # the share of held-out rows


def ratio_sizes(totals: NDArray[np.int64], ratios: Sequence[float]) -> Sizes:
    """Shares are rounded down; one below a row gets a row while training keeps at least one."""
    shares = totals[:, None] * np.array([ratio / sum(ratios) for ratio in ratios])
    sizes = shares.astype(np.int64)
    sizes[:, 0] = totals - sizes[:, 1:].sum(1)
    for part in range(len(ratios) - 1, 0, -1):
        lent = (sizes[:, 0] > 1) & (shares[:, part] > 0) & (shares[:, part] < 1)
        sizes[:, part] += lent
        sizes[:, 0] -= lent
    return sizes


def leave_one_out_sizes(totals: NDArray[np.int64], mode: str) -> Sizes:
    test = (totals > 1) * (mode != "valid_only")
    valid = (totals - test > 1) * (mode != "test_only")
    return np.stack([totals - valid - test, valid, test], axis=1)


def time_sizes(times: NDArray[Any], totals: NDArray[np.int64], ratios: Sequence[float]) -> Sizes:
    """TS: test is all that follows one moment. `times` are in the order of the groups."""
    train, _, test = (ratio / sum(ratios) for ratio in ratios)
    early = np.add.reduceat(
        times <= np.percentile(times, 100 * (1 - test)), totals.cumsum() - totals
    )
    trained = (early * (train / (1 - test))).astype(np.int64)
    return np.stack([trained, early - trained, totals - early], axis=1)


def groups_of(keys: NDArray[np.generic]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows grouped by key, the groups in order of first appearance, and each group's size."""
    codes = pd.factorize(keys)[0]
    # Sorting the row number inside the key is faster than a stable argsort.
    rows = np.sort(codes * len(codes) + np.arange(len(codes))) % len(codes)
    return rows, np.bincount(codes)


def cut(rows: NDArray[np.int64], sizes: Sizes) -> list[NDArray[np.int64]]:
    part_of = np.repeat(np.tile(np.arange(sizes.shape[1]), len(sizes)), sizes.ravel())
    return [rows[part_of == part] for part in range(sizes.shape[1])]


def tie_warnings(times: NDArray[Any], sizes: Sizes) -> list[str]:
    """Whether a split by time cuts through equal times. `times` are in the order of the groups."""
    totals, starts = sizes.sum(1), (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    held_out = sizes[:, 1:].ravel()
    before = np.maximum(starts[:, 1:].ravel() - 1, 0)  # the last row of the part before
    rows = np.flatnonzero(np.repeat(np.tile(np.arange(sizes.shape[1]), len(totals)), sizes.ravel()))
    tied = int((times[rows] == np.repeat(times[before], held_out)).sum())
    if tied <= _MOST_TIES * len(rows):
        return []
    if times.min() == times.max():
        return ["All times are equal, so they give no order: the split follows the rows' order."]
    return [
        f"The split cuts through equal times: {tied:,} of {len(rows):,} held-out rows have the "
        "time of a row in the part before. The rows' order decides there, which leaks if the file "
        "is sorted by item or rating, and puts parts of one order on both sides."
    ]


def split_warnings(sizes: Sizes, n_items: int) -> list[str]:
    """What a split by user, with these sizes, cannot evaluate."""
    warnings = []
    if (sizes.sum(1) == 1).all() and not sizes[:, 1:].any():
        warnings.append("Every user has a single interaction, so valid and test would be empty.")
    elif sizes[:, 1:].any() and (skipped := int((sizes[:, 1:].sum(1) == 0).sum())):
        warnings.append(
            f"Not evaluated, for want of a second interaction: {skipped:,} of the users."
        )
    if full := int((sizes.sum(1) >= n_items).sum()):
        warnings.append(f"No negative item is left for {full:,} of the users, who have every item.")
    return warnings
