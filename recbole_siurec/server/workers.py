"""Several processes on one port. The first follows the user's path, and the workers follow it.

It makes one private copy of each run, and names that copy in a notice. All workers map the same
files, and one that is started again finds a whole run even while the user's path holds none.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel

from recbole_siurec.server.app import create_app
from recbole_siurec.server.reloading import PathReloader, RunReloader
from recbole_siurec.server.run_copy import FolderState, copy_run, make_private_folder, remove_copy
from recbole_siurec.server.serve import read_token
from recbole_siurec.server.served_run import ServedRun
from recbole_siurec.storage.atomic import write_json

logger = logging.getLogger(__name__)
_NOTICE = "RECBOLE_SIUREC_SERVED"  # the variable in which workers find the notice's path
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Notice(BaseModel):
    run_copy: Path
    folder: Path
    model: str | None
    refused: str | None


class Publisher(PathReloader):
    """Keeps the copy of the served run, and tells the workers of it."""

    def __init__(self, path: Path, model: str | None = None) -> None:
        self._copies: list[Path] = []  # the last is the served one
        self._published: Notice | None = None
        super().__init__(path, model)
        self.notice_path = make_private_folder() / "notice.json"
        self._publish()

    def _open(self, state: FolderState) -> ServedRun:
        copy = copy_run(state)
        try:
            served = ServedRun.open(copy, state.folder, self.model)
        except BaseException:
            remove_copy(copy)
            raise
        self._copies.append(copy)
        return served

    def look(self) -> None:
        super().look()
        with suppress(OSError):  # the next look tries again
            self._publish()

    def _publish(self) -> None:
        notice = Notice(
            run_copy=self._copies[-1],
            folder=self.served.run.folder,
            model=self.model,
            refused=self.refused,
        )
        if notice != self._published:
            self.notice_path.parent.mkdir(0o700, exist_ok=True)  # old temporary files get cleared
            write_json(self.notice_path, notice.model_dump())
            self._published = notice
        while len(self._copies) > 1:
            remove_copy(self._copies.pop(0))

    def close(self) -> None:
        for copy in self._copies:
            remove_copy(copy)
        shutil.rmtree(self.notice_path.parent, ignore_errors=True)


class NoticeSwitch(RunReloader[Path]):
    """Follows a `Publisher`."""

    def __init__(self, notice_path: Path) -> None:
        self.notice_path = notice_path
        self.notice = Notice.model_validate_json(notice_path.read_bytes())
        super().__init__()

    def _read_state(self) -> Path:
        with suppress(OSError):  # the next look tries again
            self.notice = Notice.model_validate_json(self.notice_path.read_bytes())
        return self.notice.run_copy

    def _open(self, state: Path) -> ServedRun:
        return ServedRun.open(state, self.notice.folder, self.notice.model)

    @property
    def refused(self) -> str | None:
        return self.failure or self.notice.refused


@contextmanager
def publishing(publisher: Publisher) -> Iterator[None]:
    """Workers that are started inside follow `publisher`."""
    os.environ[_NOTICE] = str(publisher.notice_path)
    os.environ.update({name: os.environ.get(name, "1") for name in _THREADS})
    stop = threading.Event()
    threading.Thread(target=publisher.watch, args=[stop], daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _end_with_parent(switch: NoticeSwitch) -> None:
    """Wait until the first process is gone, then tidy up for it and shut down."""
    parent = multiprocessing.parent_process()
    assert parent is not None, "only a worker calls this"
    parent.join()
    remove_copy(switch.notice.run_copy)
    shutil.rmtree(switch.notice_path.parent, ignore_errors=True)
    signal.raise_signal(signal.SIGTERM)


def create_worker_app() -> FastAPI:
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logger.setLevel(logging.INFO)  # only the first process announces a switch
    switch = NoticeSwitch(Path(os.environ[_NOTICE]))
    threading.Thread(target=_end_with_parent, args=[switch], daemon=True).start()
    logger.info("Worker %d is ready.", os.getpid())
    return create_app(switch, read_token())
