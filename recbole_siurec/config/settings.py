"""A run's settings: the layers of defaults and the user's choices, merged and checked."""

import logging
import os
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from recbole_siurec.config.catalog import (
    ModelEntry,
    find_model,
    optional_yaml,
    our_models,
    recbole_defaults,
    recipe_files,
    stock_models,
)
from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import check
from recbole_siurec.config.schema import METRICS_WITHOUT_CUTOFF, CommonSettings, ModelSettings
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.paths import PROPERTIES

logger = logging.getLogger(__name__)

ConfigFiles = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
_MERGED_KEYS = ("eval_args", "train_neg_sample_args")
_STOCK_ONLY = ("enable_amp", "enable_scaler")
_WORK_WITHOUT_LAYERS = ("LightGCN", "DirectAU", "GraphAU", "BOD", "TransE")
_METRIC_DEFAULTS = ("topk", "valid_metric")


@dataclass(frozen=True)
class Settings:
    model: ModelEntry
    dataset: str
    values: dict[str, Any]
    chosen: frozenset[str] = frozenset()  # the keys that a recipe or the user set

    def __getitem__(self, key: str) -> Any:
        return self.values.get(key)

    @cached_property
    def data(self) -> DataSettings:
        return DataSettings.of(self.values)

    def updated(self, layer: Mapping[str, Any], origin: str, shared: bool = False) -> "Settings":
        """These settings under one more layer. A `shared` file may hold other models' keys."""
        values, keys = dict(self.values), set()
        for path, value in layer.items():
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

    def known_keys(self) -> set[str]:
        return {*CommonSettings.model_fields, *self.model.own_keys}

    def _reject(self, key: str, origin: str, shared: bool) -> None:
        models = (*our_models().values(), *stock_models().values())
        if not any(key in model.own_keys for model in models):
            raise InputError(f"{origin}: unknown key {key}.{suggestion(key, self.known_keys())}")
        message = f"{origin}: {key} is not a setting of {self.model.label}."
        if not shared:
            raise InputError(message + suggestion(key, self.known_keys()))
        logger.warning("%s It is left out.", message)

    def _checked(self, key: str, value: Any, origin: str) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if key in CommonSettings.model_fields:
            return check(CommonSettings, {key: value}, origin)[key]
        if self.model.ours or key == "embedding_size":
            return check(ModelSettings, {key: value}, origin)[key]
        # Of a stock model's own key, only the kind of its default is known.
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
        if values["clip_grad_norm"] and "max_norm" not in values["clip_grad_norm"]:
            raise InputError("clip_grad_norm needs max_norm.")
        if values["group_offset"] + values["nproc"] > world_size(self):
            raise InputError("world_size: it must be at least group_offset + nproc.")
        self._match_metrics(values)
        for key in ("save_dataset", "save_dataloaders", *_STOCK_ONLY * self.model.ours):
            if values[key]:
                logger.warning("%s has no effect here; see docs/settings.md.", key)
                values[key] = False
        if self.model.ours:
            values |= scaling_switched_off(self.model, self.chosen)
            if values.get("architecture"):
                values["n_layers"] = len(values["architecture"])
            check_model_values(self.model, values)
        return replace(self, values=values)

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

    def for_catalogue(self, n_items: int) -> "Settings":
        """Drop the default cut-offs that a tiny catalogue cannot fill; refuse chosen ones."""
        name, _, cutoff = self["valid_metric"].partition("@")
        if max(self["topk"]) <= n_items:
            return self
        if "topk" in self.chosen or ("valid_metric" in self.chosen and int(cutoff or 0) > n_items):
            raise InputError(f"topk: {max(self['topk'])} is more than the data's {n_items} items.")
        topk = [k for k in self["topk"] if k <= n_items] or [n_items]
        metric = f"{name}@{min(int(cutoff), topk[-1])}" if cutoff else name
        return replace(self, values=self.values | {"topk": topk, "valid_metric": metric})


def scaling_switched_off(model: ModelEntry, chosen: Container[str]) -> dict[str, None]:
    """A batch size or a rate that the user chose is taken as it is."""
    rules = {"max_batches": "train_batch_size", "rate_batch_size": "learning_rate"}
    return {
        rule: None
        for rule, scaled in rules.items()
        if rule in model.own_keys and scaled in chosen and rule not in chosen
    }


