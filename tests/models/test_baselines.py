"""The baselines' losses and gradients against their equations, written densely."""

import copy
import math

import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize, pad, softplus

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.functional import with_noise
from recbole_siurec.kernels.graph import Rows
from recbole_siurec.models.general.prototypes import sinkhorn
from tests.helpers import SMALL, assemble, planted_frame
from tests.models import dense
from tests.models.dense import Case, al, mean, nce, powers, sq, un


@pytest.fixture
def noise(monkeypatch):
    """Dense noise whose n-th call repeats the model's n-th draw.

    Each draw is a new direction. All rows share it, since a model may perturb only its batch's.
    """
    for_model, for_dense = (torch.Generator().manual_seed(0) for _ in range(2))

    def draw(x, generator):
        return torch.rand(x.shape[1], generator=generator).repeat(len(x), 1)

    monkeypatch.setattr(torch, "rand_like", lambda x: draw(x, for_model))
    return lambda x, length: x + length * x.sign() * normalize(draw(x, for_dense))


def assert_apart(one, two):
    assert al(one, two) > 0.01


def noisy_powers(case, noise, length):
    layers = [case.x]
    for _ in range(case.model.n_layers):
        layers.append(noise(case.a @ layers[-1], length))
    return layers


def test_noise_has_its_length_and_keeps_signs():
    x = torch.randn(50, 8, generator=torch.Generator().manual_seed(0))
    moved = with_noise(x, 0.3)
    torch.testing.assert_close((moved - x).norm(dim=1), torch.full([50], 0.3))
    assert torch.equal(moved.sign(), x.sign())
    assert not torch.equal(moved, with_noise(x, 0.3))
    assert (moved - x).abs().std(0).min() > 0.01  # each row has its own direction


def thinned(case, by_nodes):
    """The graph without three tenths of its pairs, or of its users and of its items."""

    def kept(count):
        return (torch.randperm(count) < int(0.7 * count)).float()

    if by_nodes:
        sizes = case.n, len(case.x) - case.n
        nodes = torch.cat([pad(kept(size - 1), (1, 0)) for size in sizes])
        return dense.normalised(nodes[:, None] * case.edges * nodes)
    pairs = case.edges.triu()
    pairs[pairs > 0] = kept(int(pairs.sum()))
    return dense.normalised(pairs + pairs.T)


@pytest.mark.parametrize("augmentation", ["edge", "node", "walk"])
def test_sgl(planted, augmentation):
    c = Case("SGL", planted, augmentation=augmentation, drop_ratio=0.3, n_layers=2, reg_weight=0.1)

    def view():
        first = thinned(c, augmentation == "node")
        second = thinned(c, False) if augmentation == "walk" else first
        return mean([c.x, first @ c.x, second @ first @ c.x])

    torch.manual_seed(0)
    one, two = view(), view()
    assert_apart(one, two)
    torch.manual_seed(0)
    contrast = nce(one[c.u], two[c.u], 0.2, two[1 : c.n]) + nce(
        one[c.i], two[c.i], 0.2, two[c.n + 1 :]
    )
    penalty = 0.1 * sq(c.x[c.u], c.x[c.i], c.x[c.j]) / (2 * len(c.u))
    c.assert_loss(c.bpr(mean(powers(c.a, c.x, 2))) + 0.1 * contrast + penalty)


def test_sgl_draws_its_graphs_once_an_epoch(planted):
    c, graphs = Case("SGL", planted), []
    for starts_epoch in (True, False, True):
        if starts_epoch:
            c.model.train()
        c.model.loss_terms(c.batch)
        graphs.append(c.model.views[0][0].indices)
    assert torch.equal(graphs[0], graphs[1])
    assert not torch.equal(graphs[0], graphs[2])


def test_simgcl(planted, noise):
    c = Case("SimGCL", planted, reg_weight=0.1)
    z = mean(powers(c.a, c.x, 2)[1:])
    one, two = (mean(noisy_powers(c, noise, 0.1)[1:]) for _ in range(2))
    assert_apart(one, two)
    contrast = sum(nce(one[ids], two[ids], 0.2) for ids in c.sides)
    c.assert_loss(c.bpr(z) + 0.5 * contrast + 0.1 * (z[c.u].norm() + z[c.i].norm()) / len(c.u))


