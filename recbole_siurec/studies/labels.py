"""The labels of a benchmark's models and data sets, and the folders that are named after them."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.registry import Model, find_model, installed_models, shipped_models
from recbole_siurec.errors import InputError, suggestion

# One model, several, a text with commas between them, or a mapping of labels to entries or classes.
Models = Model | Iterable[Model] | Mapping[str, Mapping[str, Any] | type | None] | None

_COMMA_OUTSIDE_LIST = re.compile(r",(?![^\[]*\])")
_MAX_NAME_BYTES = 200  # file systems allow 255, and the seed is still to be added
_CHARACTERS_BEFORE_DIGEST = 30
_DIGEST_LENGTH = 8


def label_models(models: Models) -> dict[str, dict[str, Any]]:
    """Bring the many ways to name `models` into the one form of a study file.

    A text such as `SIURec:variant=FSI:n_layers=3` is a variant: a model with some settings.

    Returns:
        For each label its entry, which holds the `model` and any of its settings.

    Raises:
        InputError: A label comes twice, or there is no model.
    """
    if isinstance(models, Mapping):
        return {label: _complete_entry(label, entry) for label, entry in models.items()}
    if isinstance(models, str):
        models = _COMMA_OUTSIDE_LIST.split(models)
    elif isinstance(models, type):
        models = [models]

    entries: dict[str, dict[str, Any]] = {}
    for model in models or ():
        if isinstance(model, str):
            label, entry = _parse_variant(model.strip())
        else:
            label = find_model(model).label
            entry = {"model": model}
        if label in entries:
            raise InputError(f"models: {label} is given twice.")
        if label:  # a comma at the end leaves an empty one
            entries[label] = entry
    if not entries:
        raise InputError("Name the models with --models=A,B, or give a --study file.")
    return entries


def _complete_entry(label: str, entry: Mapping[str, Any] | type | None) -> dict[str, Any]:
    if isinstance(entry, type):
        return {"model": entry}
    return {"model": label, **(entry or {})}


def _parse_variant(text: str) -> tuple[str, dict[str, Any]]:
    """Return the label and the entry of `NAME:key=value` or `FILE.py:Class:key=value`.

    The label leaves out the file.
    """
    model, *pieces = text.split(":")
    label = text
    while pieces and "=" not in pieces[0] and not _is_known_name(model):
        label = ":".join(pieces)
        piece = pieces.pop(0)
        model = f"{model}:{piece}"
        if piece.isidentifier():  # the class. Otherwise the colon followed a drive's letter
            break
    settings = parse_flags([f"--{piece}" for piece in pieces])
    return label, {"model": model} | settings


def _is_known_name(name: str) -> bool:
    return name in shipped_models() or name in installed_models()


def require_label(label: str, labels: Collection[str], origin: str, plural_noun: str) -> None:
    """Refuse a label that the study does not have.

    Args:
        label: The label that the user wrote.
        labels: Those that exist.
        origin: Where the user wrote it, for the message.
        plural_noun: What the labels are of, such as `models`.
    """
    if label not in labels:
        advice = suggestion(label, labels)
        raise InputError(f"{origin}: {label} is not among the {plural_noun}.{advice}")


def name_folders(labels: Iterable[str], stored_names: Mapping[str, str]) -> dict[str, str]:
    """Give each label a folder's name that is unique even where the file system ignores case.

    Args:
        labels: The labels, which may hold any character.
        stored_names: The names that a resumed benchmark has given. They stay as they are.

    Returns:
        The name of each label, those in `stored_names` included.
    """
    names = dict(stored_names)
    for label in labels:
        if label in names:
            continue
        name = re.sub(r"[^\w.=]+", "-", label).strip(".").lower()
        if not name or name in names.values() or len(name.encode()) > _MAX_NAME_BYTES:
            name = f"{name[:_CHARACTERS_BEFORE_DIGEST]}-{short_digest(label)}"
        names[label] = name
    return names


def short_digest(text: str) -> str:
    """Return a few hexadecimal digits that stand for `text` in a folder's name."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]
