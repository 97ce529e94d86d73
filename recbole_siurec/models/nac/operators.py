"""Ways to propagate on a user-item graph that have no parameters: NAC's candidates there."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_siurec.kernels import Kernels
from recbole_siurec.kernels.graph import Graph, Rows


def _largest_singular_value(pairs: sp.csr_array) -> float:
    x, value = np.ones(pairs.shape[1]), 1.0
    for _ in range(30):
        x = pairs.T @ (pairs @ x)
        value = float(np.linalg.norm(x))
        x /= value
    return value**0.5


class Operators(nn.Module):
    """Each linear one is Â between two diagonal scalings, and so runs on the same kernel."""

    roots: Tensor
    looped: Tensor

    def __init__(self, graph: Graph, pairs: sp.csr_array) -> None:
        super().__init__()
        self.graph, self.norm = graph, _largest_singular_value(pairs)
        degrees = graph.indptr.diff()[:, None].float()
        self.register_buffer("roots", degrees.clamp_min(1).sqrt(), persistent=False)
        self.register_buffer("looped", 1 / (degrees + 1), persistent=False)

    def forward(self, kernels: Kernels, names: Sequence[str], h: Tensor) -> list[Tensor]:
        """Each named operator's output. They share what products they can."""
        roots, product = self.roots, partial(kernels.product, self.graph)
        sym, of_scaled = cache(lambda: product(h)), cache(lambda: product(h * roots))

        def gcn() -> Tensor:
            scale = roots * self.looped.sqrt()
            return torch.addcmul(scale * product(scale * h), self.looped, h)

        recipes: dict[str, Callable[[], Tensor]] = {
            "self": lambda: h,
            "sym": sym,
            "mean": lambda: of_scaled() / roots,
            "spread": lambda: product(h / roots) * roots,
            "sum": lambda: of_scaled() * (roots / self.norm),
            "gcn": gcn,
            "two": lambda: product(sym()),
            "high": lambda: h - sym(),
            "fine": lambda: kernels.sub_interest_layer(self.graph, h, Rows.everything(h), False)[0],
        }
        return [recipes[name]() for name in names]
