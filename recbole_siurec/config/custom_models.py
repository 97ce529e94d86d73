"""A user's own model class: finding it, reading what it asks of `config`, and sending it on."""

import dis
import hashlib
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from itertools import pairwise
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from recbole_siurec.errors import InputError, suggestion

ENTRY_POINTS = "recbole_siurec.models"


def is_custom(kind: Any) -> bool:
    return kind.__module__.partition(".")[0] not in (
        "recbole_siurec",
        "recbole",
        "torch",
        "builtins",
    )


def import_class(reference: str) -> Any:
    """What `FILE.py:Class` or `package.module:Class` names."""
    place, _, name = reference.rpartition(":")
    is_file = place.lower().endswith(".py")
    if is_file and not Path(place).expanduser().is_file():
        raise InputError(f"model: there is no file {place}.")
    try:
        module = _import_file(Path(place).expanduser()) if is_file else _import_module(place)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"][:1]
        line = "".join(f" ({frame.filename}, line {frame.lineno})" for frame in own)
        raise InputError(
            f"model: {place} cannot be imported: {type(error).__name__}: {error}{line}."
        ) from error
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"model: {place} has no class {name!r}.{suggestion(name, classes)}")
    return getattr(module, name)


def _look_in(*folders: str) -> None:
    sys.path += [folder for folder in folders if folder not in sys.path]


def _import_module(name: str) -> ModuleType:
    _look_in(str(Path.cwd()))  # as `python -m` does, and an installed command does not
    return import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Under a name of its own, so that it shadows no module and an edited file is read again."""
    path, source = path.resolve(), path.read_bytes()
    digest = hashlib.sha256(bytes(path) + source).hexdigest()[:8]
    name = f"{path.name.partition('.')[0]}_{digest}"
    if name not in sys.modules:
        _look_in(str(path.parent))
        spec: Any = spec_from_file_location(name, path)
        sys.modules[name] = module = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))  # cached bytecode may be stale
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def keys_read_by(kind: type) -> set[str]:
    """The keys in `config["key"]`, in the class's own code and in that of the layers beside it."""
    own = [base for base in kind.__mro__ if is_custom(base)]
    beside = vars(sys.modules.get(kind.__module__, ModuleType(""))).values()
    layers = [x for x in beside if isinstance(x, type) and is_custom(x) and not hasattr(x, "type")]
    functions = (inspect.unwrap(f) for c in own + layers for f in vars(c).values() if callable(f))
    return {key for f in functions if inspect.isfunction(f) for key in _keys_in(f.__code__)}


def _keys_in(code: CodeType) -> Iterator[str]:
    names = {"config", *code.co_varnames[1:2] * (code.co_name == "__init__")}
    for pair in pairwise(dis.get_instructions(code)):
        for key, holder in (pair, pair[::-1]):  # the second is `"key" in config`
            loaded = holder.argval[-1:] if isinstance(holder.argval, tuple) else [holder.argval]
            is_text = key.opname == "LOAD_CONST" and isinstance(key.argval, str)
            if is_text and holder.opname.startswith("LOAD") and names.intersection(loaded):
                yield key.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _keys_in(inner)


def pack(kind: type) -> tuple[list[str], bytes]:
    """The class for a worker of this job, with its code unless that is an installed package's."""
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    modules = {sys.modules.get(base.__module__) for base in kind.__mro__ if is_custom(base)}
    loose = [m for m in modules if m and not str(vars(m).get("__file__")).startswith(installed)]
    folders = [str(Path(folder).resolve()) for folder in sys.path]
    for module in loose:
        cloudpickle.register_pickle_by_value(module)
    try:
        with suppress(Exception):  # a module that holds a lock, say, may still be importable there
            return folders, cloudpickle.dumps(kind)
    finally:
        for module in loose:
            cloudpickle.unregister_pickle_by_value(module)
    return folders, cloudpickle.dumps(kind)


def unpack(folders: list[str], content: bytes) -> type:
    _look_in(*folders)
    return cloudpickle.loads(content)
