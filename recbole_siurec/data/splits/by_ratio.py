"""RecBole's splits, row for row, computed for all users at once.

The rows are first put in groups, usually one for each user. *Sizes* then say how many of each
group's rows go to each split, shaped (groups, splits). A group's first rows go to train.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.data.array_types import Integers, Numbers

Sizes = NDArray[np.int64]
_MAX_TIED_SHARE = 0.1  # of the held-out rows; more are worth a warning


def group_rows(keys: Integers) -> tuple[Integers, Integers]:
    """Group rows by their `keys`, with the groups in order of first appearance.

    Returns:
        The indices of the rows, group after group; and the size of each group.
    """
    groups = pd.factorize(keys)[0]
    n_rows = len(groups)
    # Sorting the row number inside the key is faster than a stable argsort.
    rows = np.sort(groups * n_rows + np.arange(n_rows)) % n_rows
    return rows, np.bincount(groups)


def ratio_sizes(group_sizes: Integers, ratios: Sequence[float]) -> Sizes:
    """Return the sizes of RecBole's split RS, which cuts each of the `group_sizes` by `ratios`.

    Held-out shares are rounded down. One below a row gets a row, while train keeps at least one.
    """
    shares = group_sizes[:, None] * np.array([ratio / sum(ratios) for ratio in ratios])
    sizes = shares.astype(np.int64)
    sizes[:, 0] = group_sizes - sizes[:, 1:].sum(1)
    for split in range(len(ratios) - 1, 0, -1):
        gets_a_row = (sizes[:, 0] > 1) & (shares[:, split] > 0) & (shares[:, split] < 1)
        sizes[:, split] += gets_a_row
        sizes[:, 0] -= gets_a_row
    return sizes


def leave_one_out_sizes(group_sizes: Integers, mode: str) -> Sizes:
    """Return the sizes of RecBole's split LS, which holds out one row while train keeps one.

    Args:
        group_sizes: The number of rows in each group.
        mode: "valid_and_test", "valid_only" or "test_only".
    """
    n_test = (group_sizes > 1) & (mode != "valid_only")
    n_valid = (group_sizes - n_test > 1) & (mode != "test_only")
    return np.stack([group_sizes - n_valid - n_test, n_valid, n_test], axis=1)


def time_sizes(times: Numbers, group_sizes: Integers, ratios: Sequence[float]) -> Sizes:
    """Return the sizes of RecBole's split TS, whose test is all that follows one moment.

    Args:
        times: The rows' times, group after group.
        group_sizes: The number of rows in each group.
        ratios: The shares of train, valid and test.
    """
    train_share, _, test_share = (ratio / sum(ratios) for ratio in ratios)
    is_before_test = times <= np.percentile(times, 100 * (1 - test_share))
    n_before_test = np.add.reduceat(is_before_test, group_sizes.cumsum() - group_sizes)
    n_train = (n_before_test * (train_share / (1 - test_share))).astype(np.int64)
    return np.stack([n_train, n_before_test - n_train, group_sizes - n_before_test], axis=1)


def cut_rows(rows: Integers, sizes: Sizes) -> list[Integers]:
    """Return the rows of each split, from `rows` that are in groups of these `sizes`."""
    splits = _split_of_rows(sizes)
    return [rows[splits == split] for split in range(sizes.shape[1])]


def _split_of_rows(sizes: Sizes) -> Integers:
    """Return the number of each row's split, group after group."""
    n_groups, n_splits = sizes.shape
    return np.repeat(np.tile(np.arange(n_splits), n_groups), sizes.ravel())


def tie_warnings(times: Numbers, sizes: Sizes) -> list[str]:
    """Return a warning if a split by time often cuts through equal times, or else none.

    Among equal times the order of the rows decides, which leaks if the file is sorted by item or by
    rating.

    Args:
        times: The rows' times, group after group.
        sizes: How the groups are cut.
    """
    starts = (sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)
    rows_before_cuts = np.maximum(starts[:, 1:].ravel() - 1, 0)
    times_before_cuts = np.repeat(times[rows_before_cuts], sizes[:, 1:].ravel())
    held_out_times = times[_split_of_rows(sizes) > 0]
    n_tied = int((held_out_times == times_before_cuts).sum())
    if n_tied <= _MAX_TIED_SHARE * len(held_out_times):
        return []
    if times.min() == times.max():
        return ["All times are equal, so they give no order: the split follows the rows' order."]
    return [
        f"The split cuts through equal times: {n_tied:,} of {len(held_out_times):,} held-out rows "
        "have the time of a row in the part before. The rows' order decides there, which leaks if "
        "the file is sorted by item or rating, and puts parts of one order on both sides."
    ]


def user_warnings(sizes: Sizes, n_items: int) -> list[str]:
    """Return warnings about the users who cannot be evaluated or trained on.

    Args:
        sizes: How each user's rows are cut.
        n_items: The number of items, without the padding.
    """
    warnings = []
    n_rows = sizes.sum(1)
    has_held_out = sizes[:, 1:].any(1)
    if not has_held_out.any():
        if (n_rows == 1).all():
            warnings.append(
                "Every user has a single interaction, so valid and test would be empty."
            )
    elif n_skipped := np.count_nonzero(~has_held_out):
        warnings.append(
            f"Not evaluated, for want of a second interaction: {n_skipped:,} of the users."
        )
    if n_full := np.count_nonzero(n_rows >= n_items):
        warnings.append(
            f"No negative item is left for {n_full:,} of the users, who have every item."
        )
    return warnings
