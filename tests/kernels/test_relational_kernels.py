"""CompGCN's kernels: the reference against sums written out, and the fast paths against it."""

import copy
from functools import partial

import numpy as np
import pytest
import torch

from recbole_siurec.kernels import choose
from recbole_siurec.kernels.composition import compose
from recbole_siurec.kernels.relations import RelationGraph
from tests.kernels.parity import (
    CPU,
    FAST_BACKENDS,
    NUMBA,
    REFERENCE,
    WIDTHS,
    assert_matches_reference,
    normal,
)

OPERATORS = ["sub", "add", "mult", "ccorr"]
N_ENTITIES = 30
N_RELATIONS = 3


def make_triples():
    """Two relations have few heads and one has few tails, so that they are grouped differently."""
    rng = np.random.default_rng(0)
    triples = np.unique(rng.integers(0, [4, N_RELATIONS, N_ENTITIES - 1], (70, 3)), axis=0)
    flipped = triples[:, ::-1] % [8, N_RELATIONS, N_ENTITIES]
    return np.where(triples[:, 1:2] == 1, flipped, triples)


TRIPLES = make_triples()
GRAPH = RelationGraph(*TRIPLES.T.copy(), N_ENTITIES, N_RELATIONS)


def packed_inputs(width):
    """Return the entities, the relations and the matrices as one table, for a single gradient."""
    return normal(N_ENTITIES + 2 * N_RELATIONS + 1 + 3 * width, width)


def unpack(packed):
    width = packed.shape[1]
    x, z, weights = packed.split([N_ENTITIES, 2 * N_RELATIONS + 1, 3 * width])
    return x, z, weights.view(3, width, width) / width


def layer(operator, kernels, packed):
    return kernels.relational_sums(GRAPH, *unpack(packed), operator)


@pytest.mark.parametrize("width", [5, 8])
def test_ccorr_is_circular_correlation(width):
    x, z = normal(2, width)
    expected = torch.stack([(x.roll(-shift) * z).sum() for shift in range(width)]) / width**0.5
    torch.testing.assert_close(compose("ccorr", x, z), expected)


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_reference_sums_every_message(operator):
    packed = packed_inputs(5)
    x, z, weights = unpack(packed)
    edges = [(head, relation, tail, 0) for head, relation, tail in TRIPLES]
    edges += [(tail, relation + N_RELATIONS, head, 1) for head, relation, tail in TRIPLES]
    edges += [(entity, 2 * N_RELATIONS, entity, 2) for entity in range(N_ENTITIES)]
    degree = np.bincount([target for _, _, target, _ in edges])
    expected = torch.zeros_like(x)
    for source, relation, target, direction in edges:
        message = compose(operator, x[source], z[relation]) @ weights[direction]
        expected[target] += message / (degree[source] * degree[target]) ** 0.5
    torch.testing.assert_close(layer(operator, REFERENCE, packed), expected)


@pytest.mark.parametrize("backend", FAST_BACKENDS)
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("width", WIDTHS)
def test_fast_layers_match_the_reference(backend, operator, width):
    assert_matches_reference(partial(layer, operator), choose(backend, CPU), packed_inputs(width))


@pytest.mark.parametrize("rectify", [False, True])
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_fused_norm_matches_torch_under_the_same_mask(rectify, dropout):
    x = normal(900, 7) * 3 + 1
    initial_norm = torch.nn.BatchNorm1d(7)
    initial_norm.weight.data, initial_norm.bias.data = normal(2, 7, seed=5)

    def fused(x, norm, rectify=rectify):
        torch.manual_seed(0)
        return NUMBA.normalise_and_activate(x, norm, dropout, rectify)

    mask = fused(x, copy.deepcopy(initial_norm), rectify=False) != 0
    assert mask.float().mean().item() == pytest.approx(1 - dropout, abs=0.02)

    def plain(x, norm):
        out = norm(x) * mask / (1 - dropout)
        return out.relu() if rectify else out

    def results_of(function):
        norm = copy.deepcopy(initial_norm)
        leaf = x.clone().requires_grad_()
        out = function(leaf, norm)
        loss = (out * normal(900, 7, seed=1)).sum()
        gradients = torch.autograd.grad(loss, [leaf, *norm.parameters()])
        return [out, *gradients, norm.running_mean, norm.running_var]

    torch.testing.assert_close(results_of(fused), results_of(plain), rtol=1e-4, atol=1e-4)
