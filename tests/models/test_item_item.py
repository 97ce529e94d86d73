"""Normalised EASE against its formula, and what SIURecPlus chooses."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

import recbole_siurec
from recbole_siurec.arrays.matrices import followed_by, history_matrix
from recbole_siurec.evaluation import long_lists
from recbole_siurec.evaluation.ranking import top_items
from recbole_siurec.kernels import choose
from recbole_siurec.models.normease.solver import ItemItem, ItemSettings, solves_densely
from recbole_siurec.nn.histories import latest_items, standardised
from recbole_siurec.training.coordinate_search import climb
from tests.helpers import SMALL, assemble, prepare

CPU = torch.device("cpu")
SETTINGS = ItemSettings(item_l2=4, user_power=0.5, item_dropout=0.3, item_power=0.2, half_life=3)
QUICK = SMALL | {"epochs": 6, "train_batch_size": 256, "probe_epochs": 1}


def random_histories(users=150, items=90):
    rng = np.random.default_rng(0)
    return history_matrix(*rng.integers(1, [users, items - 1], (1200, 2)).T, (users, items))


def dense_scores(ages, s):
    r = (ages > 0).astype(float)
    per_user, per_item = r.sum(1).clip(1), r.sum(0).clip(1)
    gram = r.T @ np.diag(per_user**-s.user_power) @ r
    p = np.linalg.inv(gram + np.diag(s.item_l2 + per_item * s.item_dropout / (1 - s.item_dropout)))
    plain = np.eye(len(p)) - p @ np.diag(1 / np.diag(p))
    w = np.diag(per_item**s.item_power) @ plain @ np.diag(per_item**-s.item_power)
    return (r * (0.05 + 2 ** (-(ages - 1) / s.half_life)) if s.half_life else r) @ w


@pytest.mark.parametrize("backend", ["reference", "torch", "numba"])
@pytest.mark.parametrize(("solver", "tolerance"), [("dense", 1e-5), ("iterative", 0.03)])
def test_scores_are_the_formula(backend, solver, tolerance):
    histories = random_histories()
    model, ages = ItemItem(histories, solver), histories.toarray()
    for settings in (SETTINGS, replace(SETTINGS, item_l2=30, half_life=0, user_power=0)):
        scores = model.scores(choose(backend, CPU), CPU, settings, histories).numpy()
        error = scores - dense_scores(ages, settings)
        assert np.abs(error).max() < max(tolerance, 0.1 * (solver == "iterative"))
        assert np.linalg.norm(error[ages == 0]) < tolerance * np.linalg.norm(scores[ages == 0])


def test_a_large_catalogue_is_never_inverted():
    assert solves_densely("auto", 6040, 3416, 800_000)
    assert not solves_densely("auto", 22_363, 12_101, 150_000)
    assert not solves_densely("auto", 10**6, 16_385, 10**8)
    items = np.arange(1, 200_000)
    histories = history_matrix(items % 5000, items, (5000, 200_000))
    scores = ItemItem(histories, "auto").scores(choose("numba", CPU), CPU, SETTINGS, histories[[7]])
    assert scores.isfinite().all()


def test_standardising_looks_at_unseen_items_only():
    histories, scores = random_histories()[1:4], torch.randn(3, 90)
    unseen = torch.tensor(histories.toarray() == 0)
    unseen[:, 0] = False
    for row, own, mask in zip(standardised(scores.clone(), histories), scores, unseen, strict=True):
        expected = (own - own[mask].mean()) / own[mask].std(correction=0)
        torch.testing.assert_close(row[1:], expected[1:])


def test_histories_count_back_from_the_latest():
    older = history_matrix([0, 0, 1, 0, 0], [3, 1, 2, 4, 3], (2, 6), times=[5, 9, 1, 5, 2])
    assert older.toarray().tolist() == [[0, 1, 0, 3, 2, 0], [0, 0, 1, 0, 0, 0]]
    joined = followed_by(older, history_matrix([0, 0], [3, 5], (2, 6)))
    assert latest_items(joined, 3).tolist() == [[5, 3, 1], [2, 0, 0]]


def test_climbing_finds_a_peak_within_its_budget():
    axes, tried = {"x": range(9), "y": range(9)}, []

    def score(point):
        tried.append(point)
        return -abs(point["x"] - 6) - abs(point["y"] - 1)

    assert climb(axes, {"x": 4, "y": 4}, score, 99) == {"x": 6, "y": 1}
    for budget in (0, 1, 3):
        tried.clear()
        assert climb(axes, {"x": 4, "y": 4}, score, budget)["x"] == (5 if budget == 3 else 4)
        assert len(tried) <= budget


@pytest.mark.parametrize("mode", ["full", "uni20"])
def test_the_blend_is_never_worse_than_a_part(planted, mode):
    training = assemble("SIURecPlus", planted, **QUICK, **{"eval_args.mode": mode})
    best = training.fit()["ndcg@10"]
    parts = training.model.summary()["parts"]
    assert best == parts["blend"] >= max(parts["SIURec"], parts["NormEASE"])
    if mode == "full":
        blends = {"blend": training.model.blend, "SIURec": 0.0, "NormEASE": 1.0}
        for name, training.model.blend in blends.items():
            alone = training.trainer.evaluate(training.valid_data, load_best_model=False)
            assert alone["ndcg@10"] == parts[name]


def test_given_settings_are_kept_and_the_budget_is_obeyed(planted, command):
    given = {"blend": 0.4, "item_l2": 3.0, "reg_weight": 1e-5}
    flags = [f"--{key}={value}" for key, value in (QUICK | given).items()]
    flags += ["--graph_trials=2", "--item_trials=3", "--output=run"]
    status, printed, logged = command("--model=SIURecPlus", f"--dataset={planted}", *flags)
    assert status == 0
    assert (logged.count("tried alpha_factor"), logged.count("tried item_l2 = 3,")) == (2, 3)
    assert "NormEASE" in printed
    loaded = recbole_siurec.load("run")
    assert given.items() <= loaded.result["chosen"].items()

    model, users = loaded.model, torch.arange(1, 4)
    graph = model.vectors()[0][users] @ model.vectors()[1].T
    items = dense_scores(model.histories.toarray(), model.item_settings)[users]
    graph, items = (standardised(x, model.histories[1:4]) for x in (graph, torch.tensor(items)))
    scores = model.full_sort_predict(Interaction({"user_id": users})).view(3, -1)
    torch.testing.assert_close(scores, 0.6 * graph + 0.4 * items.float(), atol=1e-4, rtol=0)
    assert not loaded.export("vectors")["exact"]


def test_a_graph_part_that_adds_too_little_stops_and_one_that_adds_starts_afresh(planted):
    def run(**settings):
        return recbole_siurec.run("SIURecPlus", planted, **QUICK | settings)

    stopped = run(least_graph_gain=0.9, refit=True)
    assert (stopped["epochs_run"], stopped["best_epoch"], stopped["chosen"]["blend"]) == (1, 1, 1)
    assert stopped["valid"] == recbole_siurec.run("NormEASE", planted)["valid"]

    weak = {"item_trials": 0, "item_power": 2, "item_l2": 1e-3, "item_dropout": 0}
    tried, untried = (run(least_graph_gain=x, **weak) for x in (0.005, None))
    assert tried["epochs_run"] == 6
    assert [x["loss"] for x in tried["history"]] == [x["loss"] for x in untried["history"]]


def test_rough_scores_are_near_the_exact_ones_and_are_not_kept():
    histories, kernels = random_histories(), choose("numba", CPU)
    model = ItemItem(histories, "iterative")
    exact = model.scores(kernels, CPU, SETTINGS, histories)
    model.rough = True
    rough = model.scores(kernels, CPU, SETTINGS, histories)
    assert 0 < (rough - exact).norm() < 0.05 * exact.norm()
    model.rough = False
    assert torch.equal(model.scores(kernels, CPU, SETTINGS, histories), exact)


@pytest.mark.parametrize(("spare", "k"), [(0, 3), (1, 3), (32, 3), (32, 15)])
def test_the_test_takes_what_it_can_from_the_validations_lists(planted, monkeypatch, spare, k):
    """Beyond a user's own cluster, which 15 items exceed, the scores tie."""
    monkeypatch.setattr(long_lists, "_SPARE", spare)
    training, asked = assemble("NormEASE", planted, item_trials=0), []
    model, (valid, test) = training.model, map(training.loaders.ranking, ("valid", "test"))

    def rank(users, seen, k):
        asked.append(len(users))
        return top_items(model, valid.dataset, users, seen, k)

    def ranked_anew(ranking):
        expected = rank(ranking.users, ranking.seen, k)[1]
        asked.clear()
        found = long_lists.lists_of(model, ranking.users, ranking.seen, k, rank)
        assert torch.equal(found, expected)
        return sum(asked)

    assert ranked_anew(valid.sample(100)) >= 100
    assert (ranked_anew(test) == 20) == (spare > 0 and k == 3)
    model.use_item_settings(SETTINGS)
    assert ranked_anew(test) >= 120
    assert ranked_anew(valid) == 120  # it hides less


