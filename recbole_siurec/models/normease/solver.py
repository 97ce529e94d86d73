"""The linear algebra of normalised EASE, in the notation of `NormEASE`.

With Λ the diagonal penalty and Q = D_U^(−b/2) R Λ^(−½), the inverse that the model needs is
P = Λ^(−½) (I + QᵀQ)⁻¹ Λ^(−½). The middle factor is either held whole or applied as a polynomial.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.arrays.matrices import recency
from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.nn.histories import entry_indices, multiply_sparse_rows
from recbole_siurec.nn.spectrum import BLOCK_WIDTH, GramSeries

_MAX_DENSE_ITEMS = 16_384
_DENSE_FLOPS_PER_PAIR_AND_USER = 200  # what the polynomial costs, at a dense product's speed
_TYPICAL_L2_FACTOR = 7  # times the mean of the Gram matrix's diagonal
_CHOLESKY_JITTER = 1e-5
_TOLERANCE = 2e-3
_ROUGH_TOLERANCE = 3e-2
_PROBE_BLOCKS = 8
_BOUND_ROUNDS = 12


@dataclass(frozen=True)
class ItemSettings:
    """The numbers that decide NormEASE's scores. Checkpoints hold them in this order.

    Attributes:
        item_l2: λ, the penalty that all items share.
        user_power: b, the power of the users' degrees.
        item_dropout: p, which adds a penalty in proportion to an item's degree.
        item_power: a, the power of the items' degrees.
        half_life: The age, in interactions, at which an item's weight in a history has about
            halved. 0 weights all alike.
    """

    item_l2: float
    user_power: float
    item_dropout: float
    item_power: float
    half_life: float

    def to_stored(self) -> dict[str, float]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "item_l2": self.item_l2,
            "user_power": self.user_power,
            "item_dropout": self.item_dropout,
            "item_power": self.item_power,
            "half_life": self.half_life,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, float]) -> "ItemSettings":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            item_l2=stored["item_l2"],
            user_power=stored["user_power"],
            item_dropout=stored["item_dropout"],
            item_power=stored["item_power"],
            half_life=stored["half_life"],
        )


class _DenseInverse:
    """(I + QᵀQ)⁻¹ as a dense matrix.

    Attributes:
        fitted: The matrix. It is computed unless a stored one is passed.
        diagonal: Its diagonal.
    """

    def __init__(
        self, kernels: Kernels, q: sp.csr_array, device: torch.device, fitted: Tensor | None
    ) -> None:
        self.fitted = self._invert(kernels, q, device) if fitted is None else fitted
        self.diagonal = self.fitted.diagonal()

    @staticmethod
    def _invert(kernels: Kernels, q: sp.csr_array, device: torch.device) -> Tensor:
        n_items = q.shape[1]
        inner = Csr(q).to(device)
        outer = Csr(q.T.tocsr()).to(device)
        matrix = torch.empty(n_items, n_items, device=device)
        for start in range(0, n_items, BLOCK_WIDTH):
            unit_columns = matrix.new_zeros(n_items, BLOCK_WIDTH)
            unit_columns.diagonal(-start).fill_(1)
            columns = kernels.csr_product(outer, kernels.csr_product(inner, unit_columns))
            matrix[start : start + BLOCK_WIDTH] = columns.T[: n_items - start]
        matrix.diagonal().add_(1)
        factor, has_failed = torch.linalg.cholesky_ex(matrix)
        if has_failed:  # a tiny item_l2 is lost in float32's rounding
            matrix.diagonal().add_(_CHOLESKY_JITTER * matrix.diagonal().max())
            factor = torch.linalg.cholesky(matrix)
        del matrix  # to make room for the inverse
        return torch.cholesky_inverse(factor).T.contiguous()

    def multiply(self, rows: sp.csr_array) -> Tensor:
        """Return `rows` times the inverse, as a dense tensor."""
        return multiply_sparse_rows(rows, self.fitted)


class _PolynomialInverse:
    """(I + QᵀQ)⁻¹ as the Chebyshev series of 1 / (1 + t), in memory linear in Q.

    Attributes:
        bound: No eigenvalue of QᵀQ is larger than this.
        terms: The series, as `GramSeries` takes it.
        diagonal: An estimate of the inverse's diagonal.
        fitted: That diagonal too, which is the costly part. It is computed unless a stored one is
            passed.
    """

    def __init__(
        self,
        kernels: Kernels,
        q: sp.csr_array,
        device: torch.device,
        fitted: Tensor | None,
        is_rough: bool,
    ) -> None:
        self.bound = _spectral_bound(q)
        root = math.sqrt(1 + self.bound)
        ratio = (root - 1) / (root + 1)  # of each term to the one before
        tolerance = _ROUGH_TOLERANCE if is_rough else _TOLERANCE
        degree = max(1, math.ceil(math.log(tolerance) / math.log(ratio)))
        self.terms = [ratio**power / root for power in range(degree + 1)]
        self._kernels = kernels.with_low_precision() if is_rough else kernels
        self._series = GramSeries(q, self.bound, device)
        self.fitted = self._estimate_diagonal(q.shape[1], device) if fitted is None else fitted
        self.diagonal = self.fitted

    def _estimate_diagonal(self, n_items: int, device: torch.device) -> Tensor:
        """Return Hutchinson's estimate. Its random signs are fixed, so it needs no seed."""
        generator = np.random.default_rng(0)
        diagonal = torch.zeros(n_items, device=device)
        for _ in range(_PROBE_BLOCKS):
            bits = generator.integers(2, size=(n_items, BLOCK_WIDTH), dtype=np.int8)
            signs = torch.from_numpy(2 * bits - 1).float().to(device)
            products = signs * self._series(self._kernels, signs, self.terms)
            diagonal += products.mean(1) / _PROBE_BLOCKS
        return diagonal.clamp_min_(1 / (1 + self.bound))

    def multiply(self, rows: sp.csr_array) -> Tensor:
        """Return `rows` times the inverse, as a dense tensor."""
        return self._series.apply_to_rows(self._kernels, rows, self.terms)


