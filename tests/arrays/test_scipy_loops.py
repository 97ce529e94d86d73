"""SciPy's private loops, as this package calls them, against dense products."""

import numpy as np
import pytest
import scipy.sparse as sp

from recbole_siurec.arrays.scipy_loops import RowParts, RowSum


def make_matrix(index_type, value_type=np.float32):
    rng = np.random.default_rng(0)
    dense = (rng.integers(1, 9, (8, 6)) * (rng.random((8, 6)) < 0.6)).astype(value_type)
    dense[[0, 4]] = 0
    matrix = sp.csr_array(dense)
    matrix.indptr = matrix.indptr.astype(index_type)
    matrix.indices = matrix.indices.astype(index_type)
    return dense, matrix


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("value_type", [np.float32, np.float64, np.int32, bool])
@pytest.mark.parametrize("rows", [[], [7], [0, 1, 2, 4, 7], [5, 1, 6, 2]])
def test_a_sum_of_rows_is_the_dense_one(index_type, value_type, rows):
    dense, matrix = make_matrix(index_type, value_type)
    weights = np.arange(len(rows)) - 1.5
    sums = RowSum(np.array(rows, np.int32), weights).of(matrix)
    assert sums.dtype == np.float32
    np.testing.assert_array_equal(sums, [weights @ dense[rows]])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_products_with_the_parts_of_rows_are_the_dense_ones(index_type):
    dense, matrix = make_matrix(index_type)
    rows = np.array([3, 0, 7, 3, 5, 4, 0])
    middles = matrix.indptr[:-1] + np.count_nonzero(dense[:, :2], axis=1).astype(index_type)
    bounds = np.column_stack([matrix.indptr[:-1], middles, matrix.indptr[1:]])[rows]
    vectors = np.arange(12, dtype=np.float32).reshape(2, 6)
    products = RowParts(bounds).dot(matrix, list(vectors))
    np.testing.assert_array_equal(products[:, 0], vectors[:, :2] @ dense[rows, :2].T)
    np.testing.assert_array_equal(products[:, 1], vectors[:, 2:] @ dense[rows, 2:].T)
    with pytest.raises(ValueError, match="5 values, for 6 columns"):
        RowParts(bounds).dot(matrix, [vectors[0, :5]])
