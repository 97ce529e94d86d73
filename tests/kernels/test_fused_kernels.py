"""Numba's stacks of layers, their bfloat16 form and their noise, and how they are compiled."""

import shutil
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy import stats

from recbole_siurec.kernels import choose
from recbole_siurec.kernels.cpu import jit
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.graph import Graph, Rows
from tests.forked import Forked
from tests.helpers import ROOT, SMALL, assemble
from tests.kernels.parity import (
    CPU,
    N_NODES,
    NUMBA,
    REFERENCE,
    SOME_ROWS,
    WIDTHS,
    assert_matches_reference,
    normal,
    random_pairs,
    values_and_gradient,
)

HALF = choose("numba", CPU, half=True)
GRAPHS = [Graph(random_pairs(seed=seed)) for seed in range(3)]


def linear_stack(kernels, x, depth=3):
    return tuple(kernels.linear_layers(GRAPHS[:depth], x, SOME_ROWS))


def interest_stack(kernels, x, depth=3):
    fine_idx = torch.tensor([4, 1])
    sums, squares, fine_parts = kernels.sub_interest_sum(GRAPHS[0], x, SOME_ROWS, depth, fine_idx)
    return sums, squares / 100, *fine_parts


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("stack", [linear_stack, interest_stack])
def test_a_stack_matches_the_reference_whichever_outputs_are_used(stack, depth, width):
    def outputs(used, kernels, x):
        return stack(kernels, x, depth)[used]

    x = normal(N_NODES, width)
    n_outputs = len(stack(REFERENCE, x, depth))
    for used in (slice(None), *range(n_outputs)):
        assert_matches_reference(partial(outputs, used), NUMBA, x)


@pytest.mark.parametrize(
    ("stack", "width"), [(linear_stack, 16), (linear_stack, 37), (interest_stack, 16)]
)
def test_bfloat16_keeps_two_digits(stack, width):
    """Both stacks round through the same code, so one of them is enough at the odd width."""
    x = normal(N_NODES, width)
    rounded = values_and_gradient(partial(stack, HALF), x)
    exact = values_and_gradient(partial(stack, NUMBA), x)
    errors = [(a - b).norm() / b.norm() for a, b in zip(rounded, exact, strict=True)]
    assert 1e-4 < max(errors) < 1e-2


def test_only_training_with_enable_amp_is_in_bfloat16(planted):
    exact = assemble("LightGCN", planted, enable_amp=False, **SMALL).model
    rounding = assemble("LightGCN", planted, enable_amp=True, **SMALL).model
    all_rows = Rows.everything(exact.table)
    assert not torch.equal(rounding.train().output(all_rows), exact.train().output(all_rows))
    assert all(map(torch.equal, rounding.vectors(), exact.vectors()))


def test_noise_has_its_length_the_rows_signs_and_the_references_distribution():
    x = normal(N_NODES, 37)
    rows = Rows.everything(x)
    is_linked = GRAPHS[0].indptr.diff() > 0

    def draw_moves(kernels):
        torch.manual_seed(0)
        clean = kernels.linear_layers(GRAPHS[:1], x, rows)[1]
        noisy = torch.stack([kernels.linear_layers(GRAPHS[:1], x, rows, 0.2)[1] for _ in range(9)])
        assert not noisy[:, ~is_linked].any()
        return ((noisy - clean) * clean.sign())[:, is_linked]

    moves = draw_moves(HALF)
    assert torch.equal(moves, draw_moves(HALF))
    torch.testing.assert_close(moves.norm(dim=2), torch.full(moves.shape[:2], 0.2))
    assert stats.ks_2samp(moves.flatten(), draw_moves(REFERENCE).flatten()).pvalue > 0.01
    for axis in range(3):
        correlation = np.corrcoef(moves.flatten(), moves.roll(1, axis).flatten())[0, 1]
        assert abs(correlation) < 0.05


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    ("n_queries", "n_keys", "length"), [(2, 2, 1), (131, 203, 39), (50, 50, 200)]
)
def test_the_log_partition_matches_the_reference(n_queries, n_keys, length, width):
    """The last case has logits that would overflow without their maximum taken out."""
    ids = torch.arange(2 * n_queries) ** 2 % n_queries

    def losses(kernels, x):
        queries, keys = kernels.unit_rows(x).split([n_queries, n_keys])
        return (
            kernels.log_partition(length * queries, keys) / length,
            kernels.log_partition(length * queries, keys, skip_diagonal=True) / length,
            kernels.log_partition_at(length * queries, ids, torch.cat([keys, queries])) / length,
            kernels.log_partition(queries, keys.detach()),
        )

    x = normal(n_queries + n_keys, width)
    x[-1] = 0
    assert_matches_reference(losses, NUMBA, x)


