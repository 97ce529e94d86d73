"""TransE and CompGCN against their equations, written edge by edge."""

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

from recbole_siurec.kernels.composition import compose
from tests.helpers import SMALL, assemble, write_planted


def compgcn_by_hand(model, triples):
    x = model.entity_table
    count = model.n_triple_relations
    z = model.mixtures.softmax(1) @ (model.bases / model.bases.norm(dim=1, keepdim=True))
    edges = [(h, r, t, 0) for h, r, t in triples] + [(t, r + count, h, 1) for h, r, t in triples]
    edges += [(node, 2 * count, node, 2) for node in range(len(x))]
    degree = np.bincount([edge[2] for edge in edges])
    for layer in model.layers:
        sums = torch.zeros_like(x)
        for source, relation, target, direction in edges:
            message = compose(model.operator, x[source], z[relation]) @ layer.directions[direction]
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
    model = training.model
    batch = next(iter(training.train_data))
    kg = training.loaders.splits["train"].kg_feat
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


def test_unlinked_items_keep_their_interactions(tmp_path):
    folder = write_planted(tmp_path / "partly", linked=70)

    def rows(model, **flags):
        splits = assemble(model, folder, **flags).loaders.splits.values()
        return [
            [
                split.id2token(field, split.inter_feat[field]).tolist()
                for field in ("user_id", "item_id")
            ]
            for split in splits
        ]

    assert rows("TransE") == rows("CKE") == rows("BPR")
    assert set(rows("TransE", keep_unlinked_items=False)[0][1]) == {f"i{n}" for n in range(70)}
