"""Subspace iteration against a dense SVD."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from recbole_siurec.arrays import matrices
from recbole_siurec.kernels import choose
from recbole_siurec.nn.spectrum import leading_vectors


@pytest.mark.parametrize("shape", [(600, 500), (20, 500), (600, 30)])
def test_the_leading_vectors_are_the_svds(shape):
    pairs = sp.random_array(shape, density=0.02, format="csr", rng=np.random.default_rng(0))
    matrix = matrices.normalised(pairs)
    cpu = torch.device("cpu")
    values, vectors = leading_vectors(choose("auto", cpu), matrix, 40, cpu)
    _, singular, rows = np.linalg.svd(matrix.toarray(), full_matrices=False)
    np.testing.assert_allclose(values, singular[:40] ** 2, atol=1e-3)
    np.testing.assert_allclose(vectors @ vectors.T, rows[:40].T @ rows[:40], atol=5e-3)
