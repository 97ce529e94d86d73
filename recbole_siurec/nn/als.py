"""Alternating least squares on implicit feedback, which is iALS and also SIURec's start."""

import math
from dataclasses import dataclass

import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.csr import Csr

_START_NORM = 0.1  # of an item's vector


@dataclass(frozen=True)
class AlternatingLeastSquares:
    """The loss of `iALS`, and a solver for it.

    Attributes:
        unobserved_weight: α₀.
        reg_weight: λ.
        reg_power: ν.
        cg_steps: The steps of conjugate gradients that a row takes in each sweep.
    """

    unobserved_weight: float
    reg_weight: float
    reg_power: float
    cg_steps: int

    def solve(
        self, kernels: Kernels, pairs: sp.csr_array, items: Tensor, n_sweeps: int
    ) -> tuple[Tensor, Tensor]:
        """Improve all users and then all items in each sweep, and at the end the users again.

        Args:
            kernels: The backend.
            pairs: A sparse 0/1 matrix, shaped (n_users, n_items). Id 0 is the padding.
            items: The items' start values, from `draw_items`, on the device to work on.
            n_sweeps: The number of sweeps.

        Returns:
            The vectors of the users and of the items. A row without pairs has zeros.
        """
        by_user = Csr(pairs).to(items.device)
        by_item = Csr(pairs.T.tocsr()).to(items.device)
        users = items.new_zeros(pairs.shape[0], items.shape[1])
        for _ in range(n_sweeps):
            users, items = self.improve(kernels, by_user, users, items)
            items, users = self.improve(kernels, by_item, items, users)
        return self.improve(kernels, by_user, users, items)

    def improve(
        self, kernels: Kernels, pairs: Csr, vectors: Tensor, fixed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Move each row's vector toward its best value, while the columns' vectors are fixed.

        Both tables are first turned into the eigenbasis of the fixed one's Gram matrix. That
        changes no score, and makes the term over all pairs diagonal. A step then costs only a
        row's pairs times the width.

        Args:
            kernels: The backend.
            pairs: A sparse 0/1 matrix, shaped (rows, columns).
            vectors: The rows' present vectors, shaped (rows, width).
            fixed: The columns' vectors, shaped (columns, width), with row 0 all zero.

        Returns:
            The rows' better vectors and the columns' vectors, both in the new basis.
        """
        eigenvalues, basis = torch.linalg.eigh(fixed.T @ fixed)
        fixed = fixed @ basis
        degrees = pairs.indptr.diff().to(fixed)
        vectors = vectors @ basis
        vectors[degrees == 0] = 0
        frequencies = degrees + self.unobserved_weight * (len(fixed) - 1)
        penalties = self.reg_weight * frequencies**self.reg_power
        weights = self.unobserved_weight * eigenvalues.clamp_min(0)
        mean_squares = eigenvalues.clamp_min(0) / len(fixed)
        vectors = kernels.refine_least_squares(
            pairs, fixed, vectors, weights, mean_squares, penalties, self.cg_steps
        )
        return vectors, fixed


def draw_items(n_items: int, width: int, seed: int) -> Tensor:
    """Return start values for `n_items`, the padding included, of this `width` from this `seed`."""
    items = torch.randn(n_items, width, generator=torch.Generator().manual_seed(seed))
    items *= _START_NORM / math.sqrt(width)
    items[0] = 0
    return items


def reg_weight_for(
    penalty: float, pairs: sp.csr_array, unobserved_weight: float, reg_power: float
) -> float:
    """Return the λ under which a typical user or item has a given L2 penalty.

    Args:
        penalty: That penalty.
        pairs: The training pairs, shaped (n_users, n_items).
        unobserved_weight: α₀.
        reg_power: ν.
    """
    n_rows = math.sqrt(math.prod(pairs.shape))
    frequency = pairs.nnz / n_rows + unobserved_weight * n_rows
    return penalty / frequency**reg_power
