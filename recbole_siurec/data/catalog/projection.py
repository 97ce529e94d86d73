"""A catalogue's vectors in the form that models use: one narrow table with telling cosines."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MOST_WIDTH = 128
_FEWEST_PER_COLUMN = 16
_SAMPLE_ROWS = 8192  # that the principal directions are found from
_BLOCK_ROWS = 8192
# Many models put all their vectors into a narrow cone, where every cosine is near 1. Unit vectors
# whose mean is longer than this are centred.
_LONGEST_MEAN = 0.3
_FEWEST_TO_CENTRE = 10
_SMALLEST_LENGTH = 1e-6


def join_vectors(columns: Sequence[NDArray[np.floating]]) -> NDArray[np.float32]:
    """Return one unit row for each item, in which each of these `columns` counts alike.

    Each has a row for each item, of length 1 or of zeros. An item with only zeros keeps them.
    """
    width = max(_FEWEST_PER_COLUMN, MOST_WIDTH // len(columns))
    return scale_to_unit(np.hstack([_project(vectors, width) for vectors in columns]))


def scale_to_unit(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return the `vectors` scaled to length 1. A row of zeros stays one."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / lengths.clip(_SMALLEST_LENGTH)).astype(np.float32, copy=False)


def _project(vectors: NDArray[np.floating], width: int) -> NDArray[np.float32]:
    """Return the vectors centred if need be, and reduced to their `width` principal directions."""
    rows = np.flatnonzero(vectors.any(1))
    projected = np.zeros((len(vectors), min(width, vectors.shape[1])), np.float32)
    if not len(rows):
        return projected
    sample = vectors[rows[:: 1 + len(rows) // _SAMPLE_ROWS]].astype(np.float32)
    centre = sample.mean(0)
    if np.linalg.norm(centre) < _LONGEST_MEAN or len(sample) < _FEWEST_TO_CENTRE:
        centre[:] = 0
    sample -= centre
    basis = _find_directions(sample, width) if vectors.shape[1] > width else None
    for block in np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS):
        centred = vectors[block] - centre
        projected[block] = scale_to_unit(centred if basis is None else centred @ basis)
    return projected


def _find_directions(sample: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    """Return the sample's principal directions as columns, and zeros for those that it lacks."""
    # Serving does without scikit-learn.
    from sklearn.utils.extmath import randomized_svd

    directions = randomized_svd(sample, min(width, len(sample)), n_iter=4, random_state=0)[2]
    return np.pad(directions.T, ((0, 0), (0, width - len(directions))))
