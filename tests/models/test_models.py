"""The other models' losses against independent computations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.data.interaction import Interaction
from torch.nn.functional import logsigmoid

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels.composition import compose
from recbole_siurec.nn.sampling import NegativeSampler
from tests.helpers import SMALL, assemble, write_planted


def test_lightgcn_without_layers_is_matrix_factorisation(planted):
    training = assemble("LightGCN", planted, n_layers=0, reg_weight=0.1, **SMALL)
    model, batch = training.model, next(iter(training.train_data))
    u = model.table[batch["user_id"]]
    i, j = (model.table[model.n_users + batch[field]] for field in ("item_id", "neg_item_id"))
    expected = -logsigmoid((u * (i - j)).sum(1)).mean() + 0.1 * torch.cat(
        [u, i, j]
    ).square().sum() / (2 * len(u))
    torch.testing.assert_close(model.calculate_loss(batch), expected)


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


def compgcn_by_hand(model, triples):
    x, count = model.entity_table, model.n_triple_relations
    z = model.mixtures.softmax(1) @ (model.bases / model.bases.norm(dim=1, keepdim=True))
    edges = [(h, r, t, 0) for h, r, t in triples] + [(t, r + count, h, 1) for h, r, t in triples]
    edges += [(node, 2 * count, node, 2) for node in range(len(x))]
    degree = np.bincount([edge[2] for edge in edges])
    for layer in model.layers:
        sums = torch.zeros_like(x)
        for source, relation, target, kind in edges:
            message = compose(model.operator, x[source], z[relation]) @ layer.directions[kind]
            sums[target] += message / (degree[source] * degree[target]) ** 0.5
        x = ((sums - sums.mean(0)) / (sums.var(0, correction=0) + 1e-5).sqrt()).relu()
        z = (z @ layer.relation).relu()
    return x, z


@pytest.mark.parametrize("operator", [None, "sub", "add", "mult", "ccorr"])
@torch.no_grad()
def test_the_knowledge_loss_is_the_equation(planted, operator):
    flags = {"comp_op": operator, "dropout": 0} if operator else {}
    name = "CompGCN" if operator else "TransE"
    training = assemble(
        name, planted, recipe="slides", margin=0.7, alpha=0.4, reg_weight=0.01, **SMALL, **flags
    )
    model, batch = training.model, next(iter(training.train_data))
    kg = training.loaders.parts["train"].kg_feat
    triples = (torch.stack([kg["head_id"], kg["relation_id"], kg["tail_id"]], 1) - 1).tolist()
    x, z = (
        compgcn_by_hand(model, triples) if operator else (model.entity_table, model.relation_table)
    )
    at = {field: batch[field] - 1 for field in batch.columns}
    moved = compose(operator or "add", x[at["head_id"]], z[at["relation_id"]])
    true, corrupt = ((moved - x[at[field]]).norm(dim=1) for field in ("tail_id", "neg_tail_id"))
    gaps = (model.user_table[at["user_id"]] * (x[at["item_id"]] - x[at["neg_item_id"]])).sum(1)
    expected = {
        "kg": (0.7 + true - corrupt).clamp_min(0).mean(),
        "bpr": -0.4 * logsigmoid(gaps).mean(),
        "l2": 0.01 * torch.cat([model.user_table, x, z]).square().sum() / len(x),
    }
    torch.testing.assert_close(model.loss_terms(batch), expected, rtol=1e-4, atol=1e-5)


def test_an_evaluation_encodes_once(planted, monkeypatch):
    training, calls = (
        assemble("CompGCN", planted, eval_args={"mode": "uni5"}, eval_batch_size=64, **SMALL),
        [],
    )
    encode = training.model.encode_graph
    monkeypatch.setattr(training.model, "encode_graph", lambda: calls.append(1) or encode())
    assert len(training.valid_data) > 1
    training.trainer.evaluate(training.valid_data, load_best_model=False)
    assert calls == [1]


def test_unlinked_items_keep_their_interactions(tmp_path):
    folder = write_planted(tmp_path / "partly", linked=70)

    def rows(model, **flags):
        parts = assemble(model, folder, **flags).loaders.parts.values()
        return [
            [
                part.id2token(field, part.inter_feat[field]).tolist()
                for field in ("user_id", "item_id")
            ]
            for part in parts
        ]

    assert rows("TransE") == rows("CKE") == rows("BPR")
    assert set(rows("TransE", keep_unlinked_items=False)[0][1]) == {f"i{n}" for n in range(70)}


@given(st.integers(0, 1000), st.integers(0, 60))
def test_negatives_are_uniform_over_the_free_items(seed, pairs):
    rng = np.random.default_rng(seed)
    taken = pair_matrix(rng.integers(4, size=pairs), rng.integers(1, 8, pairs), (4, 8))
    torch.manual_seed(seed)
    drawn = NegativeSampler(taken)(torch.arange(4).repeat(4000)).view(-1, 4)
    for row, known in enumerate(taken.toarray()):
        free = ~known
        free[0] = known[1:].all()
        np.testing.assert_allclose(
            np.bincount(drawn[:, row], minlength=8) / 4000, free / free.sum(), atol=0.04
        )
        assert free[drawn[:, row]].all()