@pytest.mark.parametrize("layer", [0, 1, 2])
def test_xsimgcl(planted, noise, layer):
    c = Case("XSimGCL", planted, reg_weight=0.1, contrast_layer=layer)
    layers = noisy_powers(c, noise, 0.2)
    z = mean(layers[1:])
    assert_apart(z, layers[layer])
    contrast = sum(nce(z[ids], layers[layer][ids], 0.15) for ids in c.sides)
    c.assert_loss(c.bpr(z) + 0.2 * contrast + 0.1 * (z[c.u].norm() + z[c.i].norm()) / len(c.u))
    torch.testing.assert_close(torch.cat(c.model.vectors()), mean(powers(c.a, c.x, 2)[1:]))


@pytest.mark.parametrize(("name", "products"), [("XSimGCL", 2), ("SimGCL", 6)])
def test_how_often_a_step_propagates(planted, monkeypatch, name, products):
    c, calls = Case(name, planted), []
    product = sparse.product
    monkeypatch.setattr(sparse, "product", lambda *all_: (calls.append(1), product(*all_)))
    c.model.loss_terms(c.batch)
    assert len(calls) == products


def test_a_contrast_layer_that_does_not_exist_is_refused(planted):
    with pytest.raises(InputError, match="contrast_layer"):
        Case("XSimGCL", planted, contrast_layer=3)


def test_auplus(planted, noise):
    c = Case("AUPlus", planted, gamma=0.7, reg_weight=0.1)
    inputs = c.x, noise(c.x, 0.2), noise(c.x, 0.2)
    z, one, two = (mean(powers(c.a, x, 3)[1:]) for x in inputs)
    assert_apart(one, two)
    pool, u, i = torch.cat(c.sides), z[c.u], z[c.i]
    spread, contrast = 0.7 * (un(u) + un(i)) / 2, nce(one[pool], two[pool], 0.2)
    c.assert_loss(al(u, i) + spread + 0.5 * contrast + 0.1 * (u.norm() + i.norm()))


@pytest.mark.parametrize("hops", [0, 2])
def test_graphau(planted, hops):
    c = Case("GraphAU", planted, n_layers=hops)
    terms = [
        1.4**hop * (al(c.x[c.u], far[c.i]) + al(far[c.u], c.x[c.i])) / 2
        for hop, far in enumerate(powers(c.a, c.x, hops))
    ]
    c.assert_loss(mean(terms) + 0.4 * (un(c.x[c.u]) + un(c.x[c.i])) / 2)
    assert torch.equal(torch.cat(c.model.vectors()), c.x)


def test_dccf(planted):
    c = Case("DCCF", planted, n_intents=5, reg_weight=1e-3, temperature=0.2)

    def weighted(guide, x):
        weights = c.edges * (1 + normalize(guide) @ normalize(guide).T) / 2
        return weights @ x / weights.sum(1, keepdim=True).clamp_min(1e-30)

    layers, contrast, (of_users, of_items) = [c.x], 0, c.model.intents
    for _ in range(2):
        x = layers[-1]
        g = c.a @ x
        t = torch.cat(
            [
                (x[: c.n] @ of_users).softmax(1) @ of_users.T,
                (x[c.n :] @ of_items).softmax(1) @ of_items.T,
            ]
        )
        views = t, weighted(g, x), weighted(t, x)
        assert_apart(g, t)
        contrast += sum(nce(g[ids], view[ids], 0.2) for view in views for ids in c.sides)
        layers.append(x + g + sum(views))
    penalty = 1e-3 * sq(c.x[c.u], c.x[c.i], c.x[c.j]) + 5e-3 * sq(of_users, of_items)
    c.assert_loss(c.bpr(sum(layers)) + 0.1 * contrast + penalty, parameters=c.model.parameters())


