"""The plateau schedule, as a run's history records it and as the optimiser applies it."""

import math
import time

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

import recbole_siurec
from recbole_siurec.training import schedule
from tests.helpers import SMALL, assemble, prepare

# One step an epoch, at a rate high enough for validation to go up and down.
SETTINGS = SMALL | {"lr_schedule": "plateau", "learning_rate": 0.5, "train_batch_size": 4096}
SETTINGS |= {"epochs": 20, "stopping_step": 100, "show_progress": False}


class Steps:
    """Notes the rate of each optimiser step. After `limit` of them comes a Ctrl-C."""

    def __init__(self):
        self.rates = []
        self.limit = None

    def interrupt_after(self, limit):
        self.rates = []
        self.limit = limit

    def __call__(self, optimizer, *_):
        if len(self.rates) == self.limit:
            self.limit = None
            raise KeyboardInterrupt
        self.rates.append(optimizer.param_groups[0]["lr"])


@pytest.fixture
def steps(monkeypatch):
    # With a stopped clock, checkpoints cost no time, and so one follows every epoch.
    monkeypatch.setattr(time, "perf_counter", lambda: 0.0)
    steps = Steps()
    with register_optimizer_step_pre_hook(steps):
        yield steps


def train(planted, **settings):
    return recbole_siurec.run("LightGCN", planted, **SETTINGS | settings)


@pytest.fixture(scope="module")
def unbroken_run(planted, tmp_path_factory):
    return train(planted, output=tmp_path_factory.mktemp("schedule") / "run")


def rates_of(result):
    return [record["learning_rate"] for record in result["history"]]


def rates_by_the_rule(result, min_steps=0):
    """Cut the rate to 0.3 of itself after every two misses, once `min_steps` are done."""
    rates = []
    rate = SETTINGS["learning_rate"]
    best = -math.inf
    misses = 0
    for record in result["history"]:
        rates.append(rate)
        if "valid" in record:
            score = record["valid"][result["valid_metric"]]
            misses = misses + 1 if score < best and record["epoch"] >= min_steps else 0
            best = max(best, score)
            if misses == 2:
                rate *= 0.3
                misses = 0
    return rates


def first_drop(rates):
    """Return the number of epochs at the first rate."""
    assert rates[-1] < rates[0]
    return rates.count(rates[0])


@pytest.mark.parametrize("eval_step", [1, 2])
def test_the_rates_follow_from_the_validation_scores(planted, steps, eval_step):
    result = train(planted, eval_step=eval_step)
    assert rates_of(result) == pytest.approx(rates_by_the_rule(result))
    assert len(set(rates_of(result))) > 2
    assert steps.rates == rates_of(result)


def test_the_rate_holds_for_min_steps(planted):
    result = train(planted, min_steps=12)
    assert rates_of(result) == pytest.approx(rates_by_the_rule(result, min_steps=12))
    assert first_drop(rates_by_the_rule(result)) < 12 < first_drop(rates_of(result))


def test_a_constant_rate_ignores_a_plateau(planted):
    result = train(planted, lr_schedule="constant")
    assert min(rates_by_the_rule(result)) < min(rates_of(result)) == SETTINGS["learning_rate"]


@pytest.mark.parametrize("after_drop", [-1, 0, 1])
def test_a_resumed_run_has_the_same_rates(planted, unbroken_run, steps, after_drop):
    rates = rates_of(unbroken_run)
    steps.interrupt_after(first_drop(rates) + after_drop)
    with pytest.raises(KeyboardInterrupt):
        train(planted, output="run")
    assert rates_of(train(planted, output="run", resume=True)) == rates
    assert steps.rates == rates


@pytest.mark.parametrize("refit", [True, "valid"])
def test_a_refit_repeats_the_rates_up_to_the_best_epoch(planted, steps, refit):
    result = train(planted, refit=refit)
    rates = rates_of(result)
    assert first_drop(rates) < result["best_epoch"]
    assert steps.rates == rates + rates[: result["best_epoch"]]


def test_a_resumed_refit_has_the_same_rates(planted, steps):
    rates = rates_of(train(planted, refit=True))
    unbroken = steps.rates
    steps.interrupt_after(len(rates) + first_drop(rates) - 1)
    with pytest.raises(KeyboardInterrupt):
        train(planted, refit=True, output="run")
    train(planted, refit=True, output="run", resume=True)
    assert steps.rates == unbroken


FALLING = [5, 4, 3, 2, 1]
FLAT = [5] * 5


@pytest.mark.parametrize(
    ("scores", "losses", "n_exempt", "misses"),
    [
        ([100, 100.4, 100.8], FALLING, 0, 2),
        ([100, 100.4, 100.8, 101.2], FALLING, 0, 0),  # small gains add up
        ([-100, -99.5, -98], FALLING, 0, 0),  # a metric for which less is better
        ([100, 90, 90, 90], FALLING, 3, 1),
        ([100, 100.4], FLAT, 0, 2),
        ([100, 100.4, 100.5, 100.6], [5, 4, 4, 4], 0, 4),
        ([100, 102, 104], FLAT, 0, 0),
    ],
)
def test_a_small_gain_is_a_miss_and_counts_double_if_the_loss_stands(
    scores, losses, n_exempt, misses
):
    assert schedule.count_misses(scores, losses, 0.01, n_exempt) == misses


def test_a_run_ends_when_a_cut_gains_too_little_and_resumes_to_that_end(
    planted, unbroken_run, steps, monkeypatch
):
    monkeypatch.setattr(schedule, "_PAIRS_FOR_FULL_GAIN", 1)
    short = train(planted, min_gain=0.05)
    rates = rates_of(short)
    scores = [record["valid"]["ndcg@10"] for record in short["history"]]
    assert short["epochs_run"] < unbroken_run["epochs_run"]
    last_cut = rates.index(rates[-1])
    assert max(scores[last_cut:]) < 1.05 * max(scores[:last_cut])
    assert short["valid"]["ndcg@10"] == max(scores)
    steps.interrupt_after(len(rates) - 2)
    with pytest.raises(KeyboardInterrupt):
        train(planted, min_gain=0.05, output="run")
    assert rates_of(train(planted, min_gain=0.05, output="run", resume=True)) == rates


@pytest.mark.parametrize("key", ["learning_rate", "train_batch_size", "stopping_step"])
def test_a_rate_batch_or_patience_from_the_user_switches_min_gain_off(planted, key):
    assert prepare("SIURec", planted)[0].values["min_gain"]
    assert prepare("SIURec", planted, **{key: 3})[0].values["min_gain"] is None
    assert prepare("SIURec", planted, min_gain=0.1, **{key: 3})[0].values["min_gain"] == 0.1


def test_epochs_are_judged_by_a_sample_and_the_result_by_everyone(planted):
    training = assemble("LightGCN", planted, valid_users=10, **SETTINGS | {"epochs": 6})
    reported = training.fit()
    trainer = training.trainer
    on_sample = trainer.history[trainer.best["epoch"]]["valid"]
    assert reported == trainer.evaluate(training.valid_data) != on_sample
    assert on_sample == trainer.evaluate(training.valid_data.sample(10))
