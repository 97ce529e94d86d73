"""SIURec's choice of its penalties on validation."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import recbole_siurec
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.training.coordinate_search import climb
from recbole_siurec.training.plan import Plan
from tests.helpers import EXACT, SMALL, assemble, scores_of

QUICK = SMALL | {"graph_trials": 3, "probe_epochs": 1, "window_steps": 2, "epochs": 5}


@pytest.mark.parametrize("form", ["table", "batch"])
def test_the_reach_term_is_the_dense_one(planted, form):
    flags = EXACT | {"reg_weight": 0.1, "reg_form": form, "train_batch_size": 200}
    plain, training = (assemble("SIURec", planted, reach_weight=x, **flags) for x in (None, 3))
    model, batch = training.model, next(iter(training.train_data))
    pairs = torch.tensor(model.interactions.toarray()).float()
    reach = torch.cat([(x / x.sum(0).clamp_min(1)).square().sum(1) for x in (pairs, pairs.T)])
    share = len(batch) / pairs.sum() if form == "batch" else 1
    added = model.loss_terms(batch)["l2"] - plain.model.loss_terms(batch)["l2"]
    expected = 0.1 * 3 * share * reach @ model.table.square().sum(1)
    torch.testing.assert_close(added, expected, rtol=1e-3, atol=0)


def test_a_hidden_batch_is_trained_on_the_graph_without_it(planted):
    flags = EXACT | {"alpha_u": 0.3, "omega": [1, 1], "train_batch_size": 200}
    plain, training = (assemble("SIURec", planted, hide_batch=x, **flags) for x in (False, True))
    batch, pairs = next(iter(training.train_data)), plain.model.interactions.toarray()
    assert torch.equal(scores_of(plain.model), scores_of(training.model))
    pairs[batch["user_id"], batch["item_id"]] = False
    plain.model.graph = Graph(sp.csr_array(pairs))
    torch.testing.assert_close(training.model.loss_terms(batch), plain.model.loss_terms(batch))


def test_probes_lift_it_above_popularity_where_few_items_serve_many_users():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(3000), rng.integers(1, 6, 3000))
    items = 4 * (8 * rng.random(len(users)) ** 3).astype(int)
    items += np.where(rng.random(len(users)) < 0.7, users, rng.integers(4, size=len(users))) % 4
    log = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    plain, probed = (
        recbole_siurec.run("SIURec", log, graph_trials=n, output=f"run{n}", **SMALL)
        for n in (0, 12)
    )
    popular = probed["baselines"]["popularity"]["ndcg@10"]
    assert plain["test"]["ndcg@10"] < popular < probed["test"]["ndcg@10"]
    assert "chosen" not in plain


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        ({}, {"reg_weight", "reach_weight", "alpha_factor", "learning_rate"}),
        ({"learning_rate": 0.02}, {"reg_weight", "reach_weight", "alpha_factor"}),
        ({"reg_weight": 1e-5}, {"alpha_factor", "learning_rate"}),
        ({"alpha_u": 0.01}, {"reg_weight", "reach_weight", "learning_rate"}),
        ({"reg_weight": 1e-5, "alpha_factor": 1}, set()),
        ({"epochs": 4}, set()),
    ],
    ids=lambda each: ",".join(sorted(each)),
)
def test_what_is_given_is_kept_and_the_choices_repeat_the_run(planted, given, chosen):
    given = given | {"window_learning_rate": 1e-20}  # the window runs before the L2 is chosen
    first = assemble("SIURec", planted, **QUICK | given)
    first.fit(verbose=False)
    found = first.summary().get("chosen", {})
    assert found.keys() - {"hide_batch", "rate_batch_size", "keep_moments"} == chosen
    again = assemble("SIURec", planted, **QUICK | given | found, min_gain=first.config["min_gain"])
    again.fit(verbose=False)
    assert "chosen" not in again.summary()
    torch.testing.assert_close(scores_of(again.model), scores_of(first.model), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("schedule", ["plateau", "cosine"])
def test_a_probed_run_resumes_exactly(planted, schedule):
    whole, resumed = (assemble("SIURec", planted, lr_schedule=schedule, **QUICK) for _ in range(2))
    states = []
    whole.fit(False, Plan(after_epoch=lambda: states.append(deepcopy(whole.trainer.state()))))
    resumed.fit(False, Plan(state=states[0]))
    assert resumed.summary() == whole.summary()
    assert resumed.trainer.history[-1]["loss"] == whole.trainer.history[-1]["loss"]


@pytest.mark.parametrize(("far", "found"), [(1.05, 0), (1.5, 3)])
def test_a_climb_takes_its_fallback_only_if_that_is_far_better(far, found):
    scores = [1, 0.5, 0.5, far]
    best = climb({"x": range(4)}, {"x": 0}, lambda at: scores[at["x"]], 9, fallback={"x": 3})
    assert best == {"x": found}
