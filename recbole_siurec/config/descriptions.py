"""Every setting with its default and description, in groups, for `--help` and for the manual."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from recbole_siurec.config.data_settings import (
    FeatureSettings,
    FilterSettings,
    KnowledgeGraphSettings,
    ReaderSettings,
    SequenceSettings,
    SplitSettings,
)
from recbole_siurec.config.database_settings import DatabaseSettings
from recbole_siurec.config.log_settings import LogSettings
from recbole_siurec.config.registry import Model, ModelEntry, find_model
from recbole_siurec.config.schema import (
    CommonSettings,
    MachineSettings,
    MetricSettings,
    TrainingSettings,
)
from recbole_siurec.config.settings import default_names, default_settings
from recbole_siurec.config.transforms import TransformSettings

# Together these are `CommonSettings`. What most users need comes first.
_COMMON_SECTIONS: dict[str, type[BaseModel]] = {
    "Training": TrainingSettings,
    "Metrics": MetricSettings,
    "Reading files": ReaderSettings,
    "Reading databases": DatabaseSettings,
    "Logs of events": LogSettings,
    "Filtering": FilterSettings,
    "Splitting": SplitSettings,
    "Devices, processes and logging": MachineSettings,
    "RecBole's columns and features": FeatureSettings,
    "Sequences": SequenceSettings,
    "Knowledge graphs": KnowledgeGraphSettings,
}


@dataclass(frozen=True)
class SettingDescription:
    """One setting, as a user looks it up.

    Attributes:
        key: Its key.
        default: Its default as a flag would spell it, or an empty text if it has none.
        description: Whole sentences. It is empty for the own keys of RecBole's models.
    """

    key: str
    default: str
    description: str


@dataclass(frozen=True)
class SettingGroup:
    """Settings that are shown together.

    Attributes:
        title: The heading.
        settings: The settings, in the order in which they are declared.
    """

    title: str
    settings: list[SettingDescription]


def describe_settings(
    model: Model | None = None,
    *,
    common_keys: Collection[str] | None = None,
    with_model_keys: bool = True,
) -> list[SettingGroup]:
    """Return the settings of a run in groups. Only a custom model makes this import torch.

    Args:
        model: The model whose defaults are shown. Without one, they are the default model's.
        common_keys: Which of the settings of every model are included. `None` includes all.
        with_model_keys: Whether the model's own settings are the first group. Without a `model`
            they never are.

    Returns:
        The groups that are not empty.
    """
    entry = find_model(model or default_names()["model"])
    defaults = default_settings(entry, dataset="").values
    groups = []
    if model and with_model_keys:
        groups.append(_describe_model(entry, defaults))
    for title, section in _COMMON_SECTIONS.items():
        keys = [key for key in section.model_fields if common_keys is None or key in common_keys]
        groups.append(_describe_keys(title, keys, section.model_fields, defaults))
    return [group for group in groups if group.settings]


def describe_section(
    title: str, section: type[BaseModel], defaults: Mapping[str, Any]
) -> SettingGroup:
    """Return the settings of any class as a group.

    Args:
        title: The group's heading.
        section: The class that declares the settings.
        defaults: Defaults by key, which overrule those of the fields.
    """
    return _describe_keys(title, section.model_fields, section.model_fields, defaults)


def _describe_model(entry: ModelEntry, defaults: Mapping[str, Any]) -> SettingGroup:
    fields = dict(entry.schema.model_fields)
    if entry.abilities.needs_order:
        fields = TransformSettings.model_fields | fields
    untyped_keys = sorted(entry.setting_keys - fields.keys())
    keys = [key for key in (*fields, *untyped_keys) if key not in CommonSettings.model_fields]
    return _describe_keys(f"Settings of {entry.label}", keys, fields, defaults)


def _describe_keys(
    title: str, keys: Iterable[str], fields: Mapping[str, FieldInfo], defaults: Mapping[str, Any]
) -> SettingGroup:
    settings = []
    for key in keys:
        field = fields.get(key)
        default = defaults.get(key)
        if key not in defaults and field and not field.is_required():
            default = field.get_default(call_default_factory=True)
        description = field.description if field else None
        settings.append(SettingDescription(key, _spell(default), description or ""))
    return SettingGroup(title, settings)


def _spell(value: object) -> str:
    """Return a value in YAML's one-line form, which a flag takes too."""
    if value is None:
        return ""
    if isinstance(value, dict):
        pairs = [f"{key}: {_spell(element) or '~'}" for key, element in value.items()]
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, str) and value.strip():
        return value
    return json.dumps(value, default=str)
