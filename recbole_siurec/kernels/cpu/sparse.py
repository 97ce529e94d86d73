"""Products with the graph's adjacency matrix Â, and with other sparse matrices.

The graph is symmetric, so each pass gathers along CSR rows and writes only its node's row. There
are no atomics, and the result does not depend on the number of threads. Blocks of equal work are
dealt to the threads in turn.

A table "at the batch" holds node r in row `slot[r]`. An empty table stands for one that is absent.
"""

import numpy as np

from recbole_siurec.kernels.cpu.jit import Floats, Indices, inlined
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel, round_robin, thread_index
from recbole_siurec.kernels.cpu.vectors import (
    Row,
    Table,
    load,
    prefetch,
    row_sum,
    signs,
    square_roots,
    store,
    uniform_row,
    zeros,
)

PREFETCH_EDGES = 24  # So many edges take about as long as one read from memory.
PREFETCH_NODES = 2
_u32 = np.uint32  # An unsigned index spares Numba's check for a negative one.


@inlined
def neighbour_sum(indptr: Indices, indices: Indices, weights: Floats, x: Table, node: int) -> Row:
    """Return one row of the product of a CSR matrix and a table.

    Args:
        indptr: Where each row's entries start.
        indices: The column of each entry.
        weights: The value of each entry.
        x: The table.
        node: The row to compute.
    """
    result = zeros(x)
    last_edge = len(indices) - 1
    for edge in range(indptr[node], indptr[node + 1]):
        prefetch(x, _u32(indices[_u32(min(edge + PREFETCH_EDGES, last_edge))]))
        result = result + weights[_u32(edge)] * load(x, _u32(indices[_u32(edge)]))
    return result


@inlined
def list_batch_edges(start: int, stop: int, indices: Indices, slot: Indices, out: Indices) -> int:
    """List the edges that end in the batch, and return their number.

    Every edge is written, and only the count decides, since a branch would be mispredicted.

    Args:
        start: The first edge to look at.
        stop: The edge after the last.
        indices: The neighbour at each edge.
        slot: Each node's row at the batch, or -1.
        out: Receives the edges.
    """
    count = 0
    for edge in range(start, stop):
        out[_u32(count)] = edge
        count += slot[_u32(indices[_u32(edge)])] >= 0
    return count


@parallel
def copy(thread: int, x: Table, out: Table) -> None:
    """Copy the table `x` to `out`, which rounds it if `out` is in bfloat16."""
    for node in even_share(thread, len(x)):
        store(out, node, load(x, node))


@parallel
def product(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    slot: Indices,
    x: Table,
    noise: float,
    seed: int,
    out: Table,
    out_at_batch: Table,
) -> None:
    """Compute Â x, and move each row in a random direction that keeps its signs.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        weights: Â's value on each edge.
        slot: Each node's row at the batch, or -1.
        x: The input table.
        noise: The length of the move, which may be 0.
        seed: Selects the directions.
        out: Receives the whole result. If it is empty, only the batch's rows are computed.
        out_at_batch: Receives the result at the batch, unless it is empty.
    """
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            batch_row = slot[node]
            if batch_row < 0 and len(out) == 0:
                continue
            row = neighbour_sum(indptr, indices, weights, x, node)
            if noise > 0:
                direction = uniform_row(x, seed, node)
                row = row + signs(row) * direction * (
                    noise / np.sqrt(row_sum(direction * direction))
                )
            if len(out) > 0:
                store(out, node, row)
            if batch_row >= 0 and len(out_at_batch) > 0:
                store(out_at_batch, batch_row, row)


