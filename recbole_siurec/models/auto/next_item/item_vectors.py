"""Item vectors whose cosines say how near two items are, even if no visitor has had both."""

import numpy as np
import scipy.sparse as sp

from recbole_siurec.arrays.matrices import normalised, prune_rows
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.inference.scorers.fold_in import unit_rows
from recbole_siurec.models.auto.next_item.links import as_shares

_TASTE_WIDTH = 64
_TASTE_ITERATIONS = 3
_WALK_WIDTH = 128
_WALK_STEPS = 3
_LINKS_PER_STEP = 50
_SMALLEST_EIGENVALUE = 1e-6  # as a share of the largest; below it a direction is rounding error


def taste_vectors(pieces: sp.csr_array) -> Floats:
    """Return unit vectors that tell the log's broad tastes apart, shaped (n_items, width).

    They span about the leading right singular vectors of the normalised `pieces`, which has a row
    for each piece of a sequence and a column for each item.
    """
    matrix = normalised(pieces)
    transposed = matrix.T.tocsr()
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], _TASTE_WIDTH), np.float32)
    for _ in range(_TASTE_ITERATIONS):
        basis = transposed @ (matrix @ basis)
        values, directions = np.linalg.eigh((basis.T @ basis).astype(np.float64))
        is_real = values > _SMALLEST_EIGENVALUE * values[-1]
        lengths = np.sqrt(np.where(is_real, values, np.inf))
        basis = basis @ (directions / lengths).astype(np.float32)
    return unit_rows(basis)


def walk_vectors(links: sp.csr_array) -> Floats:
    """Return unit vectors that tell small neighbourhoods apart, shaped (n_items, width).

    Each is a random projection of where a short walk from the item along the `links` ends.
    """
    step = as_shares(prune_rows(links, _LINKS_PER_STEP))
    vectors = np.random.default_rng(0).standard_normal((links.shape[0], _WALK_WIDTH), np.float32)
    for _ in range(_WALK_STEPS):
        vectors = unit_rows(step @ vectors)
    # What all walks share says nothing of any of them.
    is_linked = np.diff(step.indptr) > 0
    vectors[is_linked] -= vectors.sum(0) / max(1, is_linked.sum())
    return unit_rows(vectors)
