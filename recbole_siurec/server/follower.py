"""Each worker's background work on the store: trends, changed cells, and the log of lists."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from recbole_siurec.errors import InputError
from recbole_siurec.live.changes import KnownChanges
from recbole_siurec.live.records import ServedList
from recbole_siurec.live.store import EventStore
from recbole_siurec.server.reloading import RunReloader
from recbole_siurec.server.trend_feed import TrendFeed

logger = logging.getLogger(__name__)
SECONDS_BETWEEN_ROUNDS = 1.0
_SECONDS_TO_START = 3  # the server then starts without the store
_SECONDS_TO_STOP = 1
_MAX_WAITING_LISTS = 20_000  # while the store is down, older ones are dropped
_LISTS_PER_COMMIT = 200


class StoreFollower:
    """Looks at the store once a second, in a thread.

    Attributes:
        changes: The store's changed cells and forgotten people.
        served_lists: The lists that are still to be written to the store. Any thread may append.
        last_arrival: When the newest event was stored, if any is known.
        failure: Why the store could not be used in the last round, or None if it could.
    """

    def __init__(self, store: EventStore, reloader: RunReloader[Any]) -> None:
        """Follow a store for the run that is served, and for each later one."""
        self.changes = KnownChanges(store)
        self.served_lists: deque[ServedList] = deque(maxlen=_MAX_WAITING_LISTS)
        self.last_arrival: float | None = None
        self.failure: str | None = "The store has not answered yet."
        self._store = store
        self._reloader = reloader
        self._has_looked = threading.Event()
        self._trend_feed: TrendFeed | None = None
        reloader.prepare_with(lambda served: self.changes.add_run(served.run))

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow the store for as long as the context lasts, which starts after a first look."""
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=[stop], daemon=True)
        thread.start()
        self._has_looked.wait(_SECONDS_TO_START)
        try:
            yield
        finally:
            stop.set()
            thread.join(_SECONDS_TO_STOP)

    def _follow(self, stop: threading.Event) -> None:
        self._try_round()
        while not stop.is_set():
            stop.wait(SECONDS_BETWEEN_ROUNDS)
            self._try_round()  # also after the stop, for the last lists
        self._store.close()

    def _try_round(self) -> None:
        """Do one round, and log when the store goes down or comes back."""
        is_first = not self._has_looked.is_set()
        try:
            self._do_round()
        except Exception as error:  # whatever went wrong, the next round must come
            if is_first or self.failure is None:
                is_expected = isinstance(error, InputError)
                logger.warning("Lists lack live events. %s", error, exc_info=not is_expected)
            self.failure = str(error) or type(error).__name__
        else:
            if self.failure and not is_first:
                logger.warning("The store answers again.")
            self.failure = None
        self._has_looked.set()

    def _do_round(self) -> None:
        state = self._store.read_state()
        self.changes.catch_up(state)
        run = self._reloader.served.run
        # A store that was restored from a backup would reuse numbers that the run has seen.
        n_reused = run.last_live_events.get(state.store_id, 0) - state.last_event
        if n_reused > 0:
            self._store.skip_numbers(n_reused)
        self.last_arrival = self._store.read_last_arrival()
        self._write_served_lists()
        if self._trend_feed is None or self._trend_feed.run is not run:
            self._trend_feed = TrendFeed(run)
        self._trend_feed.follow(self._store, state)

    def _write_served_lists(self) -> None:
        """Write the waiting lists in short transactions, between which events get their turn."""
        n_left = len(self.served_lists)
        while n_left:
            lists = [self.served_lists.popleft() for _ in range(min(n_left, _LISTS_PER_COMMIT))]
            self._store.add_lists(lists)
            n_left -= len(lists)
