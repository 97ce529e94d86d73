"""The cells that stand where an id is missing: NULL, (not set), or a guest's 0."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.io.vocabulary import vocabulary

ZEROS = ("0", "0.0", "-1", "-1.0")
_FEWEST_ROWS = 20
_BUSIER = 2.5  # times the rows of the busiest real user
_APART = 20  # times the usual step from one id to the next


def placeholders_among(
    ids: pd.Categorical, role: str, real_zeros: Sequence[str] | None = None
) -> NDArray[np.bool_]:
    """Return, for each distinct id of a column, whether it stands for a missing one.

    `real_zeros` are those of `ZEROS` that are ids, if that is known from an earlier file.
    """
    texts = ids.categories
    missing = (texts == "") | texts.isin(vocabulary().placeholders)
    if role == "user":
        guests = vocabulary().guests
        missing |= texts.isin([*guests, *map(str.title, guests), *map(str.upper, guests)])
    is_zero = texts.isin(ZEROS)
    if real_zeros is not None:
        plain = [text.removesuffix(".0") for text in real_zeros]
        return missing | (is_zero & ~texts.str.removesuffix(".0").isin(plain))
    is_other = ~missing & ~is_zero
    if len(ids) < _FEWEST_ROWS or not is_zero.any() or is_other.sum() < 2:
        return missing
    counts = np.bincount(ids.codes, minlength=len(texts))
    for index in np.flatnonzero(is_zero):
        # Ids that are given out in order of popularity make item 0 the busiest, so this is no sign
        # for items.
        is_crowd = role != "item" and counts[index] > _BUSIER * counts[is_other].max()
        is_crowd &= counts[index] >= _FEWEST_ROWS
        missing[index] = is_crowd or _stands_apart(float(texts[index]), texts[is_other])
    return missing


def _stands_apart(zero: float, others: pd.Index) -> bool:
    """Return whether 0 or -1 does not belong to the series that the other ids form."""
    numbers = pd.to_numeric(others, errors="coerce").to_numpy(float)
    if np.isnan(numbers).mean() > 0.5:
        return True
    lowest = np.nanmin(numbers)
    if zero < 0 or lowest < 0:
        return bool(zero < 0 < lowest)
    step = (np.nanmax(numbers) - lowest) / (len(numbers) - 1)
    return bool(len(numbers) >= _FEWEST_ROWS and lowest > _APART * step)


def blanked(ids: pd.Categorical, missing: NDArray[np.bool_]) -> pd.Categorical:
    """Return the ids with the empty text in place of those distinct ones that are `missing`."""
    if not (missing & (ids.categories != "")).any():
        return ids
    codes, texts = pd.factorize(np.where(missing, "", ids.categories.to_numpy()))
    return pd.Categorical.from_codes(codes[ids.codes], texts)
