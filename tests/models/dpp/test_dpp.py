"""The DPP's algebra, negatives and loss, against determinants of the whole kernel."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from recbole.data.interaction import Interaction
from torch.profiler import profile

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.arrays.matrices import history_matrix
from recbole_siurec.models.dpp import negative_sets
from recbole_siurec.models.dpp.algebra import Kernel
from recbole_siurec.models.dpp.model import latest_items
from tests.helpers import assemble

METHODS = ["LR", "DYN", "EXP", "NCE", "PROD", "NDPP"]
ITEMS = range(1, 8)
SHARES = torch.tensor([0, 0.5, 0.3, 0.2, 0.1, 0.05, 0.4, 0.25])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def dense_kernel(factors, skew_rank):
    v, u, w = factors.split([factors.shape[1] - 2 * skew_rank, skew_rank, skew_rank], dim=1)
    return v @ v.T + u @ w.T - w @ u.T


def random_kernel(skew_rank):
    """A kernel over ITEMS, and the same as a dense matrix."""
    factors = torch.randn(8, 7 + 2 * skew_rank, dtype=torch.float64)
    factors[0] = 0
    return Kernel(factors, skew_rank), dense_kernel(factors, skew_rank)


def minor(matrix, items):
    items = [item for item in items if item]
    return matrix[items][:, items].det()


def padded(sets, width=7):
    return torch.tensor([[0] * (width - len(items)) + list(items) for items in sets])


@pytest.mark.parametrize("skew_rank", [0, 2])
def test_probabilities_are_determinants_and_sum_to_one(skew_rank):
    kernel, matrix = random_kernel(skew_rank)
    subsets = [items for size in range(8) for items in combinations(ITEMS, size)]
    minors = torch.stack([minor(matrix, items) for items in subsets])
    probabilities = kernel.log_probabilities(padded(subsets), jitter=0).exp()
    torch.testing.assert_close(probabilities, minors / minors.sum())
    assert probabilities.sum().item() == pytest.approx(1)


@pytest.mark.parametrize("skew_rank", [0, 2])
def test_gains_are_ratios_of_determinants(skew_rank):
    kernel, matrix = random_kernel(skew_rank)
    sets = [(), (3,), (1, 7), (2, 4, 5, 6), (1, 2, 3, 4, 5)]
    for items, gains in zip(sets, kernel.gains(padded(sets)), strict=True):
        ratios = [minor(matrix, [*items, j]) / minor(matrix, items) for j in ITEMS]
        torch.testing.assert_close(gains[1:], torch.stack(ratios), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("skew_rank", [0, 2])
def test_singular_minors_stay_finite(skew_rank):
    factors = torch.randn(8, 3 + 2 * skew_rank)
    factors[0] = 0
    factors[2] = factors[1]
    factors[3] = 0
    kernel = Kernel(factors.requires_grad_(), skew_rank)
    sets = padded([(1, 2), (3,), ITEMS])
    kernel.log_probabilities(sets).sum().backward()
    assert factors.grad.isfinite().all()
    assert kernel.gains(sets).isfinite().all()


def assert_drawn_as(sets, expected):
    counts = Counter(frozenset(row) - {0} for row in sets.tolist())
    assert counts.keys() <= set(map(frozenset, expected))
    for items, share in expected.items():
        assert counts[frozenset(items)] / len(sets) == pytest.approx(float(share), abs=0.012)


def test_dynamic_negatives_follow_the_model():
    (kernel, matrix) = random_kernel(0)
    expected = {}
    for gone, kept in ((1, 3), (3, 1)):
        gains = {j: minor(matrix, [kept, j]) for j in ITEMS if j not in (1, 3)}
        for j, gain in gains.items():
            expected[kept, j] = SHARES[gone] / 0.7 * gain / sum(gains.values())
    assert_drawn_as(negative_sets.draw_dynamic(kernel, padded([(1, 3)] * 20_000), SHARES), expected)


def test_explicit_negatives_avoid_items_seen_together():
    rows = np.random.default_rng(0).random((6, 8)) < [0, 0.9, 0.9, 0.6, 0.5, 0.1, 0.9, 0.3]
    baskets = sp.csr_array(rows.astype(float))
    expected = {}
    for kept in (1, 3):
        apart = {k: 1 - (rows[:, kept] & rows[:, k]).mean() for k in ITEMS if k not in (1, 3)}
        for k, weight in apart.items():
            expected[kept, k] = SHARES[kept] / 0.7 * weight / sum(apart.values())
    sets = padded([(1, 3)] * 20_000 + [(2,)] * 5000)
    assert_drawn_as(negative_sets.draw_explicit(baskets, baskets.T.tocsr(), sets, SHARES), expected)


def test_independent_negatives_have_their_stated_probability():
    subsets = [items for size in range(8) for items in combinations(ITEMS, size)]
    stated = negative_sets.independent_log_probabilities(SHARES, padded(subsets)).exp()
    assert stated[1].item() == pytest.approx(0.5 * (1 - SHARES[2:]).prod().item())
    assert_drawn_as(
        negative_sets.draw_independent(SHARES, 20_000, 7), dict(zip(subsets, stated, strict=True))
    )


@pytest.mark.parametrize("method", METHODS)
def test_the_loss_is_its_formula(planted, method, monkeypatch):
    model = assemble("DPP", planted, method=method, embedding_size=40, reg_weight=2).model
    noise = padded([(1, 2, 9), (), (5,)])
    monkeypatch.setattr(model, "draw_negatives", lambda *_: noise)
    loss = sum(model.loss_terms(Interaction({"user_id": torch.arange(1, 7)})).values())

    factors = model.kernel.factors.double()
    held = torch.tensor(model.histories.toarray() > 0)
    matrix = dense_kernel(factors, model.skew_rank)
    p = held[1:, 1:].double().mean(0)

    def log_p(items):
        return minor(matrix, items).log() - (torch.eye(81) + matrix).logdet()

    def odds(items):
        inside = torch.isin(torch.arange(1, 81), torch.tensor(items))
        return log_p(items) - torch.where(inside, p, 1 - p).log().sum() - np.log(0.5)

    def mean(function, sets):
        return torch.stack([function(items) for items in sets]).mean()

    real = [row.nonzero()[:, 0].tolist() for row in held[1:7]]
    noise = noise.tolist()
    expected = -mean(log_p, real) + 0.5 * mean(log_p, noise) * (method not in ("LR", "NDPP"))
    if method == "NCE":
        expected = -mean(lambda items: odds(items).sigmoid().log(), real)
        expected -= 0.5 * mean(lambda items: (-odds(items)).sigmoid().log(), noise)
    expected += (factors[1:].square().sum(1) / held[:, 1:].sum(0)).sum()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_long_and_one_item_histories_train_in_linear_memory(method):
    sizes = [1, 1, 2, 300, *[20] * 60]
    pairs = [(user, 37 * user + item) for user, size in enumerate(sizes) for item in range(size)]
    data = pd.DataFrame(pairs, columns=["user", "item"])
    training = assemble("DPP", data, method=method, embedding_size=8, skew_rank=2, epochs=1)
    with profile(profile_memory=True) as memory:
        assert np.isfinite(list(training.fit().values())).all()
    assert max(event.self_cpu_memory_usage for event in memory.events()) < training.model.n_items**2
    windows = training.model.draw_baskets(torch.full([3000], 4))
    assert set(windows.flatten().tolist()) == set(training.model.histories[[4]].indices)


def test_histories_count_back_from_the_latest():
    older = history_matrix([0, 0, 1, 0, 0], [3, 1, 2, 4, 3], (2, 6), times=[5, 9, 1, 5, 2])
    assert older.toarray().tolist() == [[0, 1, 0, 3, 2, 0], [0, 0, 1, 0, 0, 0]]
    assert latest_items(older, 2).tolist() == [[1, 4], [2, 0]]


def test_a_basket_cap_must_be_below_the_rank(planted):
    with pytest.raises(InputError, match="max_basket_size"):
        recbole_siurec.run("DPP", planted, max_basket_size=30)
