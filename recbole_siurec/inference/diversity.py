"""Picking from a list's candidates so that its items differ from one another."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.scorers.base import ScoredLists

# Gives a feature vector for each item index, along a new last axis. The inner product of two
# vectors says how similar their items are.
ItemFeatures = Callable[[NDArray[np.int64]], Floats]

_FLOATS_PER_BLOCK = 1 << 19
_MIN_SCORE_RANGE = 1e-30  # keeps a list of equal scores from dividing by zero
_NORM_DECIMALS = 5
_ROUNDING_MARGIN = 1e3  # a squared length below so many machine epsilons counts as zero
# Gains below any real one. They order the candidates that add no volume, and then the empty slots.
_NO_VOLUME_GAIN = -1e6
_EMPTY_SLOT_PENALTY = 1e9


def scaled_quality(scores: Floats) -> Floats:
    """Return each list's scores scaled to run from 1 down to 0, with NaN in its empty slots.

    Args:
        scores: Shaped (lists, candidates), best first. Minus infinity marks an empty slot.
    """
    is_filled = np.isfinite(scores)
    lowest = np.where(is_filled, scores, np.finfo(scores.dtype).max).min(1, keepdims=True)
    above_lowest = np.where(is_filled, scores, lowest) - lowest
    score_range = above_lowest[:, :1].clip(_MIN_SCORE_RANGE)
    return np.where(is_filled, above_lowest / score_range, np.nan)


def greedy_map(
    features: Floats,
    quality: Floats,
    count: int,
    diversity: float,
    after_pick: Callable[[NDArray[np.int64]], NDArray[np.bool_]] | None = None,
) -> NDArray[np.int64]:
    """Run Chen, Zhang and Zhou's fast greedy MAP on a batch of candidate lists at once.

    Each pick adds most to (1 - diversity) Σ quality + diversity · log det S, where S is the Gram
    matrix of the picks' features. A candidate multiplies det S by its squared distance from the
    span of the picks, and a Cholesky factor that grows by a row a pick keeps track of that. Once no
    candidate adds volume, the rest follow in their old order, and the empty slots last.

    Args:
        features: Shaped (lists, candidates, width), with the best candidate first.
        quality: Shaped (lists, candidates). NaN marks an empty slot.
        count: How many candidates to pick from each list.
        diversity: The weight of the volume, from 0 to 1.
        after_pick: Is called with each list's latest pick, and returns which slots count as empty
            from then on, shaped (lists, candidates).

    Returns:
        The positions of the picks among the candidates, shaped (lists, count).
    """
    n_lists, n_candidates = quality.shape
    rows = np.arange(n_lists)
    is_empty = np.isnan(quality)
    is_taken = np.zeros_like(is_empty)
    # Rounded, so that unit vectors tie exactly and the first pick is the best item.
    squared_distances = np.vecdot(features, features).round(_NORM_DECIMALS)
    cholesky = np.zeros((n_lists, count, n_candidates), squared_distances.dtype)
    floor = _ROUNDING_MARGIN * np.finfo(features.dtype).eps
    quality_gains = (1 - diversity) * quality
    no_volume_gains = _NO_VOLUME_GAIN - np.arange(n_candidates)
    empty_slot_gains = no_volume_gains - _EMPTY_SLOT_PENALTY

    picks = []
    for step in range(count):
        gains = quality_gains + diversity * np.log(squared_distances.clip(floor))
        gains = np.where(squared_distances > floor, gains, no_volume_gains)
        gains = np.where(is_empty, empty_slot_gains, gains)
        pick = np.where(is_taken, -np.inf, gains).argmax(1)

        residuals = (features @ features[rows, pick, :, None])[..., 0]
        residuals -= (cholesky[rows, None, :step, pick] @ cholesky[:, :step])[:, 0]
        pivot = squared_distances[rows, pick, None]
        cholesky[:, step] = np.where(pivot > floor, residuals / np.sqrt(pivot.clip(floor)), 0)
        squared_distances -= cholesky[:, step] ** 2

        is_taken[rows, pick] = True
        picks.append(pick)
        if after_pick:
            is_empty |= after_pick(pick)
    return np.stack(picks, axis=1)


def diversify(
    scores: Floats, items: NDArray[np.int64], features_of: ItemFeatures, top: int, diversity: float
) -> ScoredLists:
    """Pick a diverse list from each row of candidates.

    Args:
        scores: The candidates' scores, shaped (lists, candidates), best first.
        items: The candidates' indices, in the same shape.
        features_of: Gives the vectors by which items are compared.
        top: How many candidates to pick from each row.
        diversity: How much score is traded for diversity, from 0 to 1.

    Returns:
        The picks' unchanged scores and their indices, each shaped (lists, top).
    """
    n_lists, n_candidates = items.shape
    width = features_of(items[0, :1]).shape[1]
    lists_per_block = max(1, _FLOATS_PER_BLOCK // (n_candidates * max(top, width)))
    quality = scaled_quality(scores)
    blocks = []
    for start in range(0, n_lists, lists_per_block):
        rows = slice(start, start + lists_per_block)
        blocks.append(greedy_map(features_of(items[rows]), quality[rows], top, diversity))
    picks = np.vstack(blocks)
    return np.take_along_axis(scores, picks, 1), np.take_along_axis(items, picks, 1)
