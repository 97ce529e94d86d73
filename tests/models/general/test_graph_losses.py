"""The losses and gradients of the models without a contrast, against their equations."""

import pytest
import torch
from recbole.data.interaction import Interaction
from torch.nn.functional import logsigmoid, normalize

from tests.helpers import SMALL, assemble
from tests.models.dense import Case, al, mean, powers, sq, un


def test_lightgcn_without_layers_is_matrix_factorisation(planted):
    training = assemble("LightGCN", planted, n_layers=0, reg_weight=0.1, **SMALL)
    model = training.model
    batch = next(iter(training.train_data))
    u = model.table[batch["user_id"]]
    i, j = (model.table[model.n_users + batch[field]] for field in ("item_id", "neg_item_id"))
    expected = -logsigmoid((u * (i - j)).sum(1)).mean() + 0.1 * torch.cat(
        [u, i, j]
    ).square().sum() / (2 * len(u))
    torch.testing.assert_close(model.calculate_loss(batch), expected)


def test_lightgcnpp(planted):
    case = Case("LightGCN++", planted, reg_weight=0.1)
    degrees = case.edges.sum(1).clamp_min(1)
    matrix = degrees[:, None] ** -0.6 * case.edges * degrees**0.1
    first = matrix @ normalize(case.table)
    z = 0.2 * case.table + 0.8 * (first + matrix @ normalize(first)) / 2
    case.assert_loss(
        case.bpr(z)
        + 0.1 * sq(case.table[case.u], case.table[case.i], case.table[case.j]) / (2 * len(case.u))
    )


@pytest.mark.parametrize(("rows", "groups"), [(2048, 1), (32, 3)])
def test_bsl(planted, rows, groups):
    case = Case("BSL", planted, negative_weight=0.8, reg_weight=0.1, contrast_rows=rows)
    layers = powers(case.graph, case.table, 2)
    rivals = []
    logits = normalize(mean(layers)[case.u]) @ normalize(mean(layers)[case.i]).T / 0.15
    for group in torch.arange(len(case.u)).tensor_split(groups):
        rivals.append(mean([logits[a, group[group != a]].logsumexp(0) for a in group]))
    penalty = 0.1 * sq(*(x[ids] for x in layers for ids in (case.u, case.i))) / (2 * len(case.u))
    case.assert_loss(0.8 * mean(rivals) - logits.diagonal().mean() + penalty)
    assert sum(case.model.loss_terms(case.batch[:1]).values()).isfinite()


def test_bsl_with_sampled_negatives_and_cosine_scores(planted):
    settings = {"sampled_negatives": 7, "contrast_rows": 50, "negative_weight": 1.1}
    case = Case("BSL", planted, cosine_scores=True, reg_weight=0, **settings)
    z = normalize(mean(powers(case.graph, case.table, 2)))
    torch.manual_seed(0)
    draws = torch.randint(1, case.model.n_items, (2, 7)) + case.n_users
    groups = zip(case.u.tensor_split(2), draws, strict=True)
    rivals = mean([(z[users] @ z[items].T / 0.15).logsumexp(1).mean() for users, items in groups])
    torch.manual_seed(0)
    case.assert_loss(1.1 * rivals - (z[case.u] * z[case.i]).sum(1).mean() / 0.15)
    torch.testing.assert_close(torch.cat(case.model.vectors()), z)


def test_directau_on_aligned_orthogonal_pairs(planted):
    training = assemble("DirectAU", planted, gamma=0.7, **SMALL)
    model = training.model
    assert "neg_item_id" not in next(iter(training.train_data))
    model.table.data[1:3] = 5 * torch.eye(16)[:2]
    model.table.data[model.n_users + 1 : model.n_users + 3] = torch.eye(16)[:2]
    pairs = Interaction({"user_id": torch.tensor([1, 2]), "item_id": torch.tensor([1, 2])})
    assert model.calculate_loss(pairs).item() == pytest.approx(-4 * 0.7, abs=1e-5)
    for rows in ([0], [0, 0, 1]):
        (gradient,) = torch.autograd.grad(model.calculate_loss(pairs[rows]), model.table)
        assert gradient.isfinite().all()


@pytest.mark.parametrize("hops", [0, 2])
def test_graphau(planted, hops):
    case = Case("GraphAU", planted, n_layers=hops)
    terms = [
        1.4**hop * (al(case.table[case.u], far[case.i]) + al(far[case.u], case.table[case.i])) / 2
        for hop, far in enumerate(powers(case.graph, case.table, hops))
    ]
    case.assert_loss(mean(terms) + 0.4 * (un(case.table[case.u]) + un(case.table[case.i])) / 2)
    assert torch.equal(torch.cat(case.model.vectors()), case.table)
