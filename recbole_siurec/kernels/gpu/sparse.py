"""Passes over a graph. A program walks a block of segments in step, a few edges of each at a time.

docs/performance.md derives the backward pass. Tables are contiguous float32.
"""

from typing import TypeAlias

import triton
import triton.language as tl

Pointer: TypeAlias = tl.tensor
# Triton would compile anew for a count of 1 or a multiple of 16, and that code would be unchecked.
walking = triton.jit(do_not_specialize=["count"])


@triton.jit
def _slots(
    table: Pointer, count: int, block: tl.constexpr, stride: tl.constexpr
) -> tuple[Pointer, ...]:
    """A tile has `stride` slots for each segment: its row, first edge and edges from there on."""
    slots = tl.arange(0, block * stride)
    places, offset = tl.program_id(0) * block + slots // stride, slots % stride
    real = places < count
    row = tl.load(table + 4 * places, real, 0)
    start = tl.load(table + 4 * places + 1, real, 0) + offset
    return real, row, start, tl.load(table + 4 * places + 2, real, 0) - offset


@triton.jit
def gather(x: Pointer, rows: Pointer, wanted: Pointer, width: int, lanes: tl.constexpr) -> Pointer:
    columns = tl.arange(0, lanes)[None, :]
    places = rows.to(tl.int64)[:, None] * width + columns
    return tl.load(x + places, wanted[:, None] & (columns < width), 0.0)


@triton.jit
def write(
    out: Pointer, rows: Pointer, wanted: Pointer, values: Pointer, width: int, lanes: tl.constexpr
) -> None:
    columns = tl.arange(0, lanes)[None, :]
    places = rows.to(tl.int64)[:, None] * width + columns
    tl.store(out + places, values, wanted[:, None] & (columns < width))


@triton.jit
def _write_sums(
    table: Pointer, count: int, out: Pointer, values: Pointer, width: int,
    block: tl.constexpr, stride: tl.constexpr, lanes: tl.constexpr,
) -> None:  # fmt: skip
    places = tl.program_id(0) * block + tl.arange(0, block)
    written = tl.load(table + 4 * places + 3, places < count, 0)
    sums = tl.sum(tl.reshape(values, (block, stride, lanes)), 1)
    write(out, written, places < count, sums, width, lanes)


@walking
def product(
    table: Pointer, count: int, indices: Pointer, weights: Pointer, x: Pointer, out: Pointer,
    width: int, block: tl.constexpr, stride: tl.constexpr, lanes: tl.constexpr,
) -> None:  # fmt: skip
    """out = M x."""
    _, _, start, length = _slots(table, count, block, stride)
    total = tl.zeros((block * stride, lanes), tl.float32)
    for step in range(0, tl.max(length), stride):
        live = step < length
        other = gather(x, tl.load(indices + start + step, live, 0), live, width, lanes)
        total += tl.load(weights + start + step, live, 0.0)[:, None] * other
    _write_sums(table, count, out, total, width, block, stride, lanes)


@walking
def fine_forward(
    table: Pointer, count: int, indices: Pointer, unit: Pointer, x: Pointer,
    sums: Pointer, totals: Pointer,
    width: int, block: tl.constexpr, stride: tl.constexpr, lanes: tl.constexpr,
) -> None:  # fmt: skip
    """sums = Σ s X_c and totals = Σ s."""
    real, row, start, length = _slots(table, count, block, stride)
    own = gather(unit, row, real, width, lanes)
    weighted = tl.zeros((block * stride, lanes), tl.float32)
    total = tl.zeros((block * stride,), tl.float32)
    for step in range(0, tl.max(length), stride):
        live = step < length
        other = tl.load(indices + start + step, live, 0)
        cosine = tl.sum(own * gather(unit, other, live, width, lanes), 1)
        similarity = tl.where(live, 0.5 + 0.5 * cosine, 0.0)
        weighted += similarity[:, None] * gather(x, other, live, width, lanes)
        total += similarity
    _write_sums(table, count, sums, weighted, width, block, stride, lanes)
    _write_sums(table, count, totals, total, 1, block, stride, 1)


@walking
def fine_backward(
    table: Pointer, count: int, indices: Pointer, unit: Pointer, x: Pointer,
    scaled: Pointer, shift: Pointer, grad_unit: Pointer, grad_x: Pointer,
    width: int, block: tl.constexpr, stride: tl.constexpr, lanes: tl.constexpr,
) -> None:  # fmt: skip
    """With H = `scaled` and q = `shift`: dN, and the part of dX that does not pass through Z."""
    real, row, start, length = _slots(table, count, block, stride)
    own_unit, own_x = gather(unit, row, real, width, lanes), gather(x, row, real, width, lanes)
    own_h, own_q = gather(scaled, row, real, width, lanes), tl.load(shift + row, real, 0.0)
    to_unit = tl.zeros((block * stride, lanes), tl.float32)
    to_x = tl.zeros((block * stride, lanes), tl.float32)
    for step in range(0, tl.max(length), stride):
        live = step < length
        other = tl.load(indices + start + step, live, 0)
        its_unit = gather(unit, other, live, width, lanes)
        its_h = gather(scaled, other, live, width, lanes)
        pull = tl.sum(own_h * gather(x, other, live, width, lanes) + own_x * its_h, 1)
        pull -= own_q + tl.load(shift + other, live, 0.0)
        to_unit += 0.5 * pull[:, None] * its_unit
        to_x += (0.5 + 0.5 * tl.sum(own_unit * its_unit, 1))[:, None] * its_h
    _write_sums(table, count, grad_unit, to_unit, width, block, stride, lanes)
    _write_sums(table, count, grad_x, to_x, width, block, stride, lanes)


@triton.jit
def add_spare_rows(
    long_rows: Pointer, out: Pointer, width: int, block: tl.constexpr, lanes: tl.constexpr
) -> None:
    """One long row from the spare rows that its segments wrote."""
    own = long_rows + 3 * tl.program_id(0)
    row, first, count = tl.load(own), tl.load(own + 1), tl.load(own + 2)
    total = tl.zeros((block, lanes), tl.float32)
    for start in range(0, count, block):
        places = start + tl.arange(0, block)
        total += gather(out, first + places, places < count, width, lanes)
    columns = tl.arange(0, lanes)
    tl.store(out + row.to(tl.int64) * width + columns, tl.sum(total, 0), columns < width)
