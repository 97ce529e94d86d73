"""SIURec's loss and weighting against a dense computation written from the equations."""

import itertools
import logging

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize, softplus

from recbole_siurec import InputError
from recbole_siurec.models.siurec.one_shot import GradientWindow, min_norm_weights
from tests.helpers import EXACT, SMALL, assemble


def dense_terms(model, x, batch):
    block = torch.tensor(model.interactions.toarray()).double()
    n = model.n_users
    adjacency = torch.zeros(len(x), len(x)).double()
    adjacency[:n, n:], adjacency[n:, :n] = block, block.T
    degree = adjacency.sum(1).clamp_min(1)
    layers, interests = [x], []
    for _ in range(model.n_layers):
        coarse = adjacency / (degree[:, None] * degree).sqrt() @ layers[-1]
        weights = adjacency * (1 + normalize(coarse) @ normalize(coarse).T) / 2
        fine = weights @ layers[-1] / weights.sum(1, keepdim=True).clamp_min(1e-30)
        layers.append(coarse if model.variant == "CSI" else coarse + fine)
        interests.append(coarse if model.variant == "CSI" else fine)
    out = sum(layers)
    u, i, j = batch["user_id"], batch["item_id"] + n, batch["neg_item_id"] + n
    uniformities = [
        sum(
            torch.pdist(normalize(rows[ids.unique()])).square().mul(-2).exp().mean().log()
            for ids in (u, i)
        )
        for rows in {"FSI": [], "UU": [out]}.get(model.variant, interests)
    ]
    squares = (
        x.square().sum() if model.reg_form == "table" else x[torch.cat([u, i, j])].square().sum()
    )
    return softplus((out[u] * (out[j] - out[i])).sum(1)).mean(), uniformities, squares


@pytest.mark.parametrize(
    "flags",
    [
        {"omega": [1, 0.4]},
        {"omega": [1, 0.4], "reg_form": "batch"},
        {"omega": [1, 0, 0.5], "n_layers": 3},
        {"omega": [1, 0.4], "variant": "CSI"},
        {"variant": "UU"},
        {"variant": "FSI"},
        {"variant": "AO"},
    ],
    ids=str,
)
def test_loss_and_gradient_are_the_equations(planted, flags):
    training = assemble(
        "SIURec", planted, alpha_u=0.3, reg_weight=1e-3, train_batch_size=200, **EXACT, **flags
    )
    model, batch = training.model, next(iter(training.train_data))
    x = model.table.detach().double().requires_grad_()
    bpr, uniformities, squares = dense_terms(model, x, batch)
    omega = flags.get("omega", [1] * len(uniformities))
    expected = (
        bpr + 0.3 * sum(w * u for w, u in zip(omega, uniformities, strict=True)) + 1e-3 * squares
    )
    loss = model.calculate_loss(batch)
    torch.testing.assert_close(loss.double(), expected, rtol=1e-5, atol=1e-5)
    gradients = (
        torch.autograd.grad(loss, model.table)[0].double(),
        torch.autograd.grad(expected, x)[0],
    )
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("ranges", "ratio"), [("code", 7.48 * 2 / 0.6943), ("paper", 8 / 2)])
def test_solved_weights_are_the_equations(planted, ranges, ratio):
    flags = {"alpha_factor": 0.5, "full_alpha_pairs": 1, "train_batch_size": 400}
    training = assemble("SIURec", planted, loss_ranges=ranges, **flags, **EXACT)
    model, window, sizes, shares = training.model, GradientWindow(), [], []
    for batch in training.train_data:
        model.observe(batch, window)
        x = model.table.detach().double().requires_grad_()
        bpr, uniformities, _ = dense_terms(model, x, batch)
        rows = torch.cat([batch["user_id"], batch["item_id"] + model.n_users])
        b, g1, g2 = (
            torch.autograd.grad(t, x, retain_graph=True)[0][rows] for t in (bpr, *uniformities)
        )
        sizes.append([b.abs().mean(), (g1 + g2).abs().mean()])
        shares.append((((g2 - g1) * g2).sum() / (g1 - g2).square().sum()).clamp(0, 1))
    model.adopt(window)
    (bpr_size, uniformity_size), share = np.mean(sizes, axis=0), np.mean(shares)
    assert model.alpha_u == pytest.approx(0.5 * ratio * bpr_size / uniformity_size, rel=1e-3)
    assert model.omega == pytest.approx(
        np.array([share, 1 - share]) / max(share, 1 - share), abs=1e-3
    )


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 6))
def test_the_simplex_solution_is_optimal(seed, terms, width):
    gradients = np.random.default_rng(seed).normal(0.5, size=(terms, width))
    gram = gradients @ gradients.T
    weights = min_norm_weights(gram)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    # At the minimum, no move toward a corner lowers the norm.
    assert (gram @ weights >= weights @ gram @ weights - 1e-7 * gram.max()).all()


def test_the_window_ignores_the_main_rate_and_batch(planted, caplog):
    caplog.set_level(logging.INFO)
    solved = []
    for rate, batch in ((1e-3, 64), (0.2, 4096)):
        training = assemble(
            "SIURec", planted, learning_rate=rate, train_batch_size=batch, epochs=1, **SMALL
        )
        training.fit()
        solved.append(training.model.summary())
        (state,) = training.trainer.optimizer.state.values()
        assert state["step"] == 40 + len(training.train_data)
        assert training.trainer.history[0]["learning_rate"] == rate
    assert solved[0] == solved[1]
    assert f"alpha_u = {solved[0]['weights']['alpha_u']:.4g}" in caplog.text


@pytest.mark.parametrize(("variant", "changes"), [("full", False), ("CW", True)])
def test_only_cw_solves_again(planted, variant, changes):
    training, alphas = assemble("SIURec", planted, variant=variant, epochs=3, **SMALL), []
    training.fit(callback_fn=lambda *_: alphas.append(training.model.alpha_u))
    assert [a != b for a, b in itertools.pairwise(alphas)] == [changes] * 2


def test_ao_solves_alpha_alone(planted):
    training = assemble("SIURec", planted, variant="AO", epochs=1, **SMALL)
    training.fit()
    assert training.model.omega == [1, 1]
    assert training.model.alpha_u != 0.1


def test_early_stopping_waits_out_the_plateau(planted):
    def steps(**flags):
        training = assemble(
            "SIURec", planted, stopping_step=0, learning_rate=0.05, **SMALL, **flags
        )
        training.fit()
        return training.trainer.steps

    assert steps(min_steps=0) < 3 / 0.05 <= steps()


def test_unprobed_small_data_gets_a_smaller_alpha_and_so_learns(planted):
    scaled, full = (
        assemble("SIURec", planted, graph_trials=0, full_alpha_pairs=n) for n in (65536, 1)
    )
    assert scaled.fit()["recall@10"] > 0.8 > full.fit()["recall@10"]


def test_omega_needs_one_weight_a_layer(planted):
    with pytest.raises(InputError, match="omega"):
        assemble("SIURec", planted, omega=[1, 1, 1])
