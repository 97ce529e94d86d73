"""A run's settings: the layers of defaults and the user's choices, merged and checked.

`resolve` merges the layers, and checks each key on its own. `Settings.complete` then checks the
keys against one another.
"""

import os
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from pydantic import Field

from recbole_siurec import __version__
from recbole_siurec.config import consistency
from recbole_siurec.config.data_settings import PERTURBATIONS, DataSettings
from recbole_siurec.config.database_settings import ALL_TABLE_KEYS
from recbole_siurec.config.fields import Count, Section, check_values, values_before_keys_existed
from recbole_siurec.config.large_steps import large_step_defaults, undo_large_steps
from recbole_siurec.config.named_code import NamedCode, import_named_code, require_named_code
from recbole_siurec.config.recbole_models import SET_BY_RECBOLE, recbole_defaults
from recbole_siurec.config.recipes import recipe_files
from recbole_siurec.config.registry import Model, ModelEntry, find_model, stored_model
from recbole_siurec.config.schema import (
    CommonSettings,
    MachineSettings,
    MetricSettings,
    TrainingSettings,
)
from recbole_siurec.config.text import read_yaml
from recbole_siurec.config.unknown_keys import UndeclaredKey
from recbole_siurec.database_urls import database_name, hide_passwords_in_argument, is_database_url
from recbole_siurec.errors import InputError
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.storage.folder import Manifest

if TYPE_CHECKING:
    from recbole_siurec.data.reading import Reading

ConfigFiles = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
# The keys that may differ between a job and its resumption.
FREE_ON_RESUME = {*MachineSettings.model_fields, "data_path", "catalog", "user_table"}
# The part of `eval_args` that tests each user's last item, and validates on the one before.
LEAVE_LAST_OUT = {"split": {"LS": "valid_and_test"}, "order": "TO"}
# A layer changes only the inner keys that it names of these, and replaces any other value whole.
_MERGED_KEYS = ("eval_args", "train_neg_sample_args")
_NAME_KEYS = ("model", "dataset")  # a file may hold these, but they are no settings
_SPLIT_METHODS = ("RS", "LS", "TS")
_COMPRESSION_SUFFIX = re.compile(r"(?i)(\.tar)?\.(gz|bz2|xz|zst|lz4)$")


class _ConventionalSettings(Section):
    """Keys that mean the same in any model that has them, also in one without typed settings."""

    embedding_size: Count = Field(description="A user's or an item's vector has this width.")


