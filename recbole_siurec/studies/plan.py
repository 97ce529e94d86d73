"""What a benchmark runs, from flags or from a study file, checked before any of it starts."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from recbole_siurec.config.data_settings import DISTURBANCES, DataSettings
from recbole_siurec.config.registry import Model, find_model, stored_model
from recbole_siurec.config.schema import METRICS, MetricSettings
from recbole_siurec.config.settings import (
    ConfigFiles,
    Settings,
    config_paths,
    dataset_name,
    require_one_process,
    resolve,
)
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.search.space import Dimension
from recbole_siurec.storage.folder import Manifest
from recbole_siurec.studies.labels import Models, digest, folder_names, labelled_models
from recbole_siurec.studies.spaces import space_of
from recbole_siurec.studies.study_file import (
    DatasetEntry,
    Entry,
    StudyFile,
    Sweep,
    Tuning,
    beside,
    parsed,
    parted,
    read_study,
)

SAME_FOR_ALL = {*DataSettings.model_fields, *MetricSettings.model_fields, "seed"}
MOST_TRAININGS = 10_000


@dataclass(frozen=True)
class Job:
    label: str
    folder: str  # inside the benchmark's
    settings: Settings


@dataclass(frozen=True)
class Contender:
    label: str
    name: str  # of its folders. `@` and the winning trial's number follow once it is tuned
    settings: Settings
    seeds: int
    space: list[Dimension] = field(default_factory=list)

    def job(self, offset: int, place: str = "runs") -> Job:
        seed = self.settings.training.seed + offset
        settings = self.settings.updated({"seed": seed}, "seeds")
        return Job(self.label, f"{place}/{self.name}-seed-{seed}", settings)

    def swept(self, key: str, value: Any, sweep: Sweep) -> list[Job]:
        """At the value that it has anyway, these are its runs for the main table."""
        settings, place = self.settings.updated({key: value}, f"sweeps: {key}").completed(), "runs"
        own, text = self, json.dumps(value, sort_keys=True, default=str).strip('"')
        if settings.values != self.settings.values:
            shown = text if re.fullmatch(r"[a-z\d.+-]{1,20}", text) else digest(text)
            own, place = replace(self, settings=settings), f"sweeps/{key}={shown}"
        return [own.job(n, place) for n in range(min(self.seeds, sweep.seeds or self.seeds))]

    def most_trials(self, tuning: Tuning | None) -> int:
        sizes = (len(d.arguments) if d.kind == "choice" else math.inf for d in self.space)
        return int(min(tuning.max_evals, math.prod(sizes))) if tuning and self.space else 0


@dataclass(frozen=True)
class Comparison:
    """The work on one data set."""

    dataset: Any
    contenders: list[Contender]
    tuning: Tuning | None
    sweeps: dict[str, Sweep]  # each with all the labels that it is for

    def jobs(self) -> list[Job]:
        """A seed of every model before the next seed."""
        offsets = range(max((each.seeds for each in self.contenders), default=0))
        return [each.job(n) for n in offsets for each in self.contenders if n < each.seeds]

    def points(self) -> list[tuple[str, Any, list[Job]]]:
        """Each sweep's key and value, with one model's runs there."""
        return [
            (key, value, each.swept(key, value, sweep))
            for key, sweep in self.sweeps.items()
            for value in sweep.values
            for each in self.contenders
            if each.label in sweep.model
        ]

    def counts(self) -> dict[str, int]:
        """At most. Nothing is listed here, as the numbers may be absurd."""
        return {
            "tuning trials": sum(each.most_trials(self.tuning) for each in self.contenders),
            "for the table": sum(each.seeds for each in self.contenders),
            "for sweeps": sum(
                len(sweep.values) * min(each.seeds, sweep.seeds or each.seeds)
                for sweep in self.sweeps.values()
                for each in self.contenders
                if each.label in sweep.model
            ),
        }


def count_trainings(comparisons: Iterable[Comparison]) -> dict[str, int]:
    counts = [each.counts() for each in comparisons]
    totals = {kind: sum(each[kind] for each in counts) for kind in counts[0]}
    if (total := sum(totals.values())) > MOST_TRAININGS:
        raise InputError(
            f"This would be {total:,} runs, and a study may have {MOST_TRAININGS:,}. Lower seeds "
            "or tune's max_evals, or sweep fewer values."
        )
    return totals


@dataclass(frozen=True)
class Request:
    """A study file, if there is one, and the flags beside it."""

    study: StudyFile
    path: Path | None
    models: dict[str, dict[str, Any]]
    config_files: list[Path]
    flags: Mapping[str, Any]
    most_seeds: int | None  # the flag, which also overrides a data set's own

    @classmethod
    def of(
        cls,
        models: Models,
        path: str | os.PathLike[str] | None,
        config_files: ConfigFiles,
        flags: Mapping[str, Any],
        **choices: Any,
    ) -> "Request":
        file = Path(path) if path else None
        study = read_study(file, choices)
        labelled = labelled_models(models or study.models)
        if models:  # the file's reference and sweeps may be of models that are left out
            left_out = labelled_models(study.models).keys() - labelled if study.models else set()
            sweeps = {k: x for k, x in study.sweeps.items() if not _only_of(left_out, k, x)}
            dropped = study.reference in left_out and not choices.get("reference")
            changes = {"sweeps": sweeps} | ({"reference": None} if dropped else {})
            study = study.model_copy(update=changes)
        if study.reference is not None:
            _require_among(study.reference, labelled, "reference", "models")
        return cls(study, file, labelled, config_paths(config_files), flags, choices.get("seeds"))

    def datasets(self) -> dict[str, dict[str, Any]]:
        """The entries under `datasets`, by their labels."""
        if isinstance(listed := self.study.datasets, dict):
            return {label: {"dataset": label, **(own or {})} for label, own in listed.items()}
        names = [dataset_name(beside(self.path, each)) for each in listed]
        for each in (each for each in listed if listed.count(each) > 1):
            raise InputError(f"datasets: {each} is given twice.")
        return {
            name if names.count(name) == 1 else each: {"dataset": each}
            for name, each in zip(names, listed, strict=True)
        }

    def one_dataset(self, dataset: Any) -> tuple[str, dict[str, Any]]:
        """One that is named in `datasets` keeps what the file says of it."""
        dataset = self.study.dataset if dataset is None else dataset
        label, listed = dataset_name(dataset), self.datasets()
        if isinstance(dataset, str) and dataset in listed:
            return dataset, listed[dataset]
        return label, listed.get(label, {}) | {"dataset": dataset}

    def comparison(
        self,
        title: str,
        entry: Mapping[str, Any],
        started: Mapping[str, Manifest],
        names: Mapping[str, str],
    ) -> Comparison:
        """`started` holds a resumed benchmark's runs by their folders, and `names` its labels'."""
        study, names = self.study, folder_names(self.models, names)
        data, for_data = parted(DatasetEntry, entry, f"datasets: {title}")
        dataset, tuning = beside(self.path, data.dataset), None
        if isinstance(study.tune, dict) or study.tune:
            tuning = parsed(Tuning, study.tune if isinstance(study.tune, dict) else {}, "tune")
        layers = [(study.settings, str(self.path)), (for_data, title), (self.flags, "settings")]
        files = [*(beside(self.path, file) for file in data.config_files), *self.config_files]
        seeds, contenders = self.most_seeds or data.seeds or study.seeds, []
        from_files: dict[str, str] = {}
        for label in self.models:
            model, own = self._entry(label, title)
            stored = _earlier(names[label], model.model, started)
            settings, dataset = resolve(model.model, dataset, study.recipe, files, None, stored)
            before, settings = settings.values, settings.with_files(model.config_files)
            from_files |= {
                key: label for key in SAME_FOR_ALL if settings.values.get(key) != before.get(key)
            }
            for layer, origin in layers:
                settings = settings.updated(layer, origin, shared=True)
            settings = _fit_to_compare(settings.updated(own, label), label, study.columns)
            fixed = [key for layer, _ in layers for key in layer]
            space = space_of(label, model, settings, own, fixed) if tuning else []
            contenders.append(
                Contender(label, names[label], settings, min(seeds, model.seeds or seeds), space)
            )
        for key, label in from_files.items():
            values = [each.settings.values.get(key) for each in contenders]
            if any(value != values[0] for value in values):
                raise _cannot_differ(f"{label}'s config_files", key)
        sweeps = {key: _sweep(key, given, contenders) for key, given in study.sweeps.items()}
        return Comparison(dataset, contenders, tuning, sweeps)

    def _entry(self, label: str, title: str) -> tuple[Entry, dict[str, Any]]:
        """A model's entry and its settings, with what it has for this data set."""
        by_dataset = parted(Entry, self.models[label], label)[0].datasets
        for name in by_dataset:
            _require_among(name, {title, *self.datasets()}, f"{label}: datasets", "data sets")
        special = by_dataset.get(title) or {}
        merged = self.models[label] | special
        if all(isinstance(x.get("space"), dict) for x in (self.models[label], special)):
            merged["space"] = self.models[label]["space"] | special["space"]
        entry, own = parted(Entry, merged, label)
        for key in {str(key).partition(".")[0] for key in own} & SAME_FOR_ALL:
            raise _cannot_differ(label, key)
        paths = {
            "model": beside(self.path, entry.model) if ":" in str(entry.model) else entry.model,
            "params_file": beside(self.path, entry.params_file),
            "config_files": [beside(self.path, file) for file in entry.config_files],
        }
        return entry.model_copy(update=paths), own


