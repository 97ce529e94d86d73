"""The space in which a study tunes one of its models."""

import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from recbole_siurec.config.settings import Settings
from recbole_siurec.config.text import read_small_text
from recbole_siurec.errors import InputError
from recbole_siurec.search.space import Dimension, fit_space, parse_space
from recbole_siurec.studies.study_file import Entry

logger = logging.getLogger(__name__)
_WITHOUT_SETTINGS = ("Pop", "Random")


def _written(label: str, entry: Entry) -> list[Dimension]:
    if entry.params_file and entry.space:
        raise InputError(f"{label}: give space or params_file, not both.")
    if entry.params_file:
        return parse_space(read_small_text(Path(entry.params_file)), str(entry.params_file))
    text = entry.space or ""
    if isinstance(text, dict):
        text = "\n".join(
            f"{key} {x if isinstance(x, str) else 'choice ' + json.dumps(x, default=str)}"
            for key, x in text.items()
        )
    return parse_space(text, f"{label}'s space") if text else []


def space_of(
    label: str, entry: Entry, settings: Settings, own: Mapping[str, Any], shared: Iterable[str]
) -> list[Dimension]:
    """The model's default space leaves out the keys that its entry, or the whole study, sets."""
    if not entry.tune:
        return []
    aliases = settings.model.aliases
    if space := _written(label, entry):
        for dimension in (each for each in space if each.key in own):
            raise InputError(f"{dimension.origin}: {dimension.key} is both set and searched.")
    elif text := settings.model.search_space():
        fixed = {aliases.get(key, key) for key in (*own, *shared)}
        whole = parse_space(text, f"{settings.model.name}'s search space")
        space = [each for each in whole if aliases.get(each.key, each.key) not in fixed]
        if left_out := [each.key for each in whole if each not in space]:
            logger.info("%s: not searched, as the study sets it: %s.", label, ", ".join(left_out))
    elif settings.model.name not in _WITHOUT_SETTINGS:
        logger.warning("%s has no search space, so it is not tuned. Give it a `space`.", label)
    space = fit_space(space, settings)
    for dimension in space:
        for value in dimension.extremes():
            settings.updated({dimension.key: value}, dimension.origin)
    return space
