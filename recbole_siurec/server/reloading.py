"""The run that a path leads to now. A new one takes over only once it has given an answer."""

import gc
import logging
import math
import threading
import time
from pathlib import Path
from typing import Generic, TypeVar

from recbole_siurec.server.run_copy import FolderState, copy_run, remove_copy, state_of
from recbole_siurec.server.served_run import ServedRun

logger = logging.getLogger(__name__)
State = TypeVar("State")
_SECONDS_BETWEEN_LOOKS = 0.25
# The pause after a failure is so many times as long as the attempt, within these bounds.
_PAUSE_PER_SECOND_TRIED = 20
_SHORTEST_PAUSE = 1
_LONGEST_PAUSE = 60
_SECONDS_TO_FINISH = 30  # for the requests that still hold the old run


class RunReloader(Generic[State]):
    """Holds the served run. A subclass says where the next one comes from."""

    def __init__(self) -> None:
        self._served_state = self._tried_state = self._read_state()
        self._next_attempt = 0.0
        self.served = self._open(self._served_state)
        self.failure: str | None = None  # of the last attempt to open a newer run

    def _read_state(self) -> State:
        """Return a value that changes whenever there may be another run to serve."""
        raise NotImplementedError

    def _open(self, state: State) -> ServedRun:
        raise NotImplementedError

    @property
    def refused(self) -> str | None:
        """Why the path's present run is not the one that is served."""
        return self.failure

    def look(self) -> None:
        """Switch to a new run, or try again one that failed, if its pause is over."""
        state = self._read_state()
        started = time.monotonic()
        if state == self._served_state:
            self.failure = None
            return
        if state == self._tried_state and started < self._next_attempt:
            return
        self._tried_state = state
        try:
            self.served = self._open(state)
        except Exception as error:  # whatever is wrong with it, the old run goes on
            self._pause_after(error, time.monotonic() - started)
        else:
            self._served_state = state
            self.failure = None
            logger.info("Now serving %s.", self.served.run.folder)

    def _pause_after(self, error: Exception, seconds_tried: float) -> None:
        pause = min(max(_PAUSE_PER_SECOND_TRIED * seconds_tried, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        self._next_attempt = time.monotonic() + pause
        failure = str(error) or type(error).__name__
        if failure != self.failure:
            logger.warning("Still serving %s. %s", self.served.run.folder, failure)
        self.failure = failure

    def watch(self, stop: threading.Event) -> None:
        """Look until `stop` is set, and keep the garbage collector off long-lived objects.

        A full collection stops every thread, for 0.3 s with torch, and a long answer would set
        one off. It is instead made once after each switch, to free the old run.
        """
        gc.freeze()
        collect_at = math.inf
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            before = self._served_state
            self.look()
            if self._served_state != before:
                collect_at = time.monotonic() + _SECONDS_TO_FINISH
            elif time.monotonic() > collect_at:
                collect_at = math.inf
                gc.unfreeze()
                gc.collect()
                gc.freeze()


class PathReloader(RunReloader[FolderState]):
    """Follows the user's folder or link."""

    def __init__(self, path: Path, model: str | None = None) -> None:
        self.path = path
        self.model = model
        self._last_seen = self._settled = state_of(path)
        super().__init__()

    def _read_state(self) -> FolderState:
        """Files that are being written count once they stay the same for two looks."""
        state = state_of(self.path)
        if state == self._last_seen or state.folder != self._last_seen.folder:
            self._settled = state
        self._last_seen = state
        return self._settled

    def _open(self, state: FolderState) -> ServedRun:
        copy = copy_run(state)
        try:
            return ServedRun.open(copy, state.folder, self.model)
        finally:
            remove_copy(copy)
