"""Every model, trained once through `run()`, serves what a dense computation gives.

`ServingChecks` holds the checks. Each subclass names the models that are scored in one way, and
says how their answers are worked out densely. A new built-in model joins by its abilities.
"""

from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import recbole_siurec
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.evaluation.ranking import all_scores
from recbole_siurec.inference.runs.open_run import OpenRun
from tests.helpers import BRIEF, SMALL, known_to

ITEM = "i3"
HISTORY = ["i0", "i4", "i8"]  # oldest first, and all of the planted cluster 0


class TrainedRun:
    """A stored run, with its model and its data as dense arrays without the padding."""

    def __init__(self, name, dataset, folder):
        self.folder = folder
        settings = known_to(name, SMALL | BRIEF)
        self.result = recbole_siurec.run(name, dataset, epochs=2, output=folder / "run", **settings)
        self.recommender = recbole_siurec.load(folder / "run")
        self.user_ids = pd.Index(self.recommender.user_ids)
        self.item_ids = pd.Index(self.recommender.item_ids)
        self._stored = OpenRun(folder / "run", for_serving=False)
        self.model = self._stored.torch_model.model

    def pairs(self, split):
        return self._stored.arrays.pairs((split,)).toarray()[1:, 1:]

    @cached_property
    def scores(self):
        """The torch model's scores, shaped (users, items)."""
        users = torch.arange(1, len(self.user_ids) + 1)
        return all_scores(self.model, self._stored.torch_model.dataset, users).numpy()[:, 1:]

    @cached_property
    def export(self):
        """The exported user and item vectors, and whether they are said to be exact."""
        folder = self.folder / "export"
        exact = self.recommender.export(folder)["exact"]
        users = np.load(folder / "user_vectors.npy").astype(np.float64)
        items = np.load(folder / "item_vectors.npy").astype(np.float64)
        return users, items, exact

    def score_histories(self, histories, user_vectors=None):
        """Return the torch model's scores for dense rows of ages."""
        padded = sp.csr_array(np.pad(histories, ((0, 0), (1, 0))))
        with torch.no_grad():
            return self.model.score_histories(padded, user_vectors).numpy()[:, 1:]


@pytest.fixture(scope="module")
def train(planted, tmp_path_factory):
    """A function from a model's name to its run, which is trained when first asked for."""
    return cache(lambda name: TrainedRun(name, planted, tmp_path_factory.mktemp(name)))


def with_runs_of(names):
    """Give each test the `run` of each of these models, with one model's tests in a row."""
    return pytest.mark.parametrize("run", names, indirect=True, scope="class")


@pytest.fixture(scope="class")
def run(request, train):
    return train(request.param)


def unit_rows(table):
    return table / np.linalg.norm(table, axis=-1, keepdims=True).clip(1e-12)


def fold_in(run, history):
    """Return the user vector that ridge regression gives a 0/1 row, from the exported vectors."""
    users, items, _ = run.export
    trained = run.pairs("train")
    damped = items / np.sqrt(trained.sum(0).clip(1))[:, None]

    def features(rows):
        return np.hstack([unit_rows(rows @ damped), unit_rows(rows @ unit_rows(items))])

    gram = features(trained).T @ features(trained)
    ridge = 1e-3 * np.diag(gram).mean() * np.eye(len(gram))
    return features(history) @ np.linalg.solve(gram + ridge, features(trained).T @ users)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).max())


def assert_lists_the_best(run, listed, scores, length, left_out=()):
    """Check that a list has these scores for its items, and that no other item has a higher one."""
    scores = pd.Series(scores, run.item_ids).drop(list(left_out))
    assert listed["item_id"].is_unique
    assert_close(listed["score"], scores[listed["item_id"]])
    assert_close(listed["score"], scores.nlargest(length))


class ServingChecks:
    """What must hold for every model. The dense answers here are those of a model with vectors."""

    def similarities(self, run, item):
        """Return how alike every item is to the one with this index."""
        _, items, _ = run.export
        return unit_rows(items) @ unit_rows(items[item])

    def history_scores(self, run, ages):
        """Return every item's score for a new user, whose one row holds their items' ages."""
        _, items, _ = run.export
        return (fold_in(run, ages > 0) @ items.T)[0]

    def test_its_lists_give_its_test_metrics(self, run):
        lists = run.recommender.recommend(exclude="train,valid")
        users = run.user_ids.get_indexer(lists["user_id"])
        items = run.item_ids.get_indexer(lists["item_id"])
        test = run.pairs("test")
        recall = (test[users, items] / test.sum(1)[users]).sum() / len(test)
        assert recall == pytest.approx(run.result["test"]["recall@10"], abs=1e-4)

    def test_its_lists_have_the_models_scores(self, run):
        lists = run.recommender.recommend(run.user_ids[:4].tolist(), top=3, exclude="none")
        for row, user in enumerate(run.user_ids[:4]):
            assert_lists_the_best(run, lists[lists["user_id"] == user], run.scores[row], 3)

    def test_its_exported_vectors_give_its_scores(self, run):
        users, items, exact = run.export
        assert exact
        assert_close(users @ items.T, run.scores)

    def test_its_similar_items_are_the_nearest(self, run):
        similarities = self.similarities(run, run.item_ids.get_loc(ITEM))
        assert_lists_the_best(run, run.recommender.similar(ITEM, top=5), similarities, 5, [ITEM])

    def test_a_new_user_is_served_from_their_items(self, run):
        ages = np.zeros((1, len(run.item_ids)), np.int64)
        ages[0, run.item_ids.get_indexer(HISTORY)] = [3, 2, 1]
        listed = run.recommender.recommend(history={"new": HISTORY})
        assert set(listed["source"]) == {"history"}
        assert_lists_the_best(run, listed, self.history_scores(run, ages), 10, HISTORY)


