"""What a benchmark runs, from flags or from a study file, checked before any of it starts."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import Count, check
from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.schema import MetricSettings
from recbole_siurec.config.settings import ConfigFiles, Settings, require_one_process, resolve
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError

Models = str | Iterable[str] | Mapping[str, Mapping[str, Any] | None] | None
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
        return {label: {"model": label, **(own or {})} for label, own in models.items()}
    if isinstance(models, str):
        models = re.split(r",(?![^\[]*\])", models)  # but not at a comma inside a list
    labelled = {}
    for label in filter(None, map(str.strip, models or ())):
        if label in labelled:
            raise InputError(f"models: {label} is given twice.")
        name, *pairs = label.split(":")
        labelled[label] = {"model": name} | parse_flags([f"--{pair}" for pair in pairs])
    if not labelled:
        raise InputError("Name the models with --models=A,B, or give a --study file.")
    return labelled


def plan(
    models: Models,
    dataset: Any,
    seeds: int | None,
    study: str | os.PathLike[str] | None,
    recipe: str | None,
    config_files: ConfigFiles,
    flags: Mapping[str, Any],
) -> tuple[list[Job], Any]:
    """The jobs, a seed of every model before the next seed, and the data set."""
    given = check(_StudyFile, read_yaml(Path(study)), str(study)) if study else {}
    given |= check(_StudyFile, {} if seeds is None else {"seeds": seeds}, "settings")
    dataset = given.get("dataset") if dataset is None else dataset
    contenders: dict[str, tuple[str, Settings]] = {}
    most_seeds: dict[str, int] = {}
    for label, own in _labelled(models or given.get("models")).items():
        if "seeds" in own:  # a model that draws nothing needs only one
            most_seeds[label] = check(_StudyFile, {"seeds": own.pop("seeds")}, label)["seeds"]
        settings, dataset = resolve(
            own.pop("model"), dataset, recipe or given.get("recipe"), config_files
        )
        settings = settings.updated(given.get("settings", {}), str(study), shared=True)
        settings = settings.updated(flags, "settings", shared=True).updated(own, label).completed()
        require_one_process(settings, "benchmark")
        for key in {key.partition(".")[0] for key in own} & _SAME_FOR_ALL:
            raise InputError(f"{label}: {key} cannot differ between the models of a benchmark.")
        if settings.model.family not in ("general", "knowledge") or settings["refit"]:
            raise InputError(
                f"{label}: a benchmark ranks held-out items for users, so it takes general and "
                "knowledge-graph models, without refit."
            )
        name = re.sub(r"[^\w.=]+", "-", label).strip(".").lower()
        if contenders.setdefault(name, (label, settings))[0] != label:
            raise InputError(f"models: {label} and {contenders[name][0]} would share a folder.")
    jobs = [
        Job(label, f"runs/{name}-seed-{seed}", settings.updated({"seed": seed}, "seeds"))
        for offset in range(given.get("seeds", 1))
        for name, (label, settings) in contenders.items()
        if offset < most_seeds.get(label, math.inf)
        for seed in [settings["seed"] + offset]
    ]
    return jobs, dataset
