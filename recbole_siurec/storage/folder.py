"""The folder behind every command. It belongs to one job, and to one process at a time.

A job writes its manifest first and its result last. The manifest says what the job was started
with, so that `--resume` can refuse to continue it with other settings or other data.
"""

import json
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbole_siurec.database_urls import is_database_url
from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import PARTIAL, check_version, read_json, write_json

RESULT = "result.json"  # it is written last, so a folder that has it is finished
Output = str | os.PathLike[str] | None

_LOCK = ".lock"
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # Python's stand-in for a byte that is not UTF-8
# The manifest's keys that are not compared one by one on resuming.
_UNCOMPARED_KEYS = {"settings", "given", "fingerprint", "written_by", "dataset", "outside"}


class FolderFormat(NamedTuple):
    """The format of one command's folders.

    Attributes:
        manifest: The name of the manifest's file, such as `run.json`. Messages call the job by
            its stem.
        version: The format version that is written, which is the latest that can be read.
    """

    manifest: str
    version: int


class CustomModelRecord(BaseModel):
    """What a manifest says of a user's model."""

    family: str = Field(description="RecBole's kind of model, such as general or sequential.")
    reference: str = Field(
        description="Where the class was imported from. Only messages use it: it is never imported."
    )


class Manifest(BaseModel):
    """What a folder's job was started with. A command may add further keys."""

    model_config = ConfigDict(extra="allow")

    format_version: int = Field(description="The version of the folder's format.")
    fingerprint: str = Field(description="A digest that changes whenever the data does.")
    model: str = Field(default="", description="The model's name.")
    outside: CustomModelRecord | None = Field(
        default=None, description="Where the model came from, if it is a user's."
    )
    dataset: str = Field(default="", description="The data set's name.")
    settings: dict[str, Any] = Field(default={}, description="Every setting, with its value.")
    given: list[str] = Field(default=[], description="The settings that were not left at default.")


def read_manifest(folder: Path, folder_format: FolderFormat) -> Manifest:
    """Return the checked manifest of `folder`, whose name and version `folder_format` gives."""
    path = folder / folder_format.manifest
    content = read_json(path)
    check_version(path, content.get("format_version"), folder_format.version)
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path} is damaged: {problem['loc'][0]}: {problem['msg']}.") from None


def create_dated_folder(parent: Path, name: str) -> Path:
    """Create and return a folder in `parent`, named after `name` and the time.

    No other process gets the same folder: a later one in the same second gets a number as well.
    """
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    path = parent / stem
    attempt = 1
    while not _create_if_absent(path):
        attempt += 1
        path = parent / f"{stem}-{attempt}"
    return path


def _create_if_absent(folder: Path) -> bool:
    """Return whether this call created the folder."""
    if folder.exists():
        return False
    try:
        folder.mkdir(parents=True)
    except FileExistsError:  # another process was quicker
        return False
    except OSError as error:
        raise InputError(f"Cannot create {folder}: {error.strerror}.") from None
    return True


def _is_leftover(path: Path) -> bool:
    """Return whether this is a file that a killed process did not finish writing."""
    return path.name.startswith(".") and path.name.endswith(PARTIAL) and path.is_file()


def _is_empty_folder(path: Path) -> bool:
    """Return whether this is a folder with nothing in it but a lock and leftovers."""
    if not path.is_dir():
        return False
    return all(entry.name == _LOCK or _is_leftover(entry) for entry in path.iterdir())