@dataclass(frozen=True)
class Settings:
    """All settings of one training. Its methods return changed copies.

    Attributes:
        model: The model.
        dataset: The data set's name.
        values: Every setting by its key, as RecBole's `Config` takes them and a folder stores them.
            `data`, `scoring`, `machine` and `training` are typed views of these.
        chosen: The keys that a recipe or the user set.
        resumed: Whether the settings come from a stored folder.
        undeclared: The chosen keys that a custom model does not declare, but may read. They are
            judged when the model is built.
        named_code: The user's classes that flags have named, such as sources of `Auto`.
        passwords: Each URL or query that has a password, by the same text with that hidden.
            `values` hold only the latter, so nothing that is stored or logged has a password.
    """

    model: ModelEntry
    dataset: str
    values: dict[str, Any]
    chosen: frozenset[str] = frozenset()
    resumed: bool = False
    undeclared: Mapping[str, UndeclaredKey] = field(default_factory=dict, compare=False)
    named_code: NamedCode = field(default_factory=NamedCode)
    passwords: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    @cached_property
    def data(self) -> DataSettings:
        """The settings that decide the rows and their split."""
        return DataSettings.from_values(self.values)

    @cached_property
    def scoring(self) -> MetricSettings:
        """The settings that decide how the model is scored."""
        return MetricSettings.from_values(self.values)

    @cached_property
    def machine(self) -> MachineSettings:
        """The settings of the devices, the processes and the logs."""
        return MachineSettings.from_values(self.values)

    @cached_property
    def training(self) -> TrainingSettings:
        """The settings of the training that every model has."""
        return TrainingSettings.from_values(self.values)

    def with_password(self, text: str) -> "Settings":
        """Return these settings with the password in a URL or a query remembered, if it has one."""
        hidden = hide_passwords_in_argument(text)
        return self if hidden == text else replace(self, passwords={**self.passwords, hidden: text})

    def as_given(self, key: str) -> str | None:
        """Return the URL or the query under `key` as it was given."""
        value = self.values.get(key)
        return self.passwords.get(value, value) if value else value

    def known_keys(self) -> set[str]:
        """Return the common keys, and those that the model declares."""
        return {*CommonSettings.model_fields, *self.model.setting_keys}

    def accepts(self, key: str) -> bool:
        """Return whether `key` can be set: it is known, or a custom model may read it."""
        if key in CommonSettings.model_fields or key in self.model.setting_keys:
            return True
        is_reserved = key in SET_BY_RECBOLE or key in _NAME_KEYS
        return self.model.may_read_undeclared_keys and not is_reserved

    def with_layer(self, layer: Mapping[str, Any], origin: str, shared: bool = False) -> "Settings":
        """Return these settings under one more layer.

        Args:
            layer: New values by key. A key such as `eval_args.order` sets one inner key.
            origin: What a message names as the layer's source, such as a file.
            shared: Whether the layer may hold other models' keys. They are left out with a warning.

        Raises:
            InputError: A key is unknown, or its value is wrong.
        """
        settings = self
        values = dict(self.values)
        chosen = set(self.chosen)
        undeclared = dict(self.undeclared)
        known_keys = self.known_keys()
        for dotted_key, value in self.model.replace_aliases(layer, origin).items():
            key, *inner_keys = dotted_key.split(".")
            if not self.accepts(key):
                UndeclaredKey(key, origin, shared).reject(self.model, known_keys)
                continue
            if key not in known_keys:
                undeclared[key] = UndeclaredKey(key, origin, shared)
            if is_database_url(value) or (key in ALL_TABLE_KEYS and isinstance(value, str)):
                settings = settings.with_password(value)
                value = hide_passwords_in_argument(value)
            value = _set_inner_value(values.get(key), inner_keys, value)
            value = self._check_value(key, value, origin)
            if key in _MERGED_KEYS and value and values.get(key):
                value = values[key] | value
            values[key] = value
            chosen.add(key)
        return replace(settings, values=values, chosen=frozenset(chosen), undeclared=undeclared)

    def _check_value(self, key: str, value: object, origin: str) -> Any:
        """Return the value of one key, converted to the key's type."""
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        for schema in (CommonSettings, self.model.schema, _ConventionalSettings):
            if key in schema.model_fields:
                return check_values(schema, {key: value}, origin)[key]
        # Of a key without a declared type, only the type of its default is known.
        default = self.values.get(key)
        for value_type, noun in ((int | float, "a number"), (list, "a list")):
            is_other_type = value is not None and not isinstance(value, value_type)
            if isinstance(default, value_type) and is_other_type:
                raise InputError(f"{origin}: {key} cannot be {value!r}: expected {noun}.")
        return value

    def with_flags(self, flags: Mapping[str, Any], origin: str) -> "Settings":
        """Return these settings under the user's flags, the only layer that has code imported.

        Args:
            flags: What the user gave on the command line or as keyword arguments.
            origin: What messages call them.
        """
        flags, named_code = import_named_code(self.model.schema, flags, self.values)
        settings = self.with_layer(flags, origin)
        require_named_code(self.model.schema, settings.values, named_code)
        return replace(settings, named_code=named_code)

    def with_files(self, files: ConfigFiles) -> "Settings":
        """Return these settings under further YAML `files`, ignoring their model and data set."""
        settings = self
        for path, content in read_files(files).items():
            layer = {key: value for key, value in content.items() if key not in _NAME_KEYS}
            settings = settings.with_layer(layer, path, shared=True)
        return settings

    def with_stored_values(self, stored: Manifest, free: Container[str] = ()) -> "Settings":
        """Return the settings that a job was started with, whatever the defaults have become.

        Args:
            stored: The manifest of the job's folder.
            free: The keys that keep their present values.
        """
        stored_values = {key: value for key, value in stored.settings.items() if key not in free}
        predated = values_before_keys_existed(DataSettings) | values_before_keys_existed(
            self.model.schema
        )
        for key, value in predated.items():
            stored_values.setdefault(key, value)
        # The file may have been edited, so what differs from the defaults is checked again.
        known_keys = self.known_keys()
        changed = {
            key: value
            for key, value in stored_values.items()
            if key in known_keys and value != self.values.get(key)
        }
        unchecked = replace(self, values=self.values | stored_values)
        checked = unchecked.with_layer(changed, "the stored settings")
        return replace(checked, chosen=frozenset(stored.given), resumed=True)

    def manifest(self, fingerprint: str) -> dict[str, Any]:
        """Return the fields of the manifest of a job on the data that has this `fingerprint`."""
        fields: dict[str, Any] = {"written_by": __version__, "model": self.model.label}
        if self.model.source == "outside":
            fields["outside"] = {"family": self.model.family, "reference": self.model.reference}
        return fields | {
            "dataset": self.dataset,
            "fingerprint": fingerprint,
            "settings": self.values,
            "given": sorted(self.chosen),
        }

    def as_yaml(self, keys: Iterable[str] | None = None) -> str:
        """Return a file for `--config_files` with the model and these `keys`, by default all."""
        name = self.model.reference if self.model.source == "outside" else self.model.label
        values = {key: self.values[key] for key in sorted(self.values if keys is None else keys)}
        return yaml.safe_dump({"model": name, **values}, allow_unicode=True, sort_keys=False)

    def complete(self) -> "Settings":
        """Check the settings against one another, and fill in those that follow from others.

        Raises:
            InputError: Two settings conflict, or the model cannot train with one.
        """
        self._require_no_conflict()
        values = dict(self.values)
        if values["split_seed"] is None:
            values["split_seed"] = values["seed"]
        if values["repeats"] == "auto" and not values["split_dates"]:
            values["repeats"] = "never"
        values |= consistency.match_metrics(values, "valid_metric" in self.chosen)
        modes = evaluation_modes(values["eval_args"]).values()
        consistency.require_metrics_for_modes(values["metrics"], modes)
        if "TS" in values["eval_args"]["split"] and not self.resumed:
            # In any other order, RecBole's split by time trains on the future.
            values["eval_args"] = values["eval_args"] | {"order": "TO"}
        if sampling := values["train_neg_sample_args"]:
            values["train_neg_sample_args"] = consistency.add_candidate_count(sampling)
        plain_defaults = _plain_defaults(self.model, self.dataset).values
        values |= undo_large_steps(values, self.chosen, self.model, plain_defaults)
        values |= consistency.switch_off_scaling(self.model, self.chosen)
        values |= consistency.check_model_values(self.model, values)
        return replace(self, values=values)

    def _require_no_conflict(self) -> None:
        clipping = self.training.clip_grad_norm
        if clipping and "max_norm" not in clipping:
            raise InputError("clip_grad_norm needs max_norm.")
        if self.machine.group_offset + self.machine.nproc > world_size(self):
            raise InputError("world_size: it must be at least group_offset + nproc.")
        if conflict := self.data.find_conflict():
            raise InputError(conflict)
        if not self.model.abilities.learns_from_pairs:
            require_no_perturbation(self, f"{self.model.label} is a {self.model.family} model")
        if not self.resumed:
            consistency.require_usable_transform(self.model, self.values)
        consistency.require_order_of_time(self.model, self.values)

    def for_log(self, reading: "Reading | None") -> "Settings":
        """Return these settings with `repeats: auto` replaced by what the log's `reading` says."""
        if self.values["repeats"] != "auto":
            return self
        repeats = reading.repeats if reading and reading.repeats else "never"
        values = self.values | {"repeats": repeats}
        return replace(self, values=values, chosen=self.chosen - {"repeats"})

    def for_later_events(self) -> "Settings":
        """Return a stored run's settings with the log cleaned, unless the user chose otherwise.

        A run that predates the cleaning stores `keep`, although nobody asked for it.
        """
        cleaning = {key: "drop" for key in ("dislikes", "outliers") if key not in self.chosen}
        return replace(self, values=self.values | cleaning)

    def limit_cutoffs(self, n_items: int) -> "Settings":
        """Return these settings without the default cut-offs that `n_items` items cannot fill.

        Raises:
            InputError: The user chose such a cut-off.
        """
        topk = self.scoring.topk
        if max(topk) <= n_items:
            return self
        name, _, cutoff = self.scoring.valid_metric.partition("@")
        is_chosen_metric_too_long = "valid_metric" in self.chosen and int(cutoff or 0) > n_items
        if "topk" in self.chosen or is_chosen_metric_too_long:
            raise InputError(f"topk: {max(topk)} is more than the data's {n_items} items.")
        topk = [length for length in topk if length <= n_items] or [n_items]
        metric = f"{name}@{min(int(cutoff), topk[-1])}" if cutoff else name
        return replace(self, values=self.values | {"topk": topk, "valid_metric": metric})