def check_model_values(model: ModelEntry, values: Mapping[str, Any]) -> None:
    """Refuse combinations that one of our models cannot train with."""
    if values["learner"] == "sparse_adam":
        raise InputError(f"learner: {model.name} has dense gradients, which sparse_adam refuses.")
    sampling = values["train_neg_sample_args"] or {"distribution": None}
    needs_negatives = model.defaults().get("train_neg_sample_args", True)
    if needs_negatives and sampling.get("distribution", "uniform") in (None, "none"):
        raise InputError(f"train_neg_sample_args: {model.name} needs negative items.")
    for key in ("reg_weight", "alpha_factor"):
        if model.defaults().get(key) is not None and values[key] is None:
            raise InputError(f"{key}: {model.name} needs a number.")
    if values.get("n_layers") == 0 and model.name not in _WORK_WITHOUT_LAYERS:
        raise InputError(f"n_layers: {model.name} needs at least 1.")
    if model.name == "DPP" and (values["max_basket_size"] or 1) >= values["embedding_size"]:
        raise InputError(
            "max_basket_size: it must be below the rank (embedding_size, now "
            f"{values['embedding_size']}), as a basket that large leaves no room for another item."
        )
    if "contrast_layer" in model.own_keys and values["contrast_layer"] > values["n_layers"]:
        raise InputError(f"contrast_layer: there are only {values['n_layers']} layers.")


def world_size(settings: Settings) -> int:
    """The number of processes, on all machines, that share one training."""
    return settings["world_size"] if settings["world_size"] > 0 else settings["nproc"]


def require_one_process(settings: Settings, command: str) -> None:
    if world_size(settings) > 1:
        advice = "" if command == "baskets" else " Use --tool=Ray to run several at once."
        raise InputError(f"nproc: {command} gives each training one process.{advice}")


def trained_parts(settings: Settings) -> tuple[str, ...]:
    """The parts of the data on which a run's stored model is trained."""
    return ("train", "valid", "test")[: {False: 1, "valid": 2, True: 3}[settings["refit"]]]


def evaluation_mode(eval_args: Mapping[str, Any], phase: str) -> str:
    mode = eval_args["mode"]
    return mode.get(phase, next(iter(mode.values()))) if isinstance(mode, dict) else mode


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
        return [Path(files)] if Path(files).exists() else [Path(p) for p in str(files).split()]
    return [Path(file) for file in files or ()]


def dataset_name(dataset: Any) -> str:
    """The name of a data set that is given by name, by path or in memory."""
    if not isinstance(dataset, str | os.PathLike):
        return "data"
    path = Path(os.path.abspath(dataset))  # noqa: PTH100 (a link keeps its own name)
    if path.is_file():
        return Path(path.name.removesuffix(".gz")).stem
    return path.name


def resolve(
    model: str | None,
    dataset: Any,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    flags: Mapping[str, Any] | None = None,
) -> tuple[Settings, Any]:
    """Merge the layers, weakest first. Also returns the data set, which a file may name."""
    files = {path: read_yaml(path) for path in config_paths(config_files)}
    named = {"model": "SIURec", "dataset": "ml-100k"}
    for content in files.values():
        named |= {key: str(content.pop(key)) for key in named if key in content}
    entry = find_model(model or named["model"])
    dataset = named["dataset"] if dataset is None else dataset
    name = dataset_name(dataset)

    stock, plugin = recbole_defaults(entry, name), read_yaml(PROPERTIES / "overall.yaml")
    if stock["eval_args"].get("mode") == "labeled":  # such models are not scored by ranking
        plugin = {key: value for key, value in plugin.items() if key not in _METRIC_DEFAULTS}
    values = stock | plugin | (entry.defaults() if entry.ours else {})
    values["eval_args"] = {"group_by": "user"} | values["eval_args"]
    settings = Settings(
        entry, name, values | optional_yaml(PROPERTIES / "dataset" / f"{name}.yaml")
    )
    for path in recipe_files(recipe, entry, name) if recipe else []:
        settings = settings.updated(read_yaml(path), f"recipe {recipe}")
    for path, content in files.items():
        settings = settings.updated(content, str(path), shared=True)
    return settings.updated(flags or {}, "settings"), dataset
