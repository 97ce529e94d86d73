"""The passes of SIURec's layer, in the manner of `sparse`. docs/performance.md derives them."""

from typing import Any

import numpy as np

from recbole_siurec.kernels.cpu.sparse import AHEAD, edges_to_batch, neighbour_sum
from recbole_siurec.kernels.cpu.team import in_turn, own_place, parallel, stretch
from recbole_siurec.kernels.cpu.vectors import load, prefetch, store, total, zeros
from recbole_siurec.kernels.functional import MIN_NORM
from recbole_siurec.kernels.reference import MIN_SIMILARITY_SUM

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_at = np.uint32  # an unsigned index spares Numba's check for a negative one


@parallel
def coarse_forward(
    team: int, blocks: Any, indptr: Any, indices: Any, weights: Any, x: Any, unit: Any, norm: Any
) -> None:
    """Z = Â x, as unit rows and their norms."""
    for block in in_turn(team, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            row = neighbour_sum(indptr, indices, weights, x, node)
            length = np.sqrt(total(row * row))
            norm[node] = length
            store(unit, node, row * (_ONE / length if length > MIN_NORM else _ZERO))


@parallel
def fine_forward(
    team: int, blocks: Any, indptr: Any, indices: Any, slot: Any, at_batch: bool, x: Any,
    unit: Any, norm: Any, out: Any, scale: Any, similarities: Any,
    sums: Any, fine_slot: Any, fine: Any,
) -> None:  # fmt: skip
    """out = Z + F, scale = 1/D and s on edges, only for the batch if asked.

    `out` is also added to `sums` at the batch, and `fine` gets F at its own slots.
    """
    final = len(indices) - 1
    for block in in_turn(team, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            place = slot[node]
            if at_batch and place < 0:
                continue
            own, row, weight = load(unit, node), zeros(x), _ZERO
            for edge in range(indptr[node], indptr[node + 1]):
                ahead = _at(indices[_at(min(edge + AHEAD, final))])
                prefetch(unit, ahead)
                prefetch(x, ahead)
                similarity = _HALF + _HALF * total(own * load(unit, _at(indices[_at(edge)])))
                similarities[_at(edge)] = similarity
                weight += similarity
            for edge in range(indptr[node], indptr[node + 1]):
                row = row + similarities[_at(edge)] * load(x, _at(indices[_at(edge)]))
            scale[node] = _ONE / weight if weight > MIN_SIMILARITY_SUM else _ZERO
            row = row * scale[node]
            if fine_slot[node] >= 0:
                store(fine, fine_slot[node], row)
            row = row + norm[node] * load(unit, node)
            store(out, node, row)
            if place >= 0 and len(sums) > 0:
                store(sums, place, load(sums, place) + row)


@parallel
def scale_fine_gradient(
    team: int, slot: Any, at_batch: bool, unit: Any, norm: Any, out: Any, scale: Any,
    grad_out: Any, fine_slot: Any, grad_fine: Any, scaled: Any, shift: Any,
) -> None:  # fmt: skip
    """scaled = H = dF / D and shift = q = H·F, laid out as `grad_out` is."""
    for node in stretch(team, len(slot)):
        target = slot[node] if at_batch else node
        if target >= 0:
            row = load(grad_out, target)
            if fine_slot[node] >= 0 and len(grad_fine) > 0:
                row = row + load(grad_fine, fine_slot[node])
            store(scaled, target, row * scale[node])
            fine = load(out, node) - norm[node] * load(unit, node)
            shift[target] = total(load(scaled, target) * fine)


@parallel
def fine_backward(
    team: int, blocks: Any, indptr: Any, indices: Any, slot: Any, at_batch: bool, scratch: Any,
    reverse: Any, similarities: Any, x: Any, scaled: Any, shift: Any, pulls: Any, grad_x: Any,
) -> None:  # fmt: skip
    """grad_x = the part of dX that does not pass through Z; pulls = X_r·H_c - q_c on each edge."""
    final = len(indices) - 1
    for block in in_turn(team, len(blocks) - 1):
        kept = scratch[own_place(team)]
        for node in range(blocks[block], blocks[block + 1]):
            start, stop, own, row = indptr[node], indptr[node + 1], load(x, node), zeros(x)
            if at_batch:
                for edge in range(start, stop):
                    pulls[_at(edge)] = 0
                for at in range(edges_to_batch(start, stop, indices, slot, kept)):
                    entry = kept[at]
                    place = _at(slot[_at(indices[entry])])
                    incoming = load(scaled, place)
                    pulls[entry] = total(own * incoming) - shift[place]
                    # The forward pass visited this edge only from its ends in the batch.
                    visited = entry if slot[node] >= 0 else _at(reverse[entry])
                    row = row + similarities[visited] * incoming
            else:
                for edge in range(start, stop):
                    prefetch(scaled, _at(indices[_at(min(edge + AHEAD, final))]))
                    other = _at(indices[_at(edge)])
                    incoming = load(scaled, other)
                    pulls[_at(edge)] = total(own * incoming) - shift[other]
                    row = row + similarities[_at(edge)] * incoming
            store(grad_x, node, row)


@parallel
def coarse_backward(
    team: int, blocks: Any, indptr: Any, indices: Any, slot: Any, at_batch: bool, scratch: Any,
    float_scratch: Any, reverse: Any, pulls: Any, unit: Any, norm: Any, grad_out: Any,
    grad_coarse: Any,
) -> None:  # fmt: skip
    """grad_coarse = dZ. An edge's 2t is its pull plus its reverse's."""
    final = len(indices) - 1
    for block in in_turn(team, len(blocks) - 1):
        kept, both = scratch[own_place(team)], float_scratch[own_place(team)]
        for node in range(blocks[block], blocks[block + 1]):
            start, stop, row = indptr[node], indptr[node + 1], zeros(unit)
            target = slot[node] if at_batch else node
            if target >= 0:
                # In a loop of their own, many of these scattered reads are under way at once.
                for edge in range(start, stop):
                    both[_at(edge - start)] = pulls[_at(edge)] + pulls[_at(reverse[_at(edge)])]
                for edge in range(start, stop):
                    prefetch(unit, _at(indices[_at(min(edge + AHEAD, final))]))
                    row = row + both[_at(edge - start)] * load(unit, _at(indices[_at(edge)]))
            else:
                for at in range(edges_to_batch(start, stop, indices, slot, kept)):
                    row = row + pulls[kept[at]] * load(unit, _at(indices[kept[at]]))
            own = load(unit, node)
            inverse = _HALF / norm[node] if norm[node] > MIN_NORM else _ZERO
            row = (row - total(row * own) * own) * inverse
            if target >= 0:
                row = row + load(grad_out, target)
            store(grad_coarse, node, row)
