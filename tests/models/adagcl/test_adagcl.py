"""AdaGCL's losses against their equations, and what each of its three steps moves."""

import copy
import math

import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize, softplus

import recbole_siurec
from recbole_siurec.kernels.graph import Rows
from tests.helpers import SMALL, assemble, planted_frame
from tests.models import dense
from tests.models.dense import Case, assert_apart, moved_by, powers, sq


def looped(case):
    matrix = case.edges + torch.eye(len(case.table))
    matrix[0, 0] = matrix[case.n_users, case.n_users] = 0
    return matrix


def gate_logits(gate, x):
    halves = gate.receiver(x)[:, None].expand(-1, len(x), -1), gate.sender(x).expand(len(x), -1, -1)
    return gate.score(torch.cat(halves, 2).relu())[..., 0]


def gated_graph(entries, logits):
    gates = entries * (logits.sigmoid() * 1.5 - 0.45).clamp(0, 1)
    scale = (gates.sum(1) + 1e-6).rsqrt().clamp_max(10)
    return scale[:, None] * gates * scale


def test_adagcls_main_loss(planted):
    case = Case("AdaGCL", planted, reg_weight=1e-3)
    case.assert_loss(
        case.bpr(sum(powers(dense.normalised(looped(case)), case.table, 2))) + 1e-3 * sq(case.table)
    )


@pytest.fixture
def wide_normal(monkeypatch):
    """The same draw each time, so wide that an untrained decoder keeps only some entries."""

    def draw(x):
        return 4 * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))

    monkeypatch.setattr(torch, "randn_like", draw)
    return draw


def adagcls_views(model, entries, normal):
    """All nodes on the autoencoder's graph, and on the denoiser's. Both graphs are constants."""
    plain = dense.normalised(entries)
    vae = model.autoencoder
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
    case = Case("AdaGCL", planted)
    case.table.data *= 30  # so that the gates differ
    first, second = (
        v[torch.cat([case.u, case.i])] for v in adagcls_views(case.model, looped(case), wide_normal)
    )
    loss = case.model.contrast(*case.model.two_views(case.batch, case.model.draw_graph()))
    case.assert_loss(decoupled_nce(first, second), loss)


def test_adagcl_trains_on_the_contrast_of_its_two_views(planted, wide_normal):
    """One step on all pairs, too small to move anything."""
    result = recbole_siurec.run(
        "AdaGCL", planted, recipe="authors", epochs=1, learning_rate=1e-12, **SMALL
    )
    case = Case("AdaGCL", planted)
    model = recbole_siurec.load(result["output"]).model
    ends = case.edges.triu().nonzero().flatten()
    first, second = (
        view[ends].detach() for view in adagcls_views(model, looped(case), wide_normal)
    )
    terms = result["history"][0]["loss"]
    drift = decoupled_nce(first, first) + decoupled_nce(second, second)
    assert terms["contrast"] == pytest.approx(0.1 * decoupled_nce(first, second).item(), rel=1e-5)
    assert terms["bottleneck"] == pytest.approx(0.01 * drift.item(), rel=1e-5)


def test_adagcls_generator_losses(planted, monkeypatch):
    case = Case("AdaGCL", planted, reg_weight=1e-3, sparsity_weight=0.1)
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    monkeypatch.setattr(torch, "rand_like", lambda x: torch.full_like(x, 0.6))
    entries = looped(case)
    vae = case.model.autoencoder
    h = sum(powers(dense.normalised(entries), vae.table, 2))
    mu = vae.mean(h)
    s = softplus(vae.spread(h))
    x = mu + s
    known, unknown = (
        vae.decoder((x[case.u] * x[ids]).relu()).sigmoid() for ids in (case.i, case.j)
    )
    divergence = (mu**2 + s**2 - 1 - 2 * s.log()).sum(1)[entries.diag() > 0].mean() / 2
    squares = sq(vae.table, *vae.mean.parameters(), *vae.spread.parameters())
    expected = (
        -(known * (1 - unknown)).log().mean() + 0.1 * divergence + case.bpr(x) + 1e-3 * squares
    )
    case.assert_loss(expected, case.model.autoencoder_loss(case.batch), vae.parameters())

    layers = [case.table.detach()]
    penalty = 1e-3 * sq(*case.model.denoiser.parameters())
    for gate in case.model.gates:
        logits = gate_logits(gate, layers[-1])
        layers.append(gated_graph(entries, (logits + math.log(1.5)) / 0.8) @ layers[-1])
        penalty = (
            penalty + 0.1 * (logits - 0.8 * math.log(0.45 / 1.05)).sigmoid()[entries > 0].mean()
        )
    loss = case.model.denoiser_loss(case.batch, 0.8)
    case.assert_loss(case.bpr(sum(layers)) + penalty, loss, case.model.denoiser.parameters())


@pytest.mark.parametrize(("table", "learns"), [("trained", True), ("start", False)])
def test_adagcls_denoiser_lowers_its_loss_only_on_the_trained_table(table, learns):
    """One item, which all users take, is worth closing the gates to."""
    frame = planted_frame()[["user_id", "item_id"]]
    frame = pd.concat([frame, frame.drop_duplicates("user_id").assign(item_id="noise")])
    flags = {"epochs": 30, "eval_step": 0, "learning_rate": 0.02, "n_layers": 1}
    training = assemble("AdaGCL", frame, recipe="authors", denoiser_table=table, **flags, **SMALL)
    model = training.model
    batch = next(iter(training.train_data))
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
    case = Case("AdaGCL", planted)
    for parameter in case.model.denoiser.parameters():
        parameter.data.zero_()
    case.model.autoencoder.decoder[-1].bias.data.fill_(bias)  # keeps every entry, or none
    expected = case.model.output(Rows.everything(case.table))[torch.cat([case.u, case.i])]
    for view in case.model.two_views(case.batch, case.model.draw_graph()):
        torch.testing.assert_close(view, expected, rtol=1e-3, atol=1e-5)


def test_adagcls_gates_open_as_often_as_their_penalty_says(planted):
    gate = Case("AdaGCL", planted).model.gates[0]
    logits = torch.full([100_000], -0.7)
    opened = (gate(logits, 0.6) > 0).float().mean().item()
    assert opened == pytest.approx(gate.chance_open(logits, 0.6)[0].item(), abs=0.01)


def test_only_adagcls_third_phase_moves_the_generators(planted, monkeypatch):
    case = Case("AdaGCL", planted)
    moved = []
    descend = case.training.trainer._descend
    monkeypatch.setattr(
        case.training.trainer,
        "_descend",
        lambda terms: moved.append(moved_by(case.model, lambda: descend(terms))) or terms,
    )
    for step in range(2):
        case.training.trainer._step(case.batch, step)
    assert moved == [{"table"}, {"table"}, {"table", "autoencoder", "denoiser"}] * 2
