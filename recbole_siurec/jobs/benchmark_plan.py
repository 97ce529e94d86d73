"""What a benchmark runs, from flags or from a study file, checked before any of it starts."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from recbole_siurec.config.catalog import (
    Model,
    find_model,
    installed_models,
    shipped_models,
    stored_model,
)
from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import Count, check
from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.schema import MetricSettings
from recbole_siurec.config.settings import ConfigFiles, Settings, require_one_process, resolve
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.storage.folder import Manifest

Models = Model | Iterable[Model] | Mapping[str, Mapping[str, Any] | type | None] | None
_SAME_FOR_ALL = {*DataSettings.model_fields, *MetricSettings.model_fields, "seed"}


class _StudyFile(BaseModel):
    dataset: str
    recipe: str | None
    seeds: Count
    settings: dict[str, Any]
    models: Annotated[dict[str, dict[str, Any] | None] | list[str], Field(min_length=1)]


@dataclass(frozen=True)
class Job:
    label: str
    folder: str  # inside the benchmark's
    settings: Settings


def _labelled(models: Models) -> dict[str, dict[str, Any]]:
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


def _earlier(name: str, model: Model, started: Mapping[str, Manifest]) -> Manifest | None:
    """The first run in this label's folders. A new label takes what all models have in common."""
    own = [run for folder, run in started.items() if folder.startswith(f"runs/{name}-seed-")]
    if own or not started:
        return min(own, key=lambda run: run.settings.get("seed", 0), default=None)
    entry = find_model(model)
    alike = (run for run in started.values() if stored_model(run).family == entry.family)
    first = min(alike, key=lambda run: run.settings.get("seed", 0), default=None)
    if first is None:
        return next(iter(started.values())).model_copy(update={"model": ""})
    shared = {key: value for key, value in first.settings.items() if key in _SAME_FOR_ALL}
    given = sorted(_SAME_FOR_ALL.intersection(first.given))
    return first.model_copy(update={"model": entry.label, "settings": shared, "given": given})


def plan(
    models: Models,
    dataset: Any,
    seeds: int | None,
    study: str | os.PathLike[str] | None,
    recipe: str | None,
    config_files: ConfigFiles,
    flags: Mapping[str, Any],
    started: Mapping[str, Manifest] | None = None,
) -> tuple[list[Job], Any]:
    """The jobs, a seed of every model before the next seed, and the data set.

    `started` holds the runs of a benchmark that is resumed, by their folders.
    """
    given = check(_StudyFile, read_yaml(Path(study)), str(study)) if study else {}
    given |= check(_StudyFile, {} if seeds is None else {"seeds": seeds}, "settings")
    dataset = given.get("dataset") if dataset is None else dataset
    contenders: dict[str, tuple[str, Settings]] = {}
    most_seeds: dict[str, int] = {}
    for label, own in _labelled(models or given.get("models")).items():
        if "seeds" in own:  # a model that draws nothing needs only one
            most_seeds[label] = check(_StudyFile, {"seeds": own.pop("seeds")}, label)["seeds"]
        name, model = re.sub(r"[^\w.=]+", "-", label).strip(".").lower(), own.pop("model")
        stored = _earlier(name, model, started or {})
        settings, dataset = resolve(
            model, dataset, recipe or given.get("recipe"), config_files, None, stored
        )
        settings = settings.updated(given.get("settings", {}), str(study), shared=True)
        settings = settings.updated(flags, "settings", shared=True).updated(own, label).completed()
        require_one_process(settings, "benchmark")
        if "add_linked_items" in settings.values:  # all models must rank the same items
            settings = replace(settings, values=settings.values | {"add_linked_items": False})
        for key in {key.partition(".")[0] for key in own} & _SAME_FOR_ALL:
            raise InputError(f"{label}: {key} cannot differ between the models of a benchmark.")
        if settings.model.family not in ("general", "knowledge") or settings.training.refit:
            raise InputError(
                f"{label}: a benchmark ranks held-out items for users, so it takes general and "
                "knowledge-graph models, without refit."
            )
        if contenders.setdefault(name, (label, settings))[0] != label:
            raise InputError(f"models: {label} and {contenders[name][0]} would share a folder.")
    jobs = [
        Job(label, f"runs/{name}-seed-{seed}", settings.updated({"seed": seed}, "seeds"))
        for offset in range(given.get("seeds", 1))
        for name, (label, settings) in contenders.items()
        if offset < most_seeds.get(label, math.inf)
        for seed in [settings.training.seed + offset]
    ]
    return jobs, dataset
