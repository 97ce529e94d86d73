"""The models that exist: ours, RecBole's and a user's own, and what each of them declares."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from pydantic import BaseModel

from recbole_siurec.config import custom_models, recbole_models
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.fields import Section
from recbole_siurec.config.text import read_yaml
from recbole_siurec.config.transforms import TransformSettings, check_transform
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.paths import PROPERTIES, recbole_root
from recbole_siurec.storage.folder import Manifest

STOCK_PREFIX = "recbole."
Model = str | type  # a name, FILE.py:Class, package.module:Class, or the class


@dataclass(frozen=True)
class ModelEntry:
    name: str
    family: str  # general, knowledge, sequential or context
    source: Literal["ours", "recbole", "outside"]
    reference: str  # module:Class or FILE.py:Class
    given: type | None = None  # an outside model's class, unless only a run folder has named it

    @property
    def ours(self) -> bool:
        return self.source == "ours"

    @property
    def module(self) -> str:
        return self.reference.rpartition(":")[0]

    @property
    def class_name(self) -> str:
        return self.reference.rpartition(":")[2]

    @property
    def label(self) -> str:
        """Its name in results."""
        shadowed = self.source == "recbole" and self.name in builtin_models()
        return STOCK_PREFIX + self.name if shadowed else self.name

    @property
    def name_in_recbole(self) -> str:
        """The name under which `register()` offers this model."""
        if self.source == "outside" and self.name in shipped_models():
            return "Custom" + self.name
        return (
            "Fast" + self.name if self.ours and self.name in recbole_models_by_name() else self.name
        )

    @property
    def how_to_give(self) -> str:
        name = self.class_name
        return (
            f"This needs the code of {self.name} (trained as {self.reference!r}), which a folder "
            f"never has imported. Add --model=FILE.py:{name}, or model={name} in Python."
        )

    @property
    def _bases(self) -> tuple[type, ...]:
        """The classes of a user's model, nearest first. Other models are not imported."""
        return self.given.__mro__ if self.given else ()

    @property
    def is_plugin(self) -> bool:
        """Whether it is built on this package's base classes."""
        modules = [base.__module__ for base in self._bases]
        return self.ours or any(module.startswith("recbole_siurec.") for module in modules)

    @cached_property
    def abilities(self) -> Abilities:
        """What the model needs and can do. This imports no model."""
        declared = getattr(self.given, "abilities", None)
        if self.ours:
            declared = Abilities(**dict.fromkeys(_builtin_index()[self.name]["abilities"], True))
        if not isinstance(declared, Abilities):
            declared = Abilities()
        return declared.with_family(self.family)

    @property
    def ancestor(self) -> "ModelEntry | None":
        """The nearest shipped model that this one is, or extends."""
        if self.source != "outside":
            return self
        return next(filter(None, map(_shipped_as, self._bases)), None)

    @property
    def stock_name(self) -> str:
        """The name of RecBole's model whose files apply to this one, if there is any."""
        return self.ancestor.name if self.ancestor and not self.is_plugin else ""

    @property
    def schema(self) -> type[BaseModel]:
        if self.ours:
            package = self.module.rpartition(".")[0]
            return resolve_name(f"{package}.settings:{self.name}Settings")
        return getattr(self.given, "Settings", Section)

    def defaults(self) -> dict[str, Any]:
        """Weakest first: its fields', its ancestor's YAML file, and what outside classes add."""
        values = of_fields = {
            key: field.get_default(call_default_factory=True)
            for key, field in self.schema.model_fields.items()
            if not field.is_required()
        }
        if self.ancestor and self.ancestor.ours:
            values = values | read_yaml(PROPERTIES / "model" / f"{self.ancestor.name}.yaml")
        for kind in filter(custom_models.is_custom, reversed(self._bases)):
            own = inspect.get_annotations(vars(kind).get("Settings", object))
            values = values | {key: of_fields[key] for key in own if key in of_fields}
            values = values | vars(kind).get("defaults", {})
        return values

    def search_space(self) -> str | None:
        """The default search space, in the format of `hyper.test`."""
        model_cls = resolve_name(self.reference) if self.ours else self.given
        own = getattr(model_cls, "search_space", None)
        return own or read_yaml(PROPERTIES / "spaces.yaml").get(self.stock_name)

    @property
    def aliases(self) -> dict[str, str]:
        # A flag's hyphens arrive as underscores, and DiffRec has a key `time-aware`.
        of_flags = {key.replace("-", "_"): key for key in self.own_keys if "-" in key}
        inherited = {}
        if self.ancestor and self.ancestor.ours:
            inherited = _builtin_index()[self.ancestor.name].get("aliases", {})
        return of_flags | inherited | getattr(self.given, "aliases", {})

    def without_aliases(self, layer: Mapping[str, Any], origin: str) -> dict[str, Any]:
        aliases = self.aliases
        for alias in aliases.keys() & layer.keys():
            if layer.get(key := aliases[alias], layer[alias]) != layer[alias]:
                raise InputError(
                    f"{origin}: {alias} is another name for {key}, and both are given."
                )
        return {aliases.get(key, key): value for key, value in layer.items()}

    @cached_property
    def own_keys(self) -> set[str]:
        """The settings that this model reads, beyond those of every model."""
        keys = {
            *self.schema.model_fields,
            *self.defaults(),
            *recbole_models.model_defaults(self.stock_name),
        }
        if self.ancestor and self.stock_name:
            keys.update(recbole_models.keys_read_in(self.ancestor.module))
        if self.abilities.needs_knowledge_graph and not self.is_plugin:
            keys.update(("train_rec_step", "train_kg_step"))
        if self.abilities.needs_order:
            keys.update(TransformSettings.model_fields)
        return keys | custom_models.keys_read_by(self.given) if self.given else keys

    def require_usable_transform(self, values: Mapping[str, Any]) -> None:
        """Refuse a `transform` with which this model cannot train."""
        name = values["transform"]
        needed = recbole_models.model_defaults(self.stock_name).get("transform")
        if needed and name != needed and self.source == "recbole":
            raise InputError(f"transform: {self.label} needs {needed}.")
        if name == "user_defined":
            if self.source != "outside" or self.is_plugin:
                raise InputError("transform: user_defined is for a plain RecBole class of yours.")
        elif name:
            if not self.abilities.needs_order:
                raise InputError(f"transform is for sequences, and {self.label} reads none.")
            check_transform(values)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.name, self.family, self.source, self.reference
        return _arrived, (fields, self.given and custom_models.pack(self.given), self.own_keys)


