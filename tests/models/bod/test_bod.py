"""BOD's two losses against their equations, and what each of them moves."""

import pytest
import torch
from torch.nn.functional import normalize, softplus

from tests.models.dense import Case, mean, moved_by, powers, un


@pytest.mark.parametrize("form", ["code", "intended"])
def test_bod(planted, form):
    case = Case("BOD", planted, pair_weights=form, bpr_weight=0.3, alignment_weight=0.7)
    case.table.data *= 10  # so that the pairs' weights differ

    def losses(outer):
        z = mean(powers(case.graph, case.table, 2))
        u = z[case.u]
        i = z[case.i]
        j = z[case.j]
        self_weights, up, down = (case.model.generator(torch.cat([u, y], 1)) for y in (u, i, j))
        if not outer:
            up = up.detach()
            down = down.detach()
        distances = (normalize(u) - normalize(i)).square().sum(1)
        if form == "intended":
            up = up[:, 0]
            down = down[:, 0]
        first = self_weights if outer and form == "code" else up
        weighted = softplus(down * (u * j).sum(1) - first * (u * i).sum(1)).mean()
        return weighted, (up * distances).mean(), (2 * un(u) + un(i) + un(j)) / 4

    weighted, aligned, uniformity = losses(outer=False)
    case.assert_loss(0.3 * weighted + 0.7 * aligned + 0.5 * uniformity)
    p, q = (
        torch.autograd.grad(loss, case.table, create_graph=True)[0]
        for loss in losses(outer=True)[:2]
    )
    outer = sum(
        1 - a @ b / (a.norm() * b.norm() + 1e-6)
        for side in (slice(case.n_users), slice(case.n_users, None))
        for a, b in zip(p[side].T, q[side].T, strict=True)
    )
    case.assert_loss(outer, case.model.outer_loss(case.batch), case.model.generator.parameters())


def test_bods_steps_each_move_their_own_part(planted):
    case = Case("BOD", planted, epochs=1)
    for _ in range(2):
        assert moved_by(case.model, lambda: case.training.trainer._step(case.batch, 0)) == {"table"}
        assert moved_by(case.model, case.training.trainer.outer_step) == {"generator"}
    assert moved_by(case.model, case.training.fit) == {"table", "generator"}
