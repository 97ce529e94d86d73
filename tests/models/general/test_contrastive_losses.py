"""The other contrastive models, against their equations."""

import pytest
import torch
from torch.nn.functional import normalize, pad

from tests.models import dense
from tests.models.dense import Case, assert_apart, floored_nce, mean, nce, powers, sq


def thinned(case, by_nodes):
    """The graph without three tenths of its pairs, or of its users and of its items."""

    def kept(count):
        return (torch.randperm(count) < int(0.7 * count)).float()

    if by_nodes:
        sizes = case.n_users, len(case.table) - case.n_users
        nodes = torch.cat([pad(kept(size - 1), (1, 0)) for size in sizes])
        return dense.normalised(nodes[:, None] * case.edges * nodes)
    pairs = case.edges.triu()
    pairs[pairs > 0] = kept(int(pairs.sum()))
    return dense.normalised(pairs + pairs.T)


@pytest.mark.parametrize("augmentation", ["edge", "node", "walk"])
def test_sgl(planted, augmentation):
    case = Case(
        "SGL", planted, augmentation=augmentation, drop_ratio=0.3, n_layers=2, reg_weight=0.1
    )

    def view():
        first = thinned(case, augmentation == "node")
        second = thinned(case, False) if augmentation == "walk" else first
        return mean([case.table, first @ case.table, second @ first @ case.table])

    torch.manual_seed(0)
    first = view()
    second = view()
    assert_apart(first, second)
    torch.manual_seed(0)
    contrast = nce(first[case.u], second[case.u], 0.2, second[1 : case.n_users]) + nce(
        first[case.i], second[case.i], 0.2, second[case.n_users + 1 :]
    )
    penalty = (
        0.1 * sq(case.table[case.u], case.table[case.i], case.table[case.j]) / (2 * len(case.u))
    )
    case.assert_loss(case.bpr(mean(powers(case.graph, case.table, 2))) + 0.1 * contrast + penalty)


def test_sgl_draws_its_graphs_once_an_epoch(planted):
    case = Case("SGL", planted)
    graphs = []
    for starts_epoch in (True, False, True):
        if starts_epoch:
            case.model.train()
        case.model.loss_terms(case.batch)
        graphs.append(case.model.views[0][0].indices)
    assert torch.equal(graphs[0], graphs[1])
    assert not torch.equal(graphs[0], graphs[2])


@pytest.mark.parametrize("rank", [3, 999])
def test_lightgcl(planted, rank):
    case = Case("LightGCL", planted, svd_rank=rank, reg_weight=0.01, temperature=0.02)
    thin = torch.zeros_like(case.graph)
    thin[: case.n_users, case.n_users :] = case.model.fitted["users"] @ case.model.fitted["items"].T
    thin = thin + thin.T
    layers = powers(case.graph, case.table, 2)
    assert torch.allclose(thin, case.graph, atol=1e-4) == (rank == 999)
    assert torch.linalg.matrix_rank(thin, atol=1e-3) >= 6
    z = sum(layers)
    g = case.table + thin @ sum(layers[:2])

    def contrast(ids, pool):
        matches = (g[ids] * z[ids]).sum(1) / 0.02
        assert matches.max() > 5
        return ((g[ids] @ pool.T / 0.02).logsumexp(1) - matches.clamp(-5, 5)).mean()

    both = contrast(case.u, z[1 : case.n_users]) + contrast(
        torch.cat([case.i, case.j]), z[case.n_users + 1 :]
    )
    case.assert_loss(case.bpr(z) + 0.2 * both + 0.01 * sq(case.table))


def test_dccf(planted):
    case = Case("DCCF", planted, n_intents=5, reg_weight=1e-3, temperature=0.2)

    def weighted(guide, x):
        weights = case.edges * (1 + normalize(guide) @ normalize(guide).T) / 2
        return weights @ x / weights.sum(1, keepdim=True).clamp_min(1e-30)

    layers = [case.table]
    contrast = 0
    (user_intents, item_intents) = case.model.intents
    for _ in range(2):
        x = layers[-1]
        g = case.graph @ x
        t = torch.cat(
            [
                (x[: case.n_users] @ user_intents).softmax(1) @ user_intents.T,
                (x[case.n_users :] @ item_intents).softmax(1) @ item_intents.T,
            ]
        )
        views = t, weighted(g, x), weighted(t, x)
        assert_apart(g, t)
        contrast += sum(nce(g[ids], view[ids], 0.2) for view in views for ids in case.distinct_ids)
        layers.append(x + g + sum(views))
    penalty = 1e-3 * sq(case.table[case.u], case.table[case.i], case.table[case.j]) + 5e-3 * sq(
        user_intents, item_intents
    )
    case.assert_loss(
        case.bpr(sum(layers)) + 0.1 * contrast + penalty, parameters=case.model.parameters()
    )


@pytest.mark.parametrize("pools_table", [False, True])
def test_bigcf(planted, pools_table, monkeypatch):
    noise = torch.linspace(-1, 2, 16)
    monkeypatch.setattr(torch, "randn_like", lambda x: noise.repeat(len(x), 1))
    weights = {"reg_weight": 0.1, "intent_reg_weight": 0.3, "probability_floor": 0.01}
    case = Case("BIGCF", planted, pools_table=pools_table, **weights)
    h = sum(powers(case.graph, case.table, 3)[not pools_table :])
    intents = case.model.intents
    intents.data *= 5
    t = torch.cat(
        [
            (x @ k).softmax(1) @ k.T
            for x, k in zip((h[: case.n_users], h[case.n_users :]), intents, strict=True)
        ]
    )
    z = h + t * noise
    spread = sum(nce(x[ids], x[ids], 0.2) for x in (z, t) for ids in (case.u, case.i))
    penalty = (
        0.1 * sq(case.table[case.u], case.table[case.i], case.table[case.j]) / (2 * len(case.u))
        + 0.3 * sq(intents) / 32
    )
    loss = case.bpr(z) + 0.4 * (floored_nce(z[case.u], z[case.i], 0.2, 0.01) + spread) + penalty
    case.assert_loss(loss, parameters=[case.table, intents])
    torch.testing.assert_close(torch.cat(case.model.vectors()), h)


@pytest.mark.parametrize(("depth", "floor"), [(1, 0), (2, 0.01), (3, 1e-5)])
@pytest.mark.parametrize("propagation", ["parallel", "alternating"])
def test_egcf(planted, propagation, depth, floor):
    settings = {"n_layers": depth, "reg_weight": 0.1, "probability_floor": floor}
    case = Case("EGCF", planted, propagation=propagation, **settings)
    case.table.data *= 5  # where tanh bends
    r = case.graph[: case.n_users, case.n_users :]
    z = 0
    layer = torch.cat([(r @ case.table).tanh(), case.table])
    for _ in range(depth):
        users = (r @ layer[case.n_users :]).tanh()
        alternated = torch.cat([users, (r.T @ users).tanh()])
        layer = (case.graph @ layer).tanh() if propagation == "parallel" else alternated
        z = z + layer
    spread = sum(nce(z[ids], z[ids], 0.1) for ids in (case.u, case.i))
    contrast = floored_nce(z[case.u], z[case.i], 0.1, floor) + spread
    penalty = (
        0.1
        * sq(case.table[case.i - case.n_users], case.table[case.j - case.n_users])
        / (2 * len(case.u))
    )
    case.assert_loss(case.bpr(z) + 0.1 * contrast + penalty)
