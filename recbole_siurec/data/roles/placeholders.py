"""The cells that stand where an id is missing: NULL, (not set), or a guest's 0."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recbole_siurec.data.array_types import Mask
from recbole_siurec.io.vocabulary import vocabulary

ZEROS = ("0", "0.0", "-1", "-1.0")  # each may be a real id, or stand for a missing one
_MIN_COUNT = 20  # fewer rows, or fewer ids, show no pattern
_CROWD_FACTOR = 2.5  # times the rows of the busiest real user make a zero a crowd of guests
_GAP_FACTOR = 20  # times the usual step from one id to the next set a zero apart


def find_placeholders(
    ids: pd.Categorical, role: str, real_zeros: Sequence[str] | None = None
) -> Mask:
    """Return for each of `ids.categories` whether it stands for a missing id.

    Args:
        ids: A column's cells.
        role: What they name. Only a "user" can be called "guest", and only an "item" 0 may be far
            busier than all others.
        real_zeros: Those of `ZEROS` that are ids, if an earlier file has shown that. Otherwise the
            column's own contents decide.
    """
    texts = ids.categories
    is_missing = (texts == "") | texts.isin(vocabulary().placeholders)
    if role == "user":
        guests = vocabulary().guests
        is_missing |= texts.isin([*guests, *map(str.title, guests), *map(str.upper, guests)])
    is_zero = texts.isin(ZEROS)
    if real_zeros is not None:
        plain_zeros = [text.removesuffix(".0") for text in real_zeros]
        return is_missing | (is_zero & ~texts.str.removesuffix(".0").isin(plain_zeros))

    is_ordinary = ~is_missing & ~is_zero
    if len(ids) < _MIN_COUNT or not is_zero.any() or is_ordinary.sum() < 2:
        return is_missing
    counts = np.bincount(ids.codes, minlength=len(texts))
    crowd_size = _CROWD_FACTOR * counts[is_ordinary].max()
    for index in np.flatnonzero(is_zero):
        # Ids that are given out in order of popularity make item 0 the busiest, so that is no sign
        # for items.
        is_crowd = role != "item" and counts[index] > crowd_size and counts[index] >= _MIN_COUNT
        is_missing[index] = is_crowd or _stands_apart(float(texts[index]), texts[is_ordinary])
    return is_missing


def _stands_apart(zero: float, other_ids: pd.Index) -> bool:
    """Return whether 0 or -1 does not belong to the series that the other ids form."""
    numbers = pd.to_numeric(other_ids, errors="coerce").to_numpy(float)
    if np.isnan(numbers).mean() > 0.5:
        return True
    lowest = np.nanmin(numbers)
    if zero < 0 or lowest < 0:
        return bool(zero < 0 < lowest)
    usual_step = (np.nanmax(numbers) - lowest) / (len(numbers) - 1)
    return bool(len(numbers) >= _MIN_COUNT and lowest > _GAP_FACTOR * usual_step)


def blank_out(ids: pd.Categorical, is_missing: Mask) -> pd.Categorical:
    """Return the `ids` with the empty text in place of the categories that `is_missing` marks."""
    if not (is_missing & (ids.categories != "")).any():
        return ids
    codes, texts = pd.factorize(np.where(is_missing, "", ids.categories.to_numpy()))
    return pd.Categorical.from_codes(codes[ids.codes], texts)
