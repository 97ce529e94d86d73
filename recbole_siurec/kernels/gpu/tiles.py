"""Softmax of all rows against all rows, tile by tile, for uniformity and InfoNCE."""

import triton
import triton.language as tl

from recbole_siurec.kernels.gpu.sparse import Pointer, gather, write

_NOTHING = tl.constexpr(-1e30)  # finite, so that a row with no key gives zeros and no NaN
_for_any_sizes = triton.jit(do_not_specialize=["n_queries", "n_keys", "skip_own"])


@_for_any_sizes
def over_keys(
    queries: Pointer, keys: Pointer, kept: Pointer, logs: Pointer, means: Pointer,
    n_queries: int, n_keys: int, skip_own: int,
    width: int, block: tl.constexpr, lanes: tl.constexpr,
) -> None:  # fmt: skip
    """For each query: log Σ exp(query · key), and the mean of the keys under that softmax."""
    rows = tl.program_id(0) * block + tl.arange(0, block)
    own = gather(queries, rows, rows < n_queries, width, lanes)
    largest, total = tl.full((block,), _NOTHING, tl.float32), tl.zeros((block,), tl.float32)
    mean = tl.zeros((block, lanes), tl.float32)
    for start in range(0, n_keys, block):
        columns = start + tl.arange(0, block)
        real = tl.load(kept + columns, columns < n_keys, 0.0) > 0
        tile = gather(keys, columns, real, width, lanes)
        counts = real[None, :] & ((rows[:, None] != columns[None, :]) | (skip_own == 0))
        logits = tl.where(counts, tl.dot(own, tl.trans(tile), input_precision="ieee"), _NOTHING)
        raised = tl.maximum(largest, tl.max(logits, 1))
        powers = tl.where(counts, tl.exp(logits - raised[:, None]), 0.0)
        shrink = tl.exp(largest - raised)
        mean = mean * shrink[:, None] + tl.dot(powers, tile, input_precision="ieee")
        total = total * shrink + tl.sum(powers, 1)
        largest = raised
    total = tl.maximum(total, 1.0)  # the largest term alone is 1
    tl.store(logs + rows, largest + tl.log(total), rows < n_queries)
    write(means, rows, rows < n_queries, mean / total[:, None], width, lanes)


@_for_any_sizes
def over_queries(
    queries: Pointer, keys: Pointer, kept: Pointer, logs: Pointer, pulls: Pointer,
    n_queries: int, n_keys: int, skip_own: int,
    width: int, block: tl.constexpr, lanes: tl.constexpr,
) -> None:  # fmt: skip
    """For each key: the sum of the queries, each times its softmax weight on that key."""
    rows = tl.program_id(0) * block + tl.arange(0, block)
    own = gather(keys, rows, rows < n_keys, width, lanes)
    pull = tl.zeros((block, lanes), tl.float32)
    for start in range(0, n_queries, block):
        columns = start + tl.arange(0, block)
        real = tl.load(kept + columns, columns < n_queries, 0.0) > 0
        tile = gather(queries, columns, real, width, lanes)
        counts = real[None, :] & ((rows[:, None] != columns[None, :]) | (skip_own == 0))
        logits = tl.dot(own, tl.trans(tile), input_precision="ieee")
        logits -= tl.load(logs + columns, real, 0.0)[None, :]
        powers = tl.where(counts, tl.exp(tl.minimum(logits, 0.0)), 0.0)
        pull += tl.dot(powers, tile, input_precision="ieee")
    write(pulls, rows, rows < n_keys, pull, width, lanes)
