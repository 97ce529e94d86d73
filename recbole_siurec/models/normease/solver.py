"""Normalised EASE. docs/siurec-plus.md gives the formula.

With Λ the diagonal penalty and Q = D_U^(-b/2) R Λ^(-1/2), the inverse that it needs is
Λ^(-1/2) (I + QᵀQ)⁻¹ Λ^(-1/2). The middle factor is either held whole or applied as a polynomial.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_siurec.arrays.matrices import recency
from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.nn.histories import entries, rows_times
from recbole_siurec.nn.spectrum import BLOCK, GramSeries

MOST_DENSE_ITEMS = 16_384
_DENSE_FLOPS_PER_PAIR_AND_USER = 200  # what the polynomial costs, at a dense product's speed
_TOLERANCE, _ROUGH_TOLERANCE = 2e-3, 3e-2
_PROBE_BLOCKS = 8


@dataclass(frozen=True)
class ItemSettings:
    item_l2: float
    user_power: float
    item_dropout: float
    item_power: float
    half_life: float  # in interactions; 0 weights all alike

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "item_l2": self.item_l2,
            "user_power": self.user_power,
            "item_dropout": self.item_dropout,
            "item_power": self.item_power,
            "half_life": self.half_life,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "ItemSettings":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            item_l2=stored["item_l2"],
            user_power=stored["user_power"],
            item_dropout=stored["item_dropout"],
            item_power=stored["item_power"],
            half_life=stored["half_life"],
        )


def solves_densely(solver: str, n_users: int, n_items: int, n_pairs: int) -> bool:
    cheaper = n_items**3 <= _DENSE_FLOPS_PER_PAIR_AND_USER * n_users * n_pairs
    return solver == "dense" or (solver == "auto" and cheaper and n_items <= MOST_DENSE_ITEMS)


class _DenseInverse:
    def __init__(
        self, kernels: Kernels, q: sp.csr_array, device: torch.device, fitted: Tensor | None
    ) -> None:
        self.fitted = self._invert(kernels, q, device) if fitted is None else fitted
        self.diagonal = self.fitted.diagonal()

    @staticmethod
    def _invert(kernels: Kernels, q: sp.csr_array, device: torch.device) -> Tensor:
        n, inner, outer = q.shape[1], Csr(q).to(device), Csr(q.T.tocsr()).to(device)
        matrix = torch.empty(n, n, device=device)
        for start in range(0, n, BLOCK):
            unit = matrix.new_zeros(n, BLOCK)
            unit.diagonal(-start).fill_(1)
            columns = kernels.csr_product(outer, kernels.csr_product(inner, unit))
            matrix[start : start + BLOCK] = columns.T[: n - start]
        matrix.diagonal().add_(1)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if failed:  # a tiny item_l2 is lost in float32's rounding
            matrix.diagonal().add_(1e-5 * matrix.diagonal().max())
            factor = torch.linalg.cholesky(matrix)
        del matrix
        return torch.cholesky_inverse(factor).T.contiguous()

    def solve(self, rows: sp.csr_array) -> Tensor:
        return rows_times(rows, self.fitted)


class _PolynomialInverse:
    """The Chebyshev series of 1 / (1 + t) over the spectrum of QᵀQ, in memory linear in Q."""

    def __init__(
        self,
        kernels: Kernels,
        q: sp.csr_array,
        device: torch.device,
        fitted: Tensor | None,
        rough: bool,
    ) -> None:
        self.device, self.n_items, top = device, q.shape[1], _spectral_bound(q)
        root, tolerance = math.sqrt(1 + top), _ROUGH_TOLERANCE if rough else _TOLERANCE
        ratio = (root - 1) / (root + 1)
        degree = max(1, math.ceil(math.log(tolerance) / math.log(ratio)))
        self.terms = [ratio**power / root for power in range(degree + 1)]
        self.kernels, self.series = (
            kernels.rough() if rough else kernels,
            GramSeries(q, top, device),
        )
        self.top = top
        self.fitted = self.diagonal = self._estimate_diagonal(top) if fitted is None else fitted

    def _estimate_diagonal(self, top: float) -> Tensor:
        """Hutchinson's estimate, with fixed probes so that it needs no seed."""
        generator, diagonal = (
            np.random.default_rng(0),
            torch.zeros(self.n_items, device=self.device),
        )
        for _ in range(_PROBE_BLOCKS):
            signs = generator.integers(2, size=(self.n_items, BLOCK), dtype=np.int8)
            probes = torch.from_numpy(2 * signs - 1).float().to(self.device)
            diagonal += (probes * self.series(self.kernels, probes, self.terms)).mean(
                1
            ) / _PROBE_BLOCKS
        return diagonal.clamp_min_(1 / (1 + top))

    def solve(self, rows: sp.csr_array) -> Tensor:
        return self.series.of_rows(self.kernels, rows, self.terms)


