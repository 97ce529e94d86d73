"""SIURecPlus: its contrast against a dense computation, and what its trainer chooses."""

import pytest
import torch
from recbole.data.interaction import Interaction

import recbole_siurec
from recbole_siurec.base.blend import standardise_scores
from tests.helpers import BRIEF, EXACT, SMALL, assemble, known_to
from tests.models import dense
from tests.models.dense import assert_apart, nce

QUICK = SMALL | {"epochs": 6, "train_batch_size": 256, "probe_epochs": 1}
QUICK |= {"window_steps": 2, "graph_trials": 2}


@pytest.mark.parametrize(
    ("settings", "weight", "temperature", "n_rows"),
    [
        ({}, 0.1, 0.2, 90),
        ({"cl_weight": 0.7, "temperature": 0.5, "contrast_rows": 40}, 0.7, 0.5, 40),
    ],
    ids=["defaults", "given"],
)
def test_each_user_picks_their_item_out_of_the_batchs(
    planted, settings, weight, temperature, n_rows
):
    fixed = {"alpha_u": 0.3, "omega": [1, 0.4], "train_batch_size": 90}
    training = assemble("SIURecPlus", planted, **EXACT, **fixed, **settings)
    model = training.model
    batch = next(iter(training.train_data))
    table = model.graph_part.table
    edges = dense.adjacency(model.graph_part.interactions)
    layers = [table]
    for _ in range(2):
        coarse = dense.normalised(edges) @ layers[-1]
        layers.append(coarse + dense.similarity_mean(edges, coarse, layers[-1]))
    users = sum(layers)[batch["user_id"][:n_rows]]
    items = sum(layers)[batch["item_id"][:n_rows] + model.n_users]
    assert_apart(users, items)
    assert len(users.unique(dim=0)) < n_rows  # repeats stay in
    expected = weight * nce(users, items, temperature)

    contrast = model.loss_terms(batch)["contrast"]
    torch.testing.assert_close(contrast, expected, rtol=1e-5, atol=1e-6)
    actual, wanted = (torch.autograd.grad(loss, table)[0] for loss in (contrast, expected))
    torch.testing.assert_close(actual, wanted, rtol=1e-3, atol=1e-4 * wanted.abs().max().item())


def test_the_contrast_trains_the_model_but_not_the_weighting_window(planted):
    settings = SMALL | known_to("SIURecPlus", BRIEF) | {"window_steps": 5, "epochs": 1}
    settings |= {"alpha_factor": 1, "reg_weight": 1e-4}
    without, strong = (
        recbole_siurec.run("SIURecPlus", planted, cl_weight=weight, **settings) for weight in (0, 5)
    )
    assert without["weights"] == strong["weights"]
    first, second = (result["history"][0]["loss"] for result in (without, strong))
    assert first["contrast"] == 0 < second["contrast"]
    assert first["bpr"] != pytest.approx(second["bpr"], rel=1e-2)


@pytest.mark.parametrize("mode", ["full", "uni20"])
def test_the_blend_is_never_worse_than_a_part(planted, mode):
    training = assemble("SIURecPlus", planted, **QUICK, item_trials=3, **{"eval_args.mode": mode})
    best = training.fit()["ndcg@10"]
    scores = training.model.summary()["parts"]
    assert best == scores["blend"] >= max(scores["SIURec"], scores["NormEASE"])
    if mode == "full":
        blends = {"blend": training.model.blend, "SIURec": 0.0, "NormEASE": 1.0}
        for name, blend in blends.items():
            training.model.blend = blend
            alone = training.trainer.evaluate(training.valid_data, load_best_model=False)
            assert alone["ndcg@10"] == scores[name]


def test_given_settings_are_kept_and_the_budget_is_obeyed(planted, command):
    fixed = {"blend": 0.4, "item_l2": 3.0, "reg_weight": 1e-5}
    flags = [f"--{key}={value}" for key, value in (QUICK | fixed).items()]
    flags += ["--graph_trials=2", "--item_trials=3", "--output=run", "--verbose"]
    status, printed, logged = command("--model=SIURecPlus", f"--dataset={planted}", *flags)
    assert status == 0
    assert (logged.count("tried alpha_factor"), logged.count("tried item_l2 = 3,")) == (2, 3)
    assert "NormEASE" in printed
    loaded = recbole_siurec.load("run")
    assert fixed.items() <= loaded.result["chosen"].items()

    model = loaded.model
    users = torch.arange(1, 4)
    graph = model.vectors()[0][users] @ model.vectors()[1].T
    items = dense.ease_scores(model.histories.toarray(), model.item_part.item_settings)[users]
    graph, items = (
        standardise_scores(x, model.histories[1:4]) for x in (graph, torch.tensor(items))
    )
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
