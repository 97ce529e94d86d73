"""Settings that list a user's classes, such as `Auto`'s `sources`.

Settings are stored as JSON, so such a setting holds references, `FILE.py:Class` or
`package.module:Class`, and the classes travel beside it. Only a flag or a keyword argument has code
imported. A reference in a run folder or in a file of settings is used for messages alone.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from recbole_siurec.config import custom_models
from recbole_siurec.config.fields import as_list
from recbole_siurec.config.registry import installed_models, shipped_models
from recbole_siurec.errors import InputError


@dataclass(frozen=True)
class NamesCode:
    """Marks a field, in its `Annotated`, as a list whose entries may name a user's classes.

    Attributes:
        check_class: Raises `InputError` for a class that does not belong in the list. It returns
            the usual entry for one of the package's own classes, and `None` for a user's.
    """

    check_class: Callable[[type], str | None]


class NamedCode(dict[str, type]):
    """The classes that the user has named, by their names. A worker process gets their code too."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, ({name: custom_models.pack(cls) for name, cls in self.items()},)

    def __deepcopy__(self, memo: dict[int, Any]) -> "NamedCode":
        return NamedCode(self)


def _unpack(packed: Mapping[str, tuple[list[str], bytes]]) -> NamedCode:
    return NamedCode({name: custom_models.unpack(*content) for name, content in packed.items()})


def is_reference(entry: str) -> bool:
    """Return whether this `entry` of a list names a user's class."""
    return ":" in entry


def class_name_of(entry: str) -> str:
    """Return the class's name if `entry` is a reference, and otherwise the entry itself."""
    return entry.rpartition(":")[2]


def _how_to_give(key: str, reference: str) -> str:
    """Return the message for a `reference` in the setting `key` whose code is not at hand."""
    name = class_name_of(reference)
    return (
        f"This needs the code of {name} (named as {reference!r}), which a folder or a file of "
        f"settings never has imported. Add --{key}=FILE.py:{name}, or {key}=[{name}] in Python."
    )


def _marked_fields(schema: type[BaseModel]) -> dict[str, NamesCode]:
    return {
        key: marker
        for key, field in schema.model_fields.items()
        for marker in field.metadata
        if isinstance(marker, NamesCode)
    }


def import_named_code(
    schema: type[BaseModel], flags: Mapping[str, Any], values: Mapping[str, Any]
) -> tuple[dict[str, Any], NamedCode]:
    """Import the classes that the user's flags name.

    Args:
        schema: The model's settings.
        flags: What the user gave on the command line or as keyword arguments, and nothing else.
        values: The settings so far, from the defaults, a run folder and files.

    Returns:
        The flags with references in place of classes, and the classes. A flag that only supplies
        the code for the list in `values` is left out, so that this list stays as it is.
    """
    flags = dict(flags)
    code = NamedCode()
    for key, marker in _marked_fields(schema).items():
        listed = [flags[key]] if isinstance(flags.get(key), type) else as_list(flags.get(key))
        if not isinstance(listed, list | tuple):
            continue
        try:
            entries = [_import_entry(entry, marker, code) for entry in listed]
        except InputError as error:
            raise InputError(f"{key}: {str(error).removeprefix('model: ')}") from error
        flags[key] = entries
        if code and _only_supplies_code(entries, values.get(key) or []):
            del flags[key]
    return flags, code


def _import_entry(entry: object, marker: NamesCode, code: NamedCode) -> object:
    """Return the entry as it is stored. If it names a user's class, that is added to `code`."""
    if isinstance(entry, str) and not entry.islower() and entry not in shipped_models():
        entry = installed_models().get(entry, entry)
    if isinstance(entry, type):
        named_cls = entry
        reference = f"{entry.__module__}:{entry.__name__}"
    elif isinstance(entry, str) and is_reference(entry):
        named_cls = custom_models.import_class(entry)
        reference = entry
        if not isinstance(named_cls, type):
            raise InputError(f"{entry} is not a class.")
    else:
        return entry
    usual_entry = marker.check_class(named_cls)
    if usual_entry:
        return usual_entry
    name = class_name_of(reference)
    if code.setdefault(name, named_cls) is not named_cls:
        raise InputError(f"two of the classes are called {name}.")
    return reference


def _only_supplies_code(entries: Sequence[object], earlier: Sequence[str]) -> bool:
    """Return whether the entries repeat the earlier list, or name only some of its classes.

    A class goes by its name alone, since its file may have moved.
    """

    def identify(entry: object) -> tuple[bool, str]:
        return is_reference(str(entry)), class_name_of(str(entry))

    named = set(map(identify, entries))
    listed = set(map(identify, earlier))
    return named == listed or (named < listed and all(is_class for is_class, _ in named))


def require_named_code(
    schema: type[BaseModel], values: Mapping[str, Any], code: Mapping[str, type]
) -> None:
    """Refuse settings that list a user's class whose code is not at hand.

    Args:
        schema: The model's settings.
        values: Their values.
        code: The classes that the user has named.
    """
    for key in _marked_fields(schema):
        references = filter(is_reference, values.get(key) or [])
        missing = [reference for reference in references if class_name_of(reference) not in code]
        if missing:
            raise InputError(_how_to_give(key, missing[0]))
