"""Conjugate gradients for the half-sweeps of ALS. A row's whole system stays in registers."""

import numpy as np

from recbole_siurec.kernels.cpu.jit import Floats, Indices
from recbole_siurec.kernels.cpu.sparse import PREFETCH_EDGES
from recbole_siurec.kernels.cpu.thread_pool import parallel, round_robin
from recbole_siurec.kernels.cpu.vectors import Table, load, prefetch, row_sum, store, zeros
from recbole_siurec.kernels.reference import MIN_RESIDUAL

_ONE = np.float32(1)  # A Python float would make Numba compute in float64.
_u32 = np.uint32  # An unsigned index spares Numba's check for a negative one.


@parallel
def refine_rows(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    fixed: Table,
    weights: Table,
    penalties: Floats,
    n_steps: int,
    x: Table,
) -> None:
    """Compute `Kernels.refine_least_squares`, in place.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of rows.
        indptr: Where each row's entries start.
        indices: The column of each entry.
        fixed: The columns' vectors.
        weights: Two rows: the weight of each coordinate's square, and its mean square in `fixed`.
        penalties: Each row's further weight on all of its squares.
        n_steps: The most steps for a row.
        x: The rows' vectors.
    """
    last_edge = len(indices) - 1
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            start = indptr[node]
            stop = indptr[node + 1]
            diagonal = load(weights, 0) + penalties[node]
            preconditioner = _ONE / (diagonal + np.float32(stop - start) * load(weights, 1))

            row = load(x, node)
            residual = zeros(x) - diagonal * row
            for edge in range(start, stop):
                prefetch(fixed, _u32(indices[_u32(min(edge + PREFETCH_EDGES, last_edge))]))
                neighbour = load(fixed, _u32(indices[_u32(edge)]))
                residual = residual + (_ONE - row_sum(neighbour * row)) * neighbour

            direction = preconditioner * residual
            size = row_sum(residual * direction)
            for _ in range(n_steps):
                if size <= MIN_RESIDUAL:
                    break
                product = diagonal * direction
                for edge in range(start, stop):
                    neighbour = load(fixed, _u32(indices[_u32(edge)]))
                    product = product + row_sum(neighbour * direction) * neighbour
                step = size / row_sum(direction * product)
                row = row + step * direction
                residual = residual - step * product
                next_size = row_sum(residual * residual * preconditioner)
                direction = preconditioner * residual + next_size / size * direction
                size = next_size
            store(x, node, row)
