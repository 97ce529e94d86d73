"""The space in which a study tunes one of its models."""

import json
import logging
from collections.abc import Collection
from pathlib import Path

from recbole_siurec.config.schema import CommonSettings
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.search.space import (
    Dimension,
    adapt_space,
    default_space,
    parse_space,
    read_space,
)
from recbole_siurec.studies.study_file import ModelSpec

logger = logging.getLogger(__name__)


def choose_space(
    label: str,
    spec: ModelSpec,
    settings: Settings,
    entry_keys: Collection[str],
    study_keys: Collection[str],
) -> list[Dimension]:
    """Choose the space of one model, and check its extreme values.

    Args:
        label: The model's label.
        spec: The model's entry.
        settings: The model's settings.
        entry_keys: The settings that its entry sets.
        study_keys: The settings that are set for all models.

    Returns:
        The space that the entry gives. Failing that, it is the model's default space without the
        settings that are set. It is empty if the model is not tuned.

    Raises:
        InputError: The space is malformed, holds a value that its setting cannot take, or searches
            a setting that the entry sets.
    """
    if not spec.tune:
        return []
    space = _space_of_entry(label, spec)
    for dimension in space:
        if dimension.key in entry_keys:
            raise InputError(f"{dimension.origin}: {dimension.key} is both set and searched.")
    space = space or _default_space_without([*entry_keys, *study_keys], label, settings)
    space = adapt_space(space, settings)
    for dimension in space:
        for value in dimension.extremes():
            settings.with_layer({dimension.key: value}, dimension.origin)  # raises for a bad value
    return space


def _space_of_entry(label: str, spec: ModelSpec) -> list[Dimension]:
    if spec.params_file and spec.space:
        raise InputError(f"{label}: give space or params_file, not both.")
    if spec.params_file:
        return read_space(Path(spec.params_file))
    if not spec.space:
        return []
    if isinstance(spec.space, dict):
        text = "\n".join(_as_search_line(key, values) for key, values in spec.space.items())
    else:
        text = spec.space
    return parse_space(text, f"{label}'s space")


def _as_search_line(key: str, values: object) -> str:
    """Return a line of a search file. `values` is a text such as `uniform 0,1`, or the choices."""
    if isinstance(values, str):
        return f"{key} {values}"
    return f"{key} choice {json.dumps(values, default=str)}"


def _default_space_without(set_keys: list[str], label: str, settings: Settings) -> list[Dimension]:
    full_space = default_space(settings)
    if not full_space and _has_something_to_tune(settings):
        logger.warning("%s has no search space, so it is not tuned. Give it a `space`.", label)
    aliases = settings.model.aliases
    fixed_keys = {aliases.get(key, key) for key in set_keys}
    space = []
    left_out = []
    for dimension in full_space:
        if aliases.get(dimension.key, dimension.key) in fixed_keys:
            left_out.append(dimension.key)
        else:
            space.append(dimension)
    if left_out:
        logger.info("%s: not searched, as the study sets it: %s.", label, ", ".join(left_out))
    return space


def _has_something_to_tune(settings: Settings) -> bool:
    """Return false for those of RecBole's models that have no setting, such as Pop and Random."""
    model = settings.model
    return model.source != "recbole" or not model.setting_keys <= CommonSettings.model_fields.keys()
