"""Triton's kernels, used only after they have matched the reference on this very device."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels.gpu.backend import TritonKernels
from recbole_siurec.kernels.gpu.segments import MAX_SEGMENT_EDGES
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.reference import Kernels

logger = logging.getLogger(__name__)

Operation = Callable[[Kernels, Tensor], Tensor]

_N_USERS = 2 * MAX_SEGMENT_EDGES + 9  # An item that all of them have takes three segments.
_N_ITEMS = 30
_N_NODES = _N_USERS + _N_ITEMS
_N_RANDOM_PAIRS = 300
_LOSS_SCALE = 100  # It lifts a loss's small gradients above the tolerance.
_TOLERANCE = 1e-3
_QUOTED_CHARACTERS = 300  # A compiler's message is long, and has its cause at the end.


def _trial_graph() -> Graph:
    """Return a graph with isolated nodes, and with one item so popular that its row is split."""
    random_pairs = np.random.default_rng(0).integers(1, [_N_USERS, _N_ITEMS], (_N_RANDOM_PAIRS, 2))
    popular_pairs = [(user, 1) for user in range(1, _N_USERS)]
    users, items = np.vstack([random_pairs, popular_pairs]).T
    return Graph(pair_matrix(users, items, (_N_USERS, _N_ITEMS)))


def _trial_operations(device: torch.device) -> dict[str, Operation]:
    """Return operations that together launch every kernel, by the name that a warning uses."""
    graph = _trial_graph().to(device)
    keep = torch.arange(_N_NODES, device=device) % 5 > 0

    def info_nce(kernels: Kernels, x: Tensor) -> Tensor:
        return _LOSS_SCALE * kernels.log_partition(x / 4, x.sin(), skip_diagonal=True, keep=keep)

    return {
        "propagation": lambda kernels, x: kernels.product(graph, x),
        "SIURec's layer": lambda kernels, x: kernels.similarity_mean(graph, x.flip(0), x),
        "uniformity": lambda kernels, x: _LOSS_SCALE * kernels.uniformity(x, keep),
        "InfoNCE": info_nce,
    }


def _value_and_gradient(operation: Operation, kernels: Kernels, x: Tensor) -> Tensor:
    """Return the operation's value and its gradient, joined in one flat tensor."""
    x = x.clone().requires_grad_()
    value = operation(kernels, x)
    grad_value = x.detach().cos() if value.dim() else None
    (gradient,) = torch.autograd.grad(value, x, grad_value)
    return torch.cat([value.detach().flatten(), gradient.flatten()]).double()


def find_fault(device: torch.device, width: int) -> str | None:
    """Return what goes wrong with the kernels on this `device` at this `width`, or `None`."""
    generator = torch.Generator().manual_seed(0)  # Training's random numbers stay as they are.
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.randn(_N_NODES, width, generator=generator).to(device)
        for name, operation in _trial_operations(device).items():
            try:
                actual = _value_and_gradient(operation, TritonKernels(), x)
            except Exception as error:  # A compiler, a driver or a launch can fail in any way.
                reason = str(error)[-_QUOTED_CHARACTERS:]
                return f"{name} failed with {type(error).__name__}: {reason}"
            expected = _value_and_gradient(operation, Kernels(), x.double())
            if not torch.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
                return f"{name} differs from the reference by {(actual - expected).abs().max():.2g}"
    return None


class CheckedKernels(TritonKernels):
    """Triton's kernels, checked at the first use of each width.

    Only another width compiles to other code, so nothing else needs a check. After a fault, all
    operations take the portable path for good, and `name` becomes "torch".
    """

    def __init__(self) -> None:
        self._checked_widths: set[int] = set()

    @override
    def handles(self, x: Tensor) -> bool:
        if self.name != "triton" or not super().handles(x):
            return False
        width = x.shape[1]
        if width not in self._checked_widths:
            if fault := find_fault(x.device, width):
                logger.warning("Triton's kernel for %s. Using the portable torch path.", fault)
                self.name = "torch"
                return False
            self._checked_widths.add(width)
        return True
