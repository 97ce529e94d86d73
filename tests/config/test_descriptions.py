"""Every setting has a description, and `--help` shows it."""

import re
from importlib import import_module

import pytest
from pydantic import BaseModel

from recbole_siurec.config.descriptions import describe_settings
from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.config.settings import resolve
from tests.helpers import ROOT

SETTINGS_CLASS = re.compile(r"(?m)^class \w+\([^)]*(Section|Settings)\b")
MODULES_WITH_SETTINGS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "recbole_siurec").rglob("*.py"))
    if SETTINGS_CLASS.search(path.read_text("utf-8"))
]


@pytest.mark.parametrize("module", MODULES_WITH_SETTINGS)
def test_every_field_is_described_in_whole_sentences(module):
    classes = [
        value
        for value in vars(import_module(module)).values()
        if isinstance(value, type) and issubclass(value, BaseModel) and value.__module__ == module
    ]
    undescribed = [
        f"{cls.__name__}.{key}"
        for cls in classes
        for key, field in cls.model_fields.items()
        if not (field.description or "").endswith(".")
    ]
    assert undescribed == []


def test_each_common_setting_is_in_one_group():
    keys = [setting.key for group in describe_settings() for setting in group.settings]
    assert sorted(keys) == sorted(CommonSettings.model_fields)


@pytest.mark.parametrize("model", ["SIURec", "Auto", "NeuMF", "SASRec", "FM"])
def test_a_shown_default_can_be_given_as_a_flag(model):
    defaults, _ = resolve(model, "x")
    settings = [setting for group in describe_settings(model) for setting in group.settings]
    assert {setting.key for setting in settings} == defaults.known_keys()
    shown = [setting for setting in settings if setting.default and setting.key in defaults.values]
    # A shell would remove the quotes around a blank.
    arguments = [f"--{setting.key}=" + setting.default.strip('"') for setting in shown]
    flags = parse_flags(arguments)
    expected = defaults.values | {"state": "info"}  # RecBole's file has it in capitals
    assert resolve(model, "x", flags=flags)[0].values == expected


def help_text(command, *arguments):
    status, printed, _ = command(*arguments, "--help")
    assert status == 0
    return " ".join(printed.split())


def test_help_lists_the_common_settings(command):
    text = help_text(command, "train")
    assert "--topk Lists are scored at these lengths. [default: [10, 20]]" in text
    assert "--n_layers" not in text


@pytest.mark.parametrize("model_flag", [["--model=SGL"], ["--model", "SGL"], ["-m=SGL"]], ids=str)
@pytest.mark.parametrize("name", ["train", "tune", "fit"])
def test_help_adds_the_settings_of_a_model(command, name, model_flag):
    text = help_text(command, name, *model_flag)
    assert "Settings of SGL:" in text
    assert "--cl_weight" in text


def test_help_shows_the_settings_of_a_custom_model(command):
    assert "--pull" in help_text(command, f"--model={ROOT}/examples/new_loss.py:Pulled")


def test_help_lists_only_what_a_command_takes(command):
    text = help_text(command, "update")
    assert "--encoding" in text
    assert "--learning_rate" not in text
