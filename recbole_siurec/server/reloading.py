"""Keeping the served run current. A new run takes over only once it has given an answer."""

import gc
import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from typing_extensions import override

from recbole_siurec.server.rules_reloading import RulesReloader
from recbole_siurec.server.run_copy import FolderState, copy_run, read_folder_state, remove_copy
from recbole_siurec.server.served_run import ServedRun

logger = logging.getLogger(__name__)
State = TypeVar("State")
_SECONDS_BETWEEN_POLLS = 0.25
# The pause after a failure is so many times as long as the attempt took, within these bounds.
_PAUSE_PER_SECOND_TRIED = 20
_MIN_PAUSE_SECONDS = 1
_MAX_PAUSE_SECONDS = 60
_SECONDS_TO_FINISH = 30  # for the requests that still hold the old run after a reload


class RunReloader(ABC, Generic[State]):
    """Holds the served run, and replaces it when there is another one.

    A subclass says where runs come from, in terms of a `State` that changes with the run.

    Attributes:
        served: The run that answers requests.
    """

    def __init__(self, rules: RulesReloader | None) -> None:
        """Open the first run. If that fails there is nothing to serve, and the error is raised.

        Args:
            rules: Follows the rules file, if the server has one.
        """
        self._rules = rules
        self._served_state = self._read_state()
        self._tried_state = self._served_state
        self._retry_at = 0.0
        self._failure: str | None = None
        self._preparations: list[Callable[[ServedRun], None]] = []
        self.served = self._open(self._served_state)

    @abstractmethod
    def _read_state(self) -> State:
        """Return a value that changes whenever there may be another run to serve."""

    @abstractmethod
    def _open(self, state: State) -> ServedRun:
        """Return the run that this state stands for, ready for requests."""

    @property
    def refusal(self) -> str | None:
        """Why the newest run is not the served one, or None if it is."""
        return self._failure

    @property
    def rules_refusal(self) -> str | None:
        """Why the rules file is not in force, or None if it is or there is none."""
        return self._rules.refusal if self._rules else None

    def prepare_with(self, prepare: Callable[[ServedRun], None]) -> None:
        """Call a function on the served run, and on each later one before it takes over.

        If it raises for a later run, that run is refused. Call this before `watching`.
        """
        prepare(self.served)
        self._preparations.append(prepare)

    def poll(self) -> None:
        """Follow the run, and then the rules file."""
        self._poll_run()
        served = self.served
        if self._rules and served.rules:
            self.served = replace(served, rules=self._rules.poll(served.run, served.rules))

    def _poll_run(self) -> None:
        """Switch to a new run, or try one that failed again if its pause is over."""
        state = self._read_state()
        started = time.monotonic()
        if state == self._served_state:
            self._failure = None
            return
        if state == self._tried_state and started < self._retry_at:
            return
        self._tried_state = state
        try:
            served = self._open(state)
            for prepare in self._preparations:
                prepare(served)
        except Exception as error:  # whatever is wrong with the new run, the old one goes on
            self._record_failure(error, seconds_tried=time.monotonic() - started)
        else:
            self.served = served
            self._served_state = state
            self._failure = None
            logger.info("Now serving %s.", self.served.run.folder)

    def _record_failure(self, error: Exception, seconds_tried: float) -> None:
        """Put off the next attempt, and log the cause unless it is the same as last time."""
        pause = _PAUSE_PER_SECOND_TRIED * seconds_tried
        pause = min(max(pause, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
        self._retry_at = time.monotonic() + pause
        failure = str(error) or type(error).__name__
        if failure != self._failure:
            logger.warning("Still serving %s. %s", self.served.run.folder, failure)
        self._failure = failure

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Poll in a background thread for as long as the context lasts."""
        stop = threading.Event()
        threading.Thread(target=self._watch, args=[stop], daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _watch(self, stop: threading.Event) -> None:
        """Poll until `stop` is set, and keep the garbage collector off long-lived objects.

        A full collection stops every thread, for 0.3 s with torch, and a long answer would set
        one off. It is instead made once after each reload, to free the old run.
        """
        gc.freeze()
        collect_at = math.inf
        while not stop.wait(_SECONDS_BETWEEN_POLLS):
            state_before = self._served_state
            self.poll()
            if self._served_state != state_before:
                collect_at = time.monotonic() + _SECONDS_TO_FINISH
            elif time.monotonic() > collect_at:
                collect_at = math.inf
                gc.unfreeze()
                gc.collect()
                gc.freeze()


class PathReloader(RunReloader[FolderState]):
    """Serves the run at a path, as its files are replaced or its link is moved."""

    def __init__(self, path: Path, model: str | None = None, rules: Path | None = None) -> None:
        """Open the run that the path leads to.

        Args:
            path: A run's folder, or a link to one.
            model: The code of a custom model, as `FILE.py:Class`.
            rules: A rules file.
        """
        self._path = path
        self._model = model
        self._last_state = read_folder_state(path)
        self._settled_state = self._last_state
        super().__init__(RulesReloader.of_file(rules) if rules else None)

    @override
    def _read_state(self) -> FolderState:
        # A moved link counts at once. Files that are being written count only once they have
        # stayed the same for two polls.
        state = read_folder_state(self._path)
        if state == self._last_state or state.folder != self._last_state.folder:
            self._settled_state = state
        self._last_state = state
        return self._settled_state

    @override
    def _open(self, state: FolderState) -> ServedRun:
        copy = copy_run(state)
        try:
            return ServedRun.open(copy, state.folder, self._model, self._rules)
        finally:
            remove_copy(copy)  # its mapped files stay readable
