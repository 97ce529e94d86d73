"""Inputs for the kernels' tests, and the comparison of a backend with the reference."""

import numpy as np
import torch

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.graph import Rows

CPU = torch.device("cpu")
REFERENCE = choose("reference", CPU)
NUMBA = choose("numba", CPU)
FAST_BACKENDS = ["torch", "numba"]
# Numba compiles anew for each width. The other tests train at 16, so that one costs nothing more.
# 37 takes several vectors, and leaves lanes of the last one unused.
WIDTHS = [16, 37]
N_NODES = 70  # of the graph of `random_pairs`
SOME_ROWS = Rows.from_nodes(torch.tensor([0, 3, 3, 8, 21, 39, 41, 50, 55, 69]), N_NODES)


def random_pairs(n_users=40, n_items=30, n_pairs=300, seed=0):
    """Return interactions in which the first and the last user and item are isolated."""
    rng = np.random.default_rng(seed)
    users = rng.integers(1, n_users - 1, n_pairs)
    items = rng.integers(1, n_items - 1, n_pairs)
    return pair_matrix(users, items, (n_users, n_items))


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def values_and_gradient(function, x):
    """Return the function's outputs, and the gradient of a random combination of them."""
    x = x.clone().requires_grad_()
    outputs = as_tuple(function(x))
    loss = sum((out * normal(out.shape, seed=seed)).sum() for seed, out in enumerate(outputs, 1))
    (gradient,) = torch.autograd.grad(loss, x)
    return [*(out.detach() for out in outputs), gradient]


def assert_same(fast, plain, x):
    """Check that `fast` in float32 gives the values and the gradient of `plain` in float64."""
    expected = values_and_gradient(plain, x.double())
    for actual, wanted in zip(values_and_gradient(fast, x), expected, strict=True):
        torch.testing.assert_close(actual.double(), wanted, rtol=1e-4, atol=2e-5)


def assert_matches_reference(operation, kernels, x):
    """Check `operation(kernels, x)` against the same operation on the reference."""
    assert_same(lambda x: operation(kernels, x), lambda x: operation(REFERENCE, x), x)
