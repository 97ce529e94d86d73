"""SIURec's loss and weighting against a dense computation written from the equations."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_siurec import InputError
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.models.siurec.one_shot import GradientWindow, min_norm_weights
from tests.helpers import EXACT, assemble, scores_of
from tests.models import dense
from tests.models.dense import sq, un


def dense_terms(model, x, batch):
    """BPR, each uniformity term and the L2's sum of squares, for the table `x` in float64."""
    variant = model.settings.variant
    edges = dense.adjacency(model.interactions).double()
    layers = [x]
    interests = []
    for _ in range(model.n_layers):
        coarse = dense.normalised(edges) @ layers[-1]
        fine = dense.similarity_mean(edges, coarse, layers[-1])
        layers.append(coarse if variant == "CSI" else coarse + fine)
        interests.append(coarse if variant == "CSI" else fine)
    output = sum(layers)
    u = batch["user_id"]
    i = batch["item_id"] + model.n_users
    j = batch["neg_item_id"] + model.n_users
    uniformities = [
        un(rows[u.unique()]) + un(rows[i.unique()])
        for rows in {"FSI": [], "UU": [output]}.get(variant, interests)
    ]
    squares = sq(x) if model.settings.reg_form == "table" else sq(x[u], x[i], x[j])
    return dense.bpr(output, u, i, j), uniformities, squares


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
        "SIURec",
        planted,
        alpha_u=0.3,
        reg_weight=1e-3,
        train_batch_size=200,
        start_sweeps=0,
        **EXACT,
        **flags,
    )
    model = training.model
    batch = next(iter(training.train_data))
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
    model = training.model
    window = GradientWindow()
    sizes = []
    shares = []
    for batch in training.train_data:
        model.record_gradients(batch, window)
        x = model.table.detach().double().requires_grad_()
        bpr, uniformities, _ = dense_terms(model, x, batch)
        rows = torch.cat([batch["user_id"], batch["item_id"] + model.n_users])
        b, g1, g2 = (
            torch.autograd.grad(t, x, retain_graph=True)[0][rows] for t in (bpr, *uniformities)
        )
        sizes.append([b.abs().mean(), (g1 + g2).abs().mean()])
        shares.append((((g2 - g1) * g2).sum() / (g1 - g2).square().sum()).clamp(0, 1))
    model.adopt_weights(window)
    (bpr_size, uniformity_size) = np.mean(sizes, axis=0)
    share = np.mean(shares)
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


@pytest.mark.parametrize("form", ["table", "batch"])
def test_the_reach_term_is_the_dense_one(planted, form):
    flags = EXACT | {"reg_weight": 0.1, "reg_form": form, "train_batch_size": 200}
    plain, training = (assemble("SIURec", planted, reach_weight=x, **flags) for x in (None, 3))
    model = training.model
    batch = next(iter(training.train_data))
    pairs = torch.tensor(model.interactions.toarray()).float()
    reach = torch.cat([(x / x.sum(0).clamp_min(1)).square().sum(1) for x in (pairs, pairs.T)])
    share = len(batch) / pairs.sum() if form == "batch" else 1
    added = model.loss_terms(batch)["l2"] - plain.model.loss_terms(batch)["l2"]
    expected = 0.1 * 3 * share * reach @ model.table.square().sum(1)
    torch.testing.assert_close(added, expected, rtol=1e-3, atol=0)


def test_a_hidden_batch_is_trained_on_the_graph_without_it(planted):
    flags = EXACT | {"alpha_u": 0.3, "omega": [1, 1], "train_batch_size": 200}
    plain, training = (assemble("SIURec", planted, hide_batch=x, **flags) for x in (False, True))
    batch = next(iter(training.train_data))
    pairs = plain.model.interactions.toarray()
    assert torch.equal(scores_of(plain.model), scores_of(training.model))
    pairs[batch["user_id"], batch["item_id"]] = False
    plain.model.graph = Graph(sp.csr_array(pairs))
    torch.testing.assert_close(training.model.loss_terms(batch), plain.model.loss_terms(batch))


def test_the_l2_by_degree_is_the_dense_one(planted):
    training = assemble("SIURec", planted, reg_weight=0.1, degree_share=0.4, **EXACT)
    model = training.model
    pairs = torch.tensor(model.interactions.toarray()).float()
    degrees = torch.cat([side.sum(1) / side.sum(1).mean() for side in (pairs, pairs.T)])
    actual = model.loss_terms(next(iter(training.train_data)))["l2"]
    expected = 0.1 * (0.6 + 0.4 * degrees) @ model.table.square().sum(1)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, model.table) for x in (actual, expected)))


def test_with_enough_candidates_a_negative_is_the_users_best_unseen_item(planted):
    flags = {"alpha_u": 0.3, "omega": [1, 1], "train_batch_size": 100}
    training = assemble("SIURec", planted, negative_candidates=2000, **flags, **EXACT)
    model = training.model
    batch = next(iter(training.train_data))
    users, items = model.vectors()
    scores = users @ items.T
    scores[torch.tensor(model.interactions.toarray())] = -torch.inf
    batch_users = batch["user_id"]
    batch["neg_item_id"], random_items = scores[batch_users, 1:].argmax(1) + 1, batch["neg_item_id"]
    expected, _, _ = dense_terms(model, model.table.detach().double(), batch)
    batch["neg_item_id"] = random_items
    assert model.loss_terms(batch)["bpr"].item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_window_descends_the_whole_loss(planted):
    flags = {"window_steps": 1, "window_batch_size": 200, "reg_weight": 0.1, "start_sweeps": 8}
    model = assemble("SIURec", planted, **flags, **EXACT).model
    x = model.table.detach().double().requires_grad_()
    with torch.random.fork_rng():
        (batch,) = model.drawn_batches(1, 200)
    bpr, uniformities, squares = dense_terms(model, x, batch)
    (gradient,) = torch.autograd.grad(bpr + 0.1 * sum(uniformities) + 0.1 * squares, x)
    model.run_window(torch.optim.SGD(model.parameters()))
    step = (x - model.table) / model.settings.window_learning_rate
    torch.testing.assert_close(step, gradient, rtol=1e-2, atol=3e-5)


def test_omega_needs_one_weight_a_layer(planted):
    with pytest.raises(InputError, match="omega"):
        assemble("SIURec", planted, omega=[1, 1, 1])
