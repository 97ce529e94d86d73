"""A Chebyshev series in a product of two sparse matrices. A term takes one pass over each."""

import numpy as np
from torch import Tensor

from recbole_siurec.kernels.cpu.jit import Floats, Indices
from recbole_siurec.kernels.cpu.sparse import PREFETCH_NODES, neighbour_sum, rectangular_product
from recbole_siurec.kernels.cpu.thread_pool import parallel, round_robin
from recbole_siurec.kernels.cpu.vectors import (
    Table,
    as_rows,
    bfloat16_table,
    load,
    prefetch,
    store,
    zeros,
)
from recbole_siurec.kernels.csr import Csr


def csr_arguments(matrix: Csr) -> tuple[np.ndarray, ...]:
    """Return the kernels' arguments `blocks`, `indptr`, `indices` and `weights` for `matrix`."""
    return matrix.blocks, matrix.indptr.numpy(), matrix.indices.numpy(), matrix.weights.numpy()


@parallel
def _clenshaw_step(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    middle: Table,
    newer: Table,
    older: Table,
    older_factor: float,
    slot: Indices,
    x: Table,
    term: float,
    out: Table,
) -> None:
    """Compute outer middle + 2 newer - older_factor older + term x, for the outer matrix.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of rows.
        indptr: Where each row's entries start.
        indices: The column of each entry.
        weights: The value of each entry.
        middle: The inner matrix times `newer`.
        newer: The result of the step before. An empty table stands for zero.
        older: The result of the step before that, likewise.
        older_factor: 1, or 2 in the last step.
        slot: Each row's index in `x`, or -1 for a zero row.
        x: The rows of the series' input that are not zero.
        term: This step's coefficient.
        out: Receives the result. It may be `older`.
    """
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            row = term * load(x, slot[node]) if slot[node] >= 0 else zeros(x)
            if len(older) > 0:
                prefetch(older, min(node + PREFETCH_NODES, len(out) - 1))
                row = row - older_factor * load(older, node)
            if len(newer) > 0:
                prefetch(newer, min(node + PREFETCH_NODES, len(out) - 1))
                row = row + neighbour_sum(indptr, indices, weights, middle, node)
                row = row + 2 * load(newer, node)
            store(out, node, row)


def _nonzero_rows(x: Tensor) -> tuple[Indices, Table]:
    """Return each row's slot or -1, and a dense table of the rows that have a slot."""
    if not x.is_sparse:
        return np.arange(len(x), dtype=np.int32), as_rows(x.contiguous())
    rows, columns = x._indices().numpy()
    distinct_rows, row_idx = np.unique(rows, return_inverse=True)
    slot = np.full(len(x), -1, np.int32)
    slot[distinct_rows] = np.arange(len(distinct_rows))
    table = np.zeros((len(distinct_rows), x.shape[1]), np.float32)
    np.add.at(table, (row_idx, columns), x._values().numpy())
    return slot, as_rows(table)


def chebyshev_series(inner: Csr, outer: Csr, x: Tensor, terms: list[float], half: bool) -> Tensor:
    """Return the series that `Kernels.chebyshev_series` defines, shaped (n, width).

    Args:
        inner: The matrix that is applied first, shaped (m, n).
        outer: The matrix that is applied second, shaped (n, m).
        x: A dense or sparse table, shaped (n, width).
        terms: The coefficients, from degree 0 up.
        half: Whether the tables between the passes are in bfloat16.
    """
    n_rows, width = x.shape

    def new_table(length: int) -> Table:
        if half:
            return bfloat16_table(inner.pool, length, width)
        return as_rows(inner.pool.empty(length, width))

    middle = new_table(len(inner.indptr) - 1)
    alternating = [new_table(n_rows), new_table(n_rows)]
    result = inner.pool.empty(n_rows, width)
    slot, x_rows = _nonzero_rows(x)
    newer = middle[:0]
    older = middle[:0]
    for degree in reversed(range(len(terms))):
        if len(newer):
            rectangular_product(*csr_arguments(inner), newer, False, middle)
        is_last = degree == 0
        out = as_rows(result) if is_last else alternating[degree % 2]
        older_factor = 2.0 if is_last else 1.0
        term = float(terms[degree])
        _clenshaw_step(
            *csr_arguments(outer), middle, newer, older, older_factor, slot, x_rows, term, out
        )
        older = newer
        newer = out
    return result
