"""The algebra of a low-rank determinantal point process (DPP). Nothing here is items × items.

Sets are a tensor with a row of item ids for each, filled up with the padding id 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

_TRAINING_JITTER = 1e-5
_CONDITIONING_JITTER = 1e-9
_PRODUCTS_PER_BLOCK = 1 << 21
_SMALLEST_GROUP_WIDTH = 3


@dataclass(frozen=True)
class Kernel:
    """The kernel L = V Vᵀ + U Wᵀ − W Uᵀ, under which a set A has P(A) = det L_A / det(I + L).

    With F = [V, U, W] this is L = F C Fᵀ, where C only swaps and negates columns.

    Attributes:
        factors: F, with a row for each item. The padding's row is zero.
        skew_rank: The number of columns of U, and that of W. With 0, L is symmetric.
    """

    factors: Tensor
    skew_rank: int = 0

    def log_probabilities(self, sets: Tensor, jitter: float = _TRAINING_JITTER) -> Tensor:
        """Return log P(A) for each set A.

        Args:
            sets: The sets, shaped (sets, items).
            jitter: The share of L's mean diagonal that is added to a minor's diagonal, so that a
                singular minor has a finite logarithm.
        """
        log_minors = self._gram.new_zeros(len(sets))  # which is right for an empty set
        for rows, group in _group_by_size(sets):
            _, minors = self._minors(group, jitter)
            log_minors[rows] = torch.linalg.slogdet(minors).logabsdet
        return log_minors - self._log_normaliser

    @torch.no_grad()
    def gains(self, sets: Tensor) -> Tensor:
        """Return det L_{A + j} / det L_A for each of the `sets` A and each item j.

        That is L_jj − L_jA L_A⁻¹ L_Aj, and it is shaped (sets, n_items).
        """
        gains = self._diagonal.repeat(len(sets), 1)
        for rows, group in _group_by_size(sets):
            left, right = self._conditioning_factors(group)
            block_size = max(1, _PRODUCTS_PER_BLOCK // (group.shape[1] * len(self.factors)))
            for start in range(0, len(rows), block_size):
                block = slice(start, start + block_size)
                left_products = left[block].to(gains) @ self.factors.T
                right_products = left_products
                if right is not left:
                    right_products = right[block].to(gains) @ self.factors.T
                gains[rows[block]] -= left_products.mul_(right_products).sum(1)
        return gains.clamp_min_(0)

    def _conditioning_factors(self, sets: Tensor) -> tuple[Tensor, Tensor]:
        """Return X and Y for each set A, such that L_jA L_A⁻¹ L_Aj = (X f_j) · (Y f_j)."""
        set_factors, minors = self._minors(sets, _CONDITIONING_JITTER)
        if not self.skew_rank:  # orthonormal rows keep float32's products accurate
            root, _ = torch.linalg.cholesky_ex(minors)
            orthonormal = torch.linalg.solve_triangular(root, set_factors, upper=False)
            return orthonormal, orthonormal
        right, _ = torch.linalg.solve_ex(minors, self._times_core(set_factors))
        # F_A Cᵀ, since C + Cᵀ is twice the identity on V's columns and zero elsewhere.
        is_v_column = torch.arange(self.factors.shape[1], device=sets.device) < self._rank
        left = 2 * set_factors * is_v_column - self._times_core(set_factors)
        return left, right

    def _minors(self, sets: Tensor, jitter: float) -> tuple[Tensor, Tensor]:
        """Return each set's rows F_A, and its L_A with an identity block for the padding."""
        set_factors = nn.functional.embedding(sets, self.factors).double()
        diagonal = torch.where(sets > 0, jitter * self._mean_diagonal, 1.0)
        minors = self._times_core(set_factors) @ set_factors.mT + torch.diag_embed(diagonal)
        return set_factors, minors

    def _times_core(self, x: Tensor) -> Tensor:
        """Return x C."""
        if not self.skew_rank:
            return x
        v, u, w = x.split([self._rank, self.skew_rank, self.skew_rank], dim=-1)
        return torch.cat([v, -w, u], dim=-1)

    @property
    def _rank(self) -> int:
        """The number of columns of V."""
        return self.factors.shape[1] - 2 * self.skew_rank

    @cached_property
    def _diagonal(self) -> Tensor:
        return self.factors[:, : self._rank].square().sum(1)

    @cached_property
    def _mean_diagonal(self) -> Tensor:
        """Jitter is relative to this, as L shrinks when the catalogue grows."""
        return self._diagonal.detach().mean().double().clamp_min(1e-12)

    @cached_property
    def _gram(self) -> Tensor:
        return (self.factors.T @ self.factors).double()

    @cached_property
    def _log_normaliser(self) -> Tensor:
        """The value of log det(I + L), from the small matrix I + FᵀF C of the same determinant."""
        identity = torch.eye(len(self._gram), device=self._gram.device)
        return torch.linalg.slogdet(identity + self._times_core(self._gram)).logabsdet


def _group_by_size(sets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the indices of sets of about equal size, and those sets without most of the padding."""
    if sets.device.type != "cpu":  # a GPU would stall to report the sizes
        yield torch.arange(len(sets), device=sets.device), sets
        return
    sets = sets.sort(dim=1, descending=True).values
    sizes = (sets > 0).sum(1)
    last_width = 0
    while last_width < sets.shape[1]:
        width = max(_SMALLEST_GROUP_WIDTH, 2 * last_width)
        rows = ((sizes > last_width) & (sizes <= width)).nonzero()[:, 0]
        if len(rows):
            yield rows, sets[rows, :width]
        last_width = width
