"""The models that exist, and what each of them declares.

A model is built in (this package's), RecBole's, or custom (a user's class). Only a custom model is
imported here, so that a mistake in the settings is told before torch is loaded.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Literal

from pydantic import BaseModel

from recbole_siurec.config import custom_models
from recbole_siurec.config.abilities import Abilities
from recbole_siurec.config.fields import Section
from recbole_siurec.config.recbole_models import PACKAGES, recbole_model_table
from recbole_siurec.config.text import read_yaml
from recbole_siurec.config.transforms import TransformSettings
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.storage.folder import Manifest

RECBOLE_PREFIX = "recbole."  # names RecBole's model where a built-in one has the same name
Model = str | type  # a name, FILE.py:Class, package.module:Class, or the class
ModelSource = Literal["ours", "recbole", "outside"]
_KNOWLEDGE_TRAINER_KEYS = ("train_rec_step", "train_kg_step")  # RecBole's KGTrainer reads them
_FAMILY_BY_NEED = {"needs_knowledge_graph": "knowledge", "needs_order": "sequential"}


@dataclass(frozen=True)
class ModelEntry:
    """A model, as far as it is known before it is built.

    Attributes:
        name: Its name, which is usually its class's.
        family: RecBole's kind of model: general, knowledge, sequential or context. It decides which
            of RecBole's files and data set classes apply. For all else, ask `abilities`.
        source: Whether it is built in (`is_builtin`), RecBole's (`recbole`) or custom (`outside`).
        reference: Where its class is: `module:Class` or `FILE.py:Class`.
        model_cls: A custom model's class. It is `None` for the other models, and for a custom model
            that only a run folder has named.
    """

    name: str
    family: str
    source: ModelSource
    reference: str
    model_cls: type | None = None

    @property
    def is_builtin(self) -> bool:
        """Whether it is one of this package's built-in models."""
        return self.source == "ours"

    @property
    def module(self) -> str:
        """The module or file that defines its class."""
        return self.reference.rpartition(":")[0]

    @property
    def class_name(self) -> str:
        """The name of its class, which differs from `name` if an entry point renames it."""
        return self.reference.rpartition(":")[2]

    @property
    def label(self) -> str:
        """Its name in results and messages."""
        is_shadowed = self.source == "recbole" and self.name in builtin_models()
        return RECBOLE_PREFIX + self.name if is_shadowed else self.name

    @property
    def name_in_recbole(self) -> str:
        """The name under which `register()` offers it, with a prefix if its own is taken."""
        if self.source == "outside" and self.name in shipped_models():
            return "Custom" + self.name
        if self.is_builtin and self.name in recbole_models_by_name():
            return "Fast" + self.name
        return self.name

    @property
    def missing_code_message(self) -> str:
        """The message that asks for the code of a custom model that only a folder has named."""
        return (
            f"This needs the code of {self.name} (trained as {self.reference!r}), which a folder "
            f"never has imported. Add --model=FILE.py:{self.class_name}, or "
            f"model={self.class_name} in Python."
        )

    @property
    def _bases(self) -> tuple[type, ...]:
        """A custom model's class and its bases, nearest first. Other models are not imported."""
        return self.model_cls.__mro__ if self.model_cls else ()

    def defines(self, attribute: str) -> bool:
        """Return whether the user's own code defines `attribute`, and does not just inherit it."""
        return any(attribute in vars(base) for base in self._bases if custom_models.is_custom(base))

    @property
    def is_plugin(self) -> bool:
        """Whether it is built on this package's base classes."""
        modules = [base.__module__ for base in self._bases]
        return self.is_builtin or any(module.startswith("recbole_siurec.") for module in modules)

    @property
    def may_read_undeclared_keys(self) -> bool:
        """Whether a user's code gets the `Config`, and so can read keys that it never declared."""
        if not self.model_cls:
            return False
        return not self.is_plugin or self.defines("__init__") or self.defines("trainer")

    @cached_property
    def abilities(self) -> Abilities:
        """What the model needs and can do."""
        if self.is_builtin:
            names = _builtin_table()[self.name]["abilities"]
            return Abilities(**dict.fromkeys(names, True)).with_family(self.family)
        declared = getattr(self.model_cls, "abilities", None)
        if not isinstance(declared, Abilities):
            declared = Abilities()
        return declared.with_family(self.family)

    @property
    def ancestor(self) -> "ModelEntry | None":
        """The nearest built-in or RecBole model that this one is, or extends."""
        if self.source != "outside":
            return self
        for base in self._bases:
            if entry := _find_shipped_class(base):
                return entry
        return None

    @property
    def recbole_ancestor_name(self) -> str:
        """The name of RecBole's model whose files apply to this one, or an empty text."""
        return self.ancestor.name if self.ancestor and not self.is_plugin else ""

    @property
    def schema(self) -> type[BaseModel]:
        """The class of the model's own settings. It has no fields if the model declares none."""
        if self.is_builtin:
            package = self.module.rpartition(".")[0]
            return resolve_name(f"{package}.settings:{self.name}Settings")
        return getattr(self.model_cls, "Settings", Section)

    def defaults(self) -> dict[str, Any]:
        """Return the defaults that the model itself sets.

        Weakest first, they are its fields' defaults, the YAML file of its built-in ancestor, and
        what each of the user's classes adds, from the base class outward.
        """
        values = self._field_defaults()
        if self.ancestor and self.ancestor.is_builtin:
            values |= read_yaml(PROPERTIES / "model" / f"{self.ancestor.name}.yaml")
        return values | self.custom_defaults()

    def custom_defaults(self) -> dict[str, Any]:
        """Return the defaults that the user's own classes set, from the base class outward."""
        field_defaults = self._field_defaults()
        values: dict[str, Any] = {}
        for base in filter(custom_models.is_custom, reversed(self._bases)):
            declared_keys = inspect.get_annotations(vars(base).get("Settings", object))
            values |= {key: field_defaults[key] for key in declared_keys if key in field_defaults}
            values |= vars(base).get("defaults", {})
        return values

    def _field_defaults(self) -> dict[str, Any]:
        return {
            key: field.get_default(call_default_factory=True)
            for key, field in self.schema.model_fields.items()
            if not field.is_required()
        }

    def search_space(self) -> str | None:
        """Return the default search space, in the format of `hyper.test`, if there is one.

        For a built-in model, this imports its class.
        """
        model_cls = resolve_name(self.reference) if self.is_builtin else self.model_cls
        declared = getattr(model_cls, "search_space", None)
        return declared or read_yaml(PROPERTIES / "spaces.yaml").get(self.recbole_ancestor_name)

    @property
    def aliases(self) -> dict[str, str]:
        """Other names for its settings, each with the key that it stands for."""
        # A flag's hyphens arrive as underscores, and DiffRec has a key `time-aware`.
        aliases = {key.replace("-", "_"): key for key in self.setting_keys if "-" in key}
        if self.ancestor and self.ancestor.is_builtin:
            aliases |= _builtin_table()[self.ancestor.name].get("aliases", {})
        return aliases | getattr(self.model_cls, "aliases", {})

    def replace_aliases(self, layer: Mapping[str, Any], origin: str) -> dict[str, Any]:
        """Return a layer of settings with each alias replaced by its key.

        Args:
            layer: The settings of one file, or of the flags.
            origin: What an error names as their source.

        Raises:
            InputError: An alias and its key are both given, with different values.
        """
        aliases = self.aliases
        for alias, key in aliases.items():
            if alias in layer and key in layer and layer[alias] != layer[key]:
                raise InputError(
                    f"{origin}: {alias} is another name for {key}, and both are given."
                )
        return {aliases.get(key, key): value for key, value in layer.items()}

    @cached_property
    def setting_keys(self) -> set[str]:
        """The settings that this model declares, beyond those of every model."""
        keys = {*self.schema.model_fields, *self.defaults()}
        if self.recbole_ancestor_name:
            keys.update(recbole_model_table()[self.recbole_ancestor_name].setting_keys())
        if self.abilities.needs_knowledge_graph and not self.is_plugin:
            keys.update(_KNOWLEDGE_TRAINER_KEYS)
        if self.abilities.needs_order and not self.abilities.learns_every_step:
            keys.update(TransformSettings.model_fields)
        return keys

    def __deepcopy__(self, memo: object) -> "ModelEntry":
        return self  # it is frozen, and `__reduce__` would pickle a user's code

    def __reduce__(self) -> tuple[Callable[..., "ModelEntry"], tuple[object, ...]]:
        # A worker may be unable to import a user's file, so the pickle includes the class's code.
        packed_class = custom_models.pack(self.model_cls) if self.model_cls else None
        return _unpickle_entry, (self.name, self.family, self.source, self.reference, packed_class)


