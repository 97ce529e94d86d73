"""The store as the event loop uses it: in threads, within time limits, and in shared commits."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread

from recbole_siurec.live.connection import StoreDownError
from recbole_siurec.live.records import NewEvent, StoredEvent, StoreState
from recbole_siurec.live.store import EventStore, Role

Result = TypeVar("Result")
_SECONDS_TO_READ = 1.0
_SECONDS_TO_READ_PERSON = 0.005  # in addition, for each
_SECONDS_TO_WRITE = 4.0
_N_READING_THREADS = 4


class _Lane:
    """Threads for one kind of call. While a call hangs, the others fail at once.

    So a store that neither answers nor refuses delays only the first requests, and takes no more
    threads than the lane has.
    """

    def __init__(self, n_threads: int) -> None:
        self._limiter = CapacityLimiter(n_threads)
        self._overdue: set[asyncio.Future[Any]] = set()

    async def call(self, function: Callable[[], Result], seconds: float) -> Result:
        """Return what the function does in a thread, or raise `StoreDownError` after `seconds`."""
        if not self._overdue:
            task = asyncio.ensure_future(to_thread.run_sync(function, limiter=self._limiter))
            await asyncio.wait([task], timeout=seconds)
            if task.done():
                return task.result()
            overdue = asyncio.gather(task, return_exceptions=True)  # nobody wants its result now
            self._overdue.add(overdue)
            overdue.add_done_callback(self._overdue.discard)
        raise StoreDownError("The store does not answer in time.")


class StoreClient:
    """Calls the store for one event loop. Each method may raise `StoreDownError`."""

    def __init__(self, store: EventStore) -> None:
        """Use this store."""
        self._store = store
        self._readers = _Lane(_N_READING_THREADS)
        self._writer = _Lane(1)
        self._turn = asyncio.Lock()
        self._waiting_events: list[NewEvent] = []
        self._next_commit: asyncio.Future[list[bool]] | None = None

    async def read(self, function: Callable[[], Result]) -> Result:
        """Return the result of a function that reads the store."""
        return await self._readers.call(function, _SECONDS_TO_READ)

    async def write(self, function: Callable[[EventStore], Result]) -> Result:
        """Return the result of a function that writes to the store, which it is given."""
        return await self._writer.call(partial(function, self._store), _SECONDS_TO_WRITE)

    async def read_people(
        self, people: Sequence[tuple[Role, str]]
    ) -> tuple[StoreState, list[list[StoredEvent]]]:
        """Return the store's state, and the latest events of each user or session."""
        read = partial(self._store.read_people, people)
        if self._store.database.file and len(people) <= 1:
            return read()  # it waits for nobody, and takes less time than a change of thread
        seconds = _SECONDS_TO_READ + _SECONDS_TO_READ_PERSON * len(people)
        return await self._readers.call(read, seconds)

    async def add_events(self, events: Sequence[NewEvent]) -> list[bool]:
        """Store events, and return for each whether it is new.

        All events that arrive during one commit share the next, and so one wait for the disk.
        """
        start = len(self._waiting_events)
        self._waiting_events += events
        if self._next_commit is None:
            self._next_commit = asyncio.ensure_future(self._commit_waiting_events())
        are_new = await asyncio.shield(self._next_commit)
        return are_new[start : start + len(events)]

    async def _commit_waiting_events(self) -> list[bool]:
        async with self._turn:
            events = self._waiting_events
            self._waiting_events = []
            self._next_commit = None
            return await self.write(lambda store: store.add_events(events))
