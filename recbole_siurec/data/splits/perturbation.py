"""`train_fraction` and `train_noise`: training pairs taken away, and false ones added.

A pair is the code `user * n_items + item`. Each larger value extends the draw of a smaller one.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.errors import InputError

Codes = NDArray[np.int64]
_MOST_ROUNDS = 100


def kept_pairs(pairs: Codes, n_items: int, fraction: float, seed: int) -> Codes:
    """Every user keeps a pair, so that all who are tested are still known."""
    shuffled = np.random.default_rng([seed, 0]).permutation(np.unique(pairs))
    is_later = pd.Index(shuffled // n_items).duplicated()
    wanted, n_users = round(fraction * len(shuffled)), np.count_nonzero(~is_later)
    if wanted < n_users:
        raise InputError(
            f"train_fraction: {fraction:g} leaves {wanted:,} pairs, and each of the {n_users:,} "
            "users must keep one."
        )
    return np.sort(shuffled[np.argsort(is_later, kind="stable")[:wanted]])


def false_pairs(
    pairs: Codes, known: Codes, n_items: int, noise: float, seed: int
) -> tuple[Codes, Codes]:
    """Pairs that are not `known`, and for each the true pair whose user it borrows."""
    rng, wanted = np.random.default_rng([seed, 1]), round(noise * len(pairs))
    false = originals = pairs[:0]
    for _ in range(_MOST_ROUNDS):
        if len(false) >= wanted:
            return false[:wanted], originals[:wanted]
        borrowed = rng.choice(pairs, len(pairs))
        drawn = borrowed - borrowed % n_items + rng.integers(1, n_items, len(pairs))
        false, originals = np.append(false, drawn), np.append(originals, borrowed)
        is_new = ~(pd.Index(false).duplicated() | np.isin(false, known))
        false, originals = false[is_new], originals[is_new]
    raise InputError(f"train_noise: the data is too dense for {wanted:,} more pairs.")


def changed_rows(rows: Codes, kept: Codes, originals: Codes) -> tuple[Codes, Codes]:
    """The places of the rows that stay, and of a row for each false pair to copy."""
    distinct, first = np.unique(rows, return_index=True)
    return np.flatnonzero(np.isin(rows, kept)), first[distinct.searchsorted(originals)]
