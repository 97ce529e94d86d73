"""What NormEASE chooses on validation, alone and as a part of SIURecPlus."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.models.normease import sparse_solver
from tests.helpers import SMALL, assemble, prepare

QUICK_PLUS = SMALL | {"epochs": 6, "train_batch_size": 256, "probe_epochs": 1}
QUICK_PLUS |= {"window_steps": 2, "graph_trials": 2}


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


@pytest.mark.parametrize(
    ("name", "settings"),
    [("NormEASE", {}), ("SIURecPlus", QUICK_PLUS)],
    ids=["alone", "in a blend"],
)
def test_a_refit_keeps_the_choices_and_is_tested(planted, name, settings):
    first = recbole_siurec.run(name, planted, **settings)
    result = recbole_siurec.run(name, planted, refit="valid", output="run", **settings)
    assert (result["chosen"], result["valid"]) == (first["chosen"], first["valid"])
    assert result["test"] != first["test"]

    loaded = recbole_siurec.load("run")
    _, splits = prepare(name, planted)
    normease = getattr(loaded.model, "item_part", loaded.model)
    assert loaded.model.summary()["chosen"] == result["chosen"]
    assert asdict(normease.item_settings).items() <= result["chosen"].items()
    assert loaded.model.histories.nnz == len(splits.train) + len(splits.valid)
    fields = ("user_id", "item_id")
    held_out = pd.DataFrame({f: splits.test.id2token(f, splits.test.inter_feat[f]) for f in fields})
    hits = loaded.recommend(exclude="train,valid").merge(held_out)
    assert hits["user_id"].nunique() / 120 == pytest.approx(result["test"]["hit@10"], abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "most_items", "is_cut"),
    [
        ({"item_solver": "iterative"}, 81, True),
        ({"item_solver": "iterative"}, 80, False),
        ({"item_solver": "iterative", "item_neighbours": None}, 81, False),
        ({"item_solver": "dense"}, 81, False),
    ],
)
def test_the_largest_weights_are_served_in_place_of_the_polynomial(
    planted, monkeypatch, settings, most_items, is_cut
):
    monkeypatch.setattr(sparse_solver, "_USUAL_NEIGHBOURS", 7)
    monkeypatch.setattr(sparse_solver, "_MOST_ITEMS_SOLVED", most_items)
    arrays = assemble("NormEASE", planted, item_trials=0, **settings).model.scoring_arrays()
    assert ("factors" in arrays) == is_cut
    if is_cut:
        assert np.diff(arrays["factors"][0].indptr).max() == 7
