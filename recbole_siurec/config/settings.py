"""A run's settings: the layers of defaults and the user's choices, merged and checked."""

import logging
import os
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from recbole_siurec import __version__
from recbole_siurec.config.data_settings import DISTURBANCES, DataSettings
from recbole_siurec.config.fields import Count, Section, check, earlier_values, validated
from recbole_siurec.config.hints import hint
from recbole_siurec.config.named_code import NamedCode, import_named_code, require_named_code
from recbole_siurec.config.recbole_models import recbole_defaults
from recbole_siurec.config.registry import (
    Model,
    ModelEntry,
    find_model,
    recipe_files,
    shipped_models,
    stored_model,
)
from recbole_siurec.config.schema import (
    METRICS_OF_LABELS,
    METRICS_WITHOUT_CUTOFF,
    CommonSettings,
    MachineSettings,
    MetricSettings,
    TrainingSettings,
)
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.storage.folder import Manifest

if TYPE_CHECKING:
    from recbole_siurec.data.reading import Reading

logger = logging.getLogger(__name__)

ConfigFiles = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
_MERGED_KEYS = ("eval_args", "train_neg_sample_args")
_CANDIDATES = 8
FREE_ON_RESUME = {*MachineSettings.model_fields, "data_path", "catalog"}
_METRIC_DEFAULTS = ("topk", "valid_metric")


class _Usual(Section):
    """Keys that mean the same in any model that has them."""

    embedding_size: Count