def _set_inner_value(current: object, keys: list[str], value: object) -> object:
    """Return a copy of `current` that holds `value` under the path `keys`, which may be empty."""
    if not keys:
        return value
    key, *inner_keys = keys
    # A split names one method, so a new method replaces the old one.
    siblings = current if isinstance(current, dict) and key not in _SPLIT_METHODS else {}
    return siblings | {key: _set_inner_value(siblings.get(key), inner_keys, value)}


def world_size(settings: Settings) -> int:
    """Return how many processes, on all machines, share one training under these `settings`."""
    machine = settings.machine
    return machine.world_size if machine.world_size > 0 else machine.nproc


def require_one_process(settings: Settings, command: str) -> None:
    """Refuse `settings` that ask for several processes, which this `command` cannot use."""
    if world_size(settings) > 1:
        message = f"nproc: {command} gives each training one process."
        if command in ("tune", "benchmark"):
            message += " Use --tool=Ray to run several at once."
        raise InputError(message)


def require_no_perturbation(settings: Settings, reason: str) -> None:
    """Refuse `settings` that add or drop training pairs. The message ends with the `reason`."""
    for key, neutral_value in PERTURBATIONS.items():
        if settings[key] != neutral_value:
            raise InputError(f"{key} is for experiments on user-item pairs, and {reason}.")