def _cannot_differ(origin: str, key: str) -> InputError:
    return InputError(f"{origin}: {key} cannot differ between the models of a benchmark.")


def _require_among(label: str, labels: Iterable[str], origin: str, what: str) -> None:
    if label not in labels:
        raise InputError(f"{origin}: {label} is not among the {what}.{suggestion(label, labels)}")


def _fit_to_compare(settings: Settings, label: str, columns: list[str]) -> Settings:
    """Completed, and with every metric that a column needs."""
    for name, _, cutoff in (column.partition("@") for column in columns):
        if name not in map(str.lower, settings["metrics"]):
            added = [metric for metric in METRICS if metric.lower() == name]
            settings = settings.updated({"metrics": [*settings["metrics"], *added]}, "columns")
        if cutoff and int(cutoff) not in settings["topk"]:
            settings = settings.updated({"topk": [*settings["topk"], int(cutoff)]}, "columns")
    settings = settings.completed()
    require_one_process(settings, "benchmark")
    if not settings.model.abilities.learns_from_pairs or settings.training.refit:
        raise InputError(
            f"{label}: a benchmark ranks held-out items for users, so it takes general and "
            "knowledge-graph models, without refit."
        )
    if "add_linked_items" in settings.values:  # all models must rank the same items
        return replace(settings, values=settings.values | {"add_linked_items": False})
    return settings


