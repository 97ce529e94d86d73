"""Products with the graph.

The graph is symmetric, so each pass gathers along CSR rows and writes only its own row: there are
no atomics, and the result does not depend on the number of threads. Blocks of equal work are
dealt to the threads in turn. A table "at the batch" holds node r in row `slot[r]`. An empty table
stands for none.
"""

from typing import Any

import numpy as np

from recbole_siurec.kernels.cpu.jit import inlined
from recbole_siurec.kernels.cpu.team import in_turn, own_place, parallel, stretch
from recbole_siurec.kernels.cpu.vectors import (
    load,
    prefetch,
    roots,
    signs,
    store,
    total,
    uniform,
    zeros,
)

AHEAD = 24  # edges, which take about as long as a read from memory
_at = np.uint32  # an unsigned index spares Numba's check for a negative one


@inlined
def neighbour_sum(indptr: Any, indices: Any, weights: Any, x: Any, node: int) -> Any:
    result = zeros(x)
    final = len(indices) - 1
    for edge in range(indptr[node], indptr[node + 1]):
        prefetch(x, _at(indices[_at(min(edge + AHEAD, final))]))
        result = result + weights[_at(edge)] * load(x, _at(indices[_at(edge)]))
    return result


@inlined
def edges_to_batch(start: int, stop: int, indices: Any, slot: Any, kept: Any) -> int:
    """List the edges that end in the batch, without a branch that would be mispredicted."""
    count = 0
    for edge in range(start, stop):
        kept[_at(count)] = edge
        count += slot[_at(indices[_at(edge)])] >= 0
    return count


@parallel
def copy(team: int, x: Any, out: Any) -> None:
    for node in stretch(team, len(x)):
        store(out, node, load(x, node))


@parallel
def product(
    team: int, blocks: Any, indptr: Any, indices: Any, weights: Any, slot: Any,
    x: Any, noise: float, seed: int, out: Any, out_at_batch: Any,
) -> None:  # fmt: skip
    """Â x, with each row moved by `noise`, keeping its signs."""
    for block in in_turn(team, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            place = slot[node]
            if place < 0 and len(out) == 0:
                continue
            row = neighbour_sum(indptr, indices, weights, x, node)
            if noise > 0:
                way = uniform(x, seed, node)
                row = row + signs(row) * way * (noise / np.sqrt(total(way * way)))
            if len(out) > 0:
                store(out, node, row)
            if place >= 0 and len(out_at_batch) > 0:
                store(out_at_batch, place, row)


@parallel
def product_from_batch(
    team: int, blocks: Any, indptr: Any, indices: Any, weights: Any, slot: Any,
    scratch: Any, x: Any, extra: Any, out: Any,
) -> None:  # fmt: skip
    """out = Â x + extra, where both are given at the batch and are zero elsewhere."""
    for block in in_turn(team, len(blocks) - 1):
        kept = scratch[own_place(team)]
        for node in range(blocks[block], blocks[block + 1]):
            row = load(extra, slot[node]) if slot[node] >= 0 and len(extra) > 0 else zeros(x)
            for at in range(edges_to_batch(indptr[node], indptr[node + 1], indices, slot, kept)):
                edge = kept[at]
                row = row + weights[edge] * load(x, _at(slot[_at(indices[edge])]))
            store(out, node, row)


@inlined
def _gradient(
    indptr: Any, indices: Any, weights: Any, slot: Any, source: Any, whole: Any, extra: Any,
    node: int,
) -> Any:  # fmt: skip
    row = neighbour_sum(indptr, indices, weights, source, node)
    if len(whole) > 0:
        row = row + load(whole, node)
    if slot[node] >= 0 and len(extra) > 0:
        row = row + load(extra, slot[node])
    return row


@parallel
def gradient(
    team: int, blocks: Any, indptr: Any, indices: Any, weights: Any, slot: Any,
    source: Any, whole: Any, extra: Any, decay: float, x: Any, out: Any,
) -> None:  # fmt: skip
    """out = Â source + whole + extra (at the batch) + decay x."""
    for block in in_turn(team, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            row = _gradient(indptr, indices, weights, slot, source, whole, extra, node)
            store(out, node, row + decay * load(x, node) if decay != 0 else row)


@parallel
def adam_step(
    team: int, blocks: Any, indptr: Any, indices: Any, weights: Any, slot: Any,
    source: Any, whole: Any, extra: Any, decay: float, x: Any, other: Any,
    means: Any, squares: Any, factors: Any,
) -> None:  # fmt: skip
    """Adam's step on x, for `gradient` plus `other`. The gradient is never written."""
    to_mean, to_square, rate, epsilon = factors
    for block in in_turn(team, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            ahead = min(node + 2, len(x) - 1)
            prefetch(x, ahead)
            prefetch(means, ahead)
            prefetch(squares, ahead)
            row = _gradient(indptr, indices, weights, slot, source, whole, extra, node)
            if len(other) > 0:
                row = row + load(other, node)
            own, mean, square = load(x, node), load(means, node), load(squares, node)
            row = row + decay * own
            mean, square = mean + to_mean * (row - mean), square + to_square * (row * row - square)
            store(means, node, mean)
            store(squares, node, square)
            store(x, node, own - rate * mean / (roots(square) + epsilon))


@parallel
def rectangular_product(
    team: int, blocks: Any, indptr: Any, indices: Any, weights: Any,
    x: Any, add_to_out: bool, out: Any,
) -> None:  # fmt: skip
    """out = M x, plus `out` if asked, for any CSR matrix M."""
    for block in in_turn(team, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            if not add_to_out or indptr[node] < indptr[node + 1]:
                row = neighbour_sum(indptr, indices, weights, x, node)
                store(out, node, row + load(out, node) if add_to_out else row)
