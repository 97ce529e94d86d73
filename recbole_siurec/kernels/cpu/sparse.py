"""Passes over the graph. docs/performance.md derives the backward pass.

The graph is symmetric, so each pass gathers along CSR rows and writes only its own row: there are
no atomics, and the result does not depend on the number of threads. Blocks of equal work are
dealt to the threads in turn. A table "at the batch" holds node r in row `slot[r]`.
"""

from typing import Any

import numpy as np
from numba import prange

from recbole_siurec.kernels.cpu.jit import inlined, parallel
from recbole_siurec.kernels.cpu.vectors import load, prefetch, store, total, zeros
from recbole_siurec.kernels.functional import MIN_NORM
from recbole_siurec.kernels.reference import MIN_SIMILARITY_SUM

_AHEAD = 8
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_at = np.uint32  # an unsigned index spares Numba's check for a negative one


@inlined
def _neighbour_sum(start: int, stop: int, indices: Any, weights: Any, x: Any) -> Any:
    result = zeros(x)
    final = len(indices) - 1
    for edge in range(start, stop):
        prefetch(x, indices[_at(min(edge + _AHEAD, final))])
        result = result + weights[_at(edge)] * load(x, indices[_at(edge)])
    return result


@inlined
def _edges_to_batch(start: int, stop: int, indices: Any, slot: Any, kept: Any) -> int:
    """List the edges that end in the batch, without a branch that would be mispredicted."""
    count = 0
    for edge in range(start, stop):
        kept[_at(count)] = edge
        count += slot[_at(indices[_at(edge)])] >= 0
    return count


@parallel
def product(
    parts: int, blocks: Any, indptr: Any, indices: Any, weights: Any, slot: Any,
    x: Any, at_batch: bool, add_to_out: bool, extra: Any, out: Any,
) -> None:  # fmt: skip
    """out = Â x, at the batch if asked; plus `out` if asked; plus `extra` (at the batch) if any."""
    for part in prange(parts):
        for block in range(part, len(blocks) - 1, parts):
            for node in range(blocks[block], blocks[block + 1]):
                place = slot[node]
                if at_batch and place < 0:
                    continue
                row = _neighbour_sum(indptr[node], indptr[node + 1], indices, weights, x)
                if add_to_out:
                    row = row + load(out, node)
                if place >= 0 and len(extra) > 0:
                    row = row + load(extra, place)
                store(out, place if at_batch else node, row)


@parallel
def product_from_batch(
    parts: int, blocks: Any, indptr: Any, indices: Any, weights: Any, slot: Any,
    max_degree: int, x: Any, extra: Any, out: Any,
) -> None:  # fmt: skip
    """out = Â x + extra, where both are given at the batch and are zero elsewhere."""
    for part in prange(parts):
        kept = np.empty(max_degree, np.uint32)
        for block in range(part, len(blocks) - 1, parts):
            for node in range(blocks[block], blocks[block + 1]):
                row = load(extra, slot[node]) if slot[node] >= 0 else zeros(x)
                count = _edges_to_batch(indptr[node], indptr[node + 1], indices, slot, kept)
                for at in range(count):
                    edge = kept[at]
                    row = row + weights[edge] * load(x, slot[_at(indices[edge])])
                store(out, node, row)


@parallel
def coarse_forward(
    parts: int, blocks: Any, indptr: Any, indices: Any, weights: Any,
    x: Any, unit: Any, norm: Any,
) -> None:  # fmt: skip
    """Z = Â x, as unit rows and their norms."""
    for part in prange(parts):
        for block in range(part, len(blocks) - 1, parts):
            for node in range(blocks[block], blocks[block + 1]):
                row = _neighbour_sum(indptr[node], indptr[node + 1], indices, weights, x)
                length = np.sqrt(total(row * row))
                norm[node] = length
                store(unit, node, row * (_ONE / length if length > MIN_NORM else _ZERO))


@parallel
def fine_forward(
    parts: int, blocks: Any, indptr: Any, indices: Any, slot: Any, at_batch: bool,
    x: Any, unit: Any, norm: Any, out: Any, scale: Any, fine: Any, similarities: Any,
) -> None:  # fmt: skip
    """out = Z + F and scale = 1/D, at the batch if asked; fine = F at the batch; s on edges."""
    final = len(indices) - 1
    for part in prange(parts):
        for block in range(part, len(blocks) - 1, parts):
            for node in range(blocks[block], blocks[block + 1]):
                place = slot[node]
                if at_batch and place < 0:
                    continue
                own, row, weight = load(unit, node), zeros(x), _ZERO
                for edge in range(indptr[node], indptr[node + 1]):
                    ahead = indices[_at(min(edge + _AHEAD, final))]
                    prefetch(unit, ahead)
                    prefetch(x, ahead)
                    other = indices[_at(edge)]
                    similarity = _HALF + _HALF * total(own * load(unit, other))
                    similarities[_at(edge)] = similarity
                    weight += similarity
                    row = row + similarity * load(x, other)
                inverse = _ONE / weight if weight > MIN_SIMILARITY_SUM else _ZERO
                row = row * inverse
                target = place if at_batch else node
                scale[target] = inverse
                store(out, target, row + norm[node] * own)
                if place >= 0:
                    store(fine, place, row)


