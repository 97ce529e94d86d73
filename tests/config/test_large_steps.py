"""The default schedule of large steps, and what switches it off."""

from typing import ClassVar

import pytest

import recbole_siurec
from recbole_siurec import XSimGCL
from recbole_siurec.config.settings import resolve
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.paths import PROPERTIES

SCHEDULE_KEYS = ("learning_rate", "max_batches", "lr_schedule", "epochs")
LARGE_STEPS = (0.06, 16, "cosine", 20)


def completed(model="XSimGCL", recipe=None, **flags):
    return resolve(model, "data", recipe, flags=flags)[0].complete()


def schedule_of(settings):
    return tuple(settings[key] for key in SCHEDULE_KEYS)


@pytest.mark.parametrize(
    ("flags", "schedule"),
    [
        ({}, LARGE_STEPS),
        ({"epochs": 50, "cl_weight": 0.1}, (0.06, 16, "cosine", 50)),
        ({"learning_rate": 0.002}, (0.002, 400, "constant", 300)),
        ({"train_batch_size": 512}, (0.001, None, "constant", 300)),
        ({"max_batches": 16, "epochs": 20}, (0.001, 16, "constant", 20)),
    ],
)
def test_a_rate_or_a_batch_of_the_users_ends_the_large_steps(flags, schedule):
    assert schedule_of(completed(**flags)) == schedule


def test_a_trial_that_sets_the_rate_is_like_a_run_that_does():
    trial = completed().with_layer({"learning_rate": 0.002}, "trial").complete()
    assert trial.values == completed(learning_rate=0.002).values


def test_a_subclass_inherits_the_large_steps_unless_it_has_a_rate():
    class Longer(XSimGCL):
        defaults: ClassVar = {"epochs": 50}

    class Slower(XSimGCL):
        defaults: ClassVar = {"learning_rate": 0.002}

    assert schedule_of(completed(Longer)) == (0.06, 16, "cosine", 50)
    assert schedule_of(completed(Slower)) == (0.002, 400, "constant", 300)


@pytest.mark.parametrize("name", read_yaml(PROPERTIES / "large_steps.yaml"))
def test_the_authors_recipe_leaves_nothing_to_the_data(name):
    settings = completed(name, "authors")
    assert settings["lr_schedule"] == "constant"
    scaled_defaults = getattr(recbole_siurec, name).scaled_defaults
    assert [key for key in scaled_defaults if settings[key] is None] == []


def test_the_authors_recipe_names_the_models_that_it_covers():
    with pytest.raises(InputError, match=r"no settings for BPR .* covers AUPlus, AdaGCL"):
        completed("BPR", "authors")
