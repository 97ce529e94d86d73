"""Polynomials in the Gram matrix of a normalised graph, and its leading eigenvectors."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.csr import Csr

BLOCK = 64
_ROUNDS = 6
_MOST_DEGREE = 12
_MOST_GROWTH = 1e5  # of the first vector beside the last, which float32 must not lose
_NEGLIGIBLE = 1e-5


class GramSeries(nn.Module):
    """Series in T_k(I - 2 RᵀR / top), which is bounded for the eigenvalues up to `top`."""

    def __init__(self, matrix: sp.csr_array, top: float, device: torch.device) -> None:
        super().__init__()
        self.inner, self.outer = Csr(matrix), Csr((-4 / top * matrix.T).tocsr())
        self.to(device)

    def forward(self, kernels: Kernels, x: Tensor, terms: list[float]) -> Tensor:
        """terms[0] x + 2 Σ terms[k] T_k x. One width serves all, so one kernel is compiled."""
        blocks = nn.functional.pad(x, (0, -x.shape[1] % BLOCK)).split(BLOCK, 1)
        parts = [kernels.chebyshev_series(self.inner, self.outer, each, terms) for each in blocks]
        return torch.cat(parts, 1)[:, : x.shape[1]]

    def of_rows(self, kernels: Kernels, rows: sp.csr_array, terms: list[float]) -> Tensor:
        """The same for sparse rows, in place of dense columns."""
        out = torch.empty(rows.shape, device=self.inner.weights.device)
        for start in range(0, len(out), BLOCK):
            block = rows[start : start + BLOCK].tocoo()
            x = torch.sparse_coo_tensor(
                torch.tensor(np.stack([block.col, block.row])), block.data, (out.shape[1], BLOCK),
                dtype=torch.float32, device=out.device, check_invariants=False,
            )  # fmt: skip
            series = kernels.chebyshev_series(self.inner, self.outer, x, terms)
            out[start : start + BLOCK] = series.T[: block.shape[0]]
        return out


def leading_vectors(
    kernels: Kernels, matrix: sp.csr_array, rank: int, device: torch.device, rounds: int = _ROUNDS
) -> tuple[Tensor, Tensor]:
    """The largest squared singular values, none of which may pass 1, and their right vectors.

    Subspace iteration, in which a polynomial damps all that lies below the subspace. Many values
    of a sparse graph are close together, and plain powers would need hundreds of rounds.
    """
    size = matrix.shape[1]
    width = min(size, BLOCK * math.ceil(1.1 * rank / BLOCK))
    start = np.random.default_rng(0).standard_normal((size, width), np.float32)
    vectors, gram, top = torch.from_numpy(start).to(device), GramSeries(matrix, 1, device), 0.0
    for _ in range(1 if width == size else rounds + 1):
        if top:
            degree = int(np.clip(math.log(_MOST_GROWTH) / math.acosh(2 / top - 1), 1, _MOST_DEGREE))
            vectors = GramSeries(matrix, top, device)(kernels, vectors, [0.0] * degree + [0.5])
        elif width < size:
            vectors = gram(kernels, vectors, [0.5, -0.25])
        basis = torch.linalg.qr(vectors).Q
        values, mixes = torch.linalg.eigh(basis.T @ gram(kernels, basis, [0.5, -0.25]))
        vectors, top = basis @ mixes, float(values[0].clamp(_NEGLIGIBLE, 0.99))
    kept = min(rank, int((values > _NEGLIGIBLE).sum()))
    return values.flip(0)[:kept], vectors.flip(1)[:, :kept].contiguous()