class ChecksWithoutVectors(ServingChecks):
    """For a model whose exported vectors come from an SVD of its scores."""

    def test_its_exported_vectors_give_its_scores(self, run):
        users, items, exact = run.export
        assert not exact
        # With so few items the SVD is not truncated, and loses only each user's mean.
        assert_close(users @ items.T, run.scores - run.scores.mean(1, keepdims=True))


def builtin_models_with(*, has_vectors=False, scores_histories=False):
    return [
        name
        for name, entry in builtin_models().items()
        if entry.abilities.has_vectors == has_vectors
        and entry.abilities.scores_histories == scores_histories
        and not entry.abilities.needs_order  # tests/models/sequential/ has those
    ]


VECTOR_MODELS = [*builtin_models_with(has_vectors=True), "BPR"]
STOCK_MODELS_WITHOUT_VECTORS = ["CKE", "EASE", "ItemKNN", "NeuMF", "Pop"]
SET_MODELS = ["DPP"]
ITEM_ITEM_MODELS = sorted({*builtin_models_with(scores_histories=True)} - {*SET_MODELS})
BLENDS = builtin_models_with(has_vectors=True, scores_histories=True)
RANKERS = builtin_models_with()


@with_runs_of(VECTOR_MODELS)
class TestVectorModels(ServingChecks):
    pass


@with_runs_of(STOCK_MODELS_WITHOUT_VECTORS)
class TestStockModelsWithoutVectors(ChecksWithoutVectors):
    pass


@with_runs_of(SET_MODELS)
class TestSetModels(ChecksWithoutVectors):
    def history_scores(self, run, ages):
        return run.score_histories(ages)[0]


@with_runs_of(ITEM_ITEM_MODELS)
class TestItemItemModels(ChecksWithoutVectors):
    def similarities(self, run, item):
        matrix = run.score_histories(np.eye(len(run.item_ids), dtype=np.int64))
        np.fill_diagonal(matrix, 0)
        return matrix[item] / matrix[item].max()

    def history_scores(self, run, ages):
        return run.score_histories(ages)[0]


@with_runs_of(BLENDS)
class TestBlends(ServingChecks):
    def history_scores(self, run, ages):
        user_vectors = torch.tensor(fold_in(run, ages > 0), dtype=torch.float32)
        return run.score_histories(ages, user_vectors)[0]

    def test_its_exported_vectors_give_its_scores(self, run):
        users, items, exact = run.export
        assert exact == (run.model.blend == 0)
        for exported, table in zip((users, items), run.model.vectors(), strict=True):
            assert_close(exported, table.numpy()[1:])


@with_runs_of(RANKERS)
class TestRankers(ChecksWithoutVectors):
    """No formula gives a ranker's answers, so they are held against the planted clusters."""

    def test_its_similar_items_are_the_nearest(self, run):
        similar = run.recommender.similar(ITEM, top=5)
        assert [int(item[1:]) % 4 for item in similar["item_id"]] == [3] * 5
        assert ITEM not in set(similar["item_id"])
        assert similar["score"].is_monotonic_decreasing
        assert similar["score"].between(0, 1, inclusive="right").all()

    def test_a_new_user_is_served_from_their_items(self, run):
        listed = run.recommender.recommend(history={"new": HISTORY}, top=5)
        assert [int(item[1:]) % 4 for item in listed["item_id"]] == [0] * 5
        assert not set(listed["item_id"]) & set(HISTORY)


# One model for each form that a result's history takes. Drawing takes longer than training.
@with_runs_of(["AdaGCL", "SIURecPlus", "NormEASE", "Auto", "CKE", "Pop"])
def test_a_learning_curve_is_drawn(run, blank_curves):
    draw_curve = blank_curves
    draw_curve(Path("curve.png"), run.result, "")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
