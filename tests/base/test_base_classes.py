"""What the base classes do for a model."""

import pytest
import torch

from recbole_siurec import InputError
from recbole_siurec.base.batch import Batch
from recbole_siurec.base.blend import standardise_scores
from recbole_siurec.base.history import pair_scores
from recbole_siurec.kernels.graph import Rows
from tests.helpers import SMALL, assemble
from tests.models.dense import Case, random_histories


def test_an_evaluation_encodes_once(planted, monkeypatch):
    training = assemble("CompGCN", planted, eval_args={"mode": "uni5"}, eval_batch_size=64, **SMALL)
    calls = []
    encode = training.model.encode_graph
    monkeypatch.setattr(training.model, "encode_graph", lambda: calls.append(1) or encode())
    assert len(training.valid_data) > 1
    training.trainer.evaluate(training.valid_data, load_best_model=False)
    assert calls == [1]


@pytest.mark.parametrize("name", ["AdaGCL", "BOD"])
def test_a_plain_trainer_is_told_which_trainer_to_use(planted, name):
    case = Case(name, planted)
    with pytest.raises(InputError, match=f"{name}Trainer"):
        case.model.calculate_loss(case.batch)


def test_standardising_looks_at_unseen_items_only():
    histories = random_histories()[1:4]
    scores = torch.randn(3, 90)
    unseen = torch.tensor(histories.toarray() == 0)
    unseen[:, 0] = False
    for row, raw, mask in zip(
        standardise_scores(scores.clone(), histories), scores, unseen, strict=True
    ):
        expected = (raw - raw[mask].mean()) / raw[mask].std(correction=0)
        torch.testing.assert_close(row[1:], expected[1:])


@pytest.mark.parametrize(
    ("keeps_shapes", "users", "items"), [(False, [0, 2], [3, 4]), (True, [0, 2, -1], [3, -1, 4])]
)
def test_a_batch_drops_or_marks_the_repeats_among_its_first_pairs(keeps_shapes, users, items):
    ids = torch.tensor([[2, 0, 2, 1], [3, 4, 3, 5], [5, 5, 5, 4]])
    batch = Batch(Rows.everything(torch.zeros(6, 1)), *ids, keeps_shapes=keeps_shapes)
    assert [side.tolist() for side in batch.distinct_ids(3)] == [users, items]


def test_pairs_are_scored_from_blocks_of_whole_rows():
    scores = torch.arange(35.0).view(7, 5)
    users = torch.tensor([6, 1, 3, 1, 4])
    items = torch.tensor([0, 4, 2, 1, 3])
    blocks = []

    def score_users(block):
        blocks.append(block.tolist())
        return scores[block]

    assert torch.equal(pair_scores(score_users, users, items, 3), scores[users, items])
    assert blocks == [[1, 3, 4], [6]]
