"""SIURec's start from a few sweeps of ALS, and the settings that go with it."""

import math

import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.functional import unit_rows
from recbole_siurec.nn.als import AlternatingLeastSquares, draw_items

_USUAL_SWEEPS = 8
_UNOBSERVED_RATIO = 100  # All cells together weigh so many times as much as the observed pairs.
_MAX_UNOBSERVED_WEIGHT = 3.0
_REG_WEIGHT = 0.0025  # It is at the low end of what Rendle et al. chose for four sets.
_CG_STEPS = 2
_ROW_LENGTH = 0.3
LEARNING_RATE = 0.025  # It suits rows of that length.

MAX_BATCHES = 8
_PAIRS_FOR_ALL_STEPS = 500_000  # More pairs make larger batches, and fewer of those suffice.
_MIN_SHARE_OF_STEPS = 1 / 6

# The hardest of n candidates is about the user's (items / n)th best item. Those far above this
# rank are too often items that the user would take.
_HARDEST_RANK = 500
_MIN_CANDIDATES = 4
_MAX_CANDIDATES = 64
_MAX_DEGREE_SHARE = 0.5
# Many candidates and an L2 by degree both ask more of the rare items than few pairs can tell. Below
# this size, both fall with its square.
_LARGE_PAIRS = 700_000
# The window balances α_U for rows that are tiny and random. More than these undoes the start.
_MAX_ALPHA_IF_SMALL = 0.2
_MAX_ALPHA_IF_LARGE = 0.07
_GENTLE_RANK = 5000
_MIN_GENTLE_CANDIDATES = 2
MIN_GENTLE_GAIN = 0.05  # The gentle settings gain sooner, so a small lead does not last.


def usual_settings(pairs: sp.csr_array, alpha_u: float) -> dict[str, float]:
    """Return the values of the loss's settings that go with a start from ALS.

    Args:
        pairs: The training pairs, shaped (n_users, n_items).
        alpha_u: The solved α_U.
    """
    largeness = min(1, pairs.nnz / _LARGE_PAIRS) ** 2
    candidates_by_pairs = max(_MIN_CANDIDATES, largeness * _MAX_CANDIDATES)
    candidates_by_items = pairs.shape[1] / _HARDEST_RANK
    max_alpha = (1 - largeness) * _MAX_ALPHA_IF_SMALL + largeness * _MAX_ALPHA_IF_LARGE
    return {
        "start_sweeps": _USUAL_SWEEPS,
        "negative_candidates": math.ceil(min(candidates_by_pairs, candidates_by_items)),
        "hide_batch": True,
        "degree_share": round(largeness * _MAX_DEGREE_SHARE, 1),
        "alpha_factor": max_alpha / max(alpha_u, max_alpha),
    }


def gentle_settings(n_items: int) -> dict[str, float]:
    """Return settings for data in which popularity decides much, and that has these `n_items`.

    The usual settings all work against popular items.
    """
    n_candidates = max(_MIN_GENTLE_CANDIDATES, round(n_items / _GENTLE_RANK))
    return {"negative_candidates": n_candidates, "degree_share": 0.0, "alpha_factor": 0.0}


def als_vectors(
    kernels: Kernels, pairs: sp.csr_array, like: Tensor, n_sweeps: int, seed: int
) -> tuple[Tensor, Tensor]:
    """Return the users' and the items' vectors from ALS, under settings that follow the density.

    Args:
        kernels: The backend.
        pairs: The training pairs, shaped (n_users, n_items).
        like: A table whose width, type and device the results have.
        n_sweeps: The number of sweeps.
        seed: The seed of the random items that ALS starts from.
    """
    density = pairs.nnz / math.prod(pairs.shape)
    unobserved_weight = min(_MAX_UNOBSERVED_WEIGHT, _UNOBSERVED_RATIO * density)
    solver = AlternatingLeastSquares(unobserved_weight, _REG_WEIGHT, 1, _CG_STEPS)
    items = draw_items(pairs.shape[1], like.shape[1], seed).to(like)
    return solver.solve(kernels, pairs, items, n_sweeps)


def as_table(users: Tensor, items: Tensor) -> Tensor:
    """Return the vectors of `users` above those of `items`, with every row scaled to one length.

    SIURec's layers make a popular item's vector long by themselves. With the lengths from ALS as
    well, the first scores would be far too large.
    """
    return _ROW_LENGTH * unit_rows(torch.cat([users, items]))


def count_epochs(n_steps: int, n_pairs: int, steps_per_epoch: int) -> int:
    """Return the length of the short schedule.

    Args:
        n_steps: The setting `short_steps`.
        n_pairs: The number of training pairs.
        steps_per_epoch: The number of batches.
    """
    share = min(1, max(_MIN_SHARE_OF_STEPS, _PAIRS_FOR_ALL_STEPS / n_pairs))
    return math.ceil(share * n_steps / steps_per_epoch)
