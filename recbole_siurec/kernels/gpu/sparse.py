"""Passes over a graph. A program walks a block of segments in step, a few edges of each at a time.

Tables are contiguous float32. A program holds a tile of `block * stride` slots by `lanes` columns.
`kernels.cpu.interests` derives SIURec's passes, and explains the letters used here.
"""

from typing import TypeAlias

import triton
import triton.language as tl

Pointer: TypeAlias = tl.tensor
Tile: TypeAlias = tl.tensor

# Triton would compile anew for a count of 1 or a multiple of 16, and that code would be unchecked.
_jit_for_any_count = triton.jit(do_not_specialize=["n_segments"])


@triton.jit
def _read_slots(
    segments: Pointer, n_segments: int, block: tl.constexpr, stride: tl.constexpr
) -> tuple[Tile, ...]:
    """Return for each slot: whether it is in use, its row, its first edge and the edges left."""
    slots = tl.arange(0, block * stride)
    segment = tl.program_id(0) * block + slots // stride
    offset = slots % stride
    in_use = segment < n_segments
    # The four columns are those of `Segments.table`.
    row = tl.load(segments + 4 * segment, in_use, 0)
    start = tl.load(segments + 4 * segment + 1, in_use, 0) + offset
    length = tl.load(segments + 4 * segment + 2, in_use, 0) - offset
    return in_use, row, start, length


@triton.jit
def load_rows(x: Pointer, rows: Tile, mask: Tile, width: int, lanes: tl.constexpr) -> Tile:
    """Return some rows of a table, padded with zeros to `lanes` columns.

    Args:
        x: The table.
        rows: The rows to read.
        mask: Which of `rows` are read. The others give zeros.
        width: The table's width.
        lanes: The tile's width, a power of two that is at least `width`.
    """
    columns = tl.arange(0, lanes)[None, :]
    offsets = rows.to(tl.int64)[:, None] * width + columns
    return tl.load(x + offsets, mask[:, None] & (columns < width), 0.0)


@triton.jit
def store_rows(
    out: Pointer, rows: Tile, mask: Tile, values: Tile, width: int, lanes: tl.constexpr
) -> None:
    """Write a tile to some rows of a table.

    Args:
        out: The table.
        rows: The rows to write.
        mask: Which of `rows` are written.
        values: The tile.
        width: The table's width.
        lanes: The tile's width.
    """
    columns = tl.arange(0, lanes)[None, :]
    offsets = rows.to(tl.int64)[:, None] * width + columns
    tl.store(out + offsets, values, mask[:, None] & (columns < width))