def trained_splits(settings: Settings) -> tuple[str, ...]:
    """Return the names of the splits on which a run with these `settings` trains its last model."""
    if settings.training.refit == "valid":
        return ("train", "valid")
    if settings.training.refit:
        return ("train", "valid", "test")
    return ("train",)


def evaluation_modes(eval_args: Mapping[str, Any]) -> dict[str, str]:
    """Return the mode, such as `full` or `uni100`, that `eval_args` sets for valid and for test."""
    mode = eval_args["mode"]
    if not isinstance(mode, dict):
        return {"valid": mode, "test": mode}
    first_mode = next(iter(mode.values()))  # a mode for one phase alone stands for both
    return {phase: mode.get(phase, first_mode) for phase in ("valid", "test")}


def sampled_label(eval_args: Mapping[str, Any], phase: str) -> str:
    """Return the label that goes with a figure from sampled negatives, and else an empty text.

    Args:
        eval_args: Anything that holds the evaluation's `mode`, such as a run's result.
        phase: `valid` or `test`.
    """
    mode = evaluation_modes(eval_args)[phase]
    return f"(sampled negatives: {mode})" if mode.startswith(("uni", "pop")) else ""


def config_paths(files: ConfigFiles) -> list[Path]:
    """Return the paths in `files`: one, several, or RecBole's text with spaces between them."""
    if isinstance(files, str | os.PathLike):
        files = [files] if Path(files).exists() else str(files).split()
    return [Path(file) for file in files or ()]


def read_files(files: ConfigFiles) -> dict[str, dict[str, Any]]:
    """Return the content of each of the YAML `files`, by its path."""
    return {str(path): read_yaml(path) for path in config_paths(files)}


def dataset_name(dataset: object) -> str:
    """Return the name of a `dataset` that is given by name, by path, by URL or in memory."""
    if is_database_url(dataset):
        return database_name(dataset)
    if not isinstance(dataset, str | os.PathLike):
        return "data"
    path = Path(os.path.abspath(dataset))  # noqa: PTH100 (a link keeps its own name)
    if path.is_file():
        return Path(_COMPRESSION_SUFFIX.sub("", path.name)).stem
    return path.name


