"""Triton's kernels, used only after they have matched the reference on this very device."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels.gpu.backend import TritonKernels
from recbole_siurec.kernels.gpu.segments import LONGEST
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.reference import Kernels

logger = logging.getLogger(__name__)
_USERS, _ITEMS = 2 * LONGEST + 9, 30


def _operations(device: torch.device) -> dict[str, Callable[[Kernels, Tensor], Tensor]]:
    """On a graph with isolated nodes, and one item so popular that its row is split."""
    drawn = np.random.default_rng(0).integers(1, [_USERS, _ITEMS], (300, 2))
    pairs = np.vstack([drawn, np.column_stack([np.arange(1, _USERS), np.ones(_USERS - 1, int)])])
    graph = Graph(pair_matrix(pairs[:, 0], pairs[:, 1], (_USERS, _ITEMS))).to(device)
    keep = torch.arange(_USERS + _ITEMS, device=device) % 5 > 0
    return {
        "propagation": lambda kernels, x: kernels.product(graph, x),
        "SIURec's layer": lambda kernels, x: kernels.similarity_mean(graph, x.flip(0), x),
        "uniformity": lambda kernels, x: 100 * kernels.uniformity(x, keep),
        "InfoNCE": lambda kernels, x: 100 * kernels.log_partition(x / 4, x.sin(), True, keep),
    }


def _value_and_gradient(operation: Callable[..., Tensor], kernels: Kernels, x: Tensor) -> Tensor:
    x = x.clone().requires_grad_()
    value = operation(kernels, x)
    (gradient,) = torch.autograd.grad(value, x, x.detach().cos() if value.dim() else None)
    return torch.cat([value.detach().flatten(), gradient.flatten()]).double()


def first_fault(device: torch.device, width: int) -> str | None:
    """What goes wrong with the kernels at this width, if anything does."""
    generator = torch.Generator().manual_seed(0)  # training's random numbers stay as they are
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.randn(_USERS + _ITEMS, width, generator=generator).to(device)
        for name, operation in _operations(device).items():
            try:
                found = _value_and_gradient(operation, TritonKernels(), x)
            except Exception as error:  # a compiler, a driver or a launch can fail in any way
                return f"{name} failed with {type(error).__name__}: {str(error)[-300:]}"
            expected = _value_and_gradient(operation, Kernels(), x.double())
            if not torch.allclose(found, expected, rtol=1e-3, atol=1e-3):
                return f"{name} differs from the reference by {(found - expected).abs().max():.2g}"
    return None


class CheckedKernels(TritonKernels):
    """Each width compiles to its own code, and so has its own check. Nothing else does."""

    def __init__(self) -> None:
        self._passed: set[int] = set()

    def handles(self, x: Tensor) -> bool:
        if self.name != "triton" or not super().handles(x):
            return False
        if x.shape[1] not in self._passed:
            if fault := first_fault(x.device, x.shape[1]):
                logger.warning("Triton's kernel for %s. Using the portable torch path.", fault)
                self.name = "torch"
                return False
            self._passed.add(x.shape[1])
        return True