@triton.jit
def _store_sums(
    segments: Pointer,
    n_segments: int,
    out: Pointer,
    values: Tile,
    width: int,
    block: tl.constexpr,
    stride: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Add up the slots of each segment, and write the sum to the segment's output row."""
    segment = tl.program_id(0) * block + tl.arange(0, block)
    output_rows = tl.load(segments + 4 * segment + 3, segment < n_segments, 0)
    sums = tl.sum(tl.reshape(values, (block, stride, lanes)), 1)
    store_rows(out, output_rows, segment < n_segments, sums, width, lanes)


@_jit_for_any_count
def product(
    segments: Pointer,
    n_segments: int,
    indices: Pointer,
    weights: Pointer,
    x: Pointer,
    out: Pointer,
    width: int,
    block: tl.constexpr,
    stride: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Multiply a sparse matrix with a table.

    Args:
        segments: The matrix's `Segments.table`.
        n_segments: Its length.
        indices: The column of each entry.
        weights: The value of each entry.
        x: The table.
        out: Receives the product.
        width: The tables' width.
        block: The segments that a program takes.
        stride: The edges of a segment that are read at a time.
        lanes: The tile's width.
    """
    _, _, start, length = _read_slots(segments, n_segments, block, stride)
    total = tl.zeros((block * stride, lanes), tl.float32)
    for step in range(0, tl.max(length), stride):
        has_edge = step < length
        neighbour = tl.load(indices + start + step, has_edge, 0)
        neighbour_x = load_rows(x, neighbour, has_edge, width, lanes)
        total += tl.load(weights + start + step, has_edge, 0.0)[:, None] * neighbour_x
    _store_sums(segments, n_segments, out, total, width, block, stride, lanes)


@_jit_for_any_count
def fine_forward(
    segments: Pointer,
    n_segments: int,
    indices: Pointer,
    unit: Pointer,
    x: Pointer,
    sums: Pointer,
    totals: Pointer,
    width: int,
    block: tl.constexpr,
    stride: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Compute the numerator and the denominator of SIURec's fine part.

    Args:
        segments: The graph's `Segments.table`.
        n_segments: Its length.
        indices: The neighbour at each edge.
        unit: N, the unit rows that give the similarities s.
        x: X, the layer's input.
        sums: Receives Σ s X_c.
        totals: Receives D = Σ s.
        width: The tables' width.
        block: The segments that a program takes.
        stride: The edges of a segment that are read at a time.
        lanes: The tile's width.
    """
    in_use, row, start, length = _read_slots(segments, n_segments, block, stride)
    node_unit = load_rows(unit, row, in_use, width, lanes)
    weighted = tl.zeros((block * stride, lanes), tl.float32)
    total = tl.zeros((block * stride,), tl.float32)
    for step in range(0, tl.max(length), stride):
        has_edge = step < length
        neighbour = tl.load(indices + start + step, has_edge, 0)
        cosine = tl.sum(node_unit * load_rows(unit, neighbour, has_edge, width, lanes), 1)
        similarity = tl.where(has_edge, 0.5 + 0.5 * cosine, 0.0)
        weighted += similarity[:, None] * load_rows(x, neighbour, has_edge, width, lanes)
        total += similarity
    _store_sums(segments, n_segments, sums, weighted, width, block, stride, lanes)
    _store_sums(segments, n_segments, totals, total, 1, block, stride, 1)


@_jit_for_any_count
def fine_backward(
    segments: Pointer,
    n_segments: int,
    indices: Pointer,
    unit: Pointer,
    x: Pointer,
    scaled: Pointer,
    shift: Pointer,
    grad_unit: Pointer,
    grad_x: Pointer,
    width: int,
    block: tl.constexpr,
    stride: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Compute the gradients of SIURec's fine part.

    Args:
        segments: The graph's `Segments.table`.
        n_segments: Its length.
        indices: The neighbour at each edge.
        unit: N, the unit rows that give the similarities.
        x: X, the layer's input.
        scaled: H = dF / D.
        shift: q = H·F, one number for each node.
        grad_unit: Receives dN.
        grad_x: Receives the part of dX that does not pass through Z.
        width: The tables' width.
        block: The segments that a program takes.
        stride: The edges of a segment that are read at a time.
        lanes: The tile's width.
    """
    in_use, row, start, length = _read_slots(segments, n_segments, block, stride)
    node_unit = load_rows(unit, row, in_use, width, lanes)
    node_x = load_rows(x, row, in_use, width, lanes)
    node_scaled = load_rows(scaled, row, in_use, width, lanes)
    node_shift = tl.load(shift + row, in_use, 0.0)
    unit_sum = tl.zeros((block * stride, lanes), tl.float32)
    x_sum = tl.zeros((block * stride, lanes), tl.float32)
    for step in range(0, tl.max(length), stride):
        has_edge = step < length
        neighbour = tl.load(indices + start + step, has_edge, 0)
        neighbour_unit = load_rows(unit, neighbour, has_edge, width, lanes)
        neighbour_scaled = load_rows(scaled, neighbour, has_edge, width, lanes)
        neighbour_x = load_rows(x, neighbour, has_edge, width, lanes)
        grad_similarity = tl.sum(node_scaled * neighbour_x + node_x * neighbour_scaled, 1)
        grad_similarity -= node_shift + tl.load(shift + neighbour, has_edge, 0.0)
        unit_sum += 0.5 * grad_similarity[:, None] * neighbour_unit
        similarity = 0.5 + 0.5 * tl.sum(node_unit * neighbour_unit, 1)
        x_sum += similarity[:, None] * neighbour_scaled
    _store_sums(segments, n_segments, grad_unit, unit_sum, width, block, stride, lanes)
    _store_sums(segments, n_segments, grad_x, x_sum, width, block, stride, lanes)


@triton.jit
def add_spare_rows(
    long_rows: Pointer, out: Pointer, width: int, block: tl.constexpr, lanes: tl.constexpr
) -> None:
    """Add up one long row from the spare rows that its segments wrote.

    Args:
        long_rows: The matrix's `Segments.long_rows`. There is one program for each.
        out: The output of a pass, spare rows included.
        width: Its width.
        block: The spare rows that are read at a time.
        lanes: The tile's width.
    """
    record = long_rows + 3 * tl.program_id(0)
    row = tl.load(record)
    first_spare = tl.load(record + 1)
    n_spare = tl.load(record + 2)
    total = tl.zeros((block, lanes), tl.float32)
    for start in range(0, n_spare, block):
        spares = start + tl.arange(0, block)
        total += load_rows(out, first_spare + spares, spares < n_spare, width, lanes)
    columns = tl.arange(0, lanes)
    tl.store(out + row.to(tl.int64) * width + columns, tl.sum(total, 0), columns < width)
