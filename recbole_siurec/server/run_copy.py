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
from recbole_siurec.storage.run_folder import DATA, MANIFEST, RESULT, WEIGHTS

ITEM_VECTORS = "item_vectors.npy"  # derived by the first process that opens a copy
_SERVED_FILES = (MANIFEST, RESULT, WEIGHTS, DATA)


class FolderState(NamedTuple):
    """What a path leads to. It changes when a link is moved, and whenever a run's file does.

    Attributes:
        folder: The folder, with all links resolved.
        files: The inode, size and times of each file that serving reads. A missing file has none.
    """

    folder: Path
    files: tuple[tuple[int, ...], ...]


def read_folder_state(path: Path) -> FolderState:
    """Return the present state of the run at this path, which need not exist."""
    folder = Path(os.path.realpath(path))
    return FolderState(folder, tuple(_read_file_state(folder / name) for name in _SERVED_FILES))


def _read_file_state(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _folder_prefix() -> str:
    """Return how this host's private folders start. Hosts may share a temporary folder."""
    return f"recbole-siurec-serve-{socket.gethostname()}-"


def make_private_folder() -> Path:
    """Make a temporary folder whose name says which process it belongs to, and return it."""
    return Path(tempfile.mkdtemp(prefix=f"{_folder_prefix()}{os.getpid()}-"))


def remove_abandoned_folders() -> None:
    """Remove the private folders that killed servers left. Call it before making any."""
    pattern = re.compile(re.escape(_folder_prefix()) + r"(\d{1,9})-\w+")
    with suppress(OSError):
        for path in Path(tempfile.gettempdir()).iterdir():
            match = pattern.fullmatch(path.name)
            if not match:
                continue
            owner_pid = int(match[1])
            # In a container, the killed server had the same process id as this one.
            if owner_pid == os.getpid() or not psutil.pid_exists(owner_pid):
                shutil.rmtree(path, ignore_errors=True)


def copy_run(state: FolderState) -> Path:
    """Return a new private folder with the files that serving reads, as they were in `state`.

    Raises:
        InputError: The files cannot be copied, or have changed since.
    """
    copy = None
    try:
        copy = make_private_folder()
        for name in _SERVED_FILES:
            source = state.folder / name
            if source.is_file():  # opening the copy will say which file it lacks
                _copy_with_time(source, copy / name)
    except OSError as error:
        if copy:
            remove_copy(copy)
        raise InputError(
            f"Cannot copy {state.folder} into the temporary folder, which TMPDIR sets: {error}."
        ) from None
    if read_folder_state(state.folder) != state:
        remove_copy(copy)
        raise InputError(f"{state.folder} changed while it was being read.")
    return copy


def _copy_with_time(source: Path, target: Path) -> None:
    """Copy a file and its time, which is the only date that a run of format 1 has."""
    shutil.copyfile(source, target)
    modified_ns = source.stat().st_mtime_ns
    os.utime(target, ns=(modified_ns, modified_ns))


def remove_copy(copy: Path) -> None:
    """Remove a copy, whose mapped files stay readable. Unlike `rmtree`, it needs no descriptor."""
    with suppress(OSError):
        for name in (*_SERVED_FILES, ITEM_VECTORS):
            (copy / name).unlink(missing_ok=True)
        copy.rmdir()
