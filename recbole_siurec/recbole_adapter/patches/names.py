"""RecBole finds a model, its trainer and its data set by the model's name."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import recbole.data.dataset
import recbole.trainer

from recbole_siurec.config.recbole_models import PACKAGES


def offer(name: str, family: str, model: type, trainer: type, dataset: type | None) -> None:
    package = import_module(f"recbole.model.{PACKAGES[family]}")
    module = module_from_spec(ModuleSpec(f"{package.__name__}.{name.lower()}", None))
    if (earlier := sys.modules.get(module.__name__)) is not None:
        # A model whose name differs only in its capitals has the same module.
        vars(module).update(vars(earlier) | vars(module))
    sys.modules[module.__name__] = module
    setattr(package, name.lower(), module)
    for home in (module, package):
        setattr(home, name, model)
    setattr(recbole.trainer, f"{name}Trainer", trainer)
    if dataset:
        setattr(recbole.data.dataset, f"{name}Dataset", dataset)
