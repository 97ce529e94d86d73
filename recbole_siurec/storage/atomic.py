"""Files and folders that appear whole or not at all."""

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

PARTIAL = ".partial"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _remove_leftovers(target: Path) -> None:
    """What a killed process left of its try at this target."""
    pattern = re.compile(
        rf"\.{re.escape(target.name)}\.(?:(\d{{1,9}})-)?[0-9a-f]{{8}}{re.escape(PARTIAL)}"
    )
    with suppress(OSError):
        for path in target.parent.iterdir():
            if (found := pattern.fullmatch(path.name)) and not (
                found[1] and psutil.pid_exists(int(found[1]))
            ):
                _remove(path)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """A temporary path beside `target`, which takes its place and its mode once it is written."""
    _remove_leftovers(target)
    temporary = target.with_name(f".{target.name}.{os.getpid()}-{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        if target.is_file():  # a private file stays so while it is written
            temporary.touch(mode=0o600)
        yield temporary
        for path in temporary.rglob("*") if temporary.is_dir() else [temporary]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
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


def write_text(target: Path, text: str) -> None:
    with atomic_path(target) as temporary:
        temporary.write_text(text, "utf-8", "backslashreplace")


def _plain(value: Any) -> Any:
    """A model's summary may hold arrays and tensors."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False, default=_plain) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text("utf-8"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it holds no JSON object.")
    return content


def check_version(path: Path, found: Any, supported: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} is damaged: it has no format version.")
    if found > supported:
        raise InputError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            "Upgrade recbole-siurec."
        )
