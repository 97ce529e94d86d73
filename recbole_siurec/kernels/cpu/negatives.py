"""Choosing each pair's hardest negative among some candidates."""

import numpy as np

from recbole_siurec.kernels.cpu.jit import Indices, inlined
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel
from recbole_siurec.kernels.cpu.vectors import Table, load, prefetch, row_sum

_PREFETCH_PAIRS = 2
_u32 = np.uint32  # An unsigned index spares Numba's check for a negative one.


@inlined
def _has_edge(indptr: Indices, indices: Indices, node: int, neighbour: int) -> bool:
    """Return whether two nodes are linked, by a binary search without branches."""
    first = indptr[node]
    count = indptr[node + 1] - first
    while count > 1:
        half = count // 2
        first += half * (indices[_u32(first + half)] <= neighbour)
        count -= half
    return count > 0 and indices[_u32(first)] == neighbour


@parallel
def hardest_negatives(
    thread: int,
    indptr: Indices,
    indices: Indices,
    nodes: Indices,
    x: Table,
    users: Indices,
    candidates: Indices,
    pairs_per_group: int,
    negatives: Indices,
) -> None:
    """Compute `Kernels.hardest_negatives`, in place.

    Args:
        thread: Identifies this thread. See `thread_pool`.
        indptr: Where each node's edges start.
        indices: The neighbour at each edge, ascending for each node.
        nodes: The node of each row of `x`.
        x: The vectors at the batch.
        users: The row of each pair's user.
        candidates: The rows of each group's candidates, shaped (groups, candidates).
        pairs_per_group: How many consecutive pairs make a group.
        negatives: The row of each pair's negative.
    """
    for pair in even_share(thread, len(users)):
        ahead = min(pair + _PREFETCH_PAIRS, len(users) - 1)
        prefetch(x, users[ahead])
        prefetch(x, negatives[ahead])
        user = load(x, users[pair])
        best = row_sum(user * load(x, negatives[pair]))
        for candidate in candidates[pair // pairs_per_group]:
            score = row_sum(user * load(x, _u32(candidate)))
            if score > best and not _has_edge(
                indptr, indices, nodes[users[pair]], nodes[candidate]
            ):
                best = score
                negatives[pair] = candidate
