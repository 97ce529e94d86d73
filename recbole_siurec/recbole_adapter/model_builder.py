"""From a registry entry to its class, its RecBole `Config` and the built model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import AbstractRecommender

from recbole_siurec.config.recbole_models import install_hint
from recbole_siurec.config.registry import ModelEntry
from recbole_siurec.config.settings import Settings
from recbole_siurec.config.unknown_keys import UndeclaredKey
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.config import PluginConfig
from recbole_siurec.recbole_adapter.model_files import guard_modules
from recbole_siurec.recbole_adapter.stack import import_quietly


def model_class(entry: ModelEntry) -> Any:
    """Return the class of the model `entry`, which is imported if need be.

    It is a subclass of RecBole's untyped `AbstractRecommender`.

    Raises:
        InputError: It is a custom model whose code was not given, or it lacks a package.
    """
    if entry.model_cls:
        return entry.model_cls
    if entry.source == "outside":
        raise InputError(entry.missing_code_message)
    with explain_missing_packages():
        return getattr(import_quietly(entry.module), entry.name)


@contextmanager
def explain_missing_packages() -> Iterator[None]:
    """Turn a failed import inside this context into an `InputError` that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(install_hint(error)) from None


def build_config(settings: Settings) -> PluginConfig:
    """Return the RecBole `Config` that holds these `settings`."""
    return PluginConfig(settings, model_class(settings.model))


def model_dataset(config: PluginConfig, train: Dataset) -> Dataset:
    """Return the training split `train` in the form that the model of `config` learns from."""
    abilities = config.run_settings.model.abilities
    if abilities.needs_order and not abilities.learns_every_step:
        return train.with_prefixes()
    return train


@explain_missing_packages()
def build_model(
    model_cls: type[AbstractRecommender], config: PluginConfig, dataset: Dataset
) -> AbstractRecommender:
    """Build a model on its device, and judge the keys that a custom one did not declare.

    Args:
        model_cls: The model's class.
        config: Its configuration.
        dataset: The training split.

    Raises:
        InputError: The model needs a key that has no value, or never reads one that the user gave.
    """
    guard_modules({base.__module__ for base in model_cls.__mro__})
    config.forget_lookups()
    try:
        model = model_cls(config, dataset).to(config["device"])
    except Exception as error:
        _explain_failure(error, model_cls, config)
        raise
    if config.run_settings.undeclared:
        _judge_undeclared_keys(model, config)
    return model


def _unread_keys(config: PluginConfig) -> list[UndeclaredKey]:
    undeclared = config.run_settings.undeclared
    return [undeclared[key] for key in undeclared if key not in config.looked_up]


def _explain_failure(error: Exception, model_cls: type, config: PluginConfig) -> None:
    """Raise an `InputError` if the constructor seems to have failed for want of a setting."""
    for undeclared in _unread_keys(config):
        undeclared.reject_if_misspelt(config.run_settings.model, config.missed)
    if isinstance(error, TypeError) and config.missed and "None" in str(error):
        raise InputError(
            f"{model_cls.__name__} reads {', '.join(config.missed)}, for which no value is given. "
            f"Pass them as settings, or put them in its class's dictionary `defaults`. ({error})"
        ) from error


def _judge_undeclared_keys(model: AbstractRecommender, config: PluginConfig) -> None:
    """Reject the keys that the built model has not read, or await them if it still can."""
    settings = config.run_settings
    entry = settings.model
    readable_keys = settings.known_keys() | config.looked_up
    can_read_later = entry.defines("trainer") or _keeps_config(model)
    for undeclared in _unread_keys(config):
        if can_read_later:
            undeclared.reject_if_misspelt(entry, readable_keys - settings.chosen)
            undeclared.warn_of_no_lookup(entry)
            config.awaited.append(undeclared)
        else:
            undeclared.reject(entry, readable_keys)


def _keeps_config(model: AbstractRecommender) -> bool:
    attributes = [value for layer in model.modules() for value in vars(layer).values()]
    return any(isinstance(value, PluginConfig) for value in attributes)
