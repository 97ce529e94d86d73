"""The algebra of a low-rank determinantal point process. Nothing here is items x items.

A set is a row of item ids, filled up with the padding id 0, whose factor is zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

TRAINING_JITTER = 1e-5
_CONDITIONING_JITTER = 1e-9
_PRODUCTS_PER_BLOCK = 1 << 21


def _by_size(sets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Rows of about equal size, and their sets without most of the padding."""
    if sets.device.type != "cpu":  # a GPU would stall to report the sizes
        yield torch.arange(len(sets), device=sets.device), sets
        return
    sets = sets.sort(dim=1, descending=True).values
    sizes, low = (sets > 0).sum(1), 0
    while low < sets.shape[1]:
        high = max(3, 2 * low)
        rows = ((sizes > low) & (sizes <= high)).nonzero()[:, 0]
        if len(rows):
            yield rows, sets[rows, :high]
        low = high


@dataclass(frozen=True)
class Kernel:
    """L = V Vᵀ + U Wᵀ - W Uᵀ, where `factors` is [V, U, W] and U and W have `skew_rank` columns."""

    factors: Tensor
    skew_rank: int = 0

    def _turned(self, x: Tensor) -> Tensor:
        """x C, where L = factors C factorsᵀ."""
        if not self.skew_rank:
            return x
        v, u, w = x.split([x.shape[-1] - 2 * self.skew_rank, *[self.skew_rank] * 2], dim=-1)
        return torch.cat([v, -w, u], dim=-1)

    def _minors(self, sets: Tensor, jitter: float) -> tuple[Tensor, Tensor]:
        """The sets' factors, and their L_A with an identity block for the padding."""
        own = torch.nn.functional.embedding(sets, self.factors).double()
        diagonal = torch.where(sets > 0, jitter * self._typical_diagonal, 1.0)
        return own, self._turned(own) @ own.mT + torch.diag_embed(diagonal)

    @cached_property
    def _diagonal(self) -> Tensor:
        return self.factors[:, : self.factors.shape[1] - 2 * self.skew_rank].square().sum(1)

    @cached_property
    def _typical_diagonal(self) -> Tensor:
        """Jitter is relative to this, as L shrinks when the catalogue grows."""
        return self._diagonal.detach().mean().double().clamp_min(1e-12)

    @cached_property
    def _gram(self) -> Tensor:
        return (self.factors.T @ self.factors).double()

    @cached_property
    def log_normaliser(self) -> Tensor:
        """log det(I + L), from the small dual matrix."""
        identity = torch.eye(len(self._gram), device=self._gram.device)
        return torch.linalg.slogdet(identity + self._turned(self._gram))[1]

    def log_minors(self, sets: Tensor, jitter: float = TRAINING_JITTER) -> Tensor:
        """log det L_A; 0 for an empty set."""
        values = self._gram.new_zeros(len(sets))
        for rows, group in _by_size(sets):
            values[rows] = torch.linalg.slogdet(self._minors(group, jitter)[1])[1]
        return values

    def log_probabilities(self, sets: Tensor, jitter: float = TRAINING_JITTER) -> Tensor:
        return self.log_minors(sets, jitter) - self.log_normaliser

    @torch.no_grad()
    def gains(self, sets: Tensor) -> Tensor:
        """s(j | A) = det L_{A+j} / det L_A, for each set A and each item j."""
        gains = self._diagonal.repeat(len(sets), 1)
        for rows, group in _by_size(sets):
            own, minors = self._minors(group, _CONDITIONING_JITTER)
            if self.skew_rank:
                right = torch.linalg.solve_ex(minors, self._turned(own))[0]
                left = 2 * own * self._is_symmetric_column - self._turned(own)
            else:  # orthonormal rows keep float32's products accurate
                root = torch.linalg.cholesky_ex(minors)[0]
                left = right = torch.linalg.solve_triangular(root, own, upper=False)
            step = max(1, _PRODUCTS_PER_BLOCK // (group.shape[1] * len(self.factors)))
            for at in range(0, len(rows), step):
                first = left[at : at + step].to(gains) @ self.factors.T
                second = (
                    first if right is left else right[at : at + step].to(gains) @ self.factors.T
                )
                gains[rows[at : at + step]] -= first.mul_(second).sum(1)
        return gains.clamp_min_(0)

    @property
    def _is_symmetric_column(self) -> Tensor:
        width = self.factors.shape[1]
        return torch.arange(width, device=self.factors.device) < width - 2 * self.skew_rank
