"""Files and folders that appear whole or not at all, and JSON files with a format version."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from recbole_siurec.errors import InputError

PARTIAL = ".partial"  # the ending of a file or folder that is still being written


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _make_temporary_path(target: Path) -> Path:
    """Return a hidden path beside `target`, whose name says which process writes to it."""
    return target.with_name(f".{target.name}.{os.getpid()}-{uuid.uuid4().hex[:8]}{PARTIAL}")


def _remove_leftovers(target: Path) -> None:
    """Remove the temporary paths for `target` that killed processes left behind."""
    pattern = re.compile(
        rf"\.{re.escape(target.name)}\.(?:(?P<pid>\d{{1,9}})-)?[0-9a-f]{{8}}{re.escape(PARTIAL)}"
    )
    with suppress(OSError):
        for path in target.parent.iterdir():
            match = pattern.fullmatch(path.name)
            if not match:
                continue
            is_in_use = match["pid"] and psutil.pid_exists(int(match["pid"]))
            if not is_in_use:
                _remove(path)


def _flush_to_disk(file_or_folder: Path) -> None:
    paths = file_or_folder.rglob("*") if file_or_folder.is_dir() else [file_or_folder]
    for path in paths:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Give a temporary path to write a file or a folder to, which then replaces `target`.

    The new file gets the permissions of the one that it replaces. If the block fails, `target`
    stays as it was, and an `OSError` names `target` instead of the temporary path.
    """
    _remove_leftovers(target)
    temporary = _make_temporary_path(target)
    try:
        if target.is_file():  # a private file stays so while it is written
            temporary.touch(mode=0o600)
        yield temporary
        _flush_to_disk(temporary)
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.filename in (None, str(temporary)) and error.errno is not None:
            error.filename = str(target)
        raise
    finally:
        with suppress(OSError):
            _remove(temporary)


def replace_link(link: Path, folder: Path) -> None:
    """Point the symbolic `link` at a `folder` atomically, by a relative path. It need not exist."""
    _remove_leftovers(link)
    temporary = _make_temporary_path(link)
    try:
        target = os.path.relpath(folder.resolve(), link.parent.resolve())
        temporary.symlink_to(target, target_is_directory=True)
        temporary.replace(link)
    finally:
        temporary.unlink(missing_ok=True)


def require_can_link(link: Path) -> None:
    """Raise an `OSError` unless a symbolic link can be made beside the path `link`."""
    temporary = _make_temporary_path(link)
    temporary.symlink_to(link.name, target_is_directory=True)
    temporary.unlink()


def write_text(target: Path, text: str) -> None:
    """Write `text` to the file `target` atomically, in UTF-8."""
    with atomic_path(target) as temporary:
        temporary.write_text(text, "utf-8", "backslashreplace")


def _to_json_value(value: object) -> object:
    """Return an array or a tensor, which a model's summary may hold, as a list; else as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def write_json(target: Path, content: object) -> None:
    """Write `content` to the file `target` atomically, as indented JSON."""
    text = json.dumps(content, indent=2, ensure_ascii=False, default=_to_json_value)
    write_text(target, text + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in the file at `path`, or raise an `InputError` that names it."""
    try:
        content = json.loads(path.read_text("utf-8"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it holds no JSON object.")
    return content


def check_version(path: Path, version: object, supported: int) -> None:
    """Raise an `InputError` unless a file has a format version that this release reads.

    Args:
        path: The file, for the message.
        version: What the file gives as its version.
        supported: The latest version that is known.
    """
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} is damaged: it has no format version.")
    if version > supported:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {supported}. "
            "Upgrade recbole-siurec."
        )
