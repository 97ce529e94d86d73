"""What the passes over a graph share: their arguments, their tables, and their last gradient."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.jit import Floats
from recbole_siurec.kernels.cpu.thread_pool import thread_count
from recbole_siurec.kernels.cpu.vectors import Table, as_rows, bfloat16_table
from recbole_siurec.kernels.graph import Graph, Rows

_SCRATCH_PADDING = 16  # One cache line, so that no two threads write to the same.


class Workspace:
    """A graph and a batch in the form that the kernels take, and memory for tables of one width.

    Attributes:
        graph: The graph.
        width: The width of the tables.
        half: Whether the tables between the passes are in bfloat16.
        slot: Each node's row at the batch, or -1.
        n_batch_rows: The number of the batch's rows.
        edges: The kernels' arguments `blocks`, `indptr` and `indices`.
        weighted_edges: The same, followed by `weights`.
        absent: An empty table, which stands for one that is absent.
    """

    def __init__(self, graph: Graph, rows: Rows, width: int, half: bool) -> None:
        """View the graph and the batch as arrays.

        Args:
            graph: The graph.
            rows: The batch's rows.
            width: The width of the tables.
            half: Whether the tables between the passes are in bfloat16.
        """
        self.graph = graph
        self.width = width
        self.half = half
        self.slot = rows.slot.numpy()
        self.n_batch_rows = len(rows.nodes)
        self.edges = (graph.blocks, graph.indptr.numpy(), graph.indices.numpy())
        self.weighted_edges = (*self.edges, graph.weights.numpy())
        self.absent = as_rows(np.empty((0, width), np.float32))

    def new_tensor(self) -> Tensor:
        """Return an uninitialised float32 tensor, shaped (n_nodes, width)."""
        return self.graph.pool.empty(self.graph.n_nodes, self.width)

    def new_table(self, n_rows: int | None = None) -> Table:
        """Return an uninitialised table of `n_rows`, or with a row for every node.

        A shorter table is cut from a whole one, which the pool can reuse.
        """
        if self.half:
            return bfloat16_table(self.graph.pool, self.graph.n_nodes, self.width)[:n_rows]
        return as_rows(self.new_tensor())[:n_rows]

    def new_edge_values(self) -> Floats:
        """Return an uninitialised number for each edge."""
        values = self.graph.pool.empty(self.graph.max_edges)  # The pool reuses only equal sizes.
        return values.numpy()[: len(self.graph.indices)]

    def new_scratch(self, dtype: type = np.uint32) -> np.ndarray:
        """Return, for each thread, room for a number of this `dtype` on each edge of one node."""
        return np.empty((thread_count(), self.graph.max_degree + _SCRATCH_PADDING), dtype)

    def view(self, x: Tensor | None) -> Table:
        """Return `x` as a float32 table, or the empty table for `None`."""
        return self.absent if x is None else as_rows(x.contiguous())

    def for_gathering(self, x: Tensor) -> Table:
        """Return `x` as a table to gather from, which is a copy in bfloat16 if `half`."""
        if not self.half:
            return self.view(x)
        rounded = self.new_table(len(x))
        sparse.copy(self.view(x), rounded)
        return rounded


@dataclass(frozen=True)
class PendingGradient:
    """The gradient of a layer's input x, yet to be computed: Â source + direct + extra + decay x.

    Attributes:
        workspace: The graph and the batch.
        source: The gradient of Â x.
        direct: A whole table to add. It may be empty.
        extra: A table at the batch to add. It may be empty.
        decay: The factor on x, from an L2 penalty.
    """

    workspace: Workspace
    source: Table
    direct: Table
    extra: Table
    decay: float = 0.0

    def kernel_arguments(self) -> tuple[np.ndarray, ...]:
        """Return the first arguments of `sparse.gradient` and `sparse.adam_step`."""
        workspace = self.workspace
        return *workspace.weighted_edges, workspace.slot, self.source, self.direct, self.extra

    def to_table(self, x: Tensor) -> Table:
        """Return the gradient of `x` as a table for the next backward pass."""
        out = self.workspace.new_table()
        sparse.gradient(*self.kernel_arguments(), self.decay, as_rows(x), out)
        return out

    def to_tensor(self, x: Tensor) -> Tensor:
        """Return the gradient of `x` as a float32 tensor, for autograd."""
        out = self.workspace.new_tensor()
        sparse.gradient(*self.kernel_arguments(), self.decay, as_rows(x), as_rows(out))
        return out
