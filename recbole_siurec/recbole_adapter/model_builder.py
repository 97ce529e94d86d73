"""From a catalogue entry to its class and its RecBole `Config`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from recbole.data.dataset import Dataset

from recbole_siurec.config.recbole_models import install_hint
from recbole_siurec.config.registry import ModelEntry
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter import PluginConfig, import_quietly
from recbole_siurec.recbole_adapter.model_files import guard_modules


def model_class(entry: ModelEntry) -> Any:
    if entry.given:
        return entry.given
    if entry.source == "outside":
        raise InputError(entry.how_to_give)
    with naming_missing_packages():
        return getattr(import_quietly(entry.module), entry.name)


@contextmanager
def naming_missing_packages() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(install_hint(error)) from None


def build_config(settings: Settings) -> PluginConfig:
    return PluginConfig(settings, model_class(settings.model))


@naming_missing_packages()
def build_model(kind: Any, config: PluginConfig, dataset: Dataset) -> Any:
    guard_modules({base.__module__ for base in kind.__mro__})
    config.missed.clear()
    try:
        return kind(config, dataset).to(config["device"])
    except TypeError as error:
        if not (config.missed and "None" in str(error)):
            raise
        raise InputError(
            f"{kind.__name__} reads {', '.join(config.missed)}, for which no value is given. Pass "
            f"them as settings, or put them in its class's dictionary `defaults`. ({error})"
        ) from error
