"""Polynomials in the Gram matrix of a normalised graph, and its leading eigenvectors."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.csr import Csr

# Vectors go through the kernels in blocks of this one width, so that one kernel is compiled.
BLOCK_WIDTH = 64
_DEFAULT_ROUNDS = 6
_MAX_DEGREE = 12
_MAX_GROWTH = 1e5  # of the first vector beside the last, which float32 must not lose
_NEGLIGIBLE_VALUE = 1e-5
_GRAM_TERMS = [0.5, -0.25]  # the series that is RᵀR itself, for a bound of 1


class GramSeries(nn.Module):
    """Applies Chebyshev series in a Gram matrix RᵀR to vectors, without ever forming RᵀR.

    The series is terms[0] + 2 Σ_k terms[k] T_k(I − 2 RᵀR / bound). Each T_k stays between -1 and 1
    for the eigenvalues of RᵀR up to `bound`, and grows quickly above it.
    """

    def __init__(self, matrix: sp.csr_array, bound: float, device: torch.device) -> None:
        """Put R and its scaled transpose on the device.

        Args:
            matrix: R, shaped (users, items).
            bound: The eigenvalue that is mapped to the end of the polynomials' interval.
            device: Where the series is computed.
        """
        super().__init__()
        self.inner = Csr(matrix)
        self.outer = Csr((-4 / bound * matrix.T).tocsr())
        self.to(device)

    def forward(self, kernels: Kernels, x: Tensor, terms: list[float]) -> Tensor:
        """Return the series with these terms times x, which is shaped (items, columns)."""
        n_columns = x.shape[1]
        blocks = nn.functional.pad(x, (0, -n_columns % BLOCK_WIDTH)).split(BLOCK_WIDTH, 1)
        products = [
            kernels.chebyshev_series(self.inner, self.outer, block, terms) for block in blocks
        ]
        return torch.cat(products, 1)[:, :n_columns]

    def apply_to_rows(self, kernels: Kernels, rows: sp.csr_array, terms: list[float]) -> Tensor:
        """Return sparse rows times the series with these terms, dense and shaped (rows, items)."""
        n_rows, n_items = rows.shape
        products = torch.empty(rows.shape, device=self.inner.weights.device)
        for start in range(0, n_rows, BLOCK_WIDTH):
            block = rows[start : start + BLOCK_WIDTH].tocoo()
            columns = torch.sparse_coo_tensor(
                torch.tensor(np.stack([block.col, block.row])),
                block.data,
                (n_items, BLOCK_WIDTH),
                dtype=torch.float32,
                device=products.device,
                check_invariants=False,
            )
            product = kernels.chebyshev_series(self.inner, self.outer, columns, terms)
            products[start : start + BLOCK_WIDTH] = product.T[: block.shape[0]]
        return products


def leading_vectors(
    kernels: Kernels,
    matrix: sp.csr_array,
    rank: int,
    device: torch.device,
    rounds: int = _DEFAULT_ROUNDS,
) -> tuple[Tensor, Tensor]:
    """Find a sparse matrix's largest singular values and their right vectors.

    This is subspace iteration, in which a polynomial damps all that lies below the subspace. Many
    values of a sparse graph are close together, and plain powers would need hundreds of rounds.

    Args:
        kernels: The kernels to compute with.
        matrix: A matrix shaped (users, items), none of whose singular values passes 1.
        rank: How many vectors are wanted. Those of negligible values are left out.
        device: Where to compute.
        rounds: How often the subspace is refined.

    Returns:
        The squared singular values, largest first, and the vectors, shaped (items, values).
    """
    n_items = matrix.shape[1]
    width = min(n_items, BLOCK_WIDTH * math.ceil(1.1 * rank / BLOCK_WIDTH))
    start = np.random.default_rng(0).standard_normal((n_items, width), np.float32)
    vectors = torch.from_numpy(start).to(device)
    gram = GramSeries(matrix, 1, device)
    if width == n_items:  # the subspace is the whole space, so one projection is exact
        values, vectors = _solve_in_subspace(kernels, gram, vectors)
    else:
        vectors = gram(kernels, vectors, _GRAM_TERMS)
        values, vectors = _solve_in_subspace(kernels, gram, vectors)
        for _ in range(rounds):
            cutoff = float(values[0].clamp(_NEGLIGIBLE_VALUE, 0.99))
            vectors = GramSeries(matrix, cutoff, device)(kernels, vectors, _damping_terms(cutoff))
            values, vectors = _solve_in_subspace(kernels, gram, vectors)
    n_kept = min(rank, int((values > _NEGLIGIBLE_VALUE).sum()))
    return values.flip(0)[:n_kept], vectors.flip(1)[:, :n_kept].contiguous()


def _solve_in_subspace(
    kernels: Kernels, gram: GramSeries, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the Ritz values and vectors of RᵀR in the span of `vectors`, smallest first."""
    basis = torch.linalg.qr(vectors).Q
    values, rotation = torch.linalg.eigh(basis.T @ gram(kernels, basis, _GRAM_TERMS))
    return values, basis @ rotation


def _damping_terms(cutoff: float) -> list[float]:
    """Return the series that is one T_k, as steep above `cutoff` as float32 allows."""
    degree = int(np.clip(math.log(_MAX_GROWTH) / math.acosh(2 / cutoff - 1), 1, _MAX_DEGREE))
    return [0.0] * degree + [0.5]
