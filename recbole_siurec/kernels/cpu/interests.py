"""The passes of SIURec's layer, in the manner of `sparse`.

They use these letters, with d for a gradient:

    X  the layer's input          Z  the coarse part, Â X       N  the rows of Z at unit length
    s  an edge's similarity       D  a node's sum of s          F  the fine part, Σ s X_c / D
    H  dF / D                     q  H·F                        p  X_r·H_c - q_c, on an edge (r, c)

With c running over the neighbours of r:

    forward    s_rc = (1 + N_r·N_c) / 2      D_r = Σ s_rc      F_r = Σ s_rc X_c / D_r
    backward   H_r = dF_r / D_r              q_r = H_r·F_r
               p_rc = X_r·H_c - q_c          the loss's derivative in s_cr
               dN_r = Σ (p_rc + p_cr) N_c / 2
               dZ_r += (dN_r - (dN_r·N_r) N_r) / ‖Z_r‖
               dX_r = Σ s_rc H_c + (Â dZ)_r

s and p are stored as one number an edge, so that each backward pass gathers from a single table. A
row with D or ‖Z‖ of zero gives zero.
"""

import numpy as np

from recbole_siurec.kernels.cpu.jit import Floats, Indices
from recbole_siurec.kernels.cpu.sparse import PREFETCH_EDGES, list_batch_edges, neighbour_sum
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel, round_robin, thread_index
from recbole_siurec.kernels.cpu.vectors import Table, load, prefetch, row_sum, store, zeros
from recbole_siurec.kernels.functional import MIN_NORM
from recbole_siurec.kernels.reference import MIN_SIMILARITY_SUM

# A Python float would make Numba compute in float64.
_ZERO = np.float32(0)
_HALF = np.float32(0.5)
_ONE = np.float32(1)
_u32 = np.uint32  # An unsigned index spares Numba's check for a negative one.


@parallel
def coarse_forward(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    weights: Floats,
    x: Table,
    unit: Table,
    norm: Floats,
) -> None:
    """Compute the coarse part Z, as unit rows and their lengths.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        weights: Â's value on each edge.
        x: X.
        unit: Receives N.
        norm: Receives the length of each row of Z.
    """
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            row = neighbour_sum(indptr, indices, weights, x, node)
            length = np.sqrt(row_sum(row * row))
            norm[node] = length
            store(unit, node, row * (_ONE / length if length > MIN_NORM else _ZERO))


