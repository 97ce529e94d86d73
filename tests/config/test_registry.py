"""The tables in `properties/` agree with the classes that they describe."""

import re
from importlib import import_module

import pytest
from recbole.model.abstract_recommender import (
    GeneralRecommender,
    KnowledgeRecommender,
    SequentialRecommender,
)

import recbole_siurec
from recbole_siurec import PluginRecommender
from recbole_siurec.config.recbole_models import (
    PACKAGES,
    SET_BY_RECBOLE,
    model_defaults,
    recbole_model_table,
)
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import PROPERTIES, recbole_root
from tests.helpers import ROOT

# Every trained model inherits these, and most leave them off.
OPTIONAL_SCHEDULE_KEYS = {"rate_batch_size", "min_gain", "valid_users", "draw_users"}


def test_the_table_lists_every_model_class():
    classes = set()
    for path in (ROOT / "recbole_siurec" / "models").rglob("[!_]*.py"):
        module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for value in vars(module).values():
            is_model = isinstance(value, type) and issubclass(value, PluginRecommender)
            if is_model and value.__module__ == module.__name__:
                classes.add(value)
    listed = {getattr(recbole_siurec, name) for name in builtin_models()}
    shared_bases = {base for model_cls in listed for base in model_cls.__mro__}
    assert classes - shared_bases == set()
    assert {path.stem for path in (PROPERTIES / "model").iterdir()} == set(builtin_models())


@pytest.mark.parametrize("name", builtin_models())
def test_a_row_agrees_with_its_class(name):
    entry = builtin_models()[name]
    model_cls = getattr(recbole_siurec, name)
    assert issubclass(model_cls, GeneralRecommender | KnowledgeRecommender | SequentialRecommender)
    assert (model_cls.__module__, model_cls.__name__) == (entry.module, name)
    assert model_cls.type.name.lower() == entry.family
    assert model_cls.abilities.with_family(entry.family) == entry.abilities
    assert model_cls.aliases.items() <= entry.aliases.items()
    assert set(entry.aliases.values()) <= entry.setting_keys
    assert entry.setting_keys.isdisjoint(entry.aliases)
    assert model_cls.Settings is entry.schema
    keys_in_file = read_yaml(PROPERTIES / "model" / f"{name}.yaml").keys()
    assert entry.setting_keys - keys_in_file <= OPTIONAL_SCHEDULE_KEYS


def keys_read_in(path):
    """The keys in `config["key"]` in a module of RecBole's, and in that of a model it extends."""
    source = path.read_text("utf-8")
    keys = set(re.findall(r"""config\[\s*["']([\w-]+)["']\s*\]""", source))
    for parent in re.findall(r"(?m)^class \w+\((\w+)\):", source):
        if f"{path.parent.name}.{parent.lower()} import" in source:
            keys |= keys_read_in(path.with_stem(parent.lower()))
    return keys - SET_BY_RECBOLE


@pytest.mark.recbole_internals
def test_the_table_of_recboles_models_agrees_with_the_installed_version():
    installed = {}
    for family, package in PACKAGES.items():
        for path in (recbole_root() / "model" / package).glob("[!_]*.py"):
            if match := re.search(rf"(?mi)^class ({path.stem})\(", path.read_text("utf-8")):
                name = match[1]
                installed[name] = family, keys_read_in(path) - model_defaults(name).keys()
    listed = {
        name: (row.family, set(row.unlisted_keys)) for name, row in recbole_model_table().items()
    }
    assert listed == installed


@pytest.mark.recbole_internals
def test_no_code_reads_a_key_that_the_table_calls_unread():
    for row in recbole_model_table().values():
        path = recbole_root().parent / f"{row.module.replace('.', '/')}.py"
        assert keys_read_in(path).isdisjoint(row.unread_keys), row.name
