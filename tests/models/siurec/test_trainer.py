"""SIURec's weighting window in a training, and its choice of penalties on validation."""

import copy
import itertools
import logging
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_siurec
from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.models.siurec.penalties import compute_reach
from recbole_siurec.models.siurec.probes import count_trials
from recbole_siurec.models.trials import ValidationSample
from recbole_siurec.training.plan import Plan
from tests.helpers import SMALL, assemble, scores_of

RANDOM_START = SMALL | {"start_sweeps": 0}
QUICK = RANDOM_START | {"graph_trials": 3, "probe_epochs": 1, "window_steps": 2, "epochs": 5}
FROM_ALS = SMALL | {"graph_trials": 0, "window_steps": 2, "short_steps": 12}


def test_the_window_ignores_the_main_rate_and_batch(planted, caplog):
    caplog.set_level(logging.INFO)
    solved = []
    for rate, batch in ((1e-3, 64), (0.2, 4096)):
        training = assemble(
            "SIURec", planted, learning_rate=rate, train_batch_size=batch, epochs=1, **RANDOM_START
        )
        training.fit()
        solved.append(training.model.summary())
        (state,) = training.trainer.optimizer.state.values()
        assert state["step"] == 40 + len(training.train_data)
        assert training.trainer.history[0]["learning_rate"] == rate
    assert solved[0] == solved[1]
    assert f"alpha_u = {solved[0]['weights']['alpha_u']:.4g}" in caplog.text


@pytest.mark.parametrize(("variant", "changes"), [("full", False), ("CW", True)])
def test_only_cw_solves_again(planted, variant, changes):
    training = assemble("SIURec", planted, variant=variant, epochs=3, window_steps=2, **SMALL)
    alphas = []
    training.fit(callback_fn=lambda *_: alphas.append(training.model.alpha_u))
    assert [a != b for a, b in itertools.pairwise(alphas)] == [changes] * 2


def test_ao_solves_alpha_alone(planted):
    training = assemble("SIURec", planted, variant="AO", epochs=1, window_steps=2, **SMALL)
    training.fit()
    assert training.model.omega == [1, 1]
    assert training.model.alpha_u != 0.1


def test_early_stopping_waits_out_the_plateau(planted):
    def steps(**flags):
        training = assemble(
            "SIURec",
            planted,
            stopping_step=0,
            learning_rate=0.05,
            graph_trials=0,
            **RANDOM_START,
            **flags,
        )
        training.fit()
        return training.trainer.steps

    assert steps(min_steps=0) < 3 / 0.05 <= steps()


def test_unprobed_small_data_gets_a_smaller_alpha_and_so_learns(planted):
    scaled, full = (
        assemble("SIURec", planted, graph_trials=0, full_alpha_pairs=n, **RANDOM_START)
        for n in (65536, 1)
    )
    assert scaled.fit()["recall@10"] > 0.8 > full.fit()["recall@10"]


def test_probes_lift_it_above_popularity_where_few_items_serve_many_users():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(3000), rng.integers(1, 6, 3000))
    items = 4 * (8 * rng.random(len(users)) ** 3).astype(int)
    items += np.where(rng.random(len(users)) < 0.7, users, rng.integers(4, size=len(users))) % 4
    log = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    plain, probed = (
        recbole_siurec.run("SIURec", log, output=f"run{index}", **SMALL, **flags)
        for index, flags in enumerate([{"graph_trials": 0, "start_sweeps": 0}, {}])
    )
    popular = probed["baselines"]["popularity"]["ndcg@10"]
    assert plain["test"]["ndcg@10"] < popular < probed["test"]["ndcg@10"]
    assert "chosen" not in plain