def _arrived(fields: tuple[Any, ...], packed: Any, own_keys: set[str]) -> ModelEntry:
    entry = replace(ModelEntry(*fields), given=packed and custom_models.unpack(*packed))
    vars(entry)["own_keys"] = own_keys
    return entry


@cache
def _builtin_index() -> dict[str, Any]:
    return read_yaml(PROPERTIES / "models.yaml")


@cache
def builtin_models() -> dict[str, ModelEntry]:
    """Return this package's models by name, as `properties/models.yaml` lists them."""
    models = {}
    for name, row in _builtin_index().items():
        family = "knowledge" if "needs_knowledge_graph" in row["abilities"] else "general"
        reference = f"recbole_siurec.models.{row['module']}:{name}"
        models[name] = ModelEntry(name, family, "ours", reference)
    return models


@cache
def recbole_models_by_name() -> dict[str, ModelEntry]:
    models = {}
    for family, package in recbole_models.PACKAGES.items():
        for source in sorted((recbole_root() / "model" / package).glob("[!_]*.py")):
            if found := re.search(rf"(?mi)^class ({source.stem})\(", source.read_text("utf-8")):
                reference = f"recbole.model.{package}.{source.stem}:{found[1]}"
                models[found[1]] = ModelEntry(found[1], family, "recbole", reference)
    return models


@cache
def shipped_models() -> dict[str, ModelEntry]:
    """Ours and RecBole's, by each of their names."""
    return {
        **recbole_models_by_name(),
        **{STOCK_PREFIX + key: entry for key, entry in recbole_models_by_name().items()},
        **{entry.name_in_recbole: entry for entry in builtin_models().values()},
        **builtin_models(),
    }


