"""A user's own class: importing it by name, and sending it to a worker process."""

import hashlib
import sys
import sysconfig
import traceback
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from recbole_siurec.errors import InputError, suggestion

ENTRY_POINTS = "recbole_siurec.models"
_LIBRARY_PACKAGES = ("recbole_siurec", "recbole", "torch", "builtins")


def is_custom(definition: object) -> bool:
    """Return whether `definition`, a class or a function, is a user's and not a library's."""
    return definition.__module__.partition(".")[0] not in _LIBRARY_PACKAGES


def import_class(reference: str) -> Any:
    """Import and return what `reference` names: `FILE.py:Class` or `package.module:Class`.

    The caller checks that it is a class of the kind that it needs.

    Raises:
        InputError: The code cannot be found or imported, or lacks the name.
    """
    location, _, name = reference.rpartition(":")
    is_file = location.lower().endswith(".py")
    if is_file and not Path(location).expanduser().is_file():
        raise InputError(f"model: there is no file {location}.")
    try:
        module = _import_file(Path(location).expanduser()) if is_file else _import_module(location)
    except Exception as error:
        raise InputError(
            f"model: {location} cannot be imported: {type(error).__name__}: {error}"
            f"{_failing_line(error)}."
        ) from error
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"model: {location} has no class {name!r}.{suggestion(name, classes)}")
    return getattr(module, name)


def _failing_line(error: Exception) -> str:
    """Return, in brackets, the line of the user's module at which its import failed."""
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.name == "<module>":
            return f" ({frame.filename}, line {frame.lineno})"
    return ""


def _extend_import_path(*folders: str) -> None:
    sys.path += [folder for folder in folders if folder not in sys.path]


def _import_module(name: str) -> ModuleType:
    _extend_import_path(str(Path.cwd()))  # as `python -m` does, and an installed command does not
    return import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import a file under a name that is made from its path and content.

    So it shadows no other module, and an edited file is read again.
    """
    path = path.resolve()
    source = path.read_bytes()
    digest = hashlib.sha256(bytes(path) + source).hexdigest()[:8]
    name = f"{path.name.partition('.')[0]}_{digest}"
    if name in sys.modules:
        return sys.modules[name]
    _extend_import_path(str(path.parent))
    spec = spec_from_file_location(name, path)
    if spec is None:
        raise ImportError("its name must end in .py")
    module = module_from_spec(spec)
    sys.modules[name] = module
    try:
        # The module's loader could take cached bytecode, which misses an edit in the same second.
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return sys.modules[name]


def pack(cls: type) -> tuple[list[str], bytes]:
    """Return what a worker of this job needs to `unpack` the class `cls`.

    Returns:
        This process's import path, and the pickled class. The pickle includes the class's code,
        unless that belongs to an installed package.
    """
    import_path = [str(Path(folder).resolve()) for folder in sys.path]
    modules = _uninstalled_modules(cls)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        with suppress(Exception):
            return import_path, cloudpickle.dumps(cls)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    # Its code cannot be pickled, as when it holds a lock. The worker may be able to import it.
    return import_path, cloudpickle.dumps(cls)


def _uninstalled_modules(cls: type) -> list[ModuleType]:
    """Return the modules of the class and its custom bases that are in no installed package."""
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    modules = {sys.modules.get(base.__module__) for base in cls.__mro__ if is_custom(base)}
    return [
        module
        for module in modules
        if module and not str(vars(module).get("__file__")).startswith(installed)
    ]


def unpack(folders: list[str], content: bytes) -> type:
    """Return the class from the import path `folders` and the pickle `content` of `pack`."""
    _extend_import_path(*folders)
    return cloudpickle.loads(content)
