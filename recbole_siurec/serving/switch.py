"""The run that a path leads to now. A new one takes over only once it has given an answer."""

import logging
import os
import threading
from pathlib import Path
from typing import Any

from recbole_siurec.serving.answers import Answers, joined
from recbole_siurec.serving.open_run import OpenRun
from recbole_siurec.storage import run_folder as files

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOOKS = 0.25


def _state(path: Path) -> tuple[Any, ...]:
    """Changes when a link is moved, and while a folder is being filled."""
    real, found = Path(os.path.realpath(path)), []
    for name in (files.MANIFEST, files.DATA, files.WEIGHTS, files.RESULT):
        try:
            status = (real / name).stat()
            found.append((status.st_ino, status.st_size, status.st_mtime_ns))
        except OSError:
            found.append((0, 0, 0))
    return real, *found


def opened(folder: Path, model: str | None) -> OpenRun:
    """After one answer of each kind, which also builds whatever a first answer needs."""
    run = OpenRun(folder, "cpu", model)
    answers = Answers(run, lambda _: None, {})
    (user,), (item,) = (ids.listed([1]) for ids in (run.names.users, run.names.items))
    joined(answers.recommend([user, ""], {"": [item]}, None))
    return run


class Switch:
    def __init__(self, path: Path, model: str | None = None) -> None:
        self.path, self.model, self._seen = path, model, _state(path)
        self.run = opened(self._seen[0], model)
        self.refused: str | None = None  # why the path's present run is not the one that is served

    def look(self) -> None:
        if (state := _state(self.path)) == self._seen:
            return
        self._seen = state
        try:
            self.run, self.refused = opened(state[0], self.model), None
        except Exception as error:  # whatever is wrong with it, the old run goes on
            self.refused = str(error) or type(error).__name__
            logger.warning("Still serving %s. %s", self.run.folder, self.refused)
        else:
            logger.info("Now serving %s.", self.run.folder)

    def watch(self, stop: threading.Event) -> None:
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            self.look()
