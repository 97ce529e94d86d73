"""An output folder that belongs to one piece of work, and to one process at a time."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import PARTIAL, check_version, read_json, write_json

_LOCK = ".lock"
Output = str | os.PathLike[str] | None


def fresh_folder(parent: Path, name: str) -> Path:
    """Create a folder named after `name` and the time that no other process has."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in count(1):
        path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        if not path.exists():
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            except OSError as error:
                raise InputError(f"Cannot create {path}: {error.strerror}.") from None
            return path
    raise AssertionError("unreachable")


def _is_leftover(entry: Path) -> bool:
    return entry.name.startswith(".") and entry.name.endswith(PARTIAL) and entry.is_file()


def check_usable(path: Path, manifest: str, resume: bool) -> None:
    """Refuse a folder that holds other files, or earlier work that is not to be resumed."""
    if (path / manifest).is_file():
        if not resume:
            raise InputError(
                f"{path} already holds a {Path(manifest).stem}. Add --resume to continue it, "
                "or choose another --output."
            )
    elif path.exists() and (
        not path.is_dir() or any(e.name != _LOCK and not _is_leftover(e) for e in path.iterdir())
    ):
        raise InputError(f"{path} exists and holds other files. Choose another --output.")


def check_output(output: Output, manifest: str, resume: bool) -> None:
    """Refuse an `--output` and `--resume` that cannot work, before any data is read."""
    if output is not None:
        check_usable(Path(output), manifest, resume)
    elif resume:
        raise InputError(
            f"--resume needs --output, the folder of the {Path(manifest).stem} to continue."
        )


def output_folder(output: Output, parent: str, name: str) -> Path:
    return fresh_folder(Path(parent), name) if output is None else Path(output)


@contextmanager
def claimed(path: Path, manifest: str, resume: bool) -> Iterator[None]:
    """Hold the folder's lock, which the system releases however the process ends."""
    check_usable(path, manifest, resume)
    lock = FileLock(path / _LOCK)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{path} is in use by another process.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        check_usable(path, manifest, resume)
        for leftover in filter(_is_leftover, path.iterdir()):
            leftover.unlink()
        yield
    finally:
        lock.release()


def begin_or_match(path: Path, manifest: dict[str, Any], free_keys: set[str]) -> None:
    """Write a new manifest, or refuse if the work on disk differs in more than `free_keys`."""
    if not path.is_file():
        write_json(path, manifest)
        return
    stored = read_json(path)
    check_version(path, stored.get("format_version"), manifest["format_version"])
    before, now = ({**work, **work.get("settings", {})} for work in (stored, manifest))
    ignored = free_keys | {"settings", "fingerprint", "format_version", "written_by", "dataset"}
    # A key that only one side has comes from another release, and has its default there.
    changes = [
        f"{key} was {before[key]!r} and is now {now[key]!r}"
        for key in now
        if key in before and key not in ignored and before[key] != now[key]
    ]
    if changes:
        raise InputError(
            f"Cannot resume {path.parent}: the settings changed: {'; '.join(changes)}."
        )
    if stored.get("fingerprint") != manifest["fingerprint"]:
        raise InputError(f"Cannot resume {path.parent}: the data changed since it was started.")
