"""Softmax of all rows against all rows, tile by tile, for uniformity and InfoNCE."""

import triton
import triton.language as tl

from recbole_siurec.kernels.gpu.sparse import Pointer, load_rows, store_rows

# It is finite, so that a query without any key gives zeros and no NaN.
_MASKED_LOGIT = tl.constexpr(-1e30)
_jit_for_any_sizes = triton.jit(do_not_specialize=["n_queries", "n_keys", "skip_diagonal"])


@_jit_for_any_sizes
def sum_over_keys(
    queries: Pointer,
    keys: Pointer,
    key_mask: Pointer,
    log_sums: Pointer,
    mean_keys: Pointer,
    n_queries: int,
    n_keys: int,
    skip_diagonal: int,
    width: int,
    block: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Take each query's softmax over the keys, with a running maximum.

    Args:
        queries: A table shaped (n_queries, width).
        keys: A table shaped (n_keys, width).
        key_mask: 1 for each key that counts, and 0 for the others.
        log_sums: Receives log Σ exp(query · key) for each query.
        mean_keys: Receives each query's mean of the keys under its softmax.
        n_queries: The number of queries.
        n_keys: The number of keys.
        skip_diagonal: 1 to leave out the key with the query's own index, and otherwise 0.
        width: The tables' width.
        block: The queries that a program takes, and the keys that it reads at a time.
        lanes: The tile's width.
    """
    rows = tl.program_id(0) * block + tl.arange(0, block)
    query_tile = load_rows(queries, rows, rows < n_queries, width, lanes)
    largest = tl.full((block,), _MASKED_LOGIT, tl.float32)
    total = tl.zeros((block,), tl.float32)
    key_sum = tl.zeros((block, lanes), tl.float32)
    for start in range(0, n_keys, block):
        columns = start + tl.arange(0, block)
        is_key = tl.load(key_mask + columns, columns < n_keys, 0.0) > 0
        key_tile = load_rows(keys, columns, is_key, width, lanes)
        counts = is_key[None, :] & ((rows[:, None] != columns[None, :]) | (skip_diagonal == 0))
        logits = tl.dot(query_tile, tl.trans(key_tile), input_precision="ieee")
        logits = tl.where(counts, logits, _MASKED_LOGIT)
        new_largest = tl.maximum(largest, tl.max(logits, 1))
        powers = tl.where(counts, tl.exp(logits - new_largest[:, None]), 0.0)
        rescale = tl.exp(largest - new_largest)
        key_sum = key_sum * rescale[:, None] + tl.dot(powers, key_tile, input_precision="ieee")
        total = total * rescale + tl.sum(powers, 1)
        largest = new_largest
    total = tl.maximum(total, 1.0)  # The largest term alone is 1, so only an empty sum changes.
    tl.store(log_sums + rows, largest + tl.log(total), rows < n_queries)
    store_rows(mean_keys, rows, rows < n_queries, key_sum / total[:, None], width, lanes)


@_jit_for_any_sizes
def sum_over_queries(
    queries: Pointer,
    keys: Pointer,
    query_mask: Pointer,
    log_sums: Pointer,
    query_sums: Pointer,
    n_queries: int,
    n_keys: int,
    skip_diagonal: int,
    width: int,
    block: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """Add up, for each key, the queries times their softmax weights on that key.

    Args:
        queries: A table shaped (n_queries, width).
        keys: A table shaped (n_keys, width).
        query_mask: 1 for each query that counts, and 0 for the others.
        log_sums: What `sum_over_keys` gave for each query.
        query_sums: Receives the sum for each key.
        n_queries: The number of queries.
        n_keys: The number of keys.
        skip_diagonal: 1 to leave out the query with the key's own index, and otherwise 0.
        width: The tables' width.
        block: The keys that a program takes, and the queries that it reads at a time.
        lanes: The tile's width.
    """
    rows = tl.program_id(0) * block + tl.arange(0, block)
    key_tile = load_rows(keys, rows, rows < n_keys, width, lanes)
    query_sum = tl.zeros((block, lanes), tl.float32)
    for start in range(0, n_queries, block):
        columns = start + tl.arange(0, block)
        is_query = tl.load(query_mask + columns, columns < n_queries, 0.0) > 0
        query_tile = load_rows(queries, columns, is_query, width, lanes)
        counts = is_query[None, :] & ((rows[:, None] != columns[None, :]) | (skip_diagonal == 0))
        logits = tl.dot(key_tile, tl.trans(query_tile), input_precision="ieee")
        logits -= tl.load(log_sums + columns, is_query, 0.0)[None, :]
        powers = tl.where(counts, tl.exp(tl.minimum(logits, 0.0)), 0.0)
        query_sum += tl.dot(powers, query_tile, input_precision="ieee")
    store_rows(query_sums, rows, rows < n_keys, query_sum, width, lanes)