def plain_sinkhorn(scores, iterations=3):
    q = ((scores - scores.amax(1, keepdim=True)) / 0.05).exp().detach()
    for _ in range(iterations):
        q = q / (q.sum(0) + 1e-8) / q.shape[1]
        q = q / q.sum(1, keepdim=True) / len(q)
    return q / q.sum(1, keepdim=True)


def test_sinkhorn_balances_rows_and_columns():
    scores = 0.1 * torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(sinkhorn(scores).sum(1), torch.ones(40))
    torch.testing.assert_close(
        sinkhorn(scores, 200).sum(0), torch.full([8], 5.0), rtol=1e-3, atol=0
    )
    torch.testing.assert_close(sinkhorn(torch.ones(3, 4)), torch.full([3, 4], 0.25))


def test_protoau(planted, noise):
    c = Case("ProtoAU", planted, n_prototypes=7, prototype_weight=0.3, reg_weight=0.01)
    layers, total = noisy_powers(c, noise, 0.2), 0
    z = mean(layers[1:])
    assert_apart(z, layers[1])
    for ids, own in zip(c.sides, c.model.prototypes, strict=True):
        s, t = z[ids] @ own.T, layers[1][ids] @ own.T
        swap = sum(plain_sinkhorn(b) * (a / 0.05).log_softmax(1) for a, b in ((s, t), (t, s)))
        total += -swap.sum(1).mean() / 2 + al(own[s.argmax(1)], own[t.argmax(1)]) + un(own)
    expected = c.bpr(z) + 0.01 * (z[c.u].norm() + z[c.i].norm()) + 0.3 * total
    c.assert_loss(expected, parameters=c.model.parameters())


def test_protoaus_prototypes_keep_unit_length_and_keep_learning(planted):
    c = Case("ProtoAU", planted, n_prototypes=7, prototype_weight=0.3, reg_weight=0.01)
    for _ in range(2):
        before = normalize(c.model.prototypes.detach(), dim=2)
        c.training.trainer._step(c.batch, 0)
        torch.testing.assert_close(c.model.prototypes.norm(dim=2), torch.ones(2, 7))
        assert not torch.allclose(c.model.prototypes, before, atol=1e-4)


@pytest.mark.parametrize("form", ["code", "intended"])
def test_bod(planted, form):
    c = Case("BOD", planted, pair_weights=form, bpr_weight=0.3, alignment_weight=0.7)
    c.x.data *= 10  # so that the pairs' weights differ

    def losses(outer):
        z = mean(powers(c.a, c.x, 2))
        u, i, j = z[c.u], z[c.i], z[c.j]
        own, up, down = (c.model.generator(torch.cat([u, y], 1)) for y in (u, i, j))
        if not outer:
            up, down = up.detach(), down.detach()
        distances = (normalize(u) - normalize(i)).square().sum(1)
        if form == "intended":
            up, down = up[:, 0], down[:, 0]
        first = own if outer and form == "code" else up
        weighted = softplus(down * (u * j).sum(1) - first * (u * i).sum(1)).mean()
        return weighted, (up * distances).mean(), (2 * un(u) + un(i) + un(j)) / 4

    weighted, aligned, spread = losses(outer=False)
    c.assert_loss(0.3 * weighted + 0.7 * aligned + 0.5 * spread)
    p, q = (torch.autograd.grad(each, c.x, create_graph=True)[0] for each in losses(outer=True)[:2])
    outer = sum(
        1 - a @ b / (a.norm() * b.norm() + 1e-6)
        for side in (slice(c.n), slice(c.n, None))
        for a, b in zip(p[side].T, q[side].T, strict=True)
    )
    c.assert_loss(outer, c.model.outer_loss(c.batch), c.model.generator.parameters())


def moved_by(model, action):
    """The parts of the model that `action` changes."""
    before = {name: value.clone() for name, value in model.named_parameters()}
    action()
    changed = (name for name, value in model.named_parameters() if not value.equal(before[name]))
    return {name.partition(".")[0] for name in changed}


def test_bods_steps_each_move_their_own_part(planted):
    c = Case("BOD", planted, epochs=1)
    for _ in range(2):
        assert moved_by(c.model, lambda: c.training.trainer._step(c.batch, 0)) == {"table"}
        assert moved_by(c.model, c.training.trainer.outer_step) == {"generator"}
    assert moved_by(c.model, c.training.fit) == {"table", "generator"}