def drifting():
    """Each user walks along a ring of items, so only the latest ones tell what comes next."""
    rows = [(user, (7 * user + step) % 120, step) for user in range(120) for step in range(30)]
    return pd.DataFrame(rows, columns=["user", "item", "time"]).sample(frac=1, random_state=0)


def test_recency_is_chosen_only_for_a_split_by_time():
    assert recbole_siurec.run("NormEASE", drifting())["chosen"]["half_life"] == 0
    by_time = {"eval_args.order": "TO", "topk": 3}
    result = recbole_siurec.run("NormEASE", drifting(), output="run", **by_time)
    plain = recbole_siurec.run("NormEASE", drifting(), half_life=0, **by_time)
    assert result["chosen"]["half_life"] > 0
    assert result["valid"]["recall@3"] > plain["valid"]["recall@3"] + 0.2

    walk = list(range(40, 70))
    backwards = pd.DataFrame({"user": "c", "item": walk, "time": walk[::-1]})
    for history, expected in (({"a": walk}, "70"), ({"b": walk[::-1]}, "39"), (backwards, "39")):
        assert recbole_siurec.load("run").recommend(history=history)["item_id"][0] == expected


@pytest.mark.parametrize("model", ["NormEASE", "SIURecPlus"])
def test_a_refit_keeps_the_choices_and_is_tested(planted, model):
    quick = QUICK if model == "SIURecPlus" else {}
    first = recbole_siurec.run(model, planted, **quick)
    result = recbole_siurec.run(model, planted, refit="valid", output="run", **quick)
    assert (result["chosen"], result["valid"]) == (first["chosen"], first["valid"])
    assert result["test"] != first["test"]

    loaded, parts = recbole_siurec.load("run"), prepare(model, planted)[1]
    assert loaded.model.summary()["chosen"] == result["chosen"]
    assert asdict(loaded.model.item_settings).items() <= result["chosen"].items()
    assert loaded.model.histories.nnz == len(parts.train) + len(parts.valid)
    fields = ("user_id", "item_id")
    held_out = pd.DataFrame({f: parts.test.id2token(f, parts.test.inter_feat[f]) for f in fields})
    hits = loaded.recommend(exclude="train,valid").merge(held_out)
    assert hits["user_id"].nunique() / 120 == pytest.approx(result["test"]["hit@10"], abs=1e-4)