class JobFolder:
    """The folder that a command writes to, from checking `--output` to storing the result.

    Attributes:
        format: The folder's format.
        output: Its path, or None until a folder without `--output` is claimed.
        resume: Whether a job that is already there is continued.
    """

    def __init__(self, folder_format: FolderFormat, output: Output, resume: bool) -> None:
        """Remember the folder, without touching the disk.

        Args:
            folder_format: The name of the manifest and the format version.
            output: The value of `--output`.
            resume: The value of `--resume`.
        """
        if output is not None and is_database_url(os.fspath(output)):
            raise InputError(f"output: {output} is a database, and this command writes a folder.")
        self.format = folder_format
        self.output = None if output is None else Path(output)
        self.resume = resume

    @property
    def path(self) -> Path:
        """The folder's path."""
        assert self.output is not None, "a folder without --output has a path once it is claimed"
        return self.output

    @property
    def _manifest_path(self) -> Path:
        return self.path / self.format.manifest

    @cached_property
    def resumed_manifest(self) -> Manifest | None:
        """The manifest of the job that is to be resumed, or None if there is no such job."""
        if self.resume and self.output and self._manifest_path.is_file():
            return read_manifest(self.path, self.format)
        return None

    def check(self) -> None:
        """Refuse an `--output` and `--resume` that cannot work, before any data is read."""
        path = self.output
        job = Path(self.format.manifest).stem
        if path is None:
            if self.resume:
                raise InputError(f"--resume needs --output, the folder of the {job} to continue.")
            return
        if _SURROGATE.search(str(path)):
            raise InputError(f"{path}: the name is not UTF-8. Choose another --output.")
        if self._manifest_path.is_file():
            if not self.resume:
                raise InputError(
                    f"{path} already holds a {job}. Add --resume to continue it, or choose another "
                    "--output."
                )
        elif path.exists() and not _is_empty_folder(path):
            raise InputError(f"{path} exists and holds other files. Choose another --output.")

    @contextmanager
    def claim(
        self, job: dict[str, Any], free: Collection[str] = (), name: Path = Path("saved/job")
    ) -> Iterator[Manifest]:
        """Create the folder if need be, and hold its lock inside the block.

        Args:
            job: What the job is started with. It becomes the manifest of a new folder.
            free: The keys and settings in which `job` may differ from a manifest that is there.
            name: Without `--output`, the folder's path is this one with the time added.

        Yields:
            The folder's manifest.

        Raises:
            InputError: If the folder is in use, or holds another job.
        """
        if self.output is None:
            self.output = create_dated_folder(name.parent, name.name)
        with self._hold_lock():
            if not self._manifest_path.is_file():
                write_json(self._manifest_path, {"format_version": self.format.version} | job)
            manifest = read_manifest(self.path, self.format)
            self._require_same_job(manifest, job, free)
            yield manifest

    @contextmanager
    def _hold_lock(self) -> Iterator[None]:
        from filelock import FileLock, Timeout  # slow to import, and serving needs none

        self.check()
        path = self.path
        lock = FileLock(path / _LOCK)  # the system releases it however the process ends
        try:
            Path(os.path.realpath(path)).mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{path} is in use by another process.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
        try:
            self.check()  # another process may have used the folder since the first check
            for leftover in filter(_is_leftover, path.iterdir()):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def start_anew(self, file_names: Collection[str]) -> None:
        """Delete an unfinished job's manifest and its other `file_names`. A finished job stays."""
        with self._hold_lock():
            if not (self.path / RESULT).is_file():
                # The manifest goes last, as a folder that has files without one is refused.
                for name in (*file_names, self.format.manifest):
                    (self.path / name).unlink(missing_ok=True)

    def _require_same_job(
        self, manifest: Manifest, job: dict[str, Any], free: Collection[str]
    ) -> None:
        stored_job = manifest.model_dump(exclude_unset=True)
        job = json.loads(json.dumps(job))  # as it would be read back, with lists for tuples
        changes = _list_changes(stored_job, job, free)
        if changes:
            raise InputError(
                f"Cannot resume {self.path}: the settings changed: {'; '.join(changes)}."
            )
        if stored_job["fingerprint"] != job["fingerprint"]:
            raise InputError(f"Cannot resume {self.path}: the data changed since it was started.")

    def record(self, **entries: object) -> None:
        """Write `entries`, which are under free keys, into the manifest of a claimed folder."""
        content = read_json(self._manifest_path)
        updated = content | entries
        if updated != content:
            write_json(self._manifest_path, updated)

    def result(self) -> dict[str, Any] | None:
        """Return the result with the folder added as `output`, or None if the job is unfinished."""
        return self._read_result() if (self.path / RESULT).is_file() else None

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        """Store `result`, and return it as it is read back, with the folder added as `output`."""
        write_json(self.path / RESULT, {"format_version": self.format.version} | result)
        return self._read_result()

    def _read_result(self) -> dict[str, Any]:
        return read_json(self.path / RESULT) | {"output": str(self.path)}


def _list_changes(
    stored_job: dict[str, Any], job: dict[str, Any], free: Collection[str]
) -> list[str]:
    """Return a phrase for each way in which `job` differs from the stored one, data aside."""
    before = stored_job | stored_job.get("settings", {})
    after = job | job.get("settings", {})
    ignored = {*free, *_UNCOMPARED_KEYS}
    # A key that only one side has comes from another release, and has its default there.
    changes = [
        f"{key} was {before[key]!r} and is now {after[key]!r}"
        for key in after
        if key in before and key not in ignored and before[key] != after[key]
    ]
    if bool(stored_job.get("outside")) != bool(job.get("outside")):
        changes.append("only one of the two models is your own")
    return changes