def _unpickle_entry(
    name: str,
    family: str,
    source: ModelSource,
    reference: str,
    packed_class: tuple[list[str], bytes] | None,
) -> ModelEntry:
    model_cls = custom_models.unpack(*packed_class) if packed_class else None
    return ModelEntry(name, family, source, reference, model_cls)


@cache
def _builtin_table() -> dict[str, Any]:
    return read_yaml(PROPERTIES / "models.yaml")


def builtin_uses() -> dict[str, str]:
    """Return for each of this package's models one line on what it suits."""
    return {name: row["suits"] for name, row in _builtin_table().items()}


@cache
def builtin_models() -> dict[str, ModelEntry]:
    """Return this package's models by name, as `properties/models.yaml` lists them."""
    models = {}
    for name, row in _builtin_table().items():
        families = [_FAMILY_BY_NEED[need] for need in row["abilities"] if need in _FAMILY_BY_NEED]
        family = families[0] if families else "general"
        reference = f"recbole_siurec.models.{row['module']}:{name}"
        models[name] = ModelEntry(name, family, "ours", reference)
    return models


@cache
def recbole_models_by_name() -> dict[str, ModelEntry]:
    """Return the models of the installed RecBole, by the names that it has for them."""
    return {
        name: ModelEntry(name, row.family, "recbole", f"{row.module}:{name}")
        for name, row in recbole_model_table().items()
    }