@parallel
def scale_fine_gradient(
    slot: Any, at_batch: bool, unit: Any, norm: Any, out: Any, scale: Any,
    grad_out: Any, grad_fine: Any, scaled: Any, shift: Any,
) -> None:  # fmt: skip
    """scaled = H = dF / D and shift = q = H·F, laid out as `out` is."""
    for node in prange(len(slot)):
        place = np.int64(slot[node])
        target = place if at_batch else np.int64(node)
        if target >= 0:
            row = load(grad_out, target)
            if place >= 0:
                row = row + load(grad_fine, place)
            row = row * scale[target]
            store(scaled, target, row)
            shift[target] = total(row * (load(out, target) - norm[node] * load(unit, node)))


@parallel
def fine_backward(
    parts: int, blocks: Any, indptr: Any, indices: Any, slot: Any, at_batch: bool, max_degree: int,
    reverse: Any, similarities: Any, x: Any, scaled: Any, shift: Any, pulls: Any, grad_x: Any,
) -> None:  # fmt: skip
    """grad_x = the part of dX that does not pass through Z; pulls = X_r·H_c - q_c on each edge."""
    final = len(indices) - 1
    for part in prange(parts):
        kept = np.empty(max_degree, np.uint32)
        for block in range(part, len(blocks) - 1, parts):
            for node in range(blocks[block], blocks[block + 1]):
                start, stop, own, row = indptr[node], indptr[node + 1], load(x, node), zeros(x)
                if at_batch:
                    for edge in range(start, stop):
                        pulls[_at(edge)] = 0
                    for at in range(_edges_to_batch(start, stop, indices, slot, kept)):
                        entry = kept[at]
                        place = _at(slot[_at(indices[entry])])
                        incoming = load(scaled, place)
                        pulls[entry] = total(own * incoming) - shift[place]
                        # The forward pass visited this edge only from its end in the batch.
                        row = row + similarities[_at(reverse[entry])] * incoming
                else:
                    for edge in range(start, stop):
                        prefetch(scaled, indices[_at(min(edge + _AHEAD, final))])
                        other = _at(indices[_at(edge)])
                        incoming = load(scaled, other)
                        pulls[_at(edge)] = total(own * incoming) - shift[other]
                        row = row + similarities[_at(edge)] * incoming
                store(grad_x, node, row)


@parallel
def coarse_backward(
    parts: int, blocks: Any, indptr: Any, indices: Any, slot: Any, at_batch: bool, max_degree: int,
    reverse: Any, pulls: Any, unit: Any, norm: Any, grad_out: Any, grad_coarse: Any,
) -> None:  # fmt: skip
    """grad_coarse = dZ. An edge's 2t is its pull plus its reverse's."""
    final = len(indices) - 1
    for part in prange(parts):
        kept, both = np.empty(max_degree, np.uint32), np.empty(max_degree, np.float32)
        for block in range(part, len(blocks) - 1, parts):
            for node in range(blocks[block], blocks[block + 1]):
                start, stop, row = indptr[node], indptr[node + 1], zeros(unit)
                target = slot[node] if at_batch else node
                if target >= 0:
                    # In a loop of their own, many of these scattered reads are under way at once.
                    for edge in range(start, stop):
                        both[_at(edge - start)] = pulls[_at(edge)] + pulls[_at(reverse[_at(edge)])]
                    for edge in range(start, stop):
                        prefetch(unit, indices[_at(min(edge + _AHEAD, final))])
                        row = row + both[_at(edge - start)] * load(unit, indices[_at(edge)])
                else:
                    for at in range(_edges_to_batch(start, stop, indices, slot, kept)):
                        row = row + pulls[kept[at]] * load(unit, indices[kept[at]])
                own = load(unit, node)
                inverse = _HALF / norm[node] if norm[node] > MIN_NORM else _ZERO
                row = (row - total(row * own) * own) * inverse
                if target >= 0:
                    row = row + load(grad_out, target)
                store(grad_coarse, node, row)


@parallel
def rectangular_product(
    parts: int,
    blocks: Any,
    indptr: Any,
    indices: Any,
    weights: Any,
    x: Any,
    add_to_out: bool,
    out: Any,
) -> None:
    """out = M x, plus `out` if asked, for any CSR matrix M."""
    for part in prange(parts):
        for block in range(part, len(blocks) - 1, parts):
            for node in range(blocks[block], blocks[block + 1]):
                start, stop = indptr[node], indptr[node + 1]
                if not add_to_out:
                    store(out, node, _neighbour_sum(start, stop, indices, weights, x))
                elif start < stop:
                    store(
                        out,
                        node,
                        load(out, node) + _neighbour_sum(start, stop, indices, weights, x),
                    )