def _parsed_sweep(key: str, given: Any) -> Sweep:
    entry = dict(given) if isinstance(given, dict) else {"values": given}
    if "models" in entry and "model" not in entry:
        entry["model"] = entry.pop("models")
    return parsed(Sweep, entry, f"sweeps: {key}")


def _only_of(labels: set[str], key: str, given: Any) -> bool:
    named = _parsed_sweep(key, given).model
    return bool(named) and labels.issuperset(named)


def _sweep(key: str, given: Any, contenders: list[Contender]) -> Sweep:
    sweep, outer, origin = _parsed_sweep(key, given), key.partition(".")[0], f"sweeps: {key}"
    if outer in SAME_FOR_ALL.union(["refit", "nproc", "world_size"]).difference(DISTURBANCES):
        raise InputError(f"{origin} cannot be swept, as all runs share one split and one measure.")
    for label in sweep.model:
        _require_among(label, [each.label for each in contenders], origin, "models")
    keys = {x.label: {*x.settings.known_keys(), *x.settings.model.aliases} for x in contenders}
    labels = sweep.model or [label for label in keys if outer in keys[label]]
    if not labels:
        known = set().union(*keys.values())
        raise InputError(f"{origin} is no setting of these models.{suggestion(outer, known)}")
    return sweep.model_copy(update={"model": labels})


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
    shared = {key: value for key, value in first.settings.items() if key in SAME_FOR_ALL}
    given = sorted(SAME_FOR_ALL.intersection(first.given))
    return first.model_copy(update={"model": entry.label, "settings": shared, "given": given})
