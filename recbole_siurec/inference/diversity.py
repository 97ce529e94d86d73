"""Picking from a list's candidates so that its items differ from one another."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.inference.scorers.base import Floats, Lists

_FLOATS_PER_BLOCK = 1 << 19
Rows = Callable[
    [NDArray[Any]], Floats
]  # for items: rows whose inner products say how alike they are


def scaled_quality(scores: Floats) -> Floats:
    """Each list's scores from 0 to 1; NaN in its empty places."""
    filled = np.isfinite(scores)
    lowest = np.where(filled, scores, np.finfo(scores.dtype).max).min(1, keepdims=True)
    own = np.where(filled, scores, lowest) - lowest
    return np.where(filled, own / own[:, :1].clip(1e-30), np.nan)


def greedy_map(
    features: Floats,
    quality: Floats,
    count: int,
    diversity: float,
    barred_after: Callable[[NDArray[Any]], NDArray[np.bool_]] | None = None,
) -> NDArray[np.int64]:
    """Chen, Zhang and Zhou's fast greedy MAP, for a batch of candidate lists at once.

    Each pick adds most to (1 - diversity) Σ quality + diversity · log det S, where S is the Gram
    matrix of `features`. Candidates come best first; a NaN quality marks an empty place.
    `barred_after` hears each pick, and says which places have become empty.
    """
    rows, empty = np.arange(len(features)), np.isnan(quality)
    # Rounded, so that unit rows tie exactly and the first pick is the best item.
    left, taken = np.vecdot(features, features).round(5), np.zeros_like(empty)
    merit, basis = (
        (1 - diversity) * quality,
        np.zeros((len(rows), count, left.shape[1]), left.dtype),
    )
    # With no volume left to add, the rest follow in their old order, and the empty places last.
    fallback = -1e6 - np.arange(left.shape[1])
    floor, picks = 1e3 * np.finfo(features.dtype).eps, []
    for step in range(count):
        value = np.where(left > floor, merit + diversity * np.log(left.clip(floor)), fallback)
        pick = np.where(taken, -np.inf, np.where(empty, fallback - 1e9, value)).argmax(1)
        residual = (features @ features[rows, pick, :, None])[..., 0]
        residual -= (basis[rows, None, :step, pick] @ basis[:, :step])[:, 0]
        pivot = left[rows, pick, None]
        basis[:, step] = np.where(pivot > floor, residual / np.sqrt(pivot.clip(floor)), 0)
        left -= basis[:, step] ** 2
        taken[rows, pick] = True
        picks.append(pick)
        if barred_after:
            empty |= barred_after(pick)
    return np.stack(picks, axis=1)


def diversify(
    scores: Floats, items: NDArray[Any], rows_of: Rows, top: int, diversity: float
) -> Lists:
    """`top` of each row's candidates, which come best first, with their unchanged scores."""
    step = max(1, _FLOATS_PER_BLOCK // (items.shape[1] * max(top, rows_of(items[0, :1]).shape[1])))
    quality, blocks = (
        scaled_quality(scores),
        (slice(x, x + step) for x in range(0, len(items), step)),
    )
    picks = np.vstack([greedy_map(rows_of(items[x]), quality[x], top, diversity) for x in blocks])
    return np.take_along_axis(scores, picks, 1), np.take_along_axis(items, picks, 1)
