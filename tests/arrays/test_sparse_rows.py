"""`SparseRows` and the matrices of pairs and histories, against dense arrays and SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp

from recbole_siurec.arrays import sparse_rows
from recbole_siurec.arrays.matrices import history_rows, pair_rows, prune_rows
from recbole_siurec.arrays.sparse_rows import SparseRows, product, unit_rows, values_at, with_data


def random_matrix(shape, seed):
    return sp.random_array(shape, density=0.5, dtype=np.float32, format="csr", rng=seed)


@pytest.mark.parametrize("n_rows", [1, 4])
@pytest.mark.parametrize("gathers", [True, False])
def test_sparse_rows_compute_what_dense_arrays_do(n_rows, gathers, monkeypatch):
    if not gathers:
        monkeypatch.setattr(sparse_rows, "_MOST_DENSE_ENTRIES_GATHERED", 0)
    left = random_matrix((n_rows, 9), 0)
    right = random_matrix((9, 7), 1)
    rows = with_data(left, left.data)
    dense = left.toarray()
    columns = np.tile([8, 0, 3, 3], (n_rows, 1))

    np.testing.assert_array_equal(rows.toarray(), dense)
    np.testing.assert_array_equal(values_at(rows, columns), np.take_along_axis(dense, columns, 1))
    np.testing.assert_allclose(product(rows, right).toarray(), dense @ right, rtol=1e-5)
    np.testing.assert_allclose(rows @ right.toarray(), dense @ right, rtol=1e-5)
    norms = np.linalg.norm(dense, axis=1, keepdims=True)
    np.testing.assert_allclose(unit_rows(rows).toarray(), dense / norms, rtol=1e-5)
    assert isinstance(unit_rows(left), sp.csr_array)


def test_an_empty_row_gives_zeros():
    row = SparseRows.empty((1, 9))
    assert not product(row, random_matrix((9, 7), 0)).toarray().any()
    assert (row @ np.ones((9, 2), np.float32)).tolist() == [[0, 0]]


@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_repeated_item_counts_once_and_at_its_latest(n_rows):
    rows = [0, 0, 0, 0]
    items = [3, 1, 3, 2]
    assert pair_rows(rows, items, (n_rows, 4)).toarray()[0].tolist() == [False, True, True, True]
    assert history_rows(rows, items, (n_rows, 4)).toarray()[0].tolist() == [0, 3, 1, 2]
    by_time = history_rows(rows, items, (n_rows, 4), times=[9, 7, 1, 5])
    assert by_time.toarray()[0].tolist() == [0, 2, 3, 1]


def test_pruning_keeps_the_largest_entries_of_each_row():
    matrix = sp.csr_array(np.array([[1.0, 4, 2, 3], [0, 0, 5, 0]]))
    assert prune_rows(matrix, 2).toarray().tolist() == [[0, 4, 0, 3], [0, 0, 5, 0]]
