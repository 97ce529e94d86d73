"""RecBole finds a model, its trainer, its data set and its defaults by the model's name."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

import recbole.data.dataset
import recbole.trainer
from recbole.config import Config
from recbole.utils import ModelType

from recbole_siurec.config.catalog import ModelEntry, our_models
from recbole_siurec.config.fields import check
from recbole_siurec.config.schema import CommonSettings, ModelSettings
from recbole_siurec.config.settings import check_model_values, scaling_switched_off
from recbole_siurec.config.text import read_yaml
from recbole_siurec.data.dataset import ReadKnowledgeDataset
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.training import trainer_for

_CHECKED_COMMON_KEYS = (
    "epochs",
    "train_batch_size",
    "learner",
    "learning_rate",
    "backend",
    "min_steps",
)


def offer(name: str, model: Any) -> None:
    knowledge = model.type == ModelType.KNOWLEDGE
    package = import_module(
        f"recbole.model.{'knowledge_aware' if knowledge else 'general'}_recommender"
    )
    module = module_from_spec(ModuleSpec(f"{package.__name__}.{name.lower()}", None))
    sys.modules[module.__name__] = module
    setattr(package, name.lower(), module)
    for home in (module, package):
        setattr(home, name, model)
    setattr(recbole.trainer, f"{name}Trainer", trainer_for(model))
    # A general model keeps RecBole's data set, and so the split of a benchmark's other models.
    if knowledge:
        setattr(recbole.data.dataset, f"{name}Dataset", ReadKnowledgeDataset)


def _entry_of(model: type) -> ModelEntry | None:
    """Our model that this class is, or extends."""
    by_module = {entry.module: entry for entry in our_models().values()}
    return next(
        (by_module[base.__module__] for base in model.__mro__ if base.__module__ in by_module), None
    )


@cache
def teach_config() -> None:
    find_model, load_defaults = Config._get_model_and_dataset, Config._load_internal_config_dict

    def named(self: Config, model: Any, dataset: Any) -> tuple[str, type, Any]:
        name, kind, dataset = find_model(self, model, dataset)
        entry = _entry_of(kind)
        if entry and not isinstance(model or self.external_config_dict["model"], str):
            # RecBole looks a class up again by this name, and must not find its own LightGCN.
            if kind.__module__ == entry.module:
                name = entry.name_in_recbole
            elif name in our_models():
                name = f"Custom{name}"
            offer(name, kind)
        return name, kind, dataset

    def with_our_defaults(self: Config, model: str, kind: type, dataset: str) -> None:
        entry = _entry_of(kind)
        load_defaults(self, entry.name_in_recbole if entry else model, kind, dataset)
        if entry:
            _add_defaults(self.internal_config_dict, self.external_config_dict, entry)

    Config._get_model_and_dataset, Config._load_internal_config_dict = named, with_our_defaults


def _add_defaults(defaults: dict[str, Any], given: dict[str, Any], entry: ModelEntry) -> None:
    """Our own keys and the model's. How models are scored stays the benchmark's business."""
    defaults |= read_yaml(PROPERTIES / "overall.yaml") | defaults | entry.defaults()
    defaults |= scaling_switched_off(entry, given)
    own = {
        key: given[key]
        for key in given
        if key in entry.own_keys and key in ModelSettings.model_fields
    }
    common = {key: given[key] for key in _CHECKED_COMMON_KEYS if key in given}
    given |= check(ModelSettings, own, entry.name) | check(CommonSettings, common, entry.name)
    check_model_values(entry, defaults | given)
