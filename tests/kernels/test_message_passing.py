"""Dropout and pooling while training. The tests of `nas` have the formulas without dropout."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from recbole_siurec.kernels.edges import Edges
from tests.kernels.parity import NUMBA, REFERENCE, assert_matches_reference, assert_same, normal

N_NODES = 20


@pytest.fixture(scope="module")
def edges():
    linked = np.random.default_rng(0).random((N_NODES, N_NODES)) < 0.15
    return Edges(sp.csr_array(linked | linked.T | np.eye(N_NODES, dtype=bool)))


@pytest.mark.parametrize("kernels", [REFERENCE, NUMBA], ids=lambda kernels: kernels.name)
def test_dropout_drops_its_share_afresh_and_its_gradient_has_the_same_mask(kernels):
    torch.manual_seed(0)
    x = torch.ones(333, 301, requires_grad=True)
    out = kernels.dropout(x, 0.6)
    again = kernels.dropout(x, 0.6)
    shares = [(out == 0).float().mean(), ((out == 0) & (again == 0)).float().mean(), out.mean()]
    assert [share.item() for share in shares] == pytest.approx([0.6, 0.36, 1], abs=0.015)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], out)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("width", [5, 37])  # These kernels are compiled once for all widths.
def test_pooling_is_the_reference_under_the_same_mask(edges, largest, width):
    torch.manual_seed(0)
    mask = NUMBA.dropout(torch.ones(len(edges.senders), width), 0.5)

    def fast(z):
        torch.manual_seed(0)
        return NUMBA.pool_messages(edges, z, largest, 0.5)

    pool = edges.max_at_receivers if largest else edges.sum_at_receivers
    assert_same(fast, lambda z: pool(z[edges.senders] * mask), normal(N_NODES, width))


def test_the_softmax_survives_large_scores(edges):
    scores = 200 * normal(len(edges.senders), 3)
    assert_matches_reference(lambda kernels, x: kernels.edge_softmax(edges, x), NUMBA, scores)


def test_the_maximum_does_not_hide_a_nan(edges):
    z = normal(N_NODES, 5)
    z[3, 2] = torch.nan
    expected = REFERENCE.pool_messages(edges, z, largest=True, dropout=0)
    torch.testing.assert_close(
        NUMBA.pool_messages(edges, z, largest=True, dropout=0), expected, equal_nan=True
    )
