"""Several processes on one port. The parent follows the user's path, and the workers follow it.

The parent makes one private copy of each run, and names that copy in a notice file. So all workers
map the same files, and one that is restarted finds a whole run even while the user's path has none.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
from contextlib import suppress
from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel
from typing_extensions import override

from recbole_siurec.server.app import create_app
from recbole_siurec.server.metrics import SHARED_FOLDER_VARIABLE
from recbole_siurec.server.options import ServerOptions
from recbole_siurec.server.reloading import PathReloader, RunReloader
from recbole_siurec.server.rules_reloading import RulesReloader
from recbole_siurec.server.run_copy import FolderState, copy_run, make_private_folder, remove_copy
from recbole_siurec.server.served_run import ServedRun
from recbole_siurec.storage.atomic import write_json

logger = logging.getLogger(__name__)
_NOTICE_VARIABLE = "RECBOLE_SIUREC_SERVED"  # in which workers find the notice's path
_OPTIONS_VARIABLE = "RECBOLE_SIUREC_SERVER_OPTIONS"  # they may hold a password, so no file has them
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_OWNER_ONLY = 0o700


class Notice(BaseModel):
    """What the parent tells its workers.

    Attributes:
        run_copy: The private copy of the run to serve.
        folder: The folder that it was copied from, which messages name.
        model: The code of a custom model, as `FILE.py:Class`.
        refusal: Why the newest run at the user's path is not this one, or None if it is.
        rules_path: The rules file, if there is one.
        rules_text: The text of the rules in force, which the file may no longer have.
        rules_refusal: Why the file is not in force, or None if it is.
    """

    run_copy: Path
    folder: Path
    model: str | None
    refusal: str | None
    rules_path: Path | None
    rules_text: str
    rules_refusal: str | None


class RunPublisher(PathReloader):
    """The parent's reloader, which keeps its copy of the served run and names it in the notice.

    Attributes:
        notice_path: The file that the workers poll.
    """

    @override
    def __init__(self, path: Path, model: str | None = None, rules: Path | None = None) -> None:
        self._copies: list[Path] = []  # the last is the served one
        self._published: Notice | None = None
        super().__init__(path, model, rules)
        self.notice_path = make_private_folder() / "notice.json"
        self._publish()

    def prepare_environment(self, options: ServerOptions) -> None:
        """Make the workers that start later follow this publisher, with one thread each."""
        os.environ[_NOTICE_VARIABLE] = str(self.notice_path)
        os.environ[_OPTIONS_VARIABLE] = options.model_dump_json()
        os.environ[SHARED_FOLDER_VARIABLE] = str(self.notice_path.parent)
        for name in _THREAD_VARIABLES:
            os.environ.setdefault(name, "1")

    @override
    def poll(self) -> None:
        super().poll()
        with suppress(OSError):  # the next poll tries again
            self._publish()

    def close(self) -> None:
        """Remove the copies and the notice."""
        for copy in self._copies:
            remove_copy(copy)
        shutil.rmtree(self.notice_path.parent, ignore_errors=True)

    @override
    def _open(self, state: FolderState) -> ServedRun:
        copy = copy_run(state)
        try:
            served = ServedRun.open(copy, state.folder, self._model, self._rules)
        except BaseException:
            remove_copy(copy)
            raise
        self._copies.append(copy)
        return served

    def _publish(self) -> None:
        """Write the notice if it has changed, and then remove the copies that it does not name."""
        rules = self.served.rules
        notice = Notice(
            run_copy=self._copies[-1],
            folder=self.served.run.folder,
            model=self._model,
            refusal=self.refusal,
            rules_path=rules.file.path if rules else None,
            rules_text=rules.file.text if rules else "",
            rules_refusal=self.rules_refusal,
        )
        if notice != self._published:
            # The system may have cleared the folder away, as it does with old temporary files.
            self.notice_path.parent.mkdir(_OWNER_ONLY, exist_ok=True)
            write_json(self.notice_path, notice.model_dump())
            self._published = notice
        while len(self._copies) > 1:
            remove_copy(self._copies.pop(0))


class NoticeReloader(RunReloader[Path]):
    """A worker's reloader, which serves the copy that a `RunPublisher` names."""

    def __init__(self, notice_path: Path) -> None:
        """Open the run that the notice at this path names."""
        self._notice_path = notice_path
        self._notice = self._read_notice()
        path = self._notice.rules_path
        super().__init__(RulesReloader(path, lambda: self._notice.rules_text) if path else None)

    @property
    @override
    def refusal(self) -> str | None:
        return super().refusal or self._notice.refusal

    @property
    @override
    def rules_refusal(self) -> str | None:
        return self._notice.rules_refusal or super().rules_refusal

    def remove_published_files(self) -> None:
        """Remove the copy and the notice, on behalf of a parent that was killed."""
        remove_copy(self._notice.run_copy)
        shutil.rmtree(self._notice_path.parent, ignore_errors=True)

    def _read_notice(self) -> Notice:
        return Notice.model_validate_json(self._notice_path.read_bytes())

    @override
    def _read_state(self) -> Path:
        with suppress(OSError):  # the next poll tries again
            self._notice = self._read_notice()
        return self._notice.run_copy

    @override
    def _open(self, state: Path) -> ServedRun:
        return ServedRun.open(state, self._notice.folder, self._notice.model, self._rules)


def create_worker_app() -> FastAPI:
    """Return a worker's application. uvicorn calls this in each new process."""
    # Of what is below a warning, a worker logs only that it is ready. The parent logs each reload.
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logger.setLevel(logging.INFO)
    reloader = NoticeReloader(Path(os.environ[_NOTICE_VARIABLE]))
    threading.Thread(target=_end_with_parent, args=[reloader], daemon=True).start()
    logger.info("Worker %d is ready.", os.getpid())
    return create_app(reloader, ServerOptions.model_validate_json(os.environ[_OPTIONS_VARIABLE]))


def _end_with_parent(reloader: NoticeReloader) -> None:
    """Wait until the parent process is gone, then tidy up for it and shut down."""
    parent = multiprocessing.parent_process()
    assert parent is not None, "only a worker calls this"
    parent.join()
    reloader.remove_published_files()
    signal.raise_signal(signal.SIGTERM)
