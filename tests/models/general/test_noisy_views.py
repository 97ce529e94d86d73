"""The models that contrast noisy views, against their equations."""

import pytest
import torch
from torch.nn.functional import normalize

from recbole_siurec import InputError
from recbole_siurec.kernels.cpu import sparse
from recbole_siurec.kernels.functional import with_noise
from recbole_siurec.models.general.protoau import sinkhorn
from tests.models.dense import Case, al, assert_apart, mean, nce, powers, un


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


def noisy_powers(case, noise, length):
    layers = [case.table]
    for _ in range(case.model.n_layers):
        layers.append(noise(case.graph @ layers[-1], length))
    return layers


def test_noise_has_its_length_and_keeps_signs():
    x = torch.randn(50, 8, generator=torch.Generator().manual_seed(0))
    moved = with_noise(x, 0.3)
    torch.testing.assert_close((moved - x).norm(dim=1), torch.full([50], 0.3))
    assert torch.equal(moved.sign(), x.sign())
    assert not torch.equal(moved, with_noise(x, 0.3))
    assert (moved - x).abs().std(0).min() > 0.01  # each row has its own direction


def test_simgcl(planted, noise):
    case = Case("SimGCL", planted, reg_weight=0.1)
    z = mean(powers(case.graph, case.table, 2)[1:])
    first, second = (mean(noisy_powers(case, noise, 0.1)[1:]) for _ in range(2))
    assert_apart(first, second)
    contrast = sum(nce(first[ids], second[ids], 0.2) for ids in case.distinct_ids)
    case.assert_loss(
        case.bpr(z) + 0.5 * contrast + 0.1 * (z[case.u].norm() + z[case.i].norm()) / len(case.u)
    )


@pytest.mark.parametrize("layer", [0, 1, 2])
def test_xsimgcl(planted, noise, layer):
    case = Case("XSimGCL", planted, reg_weight=0.1, contrast_layer=layer)
    layers = noisy_powers(case, noise, 0.2)
    z = mean(layers[1:])
    assert_apart(z, layers[layer])
    contrast = sum(nce(z[ids], layers[layer][ids], 0.15) for ids in case.distinct_ids)
    case.assert_loss(
        case.bpr(z) + 0.2 * contrast + 0.1 * (z[case.u].norm() + z[case.i].norm()) / len(case.u)
    )
    torch.testing.assert_close(
        torch.cat(case.model.vectors()), mean(powers(case.graph, case.table, 2)[1:])
    )


@pytest.mark.parametrize(("name", "products"), [("XSimGCL", 2), ("SimGCL", 6)])
def test_how_often_a_step_propagates(planted, monkeypatch, name, products):
    case = Case(name, planted)
    calls = []
    product = sparse.product
    monkeypatch.setattr(
        sparse, "product", lambda *arguments: (calls.append(1), product(*arguments))
    )
    case.model.loss_terms(case.batch)
    assert len(calls) == products


def test_a_contrast_layer_that_does_not_exist_is_refused(planted):
    with pytest.raises(InputError, match="contrast_layer"):
        Case("XSimGCL", planted, contrast_layer=3)


def test_auplus(planted, noise):
    case = Case("AUPlus", planted, gamma=0.7, reg_weight=0.1)
    inputs = case.table, noise(case.table, 0.2), noise(case.table, 0.2)
    z, first, second = (mean(powers(case.graph, x, 3)[1:]) for x in inputs)
    assert_apart(first, second)
    pool = torch.cat(case.distinct_ids)
    u = z[case.u]
    i = z[case.i]
    uniformity = 0.7 * (un(u) + un(i)) / 2
    contrast = nce(first[pool], second[pool], 0.2)
    case.assert_loss(al(u, i) + uniformity + 0.5 * contrast + 0.1 * (u.norm() + i.norm()))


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
    case = Case("ProtoAU", planted, n_prototypes=7, prototype_weight=0.3, reg_weight=0.01)
    layers = noisy_powers(case, noise, 0.2)
    total = 0
    z = mean(layers[1:])
    assert_apart(z, layers[1])
    for ids, prototypes in zip(case.distinct_ids, case.model.prototypes, strict=True):
        s = z[ids] @ prototypes.T
        t = layers[1][ids] @ prototypes.T
        swap = sum(plain_sinkhorn(b) * (a / 0.05).log_softmax(1) for a, b in ((s, t), (t, s)))
        total += (
            -swap.sum(1).mean() / 2
            + al(prototypes[s.argmax(1)], prototypes[t.argmax(1)])
            + un(prototypes)
        )
    expected = case.bpr(z) + 0.01 * (z[case.u].norm() + z[case.i].norm()) + 0.3 * total
    case.assert_loss(expected, parameters=case.model.parameters())


def test_protoaus_prototypes_keep_unit_length_and_keep_learning(planted):
    case = Case("ProtoAU", planted, n_prototypes=7, prototype_weight=0.3, reg_weight=0.01)
    for _ in range(2):
        before = normalize(case.model.prototypes.detach(), dim=2)
        case.training.trainer._step(case.batch, 0)
        torch.testing.assert_close(case.model.prototypes.norm(dim=2), torch.ones(2, 7))
        assert not torch.allclose(case.model.prototypes, before, atol=1e-4)