def installed_models() -> dict[str, str]:
    """The references that other packages offer as entry points."""
    return {point.name: point.value for point in entry_points(group=custom_models.ENTRY_POINTS)}


def _shipped_as(kind: type) -> ModelEntry | None:
    reference = f"{kind.__module__}:{kind.__name__}"
    return next((x for x in shipped_models().values() if x.reference == reference), None)


def find_model(model: Model) -> ModelEntry:
    if not isinstance(model, str):
        return _entry_of(model)
    if entry := shipped_models().get(model.replace("++", "pp")):
        return entry
    if ":" in model:
        return _entry_of(custom_models.import_class(model), model)
    if reference := installed_models().get(model):
        entry = _entry_of(custom_models.import_class(reference), reference)
        return replace(entry, name=model) if entry.given else entry
    labels = {*(entry.label for entry in shipped_models().values()), *installed_models()}
    raise InputError(
        f"Unknown model {model!r}.{suggestion(model, labels)} This package has "
        f"{', '.join(builtin_models())}; RecBole's models work too, and your own as FILE.py:Class."
    )


def stored_model(stored: Manifest, model: Model | None = None) -> ModelEntry:
    """The model that a folder names. Only `model`, which the user gives, is ever imported."""
    entry = shipped_models().get(stored.model)
    if stored.outside:
        entry = ModelEntry(stored.model, stored.outside.family, "outside", stored.outside.reference)
    if entry is None or entry.family not in recbole_models.PACKAGES:
        raise InputError(f"The folder's manifest names an unknown model, {stored.model!r}.")
    if model is None:
        return entry
    given = find_model(model)
    if (given.source, given.class_name) != (entry.source, entry.class_name):
        raise InputError(f"model: the run is of {entry.reference}, not of {given.reference}.")
    return replace(given, name=entry.name)


def _entry_of(kind: Any, reference: str = "") -> ModelEntry:
    bases = [base.__name__ for base in getattr(kind, "__mro__", ())]
    if "AbstractRecommender" not in bases or not hasattr(getattr(kind, "type", None), "name"):
        raise InputError(
            f"model: {reference or repr(kind)[:80]} is not a model class. Subclass one of this "
            "package's models, or RecBole's GeneralRecommender or one of its like."
        )
    if shipped := _shipped_as(kind):
        return shipped
    name, family = kind.__name__, kind.type.name.lower()
    family = family if family in recbole_models.PACKAGES else "general"
    entry = ModelEntry(name, family, "outside", reference or f"{kind.__module__}:{name}", kind)
    parent = next(base for base in kind.__mro__ if not custom_models.is_custom(base))
    if not (
        inspect.isclass(entry.schema)
        and issubclass(entry.schema, getattr(parent, "Settings", BaseModel))
    ):
        wanted = f"{parent.__name__}.Settings" if entry.is_plugin else "pydantic's BaseModel"
        raise InputError(f"model: {name}.Settings must subclass {wanted}.")
    return entry


def recipe_files(recipe: str, model: ModelEntry, dataset: str) -> list[Path]:
    """A recipe's files for this model and data set, weakest first."""
    recipes = {path.name: path for path in (PROPERTIES / "recipe").iterdir() if path.is_dir()}
    if recipe not in recipes:
        raise InputError(
            f"Unknown recipe {recipe!r}.{suggestion(recipe, recipes)} "
            f"The recipes are {', '.join(sorted(recipes))}."
        )
    root, own = recipes[recipe], f"{(model.ancestor or model).label}.yaml"
    datasets = sorted(path.name for path in root.iterdir() if path.is_dir())
    if dataset not in datasets and not (root / own).is_file():
        raise InputError(
            f"The recipe {recipe} has no settings for {model.label} on {dataset}. "
            f"It covers {', '.join(datasets)}."
        )
    files = [folder / name for folder in (root, root / dataset) for name in ("overall.yaml", own)]
    return [file for file in files if file.is_file()]
