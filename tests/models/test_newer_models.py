"""The newer models against their equations, written densely."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import normalize

import recbole_siurec
from recbole_siurec.arrays import matrices
from recbole_siurec.config.registry import find_model
from recbole_siurec.kernels import choose
from recbole_siurec.models.general.chebycf import plateau_terms
from recbole_siurec.models.general.kmeans import kmeans, nearest
from recbole_siurec.models.general.least_squares import solved_rows
from recbole_siurec.nn.spectrum import leading_vectors
from tests.helpers import assemble
from tests.models.dense import Case, mean, nce, powers, sq


def test_recboles_names_still_give_recboles_models():
    assert {find_model(name).source for name in ("NCL", "ItemKNN")} == {"recbole"}
    assert find_model("LightGCN++") == find_model("LightGCNpp")
    assert recbole_siurec.iALS.__name__ == "iALS"


@pytest.mark.parametrize("rank", [3, 999])
def test_lightgcl(planted, rank):
    c = Case("LightGCL", planted, svd_rank=rank, reg_weight=0.01, temperature=0.02)
    thin = torch.zeros_like(c.a)
    thin[: c.n, c.n :] = c.model.fitted["users"] @ c.model.fitted["items"].T
    thin, layers = thin + thin.T, powers(c.a, c.x, 2)
    assert torch.allclose(thin, c.a, atol=1e-4) == (rank == 999)
    assert torch.linalg.matrix_rank(thin, atol=1e-3) >= 6
    z, g = sum(layers), c.x + thin @ sum(layers[:2])

    def contrast(ids, pool):
        matches = (g[ids] * z[ids]).sum(1) / 0.02
        assert matches.max() > 5
        return ((g[ids] @ pool.T / 0.02).logsumexp(1) - matches.clamp(-5, 5)).mean()

    both = contrast(c.u, z[1 : c.n]) + contrast(torch.cat([c.i, c.j]), z[c.n + 1 :])
    c.assert_loss(c.bpr(z) + 0.2 * both + 0.01 * sq(c.x))


@pytest.mark.parametrize(("variant", "depth"), [("authors", 1), ("authors", 3), ("selfrec", 3)])
def test_ncl(planted, variant, depth):
    weights = {
        "structure_weight": 0.01,
        "item_weight": 1.5,
        "prototype_weight": 0.02,
        "reg_weight": 3,
    }
    c = Case("FastNCL", planted, variant=variant, n_layers=depth, n_prototypes=5, **weights)
    assert c.model.loss_terms(c.batch)["prototypes"] == 0
    c.model.find_centres()
    layers, size = powers(c.a, c.x, 3), len(c.u)
    z, structure, clusters = mean(layers[: depth + 1]), [], 0
    sides = zip((c.u, c.i), (c.x[1 : c.n], c.x[c.n + 1 :]), c.model.centres, strict=True)
    for ids, pool, centres in sides:
        structure.append(size * nce(layers[2][ids], c.x[ids], 0.1, pool))
        own = centres[torch.cdist(c.x[ids], centres).argmin(1)]
        clusters += size * nce(c.x[ids], own, 0.1, centres if variant == "authors" else None)
    table, divisor = (c.x, size) if variant == "authors" else (z, size**2)
    penalty = 3 * sum(table[ids].norm() for ids in (c.u, c.i, c.j)) / divisor
    c.assert_loss(c.bpr(z) + 0.01 * (structure[0] + 1.5 * structure[1]) + 0.02 * clusters + penalty)


def test_ncl_clusters_only_after_its_warm_up(planted):
    training = assemble("FastNCL", planted, epochs=3, warm_up_epochs=2, n_prototypes=4)
    training.fit(verbose=False)
    assert [x["loss"]["prototypes"] > 0 for x in training.trainer.history] == [False, False, True]


def test_no_round_of_kmeans_raises_the_error():
    x, errors = torch.randn(300, 4, generator=torch.Generator().manual_seed(0)), []
    for rounds in range(8):
        torch.manual_seed(0)
        centres = kmeans(x, 12, rounds)
        errors.append(sq(x - centres[nearest(x, centres)]).item())
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.8 * errors[0]
    assert kmeans(torch.ones(5, 2), 9).tolist() == [[1, 1]] * 5


@pytest.mark.parametrize("pools_table", [False, True])
def test_bigcf(planted, pools_table, monkeypatch):
    noise = torch.linspace(-1, 2, 16)
    monkeypatch.setattr(torch, "randn_like", lambda x: noise.repeat(len(x), 1))
    c = Case("BIGCF", planted, pools_table=pools_table, reg_weight=0.1, intent_reg_weight=0.3)
    h, intents = sum(powers(c.a, c.x, 3)[not pools_table :]), c.model.intents
    intents.data *= 5
    t = torch.cat(
        [(x @ k).softmax(1) @ k.T for x, k in zip((h[: c.n], h[c.n :]), intents, strict=True)]
    )
    z = h + t * noise
    spread = sum(nce(x[ids], x[ids], 0.2) for x in (z, t) for ids in (c.u, c.i))
    penalty = 0.1 * sq(c.x[c.u], c.x[c.i], c.x[c.j]) / (2 * len(c.u)) + 0.3 * sq(intents) / 32
    loss = c.bpr(z) + 0.4 * (nce(z[c.u], z[c.i], 0.2) + spread) + penalty
    c.assert_loss(loss, parameters=[c.x, intents])
    torch.testing.assert_close(torch.cat(c.model.vectors()), h)


def test_lightgcnpp(planted):
    c = Case("LightGCN++", planted, reg_weight=0.1)
    degrees = c.edges.sum(1).clamp_min(1)
    matrix = degrees[:, None] ** -0.6 * c.edges * degrees**0.1
    first = matrix @ normalize(c.x)
    z = 0.2 * c.x + 0.8 * (first + matrix @ normalize(first)) / 2
    c.assert_loss(c.bpr(z) + 0.1 * sq(c.x[c.u], c.x[c.i], c.x[c.j]) / (2 * len(c.u)))


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("propagation", ["parallel", "alternating"])
def test_egcf(planted, propagation, depth):
    c = Case("EGCF", planted, propagation=propagation, n_layers=depth, reg_weight=0.1)
    c.x.data *= 5  # where tanh bends
    r, z = c.a[: c.n, c.n :], 0
    layer = torch.cat([(r @ c.x).tanh(), c.x])
    for _ in range(depth):
        users = (r @ layer[c.n :]).tanh()
        alternated = torch.cat([users, (r.T @ users).tanh()])
        layer = (c.a @ layer).tanh() if propagation == "parallel" else alternated
        z = z + layer
    contrast = sum(nce(z[x], z[y], 0.1) for x, y in ((c.u, c.i), (c.u, c.u), (c.i, c.i)))
    penalty = 0.1 * sq(c.x[c.i - c.n], c.x[c.j - c.n]) / (2 * len(c.u))
    c.assert_loss(c.bpr(z) + 0.1 * contrast + penalty)


@pytest.mark.parametrize(("rows", "groups"), [(2048, 1), (32, 3)])
def test_bsl(planted, rows, groups):
    c = Case("BSL", planted, negative_weight=0.8, reg_weight=0.1, contrast_rows=rows)
    layers, rivals = powers(c.a, c.x, 2), []
    logits = normalize(mean(layers)[c.u]) @ normalize(mean(layers)[c.i]).T / 0.15
    for group in torch.arange(len(c.u)).tensor_split(groups):
        rivals.append(mean([logits[a, group[group != a]].logsumexp(0) for a in group]))
    penalty = 0.1 * sq(*(x[ids] for x in layers for ids in (c.u, c.i))) / (2 * len(c.u))
    c.assert_loss(0.8 * mean(rivals) - logits.diagonal().mean() + penalty)
    assert sum(c.model.loss_terms(c.batch[:1]).values()).isfinite()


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


@pytest.mark.parametrize("shape", [(600, 500), (20, 500), (600, 30)])
def test_the_leading_vectors_are_the_svds(shape):
    pairs = sp.random_array(shape, density=0.02, format="csr", rng=np.random.default_rng(0))
    matrix, cpu = matrices.normalised(pairs), torch.device("cpu")
    values, vectors = leading_vectors(choose("auto", cpu), matrix, 40, cpu)
    _, singular, rows = np.linalg.svd(matrix.toarray(), full_matrices=False)
    np.testing.assert_allclose(values, singular[:40] ** 2, atol=1e-3)
    np.testing.assert_allclose(vectors @ vectors.T, rows[:40].T @ rows[:40], atol=5e-3)


def largest(matrix, count):
    """Each row's."""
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
    users = solved_rows(pairs, items, 0.2, 0.05, 0.7).requires_grad_()
    scores, penalties = users @ items.T, 0.05 * (r.sum(1) + 0.2 * (len(items) - 1)) ** 0.7
    loss = sq(r * (scores - 1)) + 0.2 * sq(scores) + penalties @ users.square().sum(1)
    assert users.abs().max() > 0.01
    assert torch.autograd.grad(loss, users)[0].abs().max() < 1e-3


def test_no_sweep_of_ials_raises_its_loss(planted):
    losses = []
    for sweeps in (1, 2, 3, 6):
        model = assemble("iALS", planted, sweeps=sweeps, reg_weight=0.05, embedding_size=8).model
        (users, items), r = model.vectors(), torch.tensor(model.interactions.toarray()).float()
        loss = sq(r * (users @ items.T - 1)) + 0.1 * sq(users @ items.T)
        for side, own in ((users, r), (items, r.T)):
            loss += 0.05 * (own.sum(1) + 0.1 * (own.shape[1] - 1)) @ side.square().sum(1)
        losses.append(loss.item())
    assert losses == sorted(losses, reverse=True)
    assert not math.isclose(losses[0], losses[-1], rel_tol=0.01)
