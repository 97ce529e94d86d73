"""Numba's stacks of layers, their bfloat16 form, their noise and their Adam step."""

import shutil
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy import stats

from recbole_siurec.kernels import choose
from recbole_siurec.kernels.cpu import jit, sparse
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.graph import Graph, Rows
from tests.helpers import ROOT, SMALL, assemble, python
from tests.kernels.test_kernels import (
    CPU,
    REFERENCE,
    WIDTHS,
    assert_same,
    normal,
    random_pairs,
    values_and_gradient,
)

NUMBA, HALF = (choose("numba", CPU, half=half) for half in (False, True))
GRAPHS = [Graph(random_pairs(seed=seed)) for seed in range(3)]
ROWS = Rows.of(torch.tensor([0, 3, 3, 8, 21, 39, 41, 50, 55, 69]), 70)


def linear(kernels, x, depth=3):
    return tuple(kernels.linear_layers(GRAPHS[:depth], x, ROWS))


def interests(kernels, x, depth=3):
    sums, squares, fines = kernels.sub_interest_sum(GRAPHS[0], x, ROWS, depth, torch.tensor([4, 1]))
    return sums, squares / 100, *fines


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("stack", [linear, interests])
def test_a_stack_matches_the_reference_whichever_outputs_are_used(stack, depth, width):
    x = normal(70, width)
    for used in (slice(None), *range(len(stack(REFERENCE, x, depth)))):
        assert_same(
            *(lambda x, k=k, at=used: stack(k, x, depth)[at] for k in (NUMBA, REFERENCE)), x
        )


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("stack", [linear, interests])
def test_bfloat16_keeps_two_digits(stack, width):
    found, exact = (
        values_and_gradient(partial(stack, k), normal(70, width)) for k in (HALF, NUMBA)
    )
    errors = [(a - b).norm() / b.norm() for a, b in zip(found, exact, strict=True)]
    assert 1e-4 < max(errors) < 1e-2


def test_only_training_with_enable_amp_is_in_bfloat16(planted):
    plain, model = (
        assemble("LightGCN", planted, enable_amp=x, **SMALL).model for x in (False, True)
    )
    everyone = Rows.everything(model.table)
    assert not torch.equal(model.train().output(everyone), plain.train().output(everyone))
    assert all(map(torch.equal, model.vectors(), plain.vectors()))


def test_noise_has_its_length_the_rows_signs_and_the_references_distribution():
    x = normal(70, 37)
    rows, linked = Rows.everything(x), GRAPHS[0].indptr.diff() > 0

    def moves(kernels):
        torch.manual_seed(0)
        clean = kernels.linear_layers(GRAPHS[:1], x, rows)[1]
        noisy = torch.stack([kernels.linear_layers(GRAPHS[:1], x, rows, 0.2)[1] for _ in range(9)])
        assert not noisy[:, ~linked].any()
        return ((noisy - clean) * clean.sign())[:, linked]

    found = moves(HALF)
    assert torch.equal(found, moves(HALF))
    torch.testing.assert_close(found.norm(dim=2), torch.full(found.shape[:2], 0.2))
    assert stats.ks_2samp(found.flatten(), moves(REFERENCE).flatten()).pvalue > 0.01
    for axis in range(3):
        neighbours = found.flatten(), found.roll(1, axis).flatten()
        assert abs(np.corrcoef(*neighbours)[0, 1]) < 0.05