def _spectral_bound(q: sp.csr_array) -> float:
    """At least the largest eigenvalue of QᵀQ: Collatz and Wielandt's bound, as Q ≥ 0."""
    x = np.ones(q.shape[1])
    for _ in range(12):
        product = q.T @ (q @ x)
        bound = max((product / x).max(), 1e-6)
        x = product / bound + 1e-12
    return float(bound)


class ItemItem:
    """Scores histories against the training `pairs`. It keeps the inverse for its last settings."""

    def __init__(self, pairs: sp.csr_array, solver: str) -> None:
        self.pairs = pairs.astype(bool).astype(np.float64)
        self.dense = solves_densely(solver, pairs.shape[0], pairs.shape[1], pairs.nnz)
        self.user_degrees, self.item_degrees = (self.pairs.sum(axis).clip(1) for axis in (1, 0))
        self.rough = False  # enough to compare settings by
        self._key: tuple[object, ...] = ()
        self._inverse: _DenseInverse | _PolynomialInverse | None = None

    def typical_l2(self, user_power: float) -> float:
        """A start for the search: seven times the mean of the Gram matrix's diagonal."""
        return float(7 * (self.user_degrees ** (1 - user_power)).sum() / len(self.item_degrees))

    def _root(self, settings: ItemSettings) -> Any:
        odds = settings.item_dropout / (1 - settings.item_dropout)
        return (settings.item_l2 + odds * self.item_degrees) ** -0.5

    def _solver(
        self, kernels: Kernels, device: torch.device, settings: ItemSettings, fitted: dict[str, Any]
    ) -> _DenseInverse | _PolynomialInverse:
        key = kernels.name, device, self.rough and not self.dense, *self._depends_on(settings)
        if key != self._key or self._inverse is None:
            self._inverse = None  # frees the old one first
            known = fitted["inverse"] if fitted.get("for") == self._depends_on(settings) else None
            kind = _DenseInverse if self.dense else partial(_PolynomialInverse, rough=self.rough)
            self._key, self._inverse = key, kind(kernels, self._q(settings), device, known)
        return self._inverse

    def _depends_on(self, settings: ItemSettings) -> list[float]:
        return [settings.item_l2, settings.user_power, settings.item_dropout, self.dense]

    def fit(self, kernels: Kernels, device: torch.device, settings: ItemSettings) -> dict[str, Any]:
        """The costly part, for `scores`: the whole inverse, or its diagonal."""
        solver = self._solver(kernels, device, settings, {})
        return {"for": self._depends_on(settings), "inverse": solver.fitted}

    def arrays(
        self, kernels: Kernels, device: torch.device, settings: ItemSettings, fitted: dict[str, Any]
    ) -> dict[str, Any]:
        """With which `serving.scorers.item_item` gives the same scores."""
        solver, scale = self._solver(kernels, device, settings, fitted), self._scale(settings)
        divisor = -solver.diagonal.numpy(force=True) * scale
        arrays = {"scale": scale.astype(np.float32), "divisor": divisor.astype(np.float32)}
        if isinstance(solver, _DenseInverse):
            return arrays | {"inverse": solver.fitted.numpy(force=True)}
        q = self._q(settings).astype(np.float32)
        outer = (-4 / solver.top * q.T).tocsr()
        return arrays | {"inner": q, "outer": outer, "terms": solver.terms}

    def _scale(self, settings: ItemSettings) -> Any:
        return self._root(settings) * self.item_degrees**settings.item_power

    def _q(self, settings: ItemSettings) -> sp.csr_array:
        by_user = self.user_degrees[:, None] ** (-settings.user_power / 2)
        return (self.pairs * by_user * self._root(settings)).tocsr()

    def scores(
        self,
        kernels: Kernels,
        device: torch.device,
        settings: ItemSettings,
        histories: sp.csr_array,
        fitted: dict[str, Any] | None = None,
    ) -> Tensor:
        solver = self._solver(kernels, device, settings, fitted or {})
        weights = weighted(histories, settings).data
        scale = self._scale(settings)
        given = sp.csr_array(
            (weights * scale[histories.indices], histories.indices, histories.indptr),
            histories.shape,
        )
        scores = solver.solve(given)
        scores /= -solver.diagonal * torch.tensor(scale).to(scores)
        scores[entries(histories)] += torch.tensor(weights).to(scores)
        return scores


def weighted(histories: sp.csr_array, settings: ItemSettings) -> sp.csr_array:
    """Each item's weight in its history."""
    weights = recency(histories.data, settings.half_life)
    return sp.csr_array((weights, histories.indices, histories.indptr), histories.shape)
