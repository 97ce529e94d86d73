"""The labels of a benchmark's models and data sets, and the folders that are named after them."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.registry import Model, find_model, installed_models, shipped_models
from recbole_siurec.errors import InputError

Models = Model | Iterable[Model] | Mapping[str, Mapping[str, Any] | type | None] | None
_LONGEST_NAME = 200  # bytes


def labelled_models(models: Models) -> dict[str, dict[str, Any]]:
    """Each label's model and settings. `SIURec:variant=FSI:n_layers=3` is a variant."""
    if isinstance(models, Mapping):
        return {
            label: {"model": own} if isinstance(own, type) else {"model": label, **(own or {})}
            for label, own in models.items()
        }
    if isinstance(models, str):
        models = re.split(r",(?![^\[]*\])", models)  # but not at a comma inside a list
    labelled: dict[str, dict[str, Any]] = {}
    for model in [models] if isinstance(models, type) else models or ():
        label, own = (
            _variant(model.strip())
            if isinstance(model, str)
            else (find_model(model).label, {"model": model})
        )
        if label in labelled:
            raise InputError(f"models: {label} is given twice.")
        if label:
            labelled[label] = own
    if not labelled:
        raise InputError("Name the models with --models=A,B, or give a --study file.")
    return labelled


def _variant(text: str) -> tuple[str, dict[str, Any]]:
    """The label of `FILE.py:Class:key=value` leaves out the file."""
    name, *pairs = text.split(":")
    label = text
    while pairs and "=" not in pairs[0] and name not in (*shipped_models(), *installed_models()):
        label, name = ":".join(pairs), f"{name}:{pairs.pop(0)}"
        if name.rpartition(":")[2].isidentifier():  # otherwise that was a drive's letter
            break
    return label, {"model": name} | parse_flags([f"--{pair}" for pair in pairs])


def folder_names(labels: Iterable[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """A name for each label, of its own even where case does not count. `earlier` ones stay."""
    names = dict(earlier)
    for label in labels:
        if label not in names:
            name = re.sub(r"[^\w.=]+", "-", label).strip(".").lower()
            if not name or name in names.values() or len(name.encode()) > _LONGEST_NAME:
                name = f"{name[:30]}-{digest(label)}"
            names[label] = name
    return names


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
