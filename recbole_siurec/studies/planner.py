"""From a request to the plan for one data set. Every setting is checked before anything runs.

A model's settings are layered, weakest first: its defaults, the protocol that the models share, its
stored settings, the recipe, the data set's files, the user's files, the model's files, the study's
`settings`, the data set's entry, the user's flags, and the model's entry.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recbole_siurec.config.data_settings import PERTURBATIONS
from recbole_siurec.config.registry import find_model
from recbole_siurec.config.schema import METRICS
from recbole_siurec.config.settings import Settings, require_one_process, resolve
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.studies.labels import name_folders, require_label
from recbole_siurec.studies.plan import SHARED_KEYS, Contender, DatasetPlan
from recbole_siurec.studies.protocol import shared_defaults, with_negatives
from recbole_siurec.studies.request import StudyRequest
from recbole_siurec.studies.resuming import EarlierWork
from recbole_siurec.studies.spaces import choose_space
from recbole_siurec.studies.study_file import (
    DatasetSpec,
    ModelSpec,
    RawSweep,
    Sweep,
    parse_entry,
    parse_sweep,
)

# Noise and fractions change only the training pairs, so the test stays the same under them.
_UNSWEEPABLE_KEYS = (SHARED_KEYS | {"refit", "nproc", "world_size"}) - PERTURBATIONS.keys()


def plan_dataset(
    request: StudyRequest, title: str, entry: Mapping[str, Any], earlier: EarlierWork | None = None
) -> DatasetPlan:
    """Plan a benchmark's work on one data set. No data is read.

    Args:
        request: The study file and the flags.
        title: The data set's title.
        entry: The data set's entry, as `request` gives it.
        earlier: What the folder of a resumed benchmark holds.

    Returns:
        The plan.

    Raises:
        InputError: An entry or a setting is wrong, or the models could not be compared.
    """
    return _Planner(request, title, entry, earlier or EarlierWork()).plan()


class _Planner:
    """Holds what all models on one data set have in common, while each of them is planned."""

    def __init__(
        self, request: StudyRequest, title: str, entry: Mapping[str, Any], earlier: EarlierWork
    ) -> None:
        self.request = request
        self.title = title
        self.earlier = earlier
        self.folder_names = name_folders(request.models, earlier.folder_names)
        spec, dataset_settings = parse_entry(DatasetSpec, entry, f"datasets: {title}")
        self.dataset = request.locate(spec.dataset)
        self.n_seeds = request.seeds or spec.seeds or request.study.seeds
        self.config_files = [*map(request.locate, spec.config_files), *request.config_files]
        self.shared_layers = [  # each with its origin, weakest first
            (request.study.settings, str(request.path)),
            (dataset_settings, title),
            (request.settings, "settings"),
        ]
        # Each shared key that a model's `config_files` set, with that model's label.
        self.shared_keys_in_files: dict[str, str] = {}

    def plan(self) -> DatasetPlan:
        study = self.request.study
        tuning = study.parse_tuning()
        entries = {label: self._parse_model_entry(label) for label in self.request.models}
        defaults = shared_defaults(
            [find_model(spec.model).abilities for spec, _ in entries.values()]
        )
        contenders = [
            self._plan_contender(label, *entry, defaults) for label, entry in entries.items()
        ]
        self._require_same_shared_keys(contenders)
        sweeps = {key: _plan_sweep(key, sweep, contenders) for key, sweep in study.sweeps.items()}
        if tuning:  # a model's default space may import torch, so the spaces come last
            contenders = [
                self._with_space(contender, *entries[contender.label]) for contender in contenders
            ]
        return DatasetPlan(self.dataset, contenders, tuning, sweeps)

    def _parse_model_entry(self, label: str) -> tuple[ModelSpec, dict[str, Any]]:
        """Return a model's entry and the settings in it, as they are on this data set."""
        spec, entry_settings = parse_entry(ModelSpec, self._merge_dataset_keys(label), label)
        for path in entry_settings:
            key = str(path).partition(".")[0]
            if key in SHARED_KEYS:
                raise _cannot_differ(label, key)
        locate = self.request.locate
        located = {
            "model": locate(spec.model) if ":" in str(spec.model) else spec.model,
            "params_file": locate(spec.params_file),
            "config_files": [locate(file) for file in spec.config_files],
        }
        return spec.model_copy(update=located), entry_settings

    def _merge_dataset_keys(self, label: str) -> dict[str, Any]:
        """Return a model's entry under the keys that it has for this data set."""
        entry = self.request.models[label]
        spec, _ = parse_entry(ModelSpec, entry, label)
        for title in spec.datasets:
            titles = {self.title, *self.request.listed_datasets()}
            require_label(title, titles, f"{label}: datasets", "data sets")
        overrides = spec.datasets.get(self.title) or {}
        merged = entry | overrides
        if isinstance(entry.get("space"), dict) and isinstance(overrides.get("space"), dict):
            merged["space"] = entry["space"] | overrides["space"]
        return merged

    def _plan_contender(
        self, label: str, spec: ModelSpec, entry_settings: dict[str, Any], defaults: dict[str, Any]
    ) -> Contender:
        study = self.request.study
        folder_name = self.folder_names[label]
        stored = self.earlier.find_defaults(folder_name, spec.model)
        # Where no data set is given, a file of settings may name it.
        base, self.dataset = resolve(
            spec.model, self.dataset, study.recipe, self.config_files, None, stored, defaults
        )
        settings = base.with_files(spec.config_files)
        for key in SHARED_KEYS:
            if settings.values.get(key) != base.values.get(key):
                self.shared_keys_in_files[key] = label
        for layer, origin in self.shared_layers:
            settings = settings.with_layer(layer, origin, shared=True)
        settings = settings.with_layer(entry_settings, label)
        settings = _with_metrics_of(study.columns, settings).complete()
        n_seeds = min(self.n_seeds, spec.seeds or self.n_seeds)
        return Contender(label, folder_name, _make_comparable(settings, label), n_seeds)

    def _require_same_shared_keys(self, contenders: list[Contender]) -> None:
        """A model's file may set a shared key, as long as all models end up with that value."""
        for key, label in self.shared_keys_in_files.items():
            values = [contender.settings.values.get(key) for contender in contenders]
            if any(value != values[0] for value in values):
                raise _cannot_differ(f"{label}'s config_files", key)

    def _with_space(
        self, contender: Contender, spec: ModelSpec, entry_settings: dict[str, Any]
    ) -> Contender:
        study_keys = [key for layer, _ in self.shared_layers for key in layer]
        space = choose_space(contender.label, spec, contender.settings, entry_settings, study_keys)
        return replace(contender, space=space)


