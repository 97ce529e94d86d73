"""Making a model known to RecBole, which finds it, its trainer and its data set by its name."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import recbole.data.dataset
import recbole.trainer

from recbole_siurec.config.recbole_models import PACKAGES


def add_model(
    name: str, family: str, model_cls: type, trainer_cls: type, dataset_cls: type | None
) -> None:
    """Put a model's classes where `get_model`, `get_trainer` and `create_dataset` look for them.

    Args:
        name: The name under which RecBole is to know the model.
        family: A key of `PACKAGES`.
        model_cls: The model's class.
        trainer_cls: Its trainer's class.
        dataset_cls: Its data set's class, or `None` for the usual one of its family.
    """
    package = import_module(f"recbole.model.{PACKAGES[family]}")
    module = module_from_spec(ModuleSpec(f"{package.__name__}.{name.lower()}", None))
    if (earlier := sys.modules.get(module.__name__)) is not None:
        # A model whose name differs only in its capitals has the same module.
        vars(module).update(vars(earlier) | vars(module))
    sys.modules[module.__name__] = module
    setattr(package, name.lower(), module)
    setattr(package, name, model_cls)
    setattr(module, name, model_cls)
    setattr(recbole.trainer, f"{name}Trainer", trainer_cls)
    if dataset_cls:
        setattr(recbole.data.dataset, f"{name}Dataset", dataset_cls)