@parallel
def product_from_batch(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    slot: Indices,
    scratch: Indices,
    x: Table,
    extra: Table,
    out: Table,
) -> None:
    """Compute Â x + extra for two tables that are zero outside the batch.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        weights: Â's value on each edge.
        slot: Each node's row at the batch, or -1.
        scratch: Room for one node's edges, for each thread.
        x: The table to multiply, at the batch.
        extra: The table to add, at the batch. It may be empty.
        out: Receives the whole result.
    """
    for block in round_robin(thread, len(blocks) - 1):
        batch_edges = scratch[thread_index(thread)]
        for node in range(blocks[block], blocks[block + 1]):
            row = load(extra, slot[node]) if slot[node] >= 0 and len(extra) > 0 else zeros(x)
            n_edges = list_batch_edges(indptr[node], indptr[node + 1], indices, slot, batch_edges)
            for index in range(n_edges):
                edge = batch_edges[index]
                row = row + weights[edge] * load(x, _u32(slot[_u32(indices[edge])]))
            store(out, node, row)


@inlined
def _gradient_row(
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    slot: Indices,
    source: Table,
    direct: Table,
    extra: Table,
    node: int,
) -> Row:
    """Return one row of Â source + direct + extra."""
    row = neighbour_sum(indptr, indices, weights, source, node)
    if len(direct) > 0:
        row = row + load(direct, node)
    if slot[node] >= 0 and len(extra) > 0:
        row = row + load(extra, slot[node])
    return row


@parallel
def gradient(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    slot: Indices,
    source: Table,
    direct: Table,
    extra: Table,
    decay: float,
    x: Table,
    out: Table,
) -> None:
    """Compute the gradient of a layer's input, which is Â source + direct + extra + decay x.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        weights: Â's value on each edge.
        slot: Each node's row at the batch, or -1.
        source: The gradient of Â x.
        direct: A whole table to add. It may be empty.
        extra: A table at the batch to add. It may be empty.
        decay: The factor on x, from an L2 penalty.
        x: The layer's input. It is read only if there is decay.
        out: Receives the gradient.
    """
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            row = _gradient_row(indptr, indices, weights, slot, source, direct, extra, node)
            store(out, node, row + decay * load(x, node) if decay != 0 else row)


@parallel
def adam_step(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    slot: Indices,
    source: Table,
    direct: Table,
    extra: Table,
    decay: float,
    x: Table,
    other_grad: Table,
    means: Table,
    squares: Table,
    factors: tuple[np.float32, ...],
) -> None:
    """Make Adam's step on a table with what `gradient` would compute, which is never written.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        weights: Â's value on each edge.
        slot: Each node's row at the batch, or -1.
        source: The gradient of Â x.
        direct: A whole table to add to the gradient. It may be empty.
        extra: A table at the batch to add to the gradient. It may be empty.
        decay: The factor on x in the gradient.
        x: The table, which is updated.
        other_grad: The gradient from the table's other uses. It may be empty.
        means: Adam's running mean of the gradient, which is updated.
        squares: Adam's running mean of its square, which is updated.
        factors: 1 - β₁, 1 - β₂, and the learning rate and ε with the bias corrections folded in.
    """
    mean_rate, square_rate, learning_rate, epsilon = factors
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            ahead = min(node + PREFETCH_NODES, len(x) - 1)
            prefetch(x, ahead)
            prefetch(means, ahead)
            prefetch(squares, ahead)
            grad = _gradient_row(indptr, indices, weights, slot, source, direct, extra, node)
            if len(other_grad) > 0:
                grad = grad + load(other_grad, node)
            value = load(x, node)
            mean = load(means, node)
            square = load(squares, node)
            grad = grad + decay * value
            mean = mean + mean_rate * (grad - mean)
            square = square + square_rate * (grad * grad - square)
            store(means, node, mean)
            store(squares, node, square)
            store(x, node, value - learning_rate * mean / (square_roots(square) + epsilon))


@parallel
def rectangular_product(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    x: Table,
    add_to_out: bool,
    out: Table,
) -> None:
    """Multiply any CSR matrix with a table.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of rows.
        indptr: Where each row's entries start.
        indices: The column of each entry.
        weights: The value of each entry.
        x: The table.
        add_to_out: Whether to add the product to `out` rather than overwrite it.
        out: Receives the result.
    """
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            if not add_to_out or indptr[node] < indptr[node + 1]:
                row = neighbour_sum(indptr, indices, weights, x, node)
                store(out, node, row + load(out, node) if add_to_out else row)
