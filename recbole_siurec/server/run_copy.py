"""The server's private copies of a run, which nobody else can write to while they are mapped."""

import os
import re
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from recbole_siurec.errors import InputError
from recbole_siurec.storage import run_folder as files

ITEM_VECTORS = "item_vectors.npy"  # derived by the first process that opens a copy
_SERVED_FILES = (files.MANIFEST, files.RESULT, files.WEIGHTS, files.DATA)


class FolderState(NamedTuple):
    """Changes when a link is moved, and whenever one of the run's files does."""

    folder: Path
    files: tuple[tuple[int, ...], ...]


def _file_state(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def state_of(path: Path) -> FolderState:
    folder = Path(os.path.realpath(path))
    return FolderState(folder, tuple(_file_state(folder / name) for name in _SERVED_FILES))


def _prefix() -> str:
    return f"recbole-siurec-serve-{socket.gethostname()}-"


def make_private_folder() -> Path:
    """Make a temporary folder whose name says which process it belongs to."""
    return Path(tempfile.mkdtemp(prefix=f"{_prefix()}{os.getpid()}-"))


def remove_abandoned_folders() -> None:
    """Remove what killed servers left. In a container, the last one had this process's id."""
    pattern = re.compile(re.escape(_prefix()) + r"(\d{1,9})-\w+")
    with suppress(OSError):
        for path in Path(tempfile.gettempdir()).iterdir():
            found = pattern.fullmatch(path.name)
            if found and (int(found[1]) == os.getpid() or not psutil.pid_exists(int(found[1]))):
                shutil.rmtree(path, ignore_errors=True)


def remove_copy(copy: Path) -> None:
    """Files that are mapped stay readable. Unlike `rmtree`, this needs no free file descriptor."""
    with suppress(OSError):
        for name in (*_SERVED_FILES, ITEM_VECTORS):
            (copy / name).unlink(missing_ok=True)
        copy.rmdir()


def copy_run(state: FolderState) -> Path:
    """Return a new private folder with the files that serving reads, as they were in `state`."""
    copy = None
    try:
        copy = make_private_folder()
        for name in _SERVED_FILES:
            if (source := state.folder / name).is_file():  # opening the copy says what it lacks
                shutil.copyfile(source, copy / name)
                written = source.stat().st_mtime_ns  # the date of a run of format 1
                os.utime(copy / name, ns=(written, written))
    except OSError as error:
        if copy:
            remove_copy(copy)
        raise InputError(
            f"Cannot copy {state.folder} into the temporary folder, which TMPDIR sets: {error}."
        ) from None
    if state_of(state.folder) != state:
        remove_copy(copy)
        raise InputError(f"{state.folder} changed while it was being read.")
    return copy
