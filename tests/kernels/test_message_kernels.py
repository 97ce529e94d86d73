"""Dropout and pooling while training. Without dropout, `test_nas.py` has the dense formulas."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from recbole_siurec.kernels import choose
from recbole_siurec.kernels.edges import Edges
from tests.kernels.test_kernels import CPU, REFERENCE, assert_same, normal

NUMBA = choose("numba", CPU)


def looped_edges(n=20):
    linked = np.random.default_rng(0).random((n, n)) < 0.15
    return Edges(sp.csr_array(linked | linked.T | np.eye(n, dtype=bool)))


@pytest.mark.parametrize("kernels", [REFERENCE, NUMBA], ids=lambda kernels: kernels.name)
def test_dropout_drops_its_share_afresh_and_its_gradient_has_the_same_mask(kernels):
    torch.manual_seed(0)
    x = torch.ones(333, 301, requires_grad=True)
    out, again = kernels.dropped(x, 0.6), kernels.dropped(x, 0.6)
    shares = [(out == 0).float().mean(), ((out == 0) & (again == 0)).float().mean(), out.mean()]
    assert [share.item() for share in shares] == pytest.approx([0.6, 0.36, 1], abs=0.015)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], out)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("width", [5, 37])
def test_pooling_is_the_reference_under_the_same_mask(largest, width):
    edges = looped_edges()
    torch.manual_seed(0)
    mask = NUMBA.dropped(torch.ones(len(edges.senders), width), 0.5)

    def fast(z):
        torch.manual_seed(0)
        return NUMBA.pooled(edges, z, largest, 0.5)

    pool = edges.max_at_receivers if largest else edges.sum_at_receivers
    assert_same(fast, lambda z: pool(z[edges.senders] * mask), normal(20, width))


def test_the_softmax_survives_large_scores():
    edges = looped_edges()
    fast, plain = (lambda x, k=k: k.edge_softmax(edges, x) for k in (NUMBA, REFERENCE))
    assert_same(fast, plain, 200 * normal(len(edges.senders), 3))


def test_the_maximum_does_not_hide_a_nan():
    edges, z = looped_edges(), normal(20, 5)
    z[3, 2] = torch.nan
    found, expected = (kernels.pooled(edges, z, True, 0) for kernels in (NUMBA, REFERENCE))
    torch.testing.assert_close(found, expected, equal_nan=True)
