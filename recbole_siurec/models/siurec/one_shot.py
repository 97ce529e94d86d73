"""One-shot weighting: loss weights solved from the gradients of a short window of training."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import nnls
from torch import Tensor

from recbole_siurec.errors import TrainingError


class GradientWindow:
    """Collects each step's gradient g_B of BPR and g_l of each uniformity term, and solves on them.

    At each step, w is the point of the simplex that minimises ‖Σ_l w_l g_l‖. With means taken over
    the steps:

        ω   = mean(w) / max(mean(w))
        α_U = (mean|g_B| / the range of BPR) / (mean|Σ_l g_l| / the range of the uniformity)
    """

    def __init__(self) -> None:
        self._layer_weights: list[NDArray[np.float64]] = []
        self._bpr_size = 0.0
        self._uniformity_size = 0.0

    def add(self, bpr_gradient: Tensor, uniformity_gradients: list[Tensor]) -> None:
        """Record one step.

        Args:
            bpr_gradient: g_B, at some rows of the table.
            uniformity_gradients: Each g_l, at the same rows.

        Raises:
            TrainingError: If a gradient is not finite.
        """
        by_layer = torch.stack(uniformity_gradients).flatten(1).double()
        self._require_finite("bpr", bpr_gradient)
        self._require_finite("uniformity", by_layer)
        self._layer_weights.append(min_norm_weights((by_layer @ by_layer.T).cpu().numpy()))
        self._bpr_size += bpr_gradient.abs().mean().item()
        self._uniformity_size += by_layer.sum(0).abs().mean().item()

    def _require_finite(self, term: str, gradient: Tensor) -> None:
        if not gradient.isfinite().all():
            raise TrainingError(
                f"The gradient of the loss term '{term}' is not finite at step "
                f"{len(self._layer_weights) + 1} of the weighting window."
            )

    def omega(self) -> list[float]:
        """Return ω, a weight for each uniformity term, of which the largest is 1."""
        mean = np.mean(self._layer_weights, axis=0)
        return (mean / mean.max()).tolist()

    def alpha(self, bpr_range: float, uniformity_range: float) -> float:
        """Return α_U, or 0 if the uniformity had no gradient.

        Args:
            bpr_range: How far BPR can fall during a training.
            uniformity_range: How far the uniformity can.
        """
        if self._uniformity_size == 0:
            return 0.0
        return (self._bpr_size / bpr_range) / (self._uniformity_size / uniformity_range)


def min_norm_weights(gram: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the exact point w of the simplex that minimises wᵀ `gram` w."""
    size = len(gram)
    if not gram.any():
        return np.full(size, 1 / size)
    values, vectors = np.linalg.eigh(gram / gram.max())
    root = np.sqrt(values.clip(0))[:, None] * vectors.T
    # The non-negative minimiser of ‖root v‖² + (Σv − 1)² is a multiple of the wanted point.
    matrix = np.vstack([root, np.ones(size)])
    target = np.append(np.zeros(size), 1)
    solution, _ = nnls(matrix, target)
    return solution / solution.sum()
