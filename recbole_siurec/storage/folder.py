"""The folder behind every command. It belongs to one job, and to one process at a time."""

import json
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import PARTIAL, check_version, read_json, write_json

_LOCK = ".lock"
RESULT = "result.json"  # written last: a folder that has it is finished
Output = str | os.PathLike[str] | None


class Kind(NamedTuple):
    manifest: str  # the file's name
    version: int


class Outside(BaseModel):
    family: str
    reference: str  # for messages; it is never imported


class Manifest(BaseModel):
    """What a folder's work was started with. A command may add keys of its own."""

    model_config = ConfigDict(extra="allow")

    format_version: int
    fingerprint: str
    model: str = ""
    outside: Outside | None = None
    dataset: str = ""
    settings: dict[str, Any] = {}
    given: list[str] = []  # the settings that were no defaults


def read_manifest(folder: Path, kind: Kind) -> Manifest:
    content = read_json(path := folder / kind.manifest)
    check_version(path, content.get("format_version"), kind.version)
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path} is damaged: {problem['loc'][0]}: {problem['msg']}.") from None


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


class JobFolder:
    def __init__(self, kind: Kind, output: Output, resume: bool) -> None:
        self.kind, self.resume = kind, resume
        self.output = None if output is None else Path(output)

    @property
    def path(self) -> Path:
        assert self.output is not None, "a folder without --output has a path once it is claimed"
        return self.output

    @cached_property
    def stored(self) -> Manifest | None:
        """What the job to be resumed was started with."""
        resumes = self.resume and self.output and (self.output / self.kind.manifest).is_file()
        return read_manifest(self.path, self.kind) if resumes else None

    def check(self) -> None:
        """Refuse an `--output` and `--resume` that cannot work, before any data is read."""
        path, job = self.output, Path(self.kind.manifest).stem
        if re.search(r"[\ud800-\udfff]", str(path)):
            raise InputError(f"{path}: the name is not UTF-8. Choose another --output.")
        if path is None:
            if self.resume:
                raise InputError(f"--resume needs --output, the folder of the {job} to continue.")
        elif (path / self.kind.manifest).is_file():
            if not self.resume:
                raise InputError(
                    f"{path} already holds a {job}. Add --resume to continue it, or choose another "
                    "--output."
                )
        elif path.exists() and (
            not path.is_dir()
            or any(e.name != _LOCK and not _is_leftover(e) for e in path.iterdir())
        ):
            raise InputError(f"{path} exists and holds other files. Choose another --output.")

    @contextmanager
    def claimed(
        self, job: dict[str, Any], free: Collection[str] = (), name: Path = Path("saved/job")
    ) -> Iterator[Manifest]:
        """Make the folder, named after `name` unless it was given, and hold its lock.

        `job` becomes its manifest, or may differ from the one there only in the `free` keys.
        """
        self.output = self.output or fresh_folder(name.parent, name.name)
        with self.locked():
            yield self.begin_or_match(job, free)

    @contextmanager
    def locked(self) -> Iterator[None]:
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
            self.check()
            for leftover in filter(_is_leftover, path.iterdir()):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def begin_or_match(self, job: dict[str, Any], free: Collection[str]) -> Manifest:
        if not (path := self.path / self.kind.manifest).is_file():
            write_json(path, {"format_version": self.kind.version} | job)
        manifest = read_manifest(self.path, self.kind)
        self._match(manifest.model_dump(exclude_unset=True), json.loads(json.dumps(job)), free)
        return manifest

    def _match(self, stored: dict[str, Any], job: dict[str, Any], free: Collection[str]) -> None:
        before, now = ({**work, **work.get("settings", {})} for work in (stored, job))
        ignored = {*free, "settings", "given", "fingerprint", "written_by", "dataset", "outside"}
        # A key that only one side has comes from another release, and has its default there.
        changes = [
            f"{key} was {before[key]!r} and is now {now[key]!r}"
            for key in now
            if key in before and key not in ignored and before[key] != now[key]
        ]
        if bool(stored.get("outside")) != bool(job.get("outside")):
            changes.append("only one of the two models is your own")
        if changes:
            raise InputError(
                f"Cannot resume {self.path}: the settings changed: {'; '.join(changes)}."
            )
        if stored["fingerprint"] != job["fingerprint"]:
            raise InputError(f"Cannot resume {self.path}: the data changed since it was started.")

    def record(self, **keys: Any) -> None:
        """Bring free keys of a claimed folder's manifest up to date."""
        content = read_json(path := self.path / self.kind.manifest)
        if content != content | keys:
            write_json(path, content | keys)

    def result(self) -> dict[str, Any] | None:
        """That of a finished job, with `output` added."""
        finished = (self.path / RESULT).is_file()
        return read_json(self.path / RESULT) | {"output": str(self.path)} if finished else None

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        write_json(self.path / RESULT, {"format_version": self.kind.version} | result)
        return read_json(self.path / RESULT) | {"output": str(self.path)}
