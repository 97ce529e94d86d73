"""One-shot weighting: loss weights solved from the gradients of a short window of training."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import nnls
from torch import Tensor

from recbole_siurec.errors import TrainingError


def min_norm_weights(gram: NDArray[np.float64]) -> NDArray[np.float64]:
    """The w on the simplex that minimises wᵀ gram w, exactly."""
    size = len(gram)
    if not gram.any():
        return np.full(size, 1 / size)
    values, vectors = np.linalg.eigh(gram / gram.max())
    root = np.sqrt(values.clip(0))[:, None] * vectors.T
    # The non-negative minimiser of |root v|² + (Σv - 1)² is a multiple of the wanted point.
    solution, _ = nnls(np.vstack([root, np.ones(size)]), np.eye(size + 1)[-1])
    return solution / solution.sum()


class GradientWindow:
    """Collects each step's gradients of BPR and of the uniformity terms."""

    def __init__(self) -> None:
        self._layer_weights: list[NDArray[np.float64]] = []
        self._bpr_size = 0.0
        self._uniformity_size = 0.0

    def add(self, bpr: Tensor, uniformities: list[Tensor]) -> None:
        stacked = torch.stack(uniformities).flatten(1).double()
        for name, gradient in (("bpr", bpr), ("uniformity", stacked)):
            if not gradient.isfinite().all():
                raise TrainingError(
                    f"The gradient of the loss term '{name}' is not finite at step "
                    f"{len(self._layer_weights) + 1} of the weighting window."
                )
        self._layer_weights.append(min_norm_weights((stacked @ stacked.T).cpu().numpy()))
        self._bpr_size += bpr.abs().mean().item()
        self._uniformity_size += stacked.sum(0).abs().mean().item()

    def omega(self) -> list[float]:
        mean = np.mean(self._layer_weights, axis=0)
        return (mean / mean.max()).tolist()

    def alpha(self, bpr_range: float, uniformity_range: float) -> float:
        if self._uniformity_size == 0:
            return 0.0
        return (self._bpr_size / bpr_range) / (self._uniformity_size / uniformity_range)
