"""`train_fraction` and `train_noise`: training pairs taken away, and false ones added.

A pair is the number `user * n_items + item`. With one seed, a larger fraction or noise extends the
draw of a smaller one, so that the levels of a study are nested.

A test hides the items that the model was trained on. So a false pair's item is hidden from its
user, and a dropped pair's is a candidate.
"""

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Integers
from recbole_siurec.errors import InputError

_MAX_ROUNDS = 100


def draw_kept_pairs(pairs: Integers, n_items: int, fraction: float, seed: int) -> Integers:
    """Return a share of the distinct pairs, sorted. Every user keeps one, and so is still known.

    Args:
        pairs: The training pairs.
        n_items: The number of items, with the padding.
        fraction: The share to keep.
        seed: The seed of the draw.
    """
    shuffled = np.random.default_rng([seed, 0]).permutation(np.unique(pairs))
    is_spare = pd.Index(shuffled // n_items).duplicated()  # all but each user's first
    n_users = np.count_nonzero(~is_spare)
    n_wanted = round(fraction * len(shuffled))
    if n_wanted < n_users:
        raise InputError(
            f"train_fraction: {fraction:g} leaves {n_wanted:,} pairs, and each of the {n_users:,} "
            "users must keep one."
        )
    return np.sort(shuffled[np.argsort(is_spare, kind="stable")[:n_wanted]])


def draw_false_pairs(
    pairs: Integers, true_pairs: Integers, n_items: int, noise: float, seed: int
) -> tuple[Integers, Integers]:
    """Draw pairs that the data does not have: the user of a real pair, with a random item.

    Args:
        pairs: The training pairs, whose users are drawn.
        true_pairs: The pairs of all splits, which no false pair may be.
        n_items: The number of items, with the padding.
        noise: How many false pairs to draw for each training pair.
        seed: The seed of the draw.

    Returns:
        The distinct false pairs, and for each the training pair whose user it has.
    """
    rng = np.random.default_rng([seed, 1])
    n_wanted = round(noise * len(pairs))
    false_pairs = pairs[:0]
    originals = pairs[:0]
    for _ in range(_MAX_ROUNDS):
        if len(false_pairs) >= n_wanted:
            return false_pairs[:n_wanted], originals[:n_wanted]
        drawn = rng.choice(pairs, len(pairs))
        random_items = rng.integers(1, n_items, len(pairs))
        false_pairs = np.append(false_pairs, drawn - drawn % n_items + random_items)
        originals = np.append(originals, drawn)
        is_new = ~(pd.Index(false_pairs).duplicated() | np.isin(false_pairs, true_pairs))
        false_pairs = false_pairs[is_new]
        originals = originals[is_new]
    raise InputError(f"train_noise: the data is too dense for {n_wanted:,} more pairs.")


def locate_rows(
    row_pairs: Integers, kept_pairs: Integers, originals: Integers
) -> tuple[Integers, Integers]:
    """Find the drawn pairs among the rows of a table.

    Args:
        row_pairs: Each row's pair.
        kept_pairs: What `draw_kept_pairs` gave.
        originals: For each false pair, the pair whose user it has.

    Returns:
        The indices of the rows that stay, and for each false pair the index of a row to copy.
    """
    distinct, first_rows = np.unique(row_pairs, return_index=True)
    kept_rows = np.flatnonzero(np.isin(row_pairs, kept_pairs))
    return kept_rows, first_rows[distinct.searchsorted(originals)]