def _cannot_differ(origin: str, key: str) -> InputError:
    return InputError(f"{origin}: {key} cannot differ between the models of a benchmark.")


def _with_metrics_of(columns: list[str], settings: Settings) -> Settings:
    """Add the metrics and the cut-offs that the table's columns need."""
    spellings = {metric.lower(): metric for metric in METRICS}
    for column in columns:
        name, _, cutoff = column.partition("@")
        if name not in map(str.lower, settings["metrics"]):
            metrics = [*settings["metrics"], spellings[name]]
            settings = settings.with_layer({"metrics": metrics}, "columns")
        if cutoff and int(cutoff) not in settings["topk"]:
            settings = settings.with_layer({"topk": [*settings["topk"], int(cutoff)]}, "columns")
    return settings


def _make_comparable(settings: Settings, label: str) -> Settings:
    """Return settings under which the model ranks the same items as the others, or refuse it."""
    require_one_process(settings, "benchmark")
    if settings.training.refit:
        raise InputError(f"{label}: a benchmark ranks held-out items, so it takes no refit.")
    settings = with_negatives(settings)
    if "add_linked_items" in settings.values:
        return replace(settings, values=settings.values | {"add_linked_items": False})
    return settings


def _plan_sweep(key: str, raw_sweep: RawSweep, contenders: list[Contender]) -> Sweep:
    """Return the checked sweep, with the labels of all the models that it is for."""
    sweep = parse_sweep(key, raw_sweep)
    origin = f"sweeps: {key}"
    top_key = key.partition(".")[0]
    if top_key in _UNSWEEPABLE_KEYS:
        raise InputError(f"{origin} cannot be swept, as all runs share one split and one measure.")
    keys_by_label = {
        contender.label: {
            *contender.settings.known_keys(),
            *contender.settings.model.aliases,
            *contender.settings.undeclared,
        }
        for contender in contenders
    }
    for label in sweep.model:
        require_label(label, keys_by_label, origin, "models")
    labels = sweep.model or [label for label, keys in keys_by_label.items() if top_key in keys]
    if not labels:  # A custom class may read a key that it does not declare.
        labels = [
            contender.label for contender in contenders if contender.settings.accepts(top_key)
        ]
    if not labels:
        all_keys = set().union(*keys_by_label.values())
        raise InputError(f"{origin} is no setting of these models.{suggestion(top_key, all_keys)}")
    return sweep.model_copy(update={"model": labels})
