"""Diverse lists, against a greedy choice by brute force."""

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.inference.diversity import diversify, greedy_map
from tests.helpers import SMALL


@pytest.mark.parametrize("diversity", [0.05, 0.5, 1])
def test_greedy_map_is_greedy_by_brute_force(diversity):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((5, 10, 8), np.float32)
    features /= np.linalg.norm(features, axis=2, keepdims=True)
    qualities = -np.sort(-rng.random((5, 10), np.float32))
    all_picks = greedy_map(features, qualities, 6, diversity)

    def value(rows, quality):
        _, log_volume = np.linalg.slogdet(rows.astype(float) @ rows.T)
        return (1 - diversity) * quality.sum() + diversity * log_volume

    for rows, quality, picks in zip(features, qualities, all_picks, strict=True):
        chosen = [0]
        while len(chosen) < 6:
            sets = [[*chosen, item] for item in range(10) if item not in chosen]
            chosen = sets[np.argmax([value(rows[items], quality[items]) for items in sets])]
        assert picks.tolist() == chosen


def test_with_no_volume_left_the_old_order_fills_the_list():
    features = np.float32([[0, 0], [1, 0], [1, 0], [1, 0], [0, 1]])
    scores = np.float32([[4, 3, 2, 1, -np.inf]])
    scores, items = diversify(scores, np.array([[1, 2, 3, 4, 0]]), features.__getitem__, 5, 0.5)
    assert items.tolist() == [[1, 4, 2, 3, 0]]
    assert scores[0, :4].tolist() == [4, 1, 3, 2]


@pytest.mark.parametrize("model", ["LightGCN", "DPP", "ItemKNN"])
def test_diversity_spreads_the_lists(planted, model, command):
    options = {} if model == "ItemKNN" else SMALL | {"epochs": 10, "learning_rate": 0.05}
    recbole_siurec.run(model, planted, output="run", **options)
    loaded = recbole_siurec.load("run")
    plain = loaded.recommend(top=5)
    spread = loaded.recommend(top=5, diversity=0.9)
    pd.testing.assert_frame_equal(loaded.recommend(top=5, diversity=0), plain)

    def log_volume(lists):
        item_idx = 1 + pd.Index(loaded.item_ids).get_indexer(lists["item_id"]).reshape(-1, 5)
        rows = loaded._run.scorer.diversity_rows(item_idx)
        return np.linalg.slogdet(rows @ rows.mT)[1].mean()

    assert log_volume(spread) > log_volume(plain)
    assert (
        spread.merge(loaded.recommend(top=80)[["user_id", "item_id", "score"]]).shape == plain.shape
    )
    flags = ["--top=5", "--diversity=0.9", "--output=lists.csv"]
    assert command("recommend", "run", *flags)[0] == 0
    assert pd.read_csv("lists.csv")["item_id"].tolist() == spread["item_id"].tolist()
    assert command("recommend", "run", "--diversity=2", "--output=x.csv")[0] == 2
    with pytest.raises(InputError, match="diversity"):
        loaded.recommend(diversity=float("nan"))