def looped(case):
    matrix = case.edges + torch.eye(len(case.x))
    matrix[0, 0] = matrix[case.n, case.n] = 0
    return matrix


def gate_logits(gate, x):
    halves = gate.receiver(x)[:, None].expand(-1, len(x), -1), gate.sender(x).expand(len(x), -1, -1)
    return gate.score(torch.cat(halves, 2).relu())[..., 0]


def gated_graph(entries, logits):
    gates = entries * (logits.sigmoid() * 1.5 - 0.45).clamp(0, 1)
    scale = (gates.sum(1) + 1e-6).rsqrt().clamp_max(10)
    return scale[:, None] * gates * scale


def test_adagcls_main_loss(planted):
    c = Case("AdaGCL", planted, reg_weight=1e-3)
    c.assert_loss(c.bpr(sum(powers(dense.normalised(looped(c)), c.x, 2))) + 1e-3 * sq(c.x))


@pytest.fixture
def wide_normal(monkeypatch):
    """The same draw each time, so wide that an untrained decoder keeps only some entries."""

    def draw(x):
        return 4 * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))

    monkeypatch.setattr(torch, "randn_like", draw)
    return draw


def adagcls_views(model, entries, normal):
    """All nodes on the autoencoder's graph, and on the denoiser's. Both graphs are constants."""
    plain, vae = dense.normalised(entries), model.autoencoder
    h = sum(powers(plain, vae.table, 2))
    x = vae.mean(h) + softplus(vae.spread(h)) * normal(h)
    kept = entries * (vae.decoder((x[:, None] * x).relu())[..., 0].sigmoid() >= 0.5)
    share = kept.sum() / entries.sum()
    assert 0.1 < share < 0.9
    layers = [model.table]
    for gate in model.gates:
        layers.append(gated_graph(entries, gate_logits(gate, layers[-1])).detach() @ layers[-1])
    views = sum(powers(plain * kept / share, model.table, 2)), sum(layers)
    assert_apart(*views)
    return views


def decoupled_nce(x, y):
    logits = normalize(x) @ normalize(y).T / 0.5
    others = (logits.exp() * (1 - torch.eye(len(logits)))).sum(1)
    return (others.log() - logits.diag()).mean()


def test_adagcls_contrast(planted, wide_normal):
    c = Case("AdaGCL", planted)
    c.x.data *= 30  # so that the gates differ
    one, two = (v[torch.cat([c.u, c.i])] for v in adagcls_views(c.model, looped(c), wide_normal))
    loss = c.model.contrast(*c.model.two_views(c.batch, c.model.draw_graph()))
    c.assert_loss(decoupled_nce(one, two), loss)


def test_adagcl_trains_on_the_contrast_of_its_two_views(planted, wide_normal):
    """One step on all pairs, too small to move anything."""
    result = recbole_siurec.run("AdaGCL", planted, epochs=1, learning_rate=1e-12, **SMALL)
    c, model = Case("AdaGCL", planted), recbole_siurec.load(result["output"]).model
    ends = c.edges.triu().nonzero().flatten()
    one, two = (view[ends].detach() for view in adagcls_views(model, looped(c), wide_normal))
    terms, drift = result["history"][0]["loss"], decoupled_nce(one, one) + decoupled_nce(two, two)
    assert terms["contrast"] == pytest.approx(0.1 * decoupled_nce(one, two).item(), rel=1e-5)
    assert terms["bottleneck"] == pytest.approx(0.01 * drift.item(), rel=1e-5)