@dataclass(frozen=True)
class Settings:
    """Flat `values` for RecBole's `Config` and for storing, and typed sections for reading."""

    model: ModelEntry
    dataset: str
    values: dict[str, Any]
    chosen: frozenset[str] = frozenset()  # the keys that a recipe or the user set
    resumed: bool = False
    named_code: NamedCode = field(default_factory=NamedCode)  # the classes that flags have named

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    @cached_property
    def data(self) -> DataSettings:
        return DataSettings.of(self.values)

    @cached_property
    def scoring(self) -> MetricSettings:
        return MetricSettings.of(self.values)

    @cached_property
    def machine(self) -> MachineSettings:
        return MachineSettings.of(self.values)

    @cached_property
    def training(self) -> TrainingSettings:
        return TrainingSettings.of(self.values)

    def updated(self, layer: Mapping[str, Any], origin: str, shared: bool = False) -> "Settings":
        """These settings under one more layer. A `shared` file may hold other models' keys."""
        values, keys = dict(self.values), set()
        for path, value in self.model.without_aliases(layer, origin).items():
            key, *inner = path.split(".")
            if key not in self.known_keys():
                self._reject(key, origin, shared)
                continue
            if inner:
                value = _with_nested(values.get(key), inner, value)
            value = self._checked(key, value, origin)
            if key in _MERGED_KEYS and value and values.get(key):
                value = values[key] | value
            values[key] = value
            keys.add(key)
        return replace(self, values=values, chosen=self.chosen | keys)

    def with_flags(self, flags: Mapping[str, Any], origin: str) -> "Settings":
        """Return these settings under the user's flags, the only layer that has code imported.

        Args:
            flags: What the user gave on the command line or as keyword arguments.
            origin: What messages call them.
        """
        flags, named_code = import_named_code(self.model.schema, flags, self.values)
        settings = self.updated(flags, origin)
        require_named_code(self.model.schema, settings.values, named_code)
        return replace(settings, named_code=named_code)

    def with_files(self, files: ConfigFiles) -> "Settings":
        """Under further files, whose `model` and `dataset` are not read."""
        settings = self
        for path, content in read_files(files).items():
            layer = {key: x for key, x in content.items() if key not in ("model", "dataset")}
            settings = settings.updated(layer, path, shared=True)
        return settings

    def as_stored(self, stored: Manifest, free: Container[str] = ()) -> "Settings":
        """The settings that a job was started with, whatever the defaults have become."""
        kept = {key: value for key, value in stored.settings.items() if key not in free}
        known = self.known_keys()
        for key, value in (
            earlier_values(DataSettings) | earlier_values(self.model.schema)
        ).items():
            kept.setdefault(key, value)
        changed = {key: x for key, x in kept.items() if key in known and x != self.values.get(key)}
        checked = replace(self, values=self.values | kept).updated(changed, "the stored settings")
        return replace(checked, chosen=frozenset(stored.given), resumed=True)

    def manifest(self, fingerprint: str) -> dict[str, Any]:
        model = self.model
        outside = {"family": model.family, "reference": model.reference}
        return {
            "written_by": __version__,
            "model": model.label,
            **({"outside": outside} if model.source == "outside" else {}),
            "dataset": self.dataset,
            "fingerprint": fingerprint,
            "settings": self.values,
            "given": sorted(self.chosen),
        }

    def as_yaml(self) -> str:
        """A file for `--config_files`."""
        name = self.model.reference if self.model.source == "outside" else self.model.label
        return yaml.safe_dump({"model": name, **self.values}, allow_unicode=True)

    def known_keys(self) -> set[str]:
        return {*CommonSettings.model_fields, *self.model.own_keys}

    def _reject(self, key: str, origin: str, shared: bool) -> None:
        if not any(key in model.own_keys for model in shipped_models().values()):
            raise InputError(f"{origin}: unknown key {key}.{hint(key, self.known_keys())}")
        message = f"{origin}: {key} is not a setting of {self.model.label}."
        if not shared:
            raise InputError(message + hint(key, self.known_keys()))
        logger.warning("%s It is left out.%s", message, hint(key, ()))

    def _checked(self, key: str, value: Any, origin: str) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        for schema in (CommonSettings, self.model.schema, _Usual):
            if key in schema.model_fields:
                return check(schema, {key: value}, origin)[key]
        # Of a key without a declared type, only the kind of its default is known.
        default = self.values.get(key)
        for kind, name in ((int | float, "a number"), (list, "a list")):
            if isinstance(default, kind) and not isinstance(value, kind) and value is not None:
                raise InputError(f"{origin}: {key} cannot be {value!r}: expected {name}.")
        return value

    def completed(self) -> "Settings":
        """Check the settings against one another, and fill in those that follow from others."""
        values = dict(self.values)
        if values["split_seed"] is None:
            values["split_seed"] = values["seed"]
        if values["repeats"] == "auto" and not values["split_dates"]:
            values["repeats"] = "never"
        if values["clip_grad_norm"] and "max_norm" not in values["clip_grad_norm"]:
            raise InputError("clip_grad_norm needs max_norm.")
        if values["group_offset"] + values["nproc"] > world_size(self):
            raise InputError("world_size: it must be at least group_offset + nproc.")
        if conflict := self.data.conflict():
            raise InputError(conflict)
        if not self.model.abilities.learns_from_pairs:
            require_undisturbed(self, f"{self.model.label} is a {self.model.family} model")
        if not self.resumed:
            self.model.require_usable_transform(values)
        self._match_metrics(values)
        _check_labeled(values)
        if "TS" in values["eval_args"]["split"] and not self.resumed:
            # In any other order, RecBole's split by time trains on the future.
            values["eval_args"] = values["eval_args"] | {"order": "TO"}
        if sampling := values["train_neg_sample_args"]:
            values["train_neg_sample_args"] = with_candidates(sampling)
        values |= scaling_switched_off(self.model, self.chosen)
        return replace(self, values=values | checked_model_values(self.model, values))

    def _match_metrics(self, values: dict[str, Any]) -> None:
        """Let the default validation metric follow `metrics` and `topk`, and add a chosen one."""
        name, _, cutoff = values["valid_metric"].partition("@")
        metrics, topk = list(values["metrics"]), sorted(set(values["topk"]))
        listed = name.lower() in map(str.lower, metrics)
        if "valid_metric" not in self.chosen and cutoff:
            name = name if listed else metrics[0]
            cutoff = cutoff if int(cutoff) in topk else str(topk[0])
            cutoff = "" if name.lower() in METRICS_WITHOUT_CUTOFF else cutoff
        elif not listed:
            metrics.append(name)
        values["metrics"] = metrics
        values["topk"] = sorted({*topk, int(cutoff)}) if cutoff else topk
        values["valid_metric"] = f"{name}@{cutoff}" if cutoff else name

    def for_log(self, reading: "Reading | None") -> "Settings":
        """Return these settings with `repeats: auto` replaced by what the log's reading decided."""
        if self.values["repeats"] != "auto":
            return self
        repeats = reading.repeats if reading and reading.repeats else "never"
        values = self.values | {"repeats": repeats}
        return replace(self, values=values, chosen=self.chosen - {"repeats"})

    def for_later_events(self) -> "Settings":
        """Return a run's settings, with today's cleaning unless the user asked for none."""
        cleaning = {key: "drop" for key in ("dislikes", "outliers") if key not in self.chosen}
        return replace(self, values=self.values | cleaning)

    def for_catalogue(self, n_items: int) -> "Settings":
        """Drop the default cut-offs that a tiny catalogue cannot fill; refuse chosen ones."""
        (name, _, cutoff), topk = self.scoring.valid_metric.partition("@"), self.scoring.topk
        if max(topk) <= n_items:
            return self
        if "topk" in self.chosen or ("valid_metric" in self.chosen and int(cutoff or 0) > n_items):
            raise InputError(f"topk: {max(topk)} is more than the data's {n_items} items.")
        topk = [k for k in topk if k <= n_items] or [n_items]
        metric = f"{name}@{min(int(cutoff), topk[-1])}" if cutoff else name
        return replace(self, values=self.values | {"topk": topk, "valid_metric": metric})


