"""Auto's ranker, and the lists that are made with it or in its place."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import recbole_siurec
from recbole_siurec.models.auto.choices import choose_lists
from recbole_siurec.models.auto.pipeline import RANKER
from recbole_siurec.models.auto.ranker_training import (
    RankerDataset,
    fit_ranker,
    init_ranker,
    to_tensors,
)
from tests.helpers import QUICK_AUTO, assemble

FEATURES = np.random.default_rng(0).normal(3, 2, (400, 10, 3)).astype(np.float16)
ITEMS = np.ones((400, 10), np.int32)
TAKEN = ((FEATURES[..., 0] - 3) * (FEATURES[..., 1] - 3)).argmax(1)


@pytest.fixture(scope="module")
def ranker():
    dataset = RankerDataset(["a", "b", "c"], ITEMS, FEATURES, np.eye(10, dtype="f4")[TAKEN])
    return fit_ranker(init_ranker(dataset, 16, 0), [dataset[:300]], 200, 0)


def test_the_ranker_learns_what_no_linear_score_can(ranker):
    scores = ranker.score(["a", "b", "c"], FEATURES, ITEMS)
    assert (scores.argmax(1) == TAKEN)[300:].mean() > 0.7


def test_numpy_and_torch_both_compute_the_formula(ranker):
    x = (FEATURES - ranker.centres) / ranker.spreads
    expected = x @ ranker.linear + np.maximum(x @ ranker.hidden + ranker.biases, 0) @ ranker.outputs
    # In another order, and with a feature that the ranker does not read.
    names = ["c", "a", "unread", "b"]
    features = FEATURES[..., [2, 0, 0, 1]]
    np.testing.assert_allclose(ranker.score(names, features, ITEMS), expected, atol=1e-3)

    scores = to_tensors(ranker, names).score(torch.from_numpy(features)).numpy(force=True)
    shift = ranker.centres / ranker.spreads @ ranker.linear  # a softmax does not see it
    np.testing.assert_allclose(scores - shift, expected, atol=1e-3)


def test_a_list_that_beats_the_ranker_is_served_to_that_group():
    list_metrics = {
        "popularity": np.array([0.1, 0.9]),
        RANKER: np.array([0.1, 0.5]),
        "trends": np.array([0.1, 0.95]),
    }
    is_new = np.array([False, True])
    of_many = {name: values.repeat(30) for name, values in list_metrics.items()}
    assert choose_lists(of_many, is_new.repeat(30)) == {
        "known_users": RANKER,
        "new_users": "trends",
    }
    assert choose_lists(list_metrics, is_new)["new_users"] == "popularity"  # one proves nothing


@pytest.mark.parametrize("known", [RANKER, "item_item"])
@pytest.mark.parametrize("users", [[1], range(20)])
def test_top_lists_are_the_best_of_all_scores(fitted, known, users):
    n_users = len(users)
    model = recbole_siurec.load(fitted).model
    pipeline = replace(model.pipeline, ranked_by={"known_users": known, "new_users": RANKER})
    events = model.events.select_users(users)
    excluded = events.pairs((n_users, model.n_items))
    all_scores = np.where(excluded.toarray(), -np.inf, pipeline.all_scores(events, n_users))[:, 1:]
    for count in (5, 60):  # the second is more than the candidates
        scores, items = pipeline.top(events, excluded, count)
        np.testing.assert_allclose(scores, -np.sort(-all_scores)[:, :count], atol=1e-4)
        np.testing.assert_allclose(np.take_along_axis(all_scores, items - 1, 1), scores, atol=1e-4)


def test_the_ranker_can_go_without_degrees(planted):
    def feature_names(degree_features):
        flags = QUICK_AUTO | {"ranker_steps": 1, "degree_features": degree_features}
        training = assemble("Auto", planted, sources="als", **flags)
        training.fit(verbose=False)
        return set(training.model.pipeline.ranker.names)

    with_degrees = feature_names(True)
    of_popularity = {name for name in with_degrees if name.startswith("popularity.")}
    assert {"popularity.buyers", "popularity.unusual"} <= of_popularity
    left_out = with_degrees - feature_names(False)
    assert left_out == of_popularity | {"user.items", "user.moments", "als.length"}


@pytest.mark.parametrize(("metric", "served"), [(0.505, "recent_popularity"), (0.55, "trends")])
def test_a_plain_list_must_lead_recent_popularity_clearly(metric, served):
    means = {"ranker": 0.4, "recent_popularity": 0.5, "trends": metric}
    list_metrics = {name: np.full(4, mean) for name, mean in means.items()}
    assert choose_lists(list_metrics, np.zeros(4, bool))["known_users"] == served