def test_adagcls_generator_losses(planted, monkeypatch):
    c = Case("AdaGCL", planted, reg_weight=1e-3, sparsity_weight=0.1)
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    monkeypatch.setattr(torch, "rand_like", lambda x: torch.full_like(x, 0.6))
    entries, vae = looped(c), c.model.autoencoder
    h = sum(powers(dense.normalised(entries), vae.table, 2))
    mu, s = vae.mean(h), softplus(vae.spread(h))
    x = mu + s
    known, unknown = (vae.decoder((x[c.u] * x[ids]).relu()).sigmoid() for ids in (c.i, c.j))
    divergence = (mu**2 + s**2 - 1 - 2 * s.log()).sum(1)[entries.diag() > 0].mean() / 2
    squares = sq(vae.table, *vae.mean.parameters(), *vae.spread.parameters())
    expected = -(known * (1 - unknown)).log().mean() + 0.1 * divergence + c.bpr(x) + 1e-3 * squares
    c.assert_loss(expected, c.model.autoencoder_loss(c.batch), vae.parameters())

    layers, penalty = [c.x.detach()], 1e-3 * sq(*c.model.denoiser.parameters())
    for gate in c.model.gates:
        logits = gate_logits(gate, layers[-1])
        layers.append(gated_graph(entries, (logits + math.log(1.5)) / 0.8) @ layers[-1])
        penalty = (
            penalty + 0.1 * (logits - 0.8 * math.log(0.45 / 1.05)).sigmoid()[entries > 0].mean()
        )
    loss = c.model.denoiser_loss(c.batch, 0.8)
    c.assert_loss(c.bpr(sum(layers)) + penalty, loss, c.model.denoiser.parameters())


@pytest.mark.parametrize(("table", "learns"), [("trained", True), ("start", False)])
def test_adagcls_denoiser_lowers_its_loss_only_on_the_trained_table(table, learns):
    """One item, which all users take, is worth closing the gates to."""
    frame = planted_frame()[["user_id", "item_id"]]
    frame = pd.concat([frame, frame.drop_duplicates("user_id").assign(item_id="noise")])
    flags = {"epochs": 30, "eval_step": 0, "learning_rate": 0.02, "n_layers": 1}
    training = assemble("AdaGCL", frame, denoiser_table=table, **flags, **SMALL)
    model, batch = training.model, next(iter(training.train_data))
    before = copy.deepcopy(model.denoiser.state_dict())
    training.fit(verbose=False)

    def loss():
        torch.manual_seed(0)
        return model.denoiser_loss(batch, 1.0).item()

    trained = loss()
    model.denoiser.load_state_dict(before)
    assert (trained < 0.99 * loss()) == learns


@pytest.mark.parametrize("bias", [50, -50])
def test_adagcls_undecided_generators_give_the_plain_graph(planted, bias):
    c = Case("AdaGCL", planted)
    for parameter in c.model.denoiser.parameters():
        parameter.data.zero_()
    c.model.autoencoder.decoder[-1].bias.data.fill_(bias)  # keeps every entry, or none
    expected = c.model.output(Rows.everything(c.x))[torch.cat([c.u, c.i])]
    for view in c.model.two_views(c.batch, c.model.draw_graph()):
        torch.testing.assert_close(view, expected, rtol=1e-3, atol=1e-5)


def test_adagcls_gates_open_as_often_as_their_penalty_says(planted):
    gate, logits = Case("AdaGCL", planted).model.gates[0], torch.full([100_000], -0.7)
    opened = (gate(logits, 0.6) > 0).float().mean().item()
    assert opened == pytest.approx(gate.chance_open(logits, 0.6)[0].item(), abs=0.01)


def test_only_adagcls_third_phase_moves_the_generators(planted, monkeypatch):
    c, moved = Case("AdaGCL", planted), []
    descend = c.training.trainer._descend
    monkeypatch.setattr(
        c.training.trainer,
        "_descend",
        lambda terms: moved.append(moved_by(c.model, lambda: descend(terms))) or terms,
    )
    for step in range(2):
        c.training.trainer._step(c.batch, step)
    assert moved == [{"table"}, {"table"}, {"table", "autoencoder", "denoiser"}] * 2


@pytest.mark.parametrize("name", ["AdaGCL", "BOD"])
def test_a_plain_trainer_is_told_which_trainer_to_use(planted, name):
    c = Case(name, planted)
    with pytest.raises(InputError, match=f"{name}Trainer"):
        c.model.calculate_loss(c.batch)
