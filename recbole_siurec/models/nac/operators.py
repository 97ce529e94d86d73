"""NAC's candidates: ways to propagate on a user-item graph that have no parameters."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph, Rows

_POWER_ROUNDS = 30


class Operators(nn.Module):
    """Applies operators to a table H of all nodes. A is the adjacency and D holds its degrees.

        self     H                   gcn     `sym` on the graph with self-loops
        sym      Â H                 two     Â² H
        mean     D⁻¹ A H             high    H − Â H
        spread   A D⁻¹ H             fine    SIURec's layer
        sum      A H / ‖A‖₂

    Each linear one is built from Â between two diagonal scalings, and so runs on the same kernel.

    Attributes:
        graph: Â.
        spectral_norm: ‖A‖₂.
        degree_roots: D^½, shaped (nodes, 1).
        loop_weights: (D + I)⁻¹, shaped (nodes, 1).
    """

    degree_roots: Tensor
    loop_weights: Tensor

    def __init__(self, graph: Graph, pairs: sp.csr_array) -> None:
        """Compute the scalings of a `graph`, which was built from `pairs`."""
        super().__init__()
        self.graph = graph
        self.spectral_norm = _largest_singular_value(pairs)
        degrees = graph.indptr.diff()[:, None].float()
        self.register_buffer("degree_roots", degrees.clamp_min(1).sqrt(), persistent=False)
        self.register_buffer("loop_weights", 1 / (degrees + 1), persistent=False)

    def forward(self, kernels: Kernels, names: Sequence[str], h: Tensor) -> list[Tensor]:
        """Return the output of each named operator. They share what products they can.

        Args:
            kernels: The kernels to compute with.
            names: The operators.
            h: H, shaped (nodes, width), as is each output.
        """
        roots = self.degree_roots
        propagate = partial(kernels.product, self.graph)

        @cache
        def sym() -> Tensor:
            return propagate(h)

        @cache
        def scaled_sums() -> Tensor:
            """Return D^-½ A H."""
            return propagate(h * roots)

        def gcn() -> Tensor:
            scale = roots * self.loop_weights.sqrt()
            return torch.addcmul(scale * propagate(scale * h), self.loop_weights, h)

        def fine() -> Tensor:
            output, _, _ = kernels.sub_interest_layer(self.graph, h, Rows.everything(h), False)
            return output

        operators: dict[str, Callable[[], Tensor]] = {
            "self": lambda: h,
            "sym": sym,
            "mean": lambda: scaled_sums() / roots,
            "spread": lambda: propagate(h / roots) * roots,
            "sum": lambda: scaled_sums() * (roots / self.spectral_norm),
            "gcn": gcn,
            "two": lambda: propagate(sym()),
            "high": lambda: h - sym(),
            "fine": fine,
        }
        return [operators[name]() for name in names]


def _largest_singular_value(pairs: sp.csr_array) -> float:
    """Estimate it by power iteration."""
    x = np.ones(pairs.shape[1])
    for _ in range(_POWER_ROUNDS):
        x = pairs.T @ (pairs @ x)
        squared_value = float(np.linalg.norm(x))
        x /= squared_value
    return squared_value**0.5