def _check_labeled(values: Mapping[str, Any]) -> None:
    modes = evaluation_modes(values["eval_args"]).values()
    if "labeled" in modes and {name.lower() for name in values["metrics"]} - set(METRICS_OF_LABELS):
        raise InputError(
            "eval_args.mode: labeled compares each row's score with its label, and ranks nothing. "
            "It needs labels (a column LABEL_FIELD, or --threshold.rating=4), and metrics such as "
            "--metrics=AUC,LogLoss."
        )


def with_candidates(sampling: dict[str, Any]) -> dict[str, Any]:
    """RecBole's default would pick each dynamic negative out of no candidates."""
    lacks = sampling.get("dynamic") and not sampling.get("candidate_num")
    return sampling | {"candidate_num": _CANDIDATES} if lacks else sampling


def scaling_switched_off(model: ModelEntry, chosen: Container[str]) -> dict[str, None]:
    """A batch size, a rate or a length that the user chose is taken as it is."""
    rules = {
        "max_batches": ["train_batch_size"],
        "rate_batch_size": ["learning_rate"],
        "min_gain": ["train_batch_size", "learning_rate", "stopping_step"],
        "least_graph_gain": ["epochs", "graph_trials"],
    }
    return {
        rule: None
        for rule, keys in rules.items()
        if rule in model.schema.model_fields and rule not in chosen
        if any(key in chosen for key in keys)
    }


def checked_model_values(model: ModelEntry, values: Mapping[str, Any]) -> dict[str, Any]:
    """The model's own settings after its own checks, as JSON holds them."""
    if model.is_plugin:
        if values["learner"] == "sparse_adam":
            raise InputError(
                f"learner: {model.name} has dense gradients, which sparse_adam refuses."
            )
        sampling = values["train_neg_sample_args"] or {"distribution": None}
        needs_negatives = model.defaults().get("train_neg_sample_args", True)
        if needs_negatives and sampling.get("distribution", "uniform") in (None, "none"):
            raise InputError(f"train_neg_sample_args: {model.name} needs negative items.")
    return validated(model.schema, values, model.name).model_dump(mode="json")


def world_size(settings: Settings) -> int:
    """The number of processes, on all machines, that share one training."""
    return (
        settings.machine.world_size if settings.machine.world_size > 0 else settings.machine.nproc
    )


def require_one_process(settings: Settings, command: str) -> None:
    if world_size(settings) > 1:
        advice = " Use --tool=Ray to run several at once." * (command in ("tune", "benchmark"))
        raise InputError(f"nproc: {command} gives each training one process.{advice}")


def require_undisturbed(settings: Settings, reason: str) -> None:
    for key in (key for key, off in DISTURBANCES.items() if settings[key] != off):
        raise InputError(f"{key} is for experiments on user-item pairs, and {reason}.")


def trained_splits(settings: Settings) -> tuple[str, ...]:
    """The parts of the data on which a run's stored model is trained."""
    return ("train", "valid", "test")[: {False: 1, "valid": 2, True: 3}[settings.training.refit]]


