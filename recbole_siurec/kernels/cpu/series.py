"""A Chebyshev series in a product of two sparse matrices, with one pass for each matrix a term."""

from typing import Any

import numpy as np
from torch import Tensor

from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.cpu.team import in_turn, parallel
from recbole_siurec.kernels.cpu.vectors import halves, load, prefetch, store, zeros
from recbole_siurec.kernels.cpu.vectors import rows as view
from recbole_siurec.kernels.csr import Csr


@parallel
def recur(
    team: int, blocks: Any, indptr: Any, indices: Any, weights: Any, middle: Any,
    newer: Any, older: Any, back: float, slot: Any, x: Any, term: float, out: Any,
) -> None:  # fmt: skip
    """out = M middle + 2 newer - back older + term x (at its slots). Empty tables are zero."""
    for block in in_turn(team, len(blocks) - 1):
        for node in range(blocks[block], blocks[block + 1]):
            row = term * load(x, slot[node]) if slot[node] >= 0 else zeros(x)
            if len(older) > 0:
                prefetch(older, min(node + 2, len(out) - 1))
                row = row - back * load(older, node)
            if len(newer) > 0:
                prefetch(newer, min(node + 2, len(out) - 1))
                row = row + sparse.neighbour_sum(indptr, indices, weights, middle, node)
                row = row + 2 * load(newer, node)
            store(out, node, row)


def arrays(matrix: Csr) -> tuple[Any, ...]:
    return matrix.blocks, matrix.indptr.numpy(), matrix.indices.numpy(), matrix.weights.numpy()


def _filled_rows(x: Tensor) -> tuple[Any, Any]:
    """Each row's slot or -1, and the rows that have one."""
    if not x.is_sparse:
        return np.arange(len(x), dtype=np.int32), view(x.contiguous())
    (rows, columns), slot = x._indices().numpy(), np.full(len(x), -1, np.int32)
    filled, places = np.unique(rows, return_inverse=True)
    slot[filled], table = np.arange(len(filled)), np.zeros((len(filled), x.shape[1]), np.float32)
    np.add.at(table, (places, columns), x._values().numpy())
    return slot, view(table)


def chebyshev_series(inner: Csr, outer: Csr, x: Tensor, terms: list[float], half: bool) -> Tensor:
    (count, width), pool = x.shape, inner.pool
    middle, *tables = (
        halves(pool.empty, size, width) if half else view(pool.empty(size, width))
        for size in (len(inner.indptr) - 1, count, count)
    )
    given, result = _filled_rows(x), pool.empty(count, width)
    newer = older = middle[:0]
    for power in reversed(range(len(terms))):
        if len(newer):
            sparse.rectangular_product(*arrays(inner), newer, False, middle)
        out, back = (tables[power % 2], 1.0) if power else (view(result), 2.0)
        recur(*arrays(outer), middle, newer, older, back, *given, float(terms[power]), out)
        newer, older = out, newer
    return result
