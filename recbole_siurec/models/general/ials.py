"""iALS: matrix factorisation of implicit feedback by alternating least squares."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.base.vectors import VectorRecommender
from recbole_siurec.models.general.settings import iALSSettings

_TYPICAL_PENALTY = 8  # about the geometric mean of those that Rendle et al. chose for four sets
_START_NORM = 0.1  # of an item's vector
_FLOATS_PER_BLOCK = 1 << 20


class iALS(VectorRecommender, GeneralRecommender):  # noqa: N801
    """iALS (Hu, Koren and Volinsky, ICDM 2008), as revisited by Rendle et al. (RecSys 2022).

        loss = Σ_pairs (x_u · y_i − 1)² + α₀ Σ_{all u, i} (x_u · y_i)²
               + Σ_u λ_u ‖x_u‖² + Σ_i λ_i ‖y_i‖²
        λ_u  = λ (d_u + α₀ · items)^ν        λ_i = λ (d_i + α₀ · users)^ν

    d is the degree. A sweep solves exactly for all users, and then for all items.

    Attributes:
        interactions: The training pairs as a sparse 0/1 matrix, shaped (n_users, n_items).
        seed: The seed of the items' start values.
        reg_weight: λ, which is worked out from the data if the setting is empty.
    """

    Settings: TypeAlias = iALSSettings
    settings: iALSSettings  # type: ignore[assignment]
    search_space = """
        unobserved_weight choice [0.003, 0.01, 0.03, 0.1, 0.3]
        reg_weight choice [0.001, 0.003, 0.01, 0.03]
    """
    gathers_bfloat16 = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        pairs = dataset.inter_feat
        shape = (self.n_users, self.n_items)
        self.interactions = pair_matrix(pairs[self.USER_ID], pairs[self.ITEM_ID], shape)
        self.seed: int = config["seed"]
        self.reg_weight = self.settings.reg_weight or self._default_reg_weight()

    def _default_reg_weight(self) -> float:
        """Return the λ that gives a typical user or item the typical penalty."""
        n_rows = math.sqrt(self.n_users * self.n_items)
        degree = self.interactions.nnz / n_rows
        frequency = degree + self.settings.unobserved_weight * n_rows
        return _TYPICAL_PENALTY / frequency**self.settings.reg_power

    @override
    def fit(self) -> dict[str, Any]:
        settings = self.settings
        by_user = self.interactions
        by_item = self.interactions.T.tocsr()

        def solve(pairs: sp.csr_array, fixed_vectors: Tensor) -> Tensor:
            return solve_rows(
                pairs,
                fixed_vectors,
                settings.unobserved_weight,
                self.reg_weight,
                settings.reg_power,
            )

        generator = torch.Generator().manual_seed(self.seed)
        items = torch.randn(self.n_items, settings.embedding_size, generator=generator)
        items = items.to(self.place)
        items *= _START_NORM / math.sqrt(settings.embedding_size)
        items[0] = 0
        for _ in range(settings.sweeps):
            users = solve(by_user, items)
            items = solve(by_item, users)
        return {"users": solve(by_user, items), "items": items}

    @override
    def encode(self) -> tuple[Tensor, Tensor]:
        return self.fitted["users"], self.fitted["items"]


def solve_rows(
    pairs: sp.csr_array,
    fixed_vectors: Tensor,
    unobserved_weight: float,
    reg_weight: float,
    reg_power: float,
) -> Tensor:
    """Solve for the best vector of each row of `pairs`, while those of its columns are fixed.

    In the eigenbasis of the fixed vectors' Gram matrix, a row's system is a diagonal plus one outer
    product for each of its pairs. Rows of one degree share the diagonal, so they are solved
    together.

    Args:
        pairs: A sparse 0/1 matrix, shaped (rows, columns). Column 0 is the padding.
        fixed_vectors: The columns' vectors, shaped (columns, width), with row 0 all zero.
        unobserved_weight: α₀.
        reg_weight: λ.
        reg_power: ν.

    Returns:
        The rows' vectors, shaped (rows, width). A row without pairs gets zeros.
    """
    n_columns, width = fixed_vectors.shape
    eigenvalues, basis = torch.linalg.eigh(fixed_vectors.T @ fixed_vectors)
    rotated = fixed_vectors @ basis
    solutions = rotated.new_zeros(pairs.shape[0], width)
    for degree, rows in _rows_by_degree(pairs):
        penalty = reg_weight * (degree + unobserved_weight * (n_columns - 1)) ** reg_power
        whitening = (unobserved_weight * eigenvalues.clamp_min(0) + penalty).rsqrt()
        block_size = max(1, _FLOATS_PER_BLOCK // (degree * width))
        for start in range(0, len(rows), block_size):
            block = rows[start : start + block_size]
            columns = pairs.indices[pairs.indptr[block, None] + np.arange(degree)]
            whitened = rotated[torch.from_numpy(columns)].mul_(whitening)
            solutions[block] = _regress_on_ones(whitened) * whitening
    return solutions @ basis.T


def _rows_by_degree(pairs: sp.csr_array) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield each degree above 0, with the rows that have it."""
    degrees = np.diff(pairs.indptr)
    order = np.argsort(degrees, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(degrees[order])) + 1):
        degree = int(degrees[rows[0]])
        if degree:
            yield degree, rows


def _regress_on_ones(y: Tensor) -> Tensor:
    """Return (YᵀY + I)⁻¹ Yᵀ 1, shaped (rows, width), for Y shaped (rows, degree, width)."""
    _, degree, width = y.shape
    if degree < width:  # the same vector is Yᵀ (Y Yᵀ + I)⁻¹ 1, which has fewer unknowns
        dual = _solve_with_identity(y @ y.mT, torch.ones_like(y[..., :1]))
        return (dual.mT @ y)[:, 0]
    return _solve_with_identity(y.mT @ y, y.sum(1)[..., None])[..., 0]


def _solve_with_identity(grams: Tensor, targets: Tensor) -> Tensor:
    """Return (G + I)⁻¹ t for a batch of G and t. `grams` is overwritten."""
    grams.diagonal(dim1=1, dim2=2).add_(1)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(grams))