def evaluation_mode(eval_args: Mapping[str, Any], phase: str) -> str:
    mode = eval_args["mode"]
    return mode.get(phase, next(iter(mode.values()))) if isinstance(mode, dict) else mode


def evaluation_modes(eval_args: Mapping[str, Any]) -> dict[str, str]:
    return {phase: evaluation_mode(eval_args, phase) for phase in ("valid", "test")}


def sampled_label(eval_args: Mapping[str, Any], phase: str) -> str:
    """The label that goes with any figure from sampled negatives; empty for other figures."""
    mode = evaluation_mode(eval_args, phase)
    return f"(sampled negatives: {mode})" if mode.startswith(("uni", "pop")) else ""


def _with_nested(current: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    # A split names one method, so a new method replaces the old one.
    base = current if isinstance(current, dict) and keys[0] not in ("RS", "LS", "TS") else {}
    return base | {keys[0]: _with_nested(base.get(keys[0]), keys[1:], value)}


def config_paths(files: ConfigFiles) -> list[Path]:
    """One path, several, or RecBole's form: one text with spaces between the paths."""
    if isinstance(files, str | os.PathLike):
        files = [files] if Path(files).exists() else str(files).split()
    return [Path(file) for file in files or ()]


def read_files(files: ConfigFiles) -> dict[str, dict[str, Any]]:
    return {str(path): read_yaml(path) for path in config_paths(files)}


def dataset_name(dataset: Any) -> str:
    """The name of a data set that is given by name, by path or in memory."""
    if not isinstance(dataset, str | os.PathLike):
        return "data"
    path = Path(os.path.abspath(dataset))  # noqa: PTH100 (a link keeps its own name)
    if path.is_file():
        return Path(re.sub(r"(?i)(\.tar)?\.(gz|bz2|xz|zst|lz4)$", "", path.name)).stem
    return path.name


def plugin_defaults() -> tuple[dict[str, Any], dict[str, str]]:
    """This package's defaults for every model, and the names of its default model and data set."""
    values = read_yaml(PROPERTIES / "overall.yaml")
    return values, {key: values.pop(key) for key in ("model", "dataset")}


def defaults_of(model: ModelEntry, dataset: str) -> Settings:
    values, ours = recbole_defaults(model.stock_name, model.family, dataset), plugin_defaults()[0]
    if values["eval_args"].get("mode") == "labeled":  # such models are not scored by ranking
        ours = {key: value for key, value in ours.items() if key not in _METRIC_DEFAULTS}
    values["eval_args"] = {"group_by": "user"} | values["eval_args"]
    if not model.given:
        return Settings(model, dataset, values | ours | model.defaults())
    own = Settings(model, dataset, values | ours).updated(
        model.defaults(), f"{model.name}'s defaults"
    )
    return replace(own, chosen=frozenset())


def resolve(
    model: Model | None,
    dataset: Any,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    flags: Mapping[str, Any] | None = None,
    stored: Manifest | None = None,
) -> tuple[Settings, Any]:
    """Merge the layers, weakest first. Also returns the data set, which a file may name.

    A job that is resumed has `stored` as its defaults; its data set is None unless one is named.
    """
    files = read_files(config_files)
    named: dict[str, str] = {}
    for path, content in files.items():
        named |= {key: str(content.pop(key)) for key in ("model", "dataset") if key in content}
        if model is None and ":" in named.get("model", ""):
            raise InputError(
                f"{path} names the model {named['model']}, and a file of settings never has code "
                "imported. Give that model yourself, with --model."
            )
    named = named if stored else plugin_defaults()[1] | named
    model, dataset = (
        model or named.get("model"),
        named.get("dataset") if dataset is None else dataset,
    )
    entry = stored_model(stored) if stored and not model else find_model(model or "")
    if entry.source == "outside" and not entry.given:
        raise InputError(entry.how_to_give)
    name = stored.dataset if stored and dataset is None else dataset_name(dataset)
    settings = defaults_of(entry, name)
    if stored and stored.model == entry.label:
        settings = settings.as_stored(stored, MachineSettings.model_fields)
    for file in recipe_files(recipe, settings.model, settings.dataset) if recipe else []:
        settings = settings.updated(read_yaml(file), f"recipe {recipe}")
    for path, content in files.items():
        settings = settings.updated(content, path, shared=True)
    return settings.with_flags(flags or {}, "settings"), dataset