def _spectral_bound(q: sp.csr_array) -> float:
    """Bound the largest eigenvalue of QᵀQ from above, after Collatz and Wielandt, as Q ≥ 0."""
    x = np.ones(q.shape[1])
    for _ in range(_BOUND_ROUNDS):
        product = q.T @ (q @ x)
        bound = max((product / x).max(), 1e-6)
        x = product / bound + 1e-12
    return float(bound)


class EaseSolver:
    """Scores histories by normalised EASE on some training pairs, under any settings.

    It keeps the inverse for the last settings, so a change that does not affect P costs nothing.

    Attributes:
        pairs: R, shaped (users, items).
        is_dense: Whether the inverse is held whole.
        is_rough: Whether the polynomial may be cut short, which is enough to compare settings.
    """

    def __init__(self, pairs: sp.csr_array, solver: str) -> None:
        """Count the degrees, and choose how to solve.

        Args:
            pairs: The training pairs. Only which entries are set matters.
            solver: `dense`, `iterative` or `auto`.
        """
        self.pairs = pairs.astype(bool).astype(np.float64)
        self.is_dense = solves_densely(solver, pairs.shape[0], pairs.shape[1], pairs.nnz)
        self.is_rough = False
        self._user_degrees = self.pairs.sum(1).clip(1)
        self._item_degrees = self.pairs.sum(0).clip(1)
        self._inverse: _DenseInverse | _PolynomialInverse | None = None
        self._inverse_key: tuple[object, ...] = ()

    def typical_l2(self, user_power: float) -> float:
        """Return a λ to start a search from, on the scale of the Gram matrix for `user_power`."""
        trace = (self._user_degrees ** (1 - user_power)).sum()
        return float(_TYPICAL_L2_FACTOR * trace / len(self._item_degrees))

    def fit(self, kernels: Kernels, device: torch.device, settings: ItemSettings) -> dict[str, Any]:
        """Compute the costly part of the scores, to be stored.

        Args:
            kernels: The kernels to compute with.
            device: Where to compute.
            settings: The model's settings.

        Returns:
            Under `inverse` the whole inverse or its diagonal, and under `for` what it depends on.
        """
        inverse = self._get_inverse(kernels, device, settings, {})
        return {"for": self._inputs_of_inverse(settings), "inverse": inverse.fitted}

    def scores(
        self,
        kernels: Kernels,
        device: torch.device,
        settings: ItemSettings,
        histories: sp.csr_array,
        fitted: Mapping[str, Any] | None = None,
    ) -> Tensor:
        """Score every item for each history.

        Args:
            kernels: The kernels to compute with.
            device: Where to compute.
            settings: The model's settings.
            histories: A row for each history, with the items' ages as entries.
            fitted: A result of `fit`. It saves work if it is for these settings.

        Returns:
            r W for each history r, shaped (histories, items).
        """
        inverse = self._get_inverse(kernels, device, settings, fitted or {})
        weights = recency(histories.data, settings.half_life)
        scale = self._item_scale(settings)
        scaled_weights = weights * scale[histories.indices]
        rows = sp.csr_array((scaled_weights, histories.indices, histories.indptr), histories.shape)
        scores = inverse.multiply(rows)
        scores /= -inverse.diagonal * torch.tensor(scale).to(scores)
        scores[entry_indices(histories)] += torch.tensor(weights).to(scores)  # the I in W
        return scores

    def scoring_arrays(
        self,
        kernels: Kernels,
        device: torch.device,
        settings: ItemSettings,
        fitted: Mapping[str, Any],
    ) -> dict[str, Any]:
        """Return the arrays with which the NumPy scorer beside this module gives the same scores.

        Args:
            kernels: The kernels to compute with.
            device: Where to compute.
            settings: The model's settings.
            fitted: A result of `fit`.
        """
        inverse = self._get_inverse(kernels, device, settings, fitted)
        scale = self._item_scale(settings)
        divisor = -inverse.diagonal.numpy(force=True) * scale
        arrays = {"scale": scale.astype(np.float32), "divisor": divisor.astype(np.float32)}
        if isinstance(inverse, _DenseInverse):
            return arrays | {"inverse": inverse.fitted.numpy(force=True)}
        q = self._q(settings).astype(np.float32)
        outer = (-4 / inverse.bound * q.T).tocsr()
        return arrays | {"inner": q, "outer": outer, "terms": inverse.terms}

    def _get_inverse(
        self,
        kernels: Kernels,
        device: torch.device,
        settings: ItemSettings,
        fitted: Mapping[str, Any],
    ) -> _DenseInverse | _PolynomialInverse:
        """Return (I + QᵀQ)⁻¹: the last one if it still holds, else from `fitted`, else computed."""
        inputs = self._inputs_of_inverse(settings)
        key = (kernels.name, device, self.is_rough and not self.is_dense, *inputs)
        if self._inverse is not None and key == self._inverse_key:
            return self._inverse
        self._inverse = None  # frees the old one first
        stored = fitted["inverse"] if fitted.get("for") == inputs else None
        q = self._q(settings)
        if self.is_dense:
            self._inverse = _DenseInverse(kernels, q, device, stored)
        else:
            self._inverse = _PolynomialInverse(kernels, q, device, stored, self.is_rough)
        self._inverse_key = key
        return self._inverse

    def _inputs_of_inverse(self, settings: ItemSettings) -> list[float]:
        return [settings.item_l2, settings.user_power, settings.item_dropout, self.is_dense]

    def _inverse_root_of_penalty(self, settings: ItemSettings) -> NDArray[np.float64]:
        """Return the diagonal of Λ^(−½)."""
        odds = settings.item_dropout / (1 - settings.item_dropout)
        return (settings.item_l2 + odds * self._item_degrees) ** -0.5

    def _item_scale(self, settings: ItemSettings) -> NDArray[np.float64]:
        """Return the diagonal of Λ^(−½) D_I^a, which scales a history before the inverse."""
        return self._inverse_root_of_penalty(settings) * self._item_degrees**settings.item_power

    def _q(self, settings: ItemSettings) -> sp.csr_array:
        user_scale = self._user_degrees[:, None] ** (-settings.user_power / 2)
        return (self.pairs * user_scale * self._inverse_root_of_penalty(settings)).tocsr()


def solves_densely(solver: str, n_users: int, n_items: int, n_pairs: int) -> bool:
    """Return whether the inverse is held whole, and not applied as a polynomial.

    Args:
        solver: `dense`, `iterative`, or `auto`, which takes the faster way that fits in memory.
        n_users: The number of users, each of whom the polynomial would be applied for.
        n_items: The number of items.
        n_pairs: The number of training pairs.
    """
    if solver != "auto":
        return solver == "dense"
    is_faster = n_items**3 <= _DENSE_FLOPS_PER_PAIR_AND_USER * n_users * n_pairs
    return is_faster and n_items <= _MAX_DENSE_ITEMS


def weight_by_recency(histories: sp.csr_array, half_life: float) -> sp.csr_array:
    """Return `histories` with each item's weight under `half_life` in place of its age."""
    weights = recency(histories.data, half_life)
    return sp.csr_array((weights, histories.indices, histories.indptr), histories.shape)
