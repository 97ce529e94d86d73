"""From a catalogue entry to its class and its RecBole `Config`."""

from typing import Any

from recbole.config import Config

from recbole_siurec.compat import PluginConfig, import_quietly
from recbole_siurec.config.catalog import ModelEntry
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError


def model_class(entry: ModelEntry) -> Any:
    try:
        return getattr(import_quietly(entry.module), entry.name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{entry.label} needs the package {error.name}, which is not installed."
        ) from None


def build_config(settings: Settings) -> Config:
    return PluginConfig(settings, model_class(settings.model))
