"""What the passes over a graph share: their arguments, their tables, and the last backward one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.team import threads
from recbole_siurec.kernels.cpu.vectors import halves
from recbole_siurec.kernels.cpu.vectors import rows as view
from recbole_siurec.kernels.graph import Graph, Rows

Table = NDArray[np.void]


class Walk:
    """A graph, a batch's rows, and tables of one width: in bfloat16 if `half`."""

    def __init__(self, graph: Graph, rows: Rows, width: int, half: bool) -> None:
        self.graph, self.width, self.half = graph, width, half
        self.slot, self.batch_size = rows.slot.numpy(), len(rows.nodes)
        self.edges = graph.blocks, graph.indptr.numpy(), graph.indices.numpy()
        self.weighted = *self.edges, graph.weights.numpy()
        self.nothing = view(np.empty((0, width), np.float32))

    def table(self, count: int | None = None) -> Table:
        """For all nodes, or for so many. It is cut from a whole one, which the pool can reuse."""
        empty, shape = self.graph.pool.empty, (self.graph.n_nodes, self.width)
        return (halves(empty, *shape) if self.half else view(empty(*shape)))[:count]

    def floats(self) -> Tensor:
        return self.graph.pool.empty(self.graph.n_nodes, self.width)

    def given(self, x: Tensor | None) -> Table:
        return self.nothing if x is None else view(x.contiguous())

    def gatherable(self, x: Tensor) -> Table:
        if not self.half:
            return self.given(x)
        sparse.copy(self.given(x), out := self.table(len(x)))
        return out

    def scratch(self, kind: type = np.uint32) -> NDArray[Any]:
        """A node's edges, for each thread."""
        return np.empty((threads(), self.graph.max_degree + 16), kind)


@dataclass(frozen=True)
class Gradient:
    """Â source + whole + extra (at the batch) + decay x, before it is computed."""

    walk: Walk
    source: Table
    whole: Table
    extra: Table
    decay: float = 0.0

    def arguments(self) -> tuple[Any, ...]:
        return *self.walk.weighted, self.walk.slot, self.source, self.whole, self.extra

    def into(self, out: Table, x: Tensor) -> Table:
        sparse.gradient(*self.arguments(), self.decay, view(x), out)
        return out

    def tensor(self, x: Tensor) -> Tensor:
        self.into(view(out := self.walk.floats()), x)
        return out
