"""CompGCN's kernels: the reference against sums written out, the fast paths against it."""

import copy

import numpy as np
import pytest
import torch

from recbole_siurec.kernels import choose
from recbole_siurec.kernels.composition import compose
from recbole_siurec.kernels.relations import RelationGraph
from tests.kernels.test_kernels import CPU, FAST, REFERENCE, assert_same, normal

OPERATORS = ["sub", "add", "mult", "ccorr"]
N, RELATIONS = 30, 3


def triples():
    """Two relations have few heads and one has few tails, so that they are grouped differently."""
    rng = np.random.default_rng(0)
    rows = np.unique(rng.integers(0, [4, RELATIONS, N - 1], (70, 3)), axis=0)
    return np.where(rows[:, 1:2] == 1, rows[:, ::-1] % [8, RELATIONS, N], rows).T.copy()


def layer(kernels, operator, width):
    graph = RelationGraph(*triples(), N, RELATIONS)

    def apply(packed):
        x, z, weights = packed.split([N, 2 * RELATIONS + 1, 3 * width])
        return kernels.relational_sums(graph, x, z, weights.view(3, width, width) / 4, operator)

    return apply, normal(N + 2 * RELATIONS + 1 + 3 * width, width)


@pytest.mark.parametrize("width", [5, 8])
def test_ccorr_is_circular_correlation(width):
    x, z = normal(2, width)
    expected = torch.stack([(x.roll(-shift) * z).sum() for shift in range(width)]) / width**0.5
    torch.testing.assert_close(compose("ccorr", x, z), expected)


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_reference_sums_every_message(operator):
    apply, packed = layer(REFERENCE, operator, 5)
    x, z, weights = packed.split([N, 2 * RELATIONS + 1, 15])
    edges = [(h, r, t, 0) for h, r, t in triples().T]
    edges += [(t, r + RELATIONS, h, 1) for h, r, t in triples().T]
    edges += [(node, 2 * RELATIONS, node, 2) for node in range(N)]
    degree = np.bincount([edge[2] for edge in edges])
    expected = torch.zeros_like(x)
    for source, relation, target, kind in edges:
        message = compose(operator, x[source], z[relation]) @ weights.view(3, 5, 5)[kind] / 4
        expected[target] += message / (degree[source] * degree[target]) ** 0.5
    torch.testing.assert_close(apply(packed), expected)


@pytest.mark.parametrize("backend", FAST)
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("width", [3, 16])
def test_fast_layers_match_the_reference(backend, operator, width):
    fast, packed = layer(choose(backend, CPU), operator, width)
    assert_same(fast, layer(REFERENCE, operator, width)[0], packed)


@pytest.mark.parametrize("rectify", [False, True])
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_fused_norm_matches_torch_under_the_same_mask(rectify, dropout):
    fused, x = torch.nn.BatchNorm1d(7), normal(900, 7) * 3 + 1
    fused.weight.data, fused.bias.data = normal(2, 7, seed=5)
    plain, activate = copy.deepcopy(fused), choose("numba", CPU).normalise_and_activate
    torch.manual_seed(0)
    mask = activate(x, copy.deepcopy(fused), dropout, False) != 0
    assert mask.float().mean().item() == pytest.approx(1 - dropout, abs=0.02)

    def expected(x):
        out = plain(x) * mask / (1 - dropout)
        return out.relu() if rectify else out

    torch.manual_seed(0)
    results = []
    for norm, function in (
        (fused, lambda x: activate(x, fused, dropout, rectify)),
        (plain, expected),
    ):
        own = x.clone().requires_grad_()
        out = function(own)
        gradients = torch.autograd.grad(
            (out * normal(900, 7, seed=1)).sum(), [own, *norm.parameters()]
        )
        results.append([out, *gradients, norm.running_mean, norm.running_var])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