def package_defaults() -> dict[str, Any]:
    """Return this package's defaults for every model, which lie on top of RecBole's."""
    values = read_yaml(PROPERTIES / "overall.yaml")
    return {key: value for key, value in values.items() if key not in _NAME_KEYS}


def default_names() -> dict[str, str]:
    """Return the `model` and the `dataset` of a run that names none."""
    values = read_yaml(PROPERTIES / "overall.yaml")
    return {key: values[key] for key in _NAME_KEYS}


def default_settings(model: ModelEntry, dataset: str) -> Settings:
    """Return the settings of `model` on the data set named `dataset`, before any choice."""
    settings = _plain_defaults(model, dataset)
    return replace(settings, values=settings.values | large_step_defaults(model))


def _plain_defaults(model: ModelEntry, dataset: str) -> Settings:
    """Return the default settings without the model's schedule of large steps."""
    values = recbole_defaults(model.recbole_ancestor_name, model.family, dataset)
    overrides = package_defaults()
    if values["eval_args"].get("mode") == "labeled":  # such a model is not scored by ranking
        del overrides["topk"], overrides["valid_metric"]
    if model.abilities.needs_order:
        overrides["repeatable"] = False  # RecBole's default hides no item from it, unlike others
        values["eval_args"] |= LEAVE_LAST_OUT  # RecBole lacks it for those with a knowledge graph
    values["eval_args"] = {"group_by": "user"} | values["eval_args"]
    values |= overrides
    if not model.model_cls:
        return Settings(model, dataset, values | model.defaults())
    # A user's defaults are checked as a file of theirs would be.
    settings = Settings(model, dataset, values).with_layer(
        model.defaults(), f"{model.name}'s defaults"
    )
    return replace(settings, chosen=frozenset())


def resolve(
    model: Model | None,
    dataset: Any,
    recipe: str | None = None,
    config_files: ConfigFiles = None,
    flags: Mapping[str, Any] | None = None,
    stored: Manifest | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> tuple[Settings, Any]:
    """Merge the defaults, the recipe, the files and the flags, each over those before it.

    Args:
        model: The model. Without one, a file, the resumed job or the defaults name it.
        dataset: A name, a path, or data in memory. Without one, a file or the defaults name it.
        recipe: The name of a recipe.
        config_files: YAML files of settings.
        flags: Settings from the command line, or keywords from Python.
        stored: The manifest of a job that is resumed. Its settings replace the defaults.
        defaults: Values that replace the model's defaults, and count as nobody's choice.

    Returns:
        The settings, before `complete`, and the data set. For a resumed job that is `None`,
        unless the caller or a file names one.

    Raises:
        InputError: The model, the recipe or a key is unknown, or a value is wrong.
    """
    files = read_files(config_files)
    names = {} if stored else default_names()
    for path, content in files.items():
        names |= {key: str(content.pop(key)) for key in _NAME_KEYS if key in content}
        if model is None and ":" in names.get("model", ""):
            raise InputError(
                f"{path} names the model {names['model']}, and a file of settings never has code "
                "imported. Give that model yourself, with --model."
            )
    if dataset is None:
        dataset = names.get("dataset")

    settings = _starting_settings(model or names.get("model"), dataset, stored, defaults or {})
    if is_database_url(dataset):
        settings = settings.with_password(dataset)
    if recipe:
        for file in recipe_files(recipe, settings.model, settings.dataset):
            settings = settings.with_layer(read_yaml(file), f"recipe {recipe}")
    for path, content in files.items():
        settings = settings.with_layer(content, path, shared=True)
    return settings.with_flags(flags or {}, "settings"), dataset


def _starting_settings(
    model: Model | None, dataset: object, stored: Manifest | None, defaults: Mapping[str, Any]
) -> Settings:
    """Return the model's defaults, or the stored settings if a job of this model is resumed."""
    entry = stored_model(stored) if stored and not model else find_model(model or "")
    if entry.source == "outside" and not entry.model_cls:
        raise InputError(entry.missing_code_message)
    name = stored.dataset if stored and dataset is None else dataset_name(dataset)
    settings = default_settings(entry, name)
    settings = replace(settings, values={**settings.values, **defaults})
    if stored and stored.model == entry.label:
        return settings.with_stored_values(stored, MachineSettings.model_fields)
    return settings