@pytest.mark.parametrize(
    ("fixed", "chosen"),
    [
        ({}, {"reg_weight", "reach_weight", "alpha_factor", "learning_rate"}),
        ({"learning_rate": 0.02}, {"reg_weight", "reach_weight", "alpha_factor"}),
        ({"reg_weight": 1e-5}, {"alpha_factor", "learning_rate"}),
        ({"alpha_u": 0.01}, {"reg_weight", "reach_weight", "learning_rate"}),
        ({"reg_weight": 1e-5, "alpha_factor": 1}, set()),
        ({"epochs": 4}, set()),
    ],
    ids=lambda keys: ",".join(sorted(keys)),
)
def test_what_is_given_is_kept_and_the_choices_repeat_the_run(planted, fixed, chosen):
    fixed = fixed | {"window_learning_rate": 1e-20}  # the window runs before the L2 is chosen
    first = assemble("SIURec", planted, **QUICK | fixed)
    first.fit(verbose=False)
    choices = first.summary().get("chosen", {})
    assert choices.keys() - {"hide_batch", "rate_batch_size", "keep_moments"} == chosen
    again = assemble(
        "SIURec", planted, **QUICK | fixed | choices, min_gain=first.config["min_gain"]
    )
    again.fit(verbose=False)
    assert "chosen" not in again.summary()
    torch.testing.assert_close(scores_of(again.model), scores_of(first.model), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("schedule", ["plateau", "cosine"])
def test_a_probed_run_resumes_exactly(planted, schedule):
    unbroken, resumed = (
        assemble("SIURec", planted, lr_schedule=schedule, **QUICK) for _ in range(2)
    )
    states = []
    unbroken.fit(
        False, Plan(after_epoch=lambda: states.append(copy.deepcopy(unbroken.trainer.state())))
    )
    resumed.fit(False, Plan(state=states[0]))
    assert resumed.summary() == unbroken.summary()
    assert resumed.trainer.history[-1]["loss"] == unbroken.trainer.history[-1]["loss"]


def test_the_start_from_als_ranks_well_before_any_epoch_and_keeps_the_windows_weights(planted):
    results = []
    for sweeps in (0, None):
        training = assemble("SIURec", planted, start_sweeps=sweeps, **FROM_ALS)
        training.trainer._count_training_data(training.train_data)
        training.trainer._prepare(training.train_data)
        metrics = training.trainer.evaluate(training.valid_data, load_best_model=False)
        results.append((metrics["recall@10"], training.summary()["weights"]))
    (random_recall, random_weights), (als_recall, als_weights) = results
    assert als_recall > 0.8 > random_recall
    assert als_weights == random_weights


def test_a_large_solved_alpha_is_cut_after_als_unless_its_factor_is_given(planted):
    cut, whole = (
        assemble("SIURec", planted, full_alpha_pairs=1, alpha_factor=factor, **SMALL).trainer
        for factor in (None, 1)
    )
    for trainer in (cut, whole):
        trainer.model.calculate_loss(next(trainer.model.drawn_batches(1, 8)))
    assert whole.model.alpha_u > cut.model.alpha_u == pytest.approx(0.2, rel=1e-3)


def test_the_choices_after_als_repeat_the_run(planted):
    first = assemble("SIURec", planted, **FROM_ALS)
    first.fit(verbose=False)
    choices = first.summary()["chosen"]
    assert (choices["lr_schedule"], first.trainer.steps) == ("cosine", 12)
    again = assemble("SIURec", planted, **FROM_ALS | choices)
    again.fit(verbose=False)
    assert "chosen" not in again.summary()
    torch.testing.assert_close(scores_of(again.model), scores_of(first.model), rtol=1e-3, atol=1e-4)


@pytest.fixture
def first_epoch_scores(monkeypatch):
    """Make small data go without probes, and return the scores that the first epochs will get."""
    scores = []
    monkeypatch.setattr("recbole_siurec.models.siurec.probes._MIN_ORDINARY_PAIRS", 0)
    monkeypatch.setattr("recbole_siurec.models.siurec.start._HARDEST_RANK", 1)
    monkeypatch.setattr(ValidationSample, "score", lambda *_: scores.pop(0))
    return scores


@pytest.mark.parametrize(("gentle_score", "is_gentle"), [(0.9, False), (1.04, False), (1.06, True)])
def test_the_run_goes_on_as_if_it_had_trained_only_the_better_first_epoch(
    planted, first_epoch_scores, gentle_score, is_gentle
):
    first_epoch_scores += [gentle_score, 1.0]
    flags = FROM_ALS | {"graph_trials": None}
    first = assemble("SIURec", planted, **flags)
    first.fit(verbose=False)
    choices = first.summary()["chosen"]
    assert (first_epoch_scores, first.trainer.steps) == ([], 12)
    assert choices["negative_candidates"] == (2 if is_gentle else 4)
    assert (first.model.alpha_u == 0) == is_gentle
    again = assemble("SIURec", planted, **flags | choices)
    again.fit(verbose=False)
    torch.testing.assert_close(scores_of(again.model), scores_of(first.model), rtol=1e-3, atol=1e-4)


def test_a_gentle_first_epoch_keeps_what_the_user_gave(planted, first_epoch_scores):
    first_epoch_scores += [2.0, 1.0]
    flags = FROM_ALS | {"graph_trials": None, "negative_candidates": 5}
    training = assemble("SIURec", planted, **flags)
    training.fit(verbose=False)
    assert (training.model.n_candidates, training.model.alpha_u) == (5, 0)


def test_many_candidates_lower_only_an_l2_that_is_not_given(planted):
    def reg_weight(n_candidates, **flags):
        training = assemble("SIURec", planted, negative_candidates=n_candidates, **flags, **SMALL)
        return training.model.reg_weight

    assert reg_weight(1) == reg_weight(8) == pytest.approx(2 * reg_weight(64))
    assert reg_weight(64, reg_weight=0.5) == 0.5


def test_the_short_schedule_runs_to_its_end(planted):
    training = assemble("SIURec", planted, **FROM_ALS | {"short_steps": 130, "stopping_step": 0})
    training.fit(verbose=False)
    assert training.trainer.steps == 130


def test_a_refit_after_als_ends_at_the_best_epoch(planted, caplog):
    caplog.set_level(logging.INFO)
    result = recbole_siurec.run("SIURec", planted, refit=True, **FROM_ALS)
    assert result["best_epoch"] < result["epochs_run"]
    epoch_lines = [message for message in caplog.messages if message.startswith("epoch")]
    assert len(epoch_lines) == result["epochs_run"] + result["best_epoch"]


def test_a_users_own_schedule_replaces_the_short_one(planted):
    training = assemble("SIURec", planted, graph_trials=0, epochs=2, learning_rate=0.01, **SMALL)
    training.fit(verbose=False)
    assert [record["learning_rate"] for record in training.trainer.history] == [0.01, 0.01]
    assert training.summary()["chosen"]["start_sweeps"] > 0


def test_a_run_from_als_resumes_exactly(planted):
    unbroken, resumed = (
        assemble("SIURec", planted, negative_candidates=3, **FROM_ALS) for _ in range(2)
    )
    states = []
    unbroken.fit(
        False, Plan(after_epoch=lambda: states.append(copy.deepcopy(unbroken.trainer.state())))
    )
    resumed.fit(False, Plan(state=states[1]))
    assert resumed.summary() == unbroken.summary()
    assert resumed.trainer.history[-1]["loss"] == unbroken.trainer.history[-1]["loss"]


@pytest.mark.parametrize(
    ("n_users", "per_user", "is_probed"), [(7000, 10, False), (600, 10, True), (70_000, 1, True)]
)
def test_only_small_or_thin_data_is_probed(planted, n_users, per_user, is_probed):
    rng = np.random.default_rng(0)
    pairs = pair_matrix(
        np.repeat(np.arange(n_users), per_user),
        rng.integers(900, size=n_users * per_user),
        (n_users, 900),
    )
    settings = assemble("SIURec", planted).model.settings
    model = SimpleNamespace(settings=settings, interactions=pairs, reach=compute_reach(pairs))
    assert (count_trials(model) > 0) == is_probed