@pytest.mark.parametrize("terms", [[0.7, 0.3], [1, -0.5, 0.25], [1, 0.5, 0.3, 0.2, 0.1, 0.05]])
@pytest.mark.parametrize("kernels", [REFERENCE, NUMBA, HALF], ids=["reference", "numba", "half"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_series_is_the_dense_formula(kernels, terms, is_sparse):
    inner = sp.csr_array(random_pairs() / 10)
    x = normal(30, 64) * (normal(30, 1, seed=1) > 0)
    values, vectors = np.linalg.eigh(np.eye(30) - (inner.T @ inner).toarray() / 2)
    series = np.polynomial.Chebyshev([terms[0], *2 * np.array(terms[1:])])(values)
    expected = vectors * series @ vectors.T @ x.numpy()
    table = x.to_sparse() if is_sparse else x
    actual = kernels.chebyshev_series(Csr(inner), Csr(-inner.T.tocsr()), table, terms)
    np.testing.assert_allclose(actual, expected, atol=0.1 if kernels is HALF else 1e-5)


def test_the_other_vector_width_gives_the_same():
    """These kernels use every operation on rows whose code depends on the number of lanes."""
    code = """
from recbole_siurec.kernels.cpu import jit
from tests.kernels import test_fused_kernels as fused, test_kernels as plain
fused.test_bfloat16_keeps_two_digits(fused.linear_stack, 37)
fused.test_noise_has_its_length_the_rows_signs_and_the_references_distribution()
fused.test_a_stack_matches_the_reference_whichever_outputs_are_used(fused.linear_stack, 2, 37)
fused.test_the_log_partition_matches_the_reference(131, 203, 39, 37)
plain.test_top_items_are_the_best_unseen("numba", 7)
print(jit.LANES)
"""
    other_lanes = 8 if jit.LANES == 16 else 16
    assert int(Forked(code, RECBOLE_SIUREC_LANES=str(other_lanes)).output()) == other_lanes


def test_a_kernel_is_cached_until_something_that_it_inlines_changes(tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "recbole_siurec", tmp_path / "recbole_siurec", ignore=unwanted)
    code = """
import numpy as np
from recbole_siurec.kernels.cpu.batch import _row_square_sum as kernel
from recbole_siurec.kernels.cpu.vectors import as_rows
x = np.full((1, 4), 3, np.float32)
value = kernel(as_rows(x), np.zeros(1, int), as_rows(x.copy()))
print(value, sum(kernel.stats.cache_hits.values()))
"""

    def value_and_cache_hits():
        cache = tmp_path / "cache"
        return Forked(code, path=tmp_path, NUMBA_CACHE_DIR=str(cache)).output().split()

    assert value_and_cache_hits() == ["36.0", "0"]
    assert value_and_cache_hits() == ["36.0", "1"]
    source = tmp_path / "recbole_siurec/kernels/cpu/vectors.py"
    source.write_text(source.read_text().replace('"fmul")', '"fadd")'))
    assert value_and_cache_hits() == ["24.0", "0"]