@parallel
def fine_forward(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    slot: Indices,
    at_batch: bool,
    x: Table,
    unit: Table,
    norm: Floats,
    out: Table,
    scale: Floats,
    similarities: Floats,
    sums: Table,
    fine_slot: Indices,
    fine: Table,
) -> None:
    """Compute the fine part F, and the layer's output.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        slot: Each node's row at the batch, or -1.
        at_batch: Whether to visit only the batch's nodes.
        x: X.
        unit: N.
        norm: The length of each row of Z.
        out: Receives Z + F, in a whole table.
        scale: Receives 1 / D.
        similarities: Receives s on each edge of a visited node.
        sums: A table at the batch to which Z + F is added. It may be empty.
        fine_slot: Each node's row in `fine`, or -1.
        fine: Receives F for the nodes that have a row in it.
    """
    last_edge = len(indices) - 1
    for block in round_robin(thread, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            batch_row = slot[node]
            if at_batch and batch_row < 0:
                continue
            node_unit = load(unit, node)
            row = zeros(x)
            total = _ZERO
            for edge in range(indptr[node], indptr[node + 1]):
                ahead = _u32(indices[_u32(min(edge + PREFETCH_EDGES, last_edge))])
                prefetch(unit, ahead)
                prefetch(x, ahead)
                cosine = row_sum(node_unit * load(unit, _u32(indices[_u32(edge)])))
                similarity = _HALF + _HALF * cosine
                similarities[_u32(edge)] = similarity
                total += similarity
            for edge in range(indptr[node], indptr[node + 1]):
                row = row + similarities[_u32(edge)] * load(x, _u32(indices[_u32(edge)]))
            scale[node] = _ONE / total if total > MIN_SIMILARITY_SUM else _ZERO
            row = row * scale[node]
            if fine_slot[node] >= 0:
                store(fine, fine_slot[node], row)
            row = row + norm[node] * load(unit, node)
            store(out, node, row)
            if batch_row >= 0 and len(sums) > 0:
                store(sums, batch_row, load(sums, batch_row) + row)


@parallel
def scale_fine_gradient(
    thread: int,
    slot: Indices,
    at_batch: bool,
    unit: Table,
    norm: Floats,
    out: Table,
    scale: Floats,
    grad_out: Table,
    fine_slot: Indices,
    grad_fine: Table,
    scaled: Table,
    shift: Floats,
) -> None:
    """Compute H and q, which the other backward passes gather.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        slot: Each node's row at the batch, or -1.
        at_batch: Whether `grad_out`, `scaled` and `shift` are at the batch, and not whole.
        unit: N.
        norm: The length of each row of Z.
        out: Z + F.
        scale: 1 / D.
        grad_out: The gradient of Z + F.
        fine_slot: Each node's row in `grad_fine`, or -1.
        grad_fine: The gradient from direct uses of F. It may be empty.
        scaled: Receives H.
        shift: Receives q.
    """
    for node in even_share(thread, len(slot)):
        grad_row = slot[node] if at_batch else node
        if grad_row >= 0:
            row = load(grad_out, grad_row)
            if fine_slot[node] >= 0 and len(grad_fine) > 0:
                row = row + load(grad_fine, fine_slot[node])
            store(scaled, grad_row, row * scale[node])
            fine = load(out, node) - norm[node] * load(unit, node)
            shift[grad_row] = row_sum(load(scaled, grad_row) * fine)


@parallel
def fine_backward(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    slot: Indices,
    at_batch: bool,
    scratch: Indices,
    reverse: Indices,
    similarities: Floats,
    x: Table,
    scaled: Table,
    shift: Floats,
    grad_edges: Floats,
    grad_x: Table,
) -> None:
    """Compute the gradients that flow through the fine part.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        slot: Each node's row at the batch, or -1.
        at_batch: Whether `scaled` and `shift` are at the batch, and not whole.
        scratch: Room for one node's edges, for each thread.
        reverse: The index of each edge's opposite.
        similarities: s.
        x: X.
        scaled: H.
        shift: q.
        grad_edges: Receives p.
        grad_x: Receives the part of dX that does not pass through Z.
    """
    last_edge = len(indices) - 1
    for block in round_robin(thread, len(blocks) - 1):
        batch_edges = scratch[thread_index(thread)]
        for node in range(blocks[block], blocks[block + 1]):
            start = indptr[node]
            stop = indptr[node + 1]
            node_x = load(x, node)
            row = zeros(x)
            if at_batch:
                for edge in range(start, stop):
                    grad_edges[_u32(edge)] = 0
                for index in range(list_batch_edges(start, stop, indices, slot, batch_edges)):
                    batch_edge = batch_edges[index]
                    batch_row = _u32(slot[_u32(indices[batch_edge])])
                    incoming = load(scaled, batch_row)
                    grad_edges[batch_edge] = row_sum(node_x * incoming) - shift[batch_row]
                    # The forward pass visited this edge only from its ends in the batch.
                    visited = batch_edge if slot[node] >= 0 else _u32(reverse[batch_edge])
                    row = row + similarities[visited] * incoming
            else:
                for edge in range(start, stop):
                    prefetch(scaled, _u32(indices[_u32(min(edge + PREFETCH_EDGES, last_edge))]))
                    neighbour = _u32(indices[_u32(edge)])
                    incoming = load(scaled, neighbour)
                    grad_edges[_u32(edge)] = row_sum(node_x * incoming) - shift[neighbour]
                    row = row + similarities[_u32(edge)] * incoming
            store(grad_x, node, row)


@parallel
def coarse_backward(
    thread: int,
    blocks: Indices,
    indptr: Indices,
    indices: Indices,
    slot: Indices,
    at_batch: bool,
    scratch: Indices,
    float_scratch: Floats,
    reverse: Indices,
    grad_edges: Floats,
    unit: Table,
    norm: Floats,
    grad_out: Table,
    grad_coarse: Table,
) -> None:
    """Compute dZ, from the output's gradient and from that of the similarities.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        blocks: The bounds of the blocks of nodes.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge.
        slot: Each node's row at the batch, or -1.
        at_batch: Whether `grad_out` is at the batch, and not whole.
        scratch: Room for one node's edges, for each thread.
        float_scratch: Room for a number on each of them, for each thread.
        reverse: The index of each edge's opposite.
        grad_edges: p.
        unit: N.
        norm: The length of each row of Z.
        grad_out: The gradient of Z + F.
        grad_coarse: Receives dZ.
    """
    last_edge = len(indices) - 1
    for block in round_robin(thread, len(blocks) - 1):
        batch_edges = scratch[thread_index(thread)]
        both_ways = float_scratch[thread_index(thread)]
        for node in range(blocks[block], blocks[block + 1]):
            start = indptr[node]
            stop = indptr[node + 1]
            row = zeros(unit)  # It adds up to 2 dN.
            grad_row = slot[node] if at_batch else node
            if grad_row >= 0:
                # In a loop of their own, many of these scattered reads are under way at once.
                for edge in range(start, stop):
                    both_ways[_u32(edge - start)] = (
                        grad_edges[_u32(edge)] + grad_edges[_u32(reverse[_u32(edge)])]
                    )
                for edge in range(start, stop):
                    prefetch(unit, _u32(indices[_u32(min(edge + PREFETCH_EDGES, last_edge))]))
                    row = row + both_ways[_u32(edge - start)] * load(
                        unit, _u32(indices[_u32(edge)])
                    )
            else:
                # Outside the batch H and q are zero, and so is p on the opposite edges.
                for index in range(list_batch_edges(start, stop, indices, slot, batch_edges)):
                    batch_edge = batch_edges[index]
                    row = row + grad_edges[batch_edge] * load(unit, _u32(indices[batch_edge]))
            node_unit = load(unit, node)
            factor = _HALF / norm[node] if norm[node] > MIN_NORM else _ZERO
            row = (row - row_sum(row * node_unit) * node_unit) * factor
            if grad_row >= 0:
                row = row + load(grad_out, grad_row)
            store(grad_coarse, node, row)