@cache
def shipped_models() -> dict[str, ModelEntry]:
    """Return the built-in models and RecBole's, by every name. A shared name is the former's."""
    return {
        **recbole_models_by_name(),
        **{RECBOLE_PREFIX + name: entry for name, entry in recbole_models_by_name().items()},
        **{entry.name_in_recbole: entry for entry in builtin_models().values()},
        **builtin_models(),
    }


def installed_models() -> dict[str, str]:
    """Return the `module:Class` of each model that another package offers as an entry point."""
    return {point.name: point.value for point in entry_points(group=custom_models.ENTRY_POINTS)}


def _find_shipped_class(model_cls: type) -> ModelEntry | None:
    reference = f"{model_cls.__module__}:{model_cls.__name__}"
    for entry in shipped_models().values():
        if entry.reference == reference:
            return entry
    return None


def find_model(model: Model) -> ModelEntry:
    """Return the entry of `model`: a name, `FILE.py:Class`, `package.module:Class` or a class.

    Raises:
        InputError: There is no such model, or its code cannot be imported.
    """
    if not isinstance(model, str):
        return _describe_class(model)
    if entry := shipped_models().get(model.replace("++", "pp")):
        return entry
    if ":" in model:
        return _describe_class(custom_models.import_class(model), model)
    if reference := installed_models().get(model):
        entry = _describe_class(custom_models.import_class(reference), reference)
        return replace(entry, name=model) if entry.model_cls else entry
    labels = {entry.label for entry in shipped_models().values()} | installed_models().keys()
    raise InputError(
        f"Unknown model {model!r}.{suggestion(model, labels)} This package has "
        f"{', '.join(builtin_models())}; RecBole's models work too, and your own as FILE.py:Class."
    )


def stored_model(stored: Manifest, model: Model | None = None) -> ModelEntry:
    """Return the entry of the model that a folder names.

    Args:
        stored: The folder's manifest. What it names is never imported, as that would run code.
        model: The code of a custom model, if the user gave it.

    Raises:
        InputError: The manifest names an unknown model, or another one than `model`.
    """
    entry = shipped_models().get(stored.model)
    if stored.outside:
        entry = ModelEntry(stored.model, stored.outside.family, "outside", stored.outside.reference)
    if entry is None or entry.family not in PACKAGES:
        raise InputError(f"The folder's manifest names an unknown model, {stored.model!r}.")
    if model is None:
        return entry
    supplied = find_model(model)
    if (supplied.source, supplied.class_name) != (entry.source, entry.class_name):
        raise InputError(f"model: the run is of {entry.reference}, not of {supplied.reference}.")
    return replace(supplied, name=entry.name)


def _describe_class(model_cls: type, reference: str = "") -> ModelEntry:
    """Return the entry of what the user gave as a model class, after checking that it is one."""
    base_names = [base.__name__ for base in getattr(model_cls, "__mro__", ())]
    model_type = getattr(model_cls, "type", None)  # a member of RecBole's `ModelType`
    if "AbstractRecommender" not in base_names or not hasattr(model_type, "name"):
        raise InputError(
            f"model: {reference or repr(model_cls)[:80]} is not a model class. Subclass one of "
            "this package's models, or RecBole's GeneralRecommender or one of its like."
        )
    if shipped := _find_shipped_class(model_cls):
        return shipped
    family = getattr(model_type, "name", "").lower()
    if family not in PACKAGES:
        family = "general"
    name = model_cls.__name__
    reference = reference or f"{model_cls.__module__}:{name}"
    entry = ModelEntry(name, family, "outside", reference, model_cls)
    _check_settings_class(entry, model_cls)
    return entry


def _check_settings_class(entry: ModelEntry, model_cls: type) -> None:
    """Refuse a custom model whose `Settings` lack those that its library base class reads."""
    parent = next(base for base in model_cls.__mro__ if not custom_models.is_custom(base))
    parent_schema = getattr(parent, "Settings", BaseModel)
    if not (inspect.isclass(entry.schema) and issubclass(entry.schema, parent_schema)):
        wanted = f"{parent.__name__}.Settings" if entry.is_plugin else "pydantic's BaseModel"
        raise InputError(f"model: {entry.name}.Settings must subclass {wanted}.")