@pytest.mark.parametrize(
    ("name", "options", "fused"),
    [
        ("LightGCN", {}, True),
        ("LightGCN", {"weight_decay": 0.01}, True),
        ("SGL", {}, True),
        ("SIURec", {"window_steps": 1}, True),
        ("SIURec", {"window_steps": 1, "reg_form": "batch"}, True),
        ("LightGCN", {"learner": "adamw", "weight_decay": 0.1}, False),
        ("LightGCN", {"clip_grad_norm": {"max_norm": 1e-3}}, False),
    ],
)
def test_adam_within_the_backward_pass_is_torchs(name, options, fused, planted, monkeypatch):
    calls, step = [], sparse.adam_step
    monkeypatch.setattr(sparse, "adam_step", lambda *all_: (calls.append(1), step(*all_)))
    options = SMALL | options | {"epochs": 2, "train_batch_size": 400, "learning_rate": 0.01}

    def trained(backend):
        (run := assemble(name, planted, backend=backend, enable_amp=False, **options)).fit()
        return run.model.table, run.trainer.optimizer.state[run.model.table]

    torch.testing.assert_close(trained("numba"), trained("torch"), rtol=1e-3, atol=1e-4)
    assert bool(calls) == fused


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("n", "keys", "length"), [(2, 2, 1), (131, 203, 39), (50, 50, 200)])
def test_the_log_partition_matches_the_reference(n, keys, length, width):
    """The last has logits that would overflow without their maximum taken out."""
    ids = torch.arange(2 * n) ** 2 % n

    def losses(kernels, x):
        queries, pool = kernels.unit_rows(x).split([n, keys])
        return (
            *(kernels.log_partition(length * queries, pool, own) / length for own in (False, True)),
            kernels.log_partition_at(length * queries, ids, torch.cat([pool, queries])) / length,
            kernels.log_partition(queries, pool.detach()),
        )

    x = normal(n + keys, width)
    x[-1] = 0
    assert_same(partial(losses, NUMBA), partial(losses, REFERENCE), x)


@pytest.mark.parametrize("terms", [[0.7, 0.3], [1, -0.5, 0.25], [1, 0.5, 0.3, 0.2, 0.1, 0.05]])
@pytest.mark.parametrize("kernels", [REFERENCE, NUMBA, HALF], ids=["reference", "numba", "half"])
@pytest.mark.parametrize("given_sparsely", [False, True])
def test_the_series_is_the_dense_formula(kernels, terms, given_sparsely):
    q, x = sp.csr_array(random_pairs() / 10), normal(30, 64) * (normal(30, 1, seed=1) > 0)
    values, vectors = np.linalg.eigh(np.eye(30) - (q.T @ q).toarray() / 2)
    series = np.polynomial.Chebyshev([terms[0], *2 * np.array(terms[1:])])(values)
    expected = vectors * series @ vectors.T @ x.numpy()
    given = x.to_sparse() if given_sparsely else x
    found = kernels.chebyshev_series(Csr(q), Csr(-q.T.tocsr()), given, terms)
    np.testing.assert_allclose(found, expected, atol=0.1 if kernels is HALF else 1e-5)


@pytest.mark.slow
def test_the_other_vector_width_gives_the_same():
    code = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests")!r})
from tests.kernels import test_fused_kernels as fused, test_kernels as plain
fused.test_a_stack_matches_the_reference_whichever_outputs_are_used(fused.interests, 2, 37)
fused.test_bfloat16_keeps_two_digits(fused.linear, 37)
fused.test_the_log_partition_matches_the_reference(131, 203, 39, 37)
plain.test_top_items_are_the_best_unseen("numba", 7)
print(sys.modules["recbole_siurec.kernels.cpu.jit"].LANES)
"""
    other = 8 if jit.LANES == 16 else 16
    assert int(python(code, RECBOLE_SIUREC_LANES=str(other))) == other


@pytest.mark.slow
def test_a_kernel_is_cached_until_something_that_it_inlines_changes(tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "recbole_siurec", tmp_path / "recbole_siurec", ignore=unwanted)
    code = """
import numpy as np
from recbole_siurec.kernels.cpu import batch, vectors
x = np.full((1, 4), 3, np.float32)
found = batch.row_square_sum(vectors.rows(x), np.zeros(1, int), vectors.rows(x.copy()))
print(found, sum(batch.row_square_sum.stats.cache_hits.values()))
"""
    run = partial(python, code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert [run().split(), run().split()] == [["36.0", "0"], ["36.0", "1"]]
    source = tmp_path / "recbole_siurec/kernels/cpu/vectors.py"
    source.write_text(source.read_text().replace('"fmul")', '"fadd")'))
    assert run().split() == ["24.0", "0"]
