"""The models that are only fitted, against their equations."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from recbole_siurec.arrays import matrices
from recbole_siurec.kernels import choose
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.models.general.chebycf import plateau_terms
from recbole_siurec.nn.als import AlternatingLeastSquares
from tests.helpers import assemble
from tests.models.dense import sq


def fitted_scores(name, planted, **flags):
    """The pairs and all scores, without the padding."""
    model = assemble(name, planted, **flags).model
    pairs = model.histories.astype(bool).toarray()[1:, 1:].astype(float)
    return pairs, model.score_histories(model.histories).numpy()[1:, 1:]


def test_chebycfs_coefficients_are_the_published_ones():
    first, *others = plateau_terms(8, 1.5)
    expected = [0.5, -0.4927, 0, -0.0323, 0, 0.0211, 0, -0.0011, 0]
    assert [first, *np.multiply(2, others)] == pytest.approx(expected, abs=1e-4)


def test_chebycf(planted):
    r, scores = fitted_scores("ChebyCF", planted, svd_rank=4)
    tilde = r / np.sqrt(np.outer(r.sum(1), r.sum(0)))
    values, vectors = np.linalg.eigh(tilde.T @ tilde)
    terms = plateau_terms(8, 1.5)
    response = sum(
        2 * c * np.cos(k * np.arccos((1 - 2 * values).clip(-1, 1))) for k, c in enumerate(terms)
    )
    response += 0.2 * (np.arange(len(values)) >= len(values) - 4) - terms[0]
    scale = r.sum(0) ** 0.4
    np.testing.assert_allclose(
        scores, r / scale @ (vectors * response) @ vectors.T * scale, atol=1e-4
    )


def largest(matrix, count):
    """The matrix with only the `count` largest entries of each row."""
    return matrix * (matrix >= np.sort(matrix, axis=1)[:, -count, None])


@pytest.fixture
def untied(monkeypatch):
    """Pairs among which few weights are equal, worked through in several blocks."""
    monkeypatch.setattr(matrices, "_PRODUCTS_PER_BLOCK", 5000)
    return sp.csr_array(np.random.default_rng(0).random((200, 40)) < np.linspace(0.2, 0.5, 40))


def test_rp3beta(untied):
    r, scores = fitted_scores("RP3beta", untied, item_neighbours=9)
    weights = (r / r.sum(0) ** 0.6).T @ (r / r.sum(1)[:, None] ** 0.6) / r.sum(0) ** 0.3
    weights = largest(weights * (1 - np.eye(40)), 9)
    weights = largest((weights / weights.sum(1, keepdims=True)).T, 9).T
    np.testing.assert_allclose(scores, r @ weights, atol=1e-5)


def test_weighted_itemknn(untied):
    r, scores = fitted_scores("WeightedItemKNN", untied, item_neighbours=9, shrink=7)
    x = r * np.log(40 / (1 + r.sum(1)))[:, None]
    weights = x.T @ x / (np.outer(*[np.linalg.norm(x, axis=0)] * 2) + 7) * (1 - np.eye(40))
    np.testing.assert_allclose(scores, r @ largest(weights, 9).T, atol=1e-5)


@pytest.mark.parametrize("width", [3, 9, 32])
def test_a_half_step_of_ials_leaves_no_gradient(planted, width):
    pairs = assemble("iALS", planted).model.interactions
    r = torch.tensor(pairs.toarray()).float()
    items = (
        torch.randn(r.shape[1], width, generator=torch.Generator().manual_seed(0))
        * r.any(0)[:, None]
    )
    solver = AlternatingLeastSquares(0.2, 0.05, 0.7, cg_steps=width)
    kernels = choose("reference", items.device)
    users, items = solver.improve(kernels, Csr(pairs), torch.zeros(len(r), width), items)
    users.requires_grad_()
    scores = users @ items.T
    penalties = 0.05 * (r.sum(1) + 0.2 * (len(items) - 1)) ** 0.7
    loss = sq(r * (scores - 1)) + 0.2 * sq(scores) + penalties @ users.square().sum(1)
    assert users.abs().max() > 0.01
    assert torch.autograd.grad(loss, users)[0].abs().max() < 1e-3


def test_no_sweep_of_ials_raises_its_loss(planted):
    losses = []
    for sweeps in (1, 2, 3, 6):
        model = assemble("iALS", planted, sweeps=sweeps, reg_weight=0.05, embedding_size=16).model
        (users, items) = model.vectors()
        r = torch.tensor(model.interactions.toarray()).float()
        loss = sq(r * (users @ items.T - 1)) + 0.1 * sq(users @ items.T)
        for side, pairs in ((users, r), (items, r.T)):
            loss += 0.05 * (pairs.sum(1) + 0.1 * (pairs.shape[1] - 1)) @ side.square().sum(1)
        losses.append(loss.item())
    assert losses == sorted(losses, reverse=True)
    assert not math.isclose(losses[0], losses[-1], rel_tol=0.01)
