"""Handing a store's events to the trends of one run, without holding up requests."""

import time

from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.live.records import StoreState
from recbole_siurec.live.store import EventStore
from recbole_siurec.live.trends import LiveTrends

_MAX_BACKLOG = 200_000  # after a start or a switch, only so many of the newest events are read
_EVENTS_PER_BATCH = 200
_BATCHES_PER_ROUND = 100
_SECONDS_BETWEEN_BATCHES = 0.005  # in which requests have the interpreter to themselves
# Publishing sorts all items. In a large catalogue it waits, so as to take a twentieth of a core.
_PAUSE_PER_SECOND_OF_PUBLISHING = 20
_LONGEST_PAUSE = 30  # in seconds


class TrendFeed:
    """Reads the events that a run has not taken in, each of them once.

    Attributes:
        run: The run whose trends follow them.
    """

    def __init__(self, run: OpenRun) -> None:
        """Start from the trends with which the run was made."""
        self.run = run
        self._trends = LiveTrends(run)
        self._last_read: dict[str, int] = dict(run.last_live_events)
        self._end_of_pause = 0.0

    def follow(self, store: EventStore, state: StoreState) -> None:
        """Let the trends follow the store's new events. A long backlog takes several calls."""
        last_read = max(self._last_read.get(state.store_id, 0), state.last_event - _MAX_BACKLOG)
        for _ in range(_BATCHES_PER_ROUND):
            events = store.read_events(last_read, _EVENTS_PER_BATCH)
            if not events:
                break
            last_read = events[-1].number
            self._last_read[state.store_id] = last_read
            self._trends.add(events)
            if last_read >= state.last_event:
                break
            time.sleep(_SECONDS_BETWEEN_BATCHES)
        if time.monotonic() >= self._end_of_pause:
            started = time.thread_time()
            self._trends.publish()
            pause = _PAUSE_PER_SECOND_OF_PUBLISHING * (time.thread_time() - started)
            self._end_of_pause = time.monotonic() + min(pause, _LONGEST_PAUSE)
