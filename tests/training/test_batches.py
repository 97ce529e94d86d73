"""An epoch's batches."""

from collections import Counter

import pytest

from recbole_siurec.training.batches import batch_size
from tests.helpers import SMALL, assemble


def pairs(interaction, field="item_id"):
    return list(zip(interaction["user_id"].tolist(), interaction[field].tolist(), strict=True))


@pytest.mark.parametrize("negatives", [1, 3])
def test_an_epoch_is_one_pass_with_unknown_items_as_negatives(planted, negatives):
    sampling = {"train_neg_sample_args": {"sample_num": negatives}}
    training = assemble("LightGCN", planted, train_batch_size=100, **sampling, **SMALL)
    known = pairs(training.loaders.splits["train"].inter_feat)
    batches = list(training.train_data)
    assert Counter(pair for batch in batches for pair in pairs(batch)) == Counter(known * negatives)
    assert set(known).isdisjoint(pair for batch in batches for pair in pairs(batch, "neg_item_id"))
    assert max(map(len, batches)) <= 100
    assert pairs(batches[0]) != pairs(next(iter(training.train_data)))


def test_drawing_users_gives_each_as_many_rows_spread_over_their_items(planted):
    training = assemble("LightGCN", planted, draw_users=True, **SMALL)
    known = pairs(training.loaders.splits["train"].inter_feat)
    batches = [batch for _ in range(300) for batch in training.train_data]
    drawn = Counter(pair for batch in batches for pair in pairs(batch))
    degrees = Counter(user for user, _ in known)
    assert max(degrees.values()) > 1.5 * min(degrees.values())
    assert drawn.keys() == set(known)
    for (user, _), count in drawn.items():
        assert count == pytest.approx(300 * len(known) / len(degrees) / degrees[user], rel=0.3)
    assert set(known).isdisjoint(pair for batch in batches for pair in pairs(batch, "neg_item_id"))


@pytest.mark.parametrize(("flags", "steps"), [({}, 115), ({"max_batches": 7}, 7)])
def test_the_batch_grows_with_the_data_unless_it_was_chosen(planted, flags, steps):
    training = assemble("SIURec", planted, train_batch_size=10, **flags, **SMALL)
    assert len(training.loaders.splits["train"]) == 1150
    assert len(training.train_data) == steps


def test_very_large_data_takes_down_to_half_the_steps():
    config = {"train_batch_size": 2048, "max_batches": 20}
    assert [rows / batch_size(config, rows) for rows in (10**6, 10**7, 10**9)] == [20, 10, 10]


@pytest.mark.parametrize(
    ("flags", "rate"),
    [
        ({}, 0.05),
        ({"rate_batch_size": 1024}, 0.2),
        ({"rate_batch_size": 8}, 0.6),
        ({"train_batch_size": 10**5, "learning_rate": 0.01}, 0.01),
    ],
)
def test_the_rate_grows_with_a_large_batch_unless_it_was_chosen(planted, flags, rate):
    training = assemble(
        "SIURec", planted, epochs=1, window_steps=2, start_sweeps=0, **flags, **SMALL
    )
    training.fit()
    assert training.trainer.history[0]["learning_rate"] == pytest.approx(rate)
