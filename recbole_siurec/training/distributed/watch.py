"""Noticing that another rank is gone, which a rank that computes or waits on a GPU cannot do."""

import _thread
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

import torch.distributed as dist

SILENCE_SECONDS = 60  # A machine that is silent for longer is given up.
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 1.5  # An orderly end, or an error with a cause of its own, may come first.
_LAST_RESORT_SECONDS = 30
_GAVE_UP_KEY = "gave up"


class RankLostError(BaseException):
    """Another rank is gone. It may interrupt any code, so no `except Exception` may swallow it."""


def is_lost_contact(error: BaseException) -> bool:
    """Return whether `error` only says that another rank is gone."""
    is_from_gloo = isinstance(error, RuntimeError) and "gloo" in str(error)
    return is_from_gloo or isinstance(error, dist.DistError | RankLostError)


class Heartbeat:
    """Signs of life between machines. Torch's launcher sees only the processes of its machine."""

    def __init__(self, store: dist.Store, local_ranks: range, world_size: int) -> None:
        """Start to listen.

        Args:
            store: A connection to the store that rank 0 serves.
            local_ranks: The ranks of this machine.
            world_size: The number of ranks on all machines.
        """
        self._store = store
        self._local_ranks = local_ranks
        remote_ranks = [rank for rank in range(world_size) if rank not in local_ranks]
        self._beats = dict.fromkeys(remote_ranks, 0)
        self._last_heard = dict.fromkeys(remote_ranks, time.monotonic())

    def exchange(self) -> bool:
        """Send this machine's beat, and return whether all the other machines are still there."""
        try:
            for rank in self._local_ranks:
                self._store.add(f"beat {rank}", 1)
            for rank in self._last_heard:
                beats = self._store.add(f"beat {rank}", 0)
                if beats != self._beats[rank]:
                    self._beats[rank] = beats
                    self._last_heard[rank] = time.monotonic()
            if self._store.check([_GAVE_UP_KEY]):
                return False
        except dist.DistError:
            return False
        return time.monotonic() - min(self._last_heard.values()) <= SILENCE_SECONDS

    def give_up(self) -> None:
        """Tell the other machines that this one has failed, if they can still be reached."""
        with suppress(dist.DistError):
            self._store.set(_GAVE_UP_KEY, "")


@contextmanager
def _interrupts_raise_rank_lost(lost: threading.Event) -> Iterator[None]:
    """Inside, SIGINT raises RankLostError once `lost` is set. Until then it keeps its meaning."""
    previous = signal.getsignal(signal.SIGINT)

    def handle(number: int, frame: FrameType | None) -> None:
        if lost.is_set():
            raise RankLostError
        if callable(previous):
            previous(number, frame)
        elif previous != signal.SIG_IGN:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous or signal.SIG_DFL)


class _Watchdog(threading.Thread):
    """A thread that waits for the loss of a rank, and then gets the training out of its work."""

    def __init__(
        self, is_lost: Callable[[], bool], release: Callable[[], None], interrupts: bool
    ) -> None:
        super().__init__(daemon=True)
        self.lost = threading.Event()
        self._is_lost = is_lost
        self._release = release
        self._interrupts = interrupts
        self._dismissed = threading.Event()
        self._lock = threading.Lock()  # No interrupt may follow the return of `dismiss`.

    def run(self) -> None:
        while not self._is_lost():
            if self._dismissed.wait(_POLL_SECONDS):
                return
        self._dismissed.wait(_GRACE_SECONDS)
        with self._lock:
            if self._dismissed.is_set():
                return
            self.lost.set()
            if self._interrupts:
                _thread.interrupt_main()
        self._release()
        if self._interrupts and not self._dismissed.wait(_LAST_RESORT_SECONDS):
            print("error: Lost another process, and this one is stuck.", file=sys.stderr)
            os._exit(1)

    def dismiss(self) -> None:
        with self._lock:
            self._dismissed.set()


@contextmanager
def watching(is_lost: Callable[[], bool], release: Callable[[], None]) -> Iterator[None]:
    """Interrupt the code inside with a RankLostError when another rank is lost.

    Python can interrupt only its main thread. In any other, the code goes on until its next
    message to the other ranks fails.

    Args:
        is_lost: Tells whether a rank is lost. It is polled from another thread.
        release: Ends whatever the code inside may be waiting for.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    watchdog = _Watchdog(is_lost, release, interrupts=in_main_thread)
    with ExitStack() as cleanup:
        cleanup.callback(watchdog.dismiss)  # The interrupt may land in the dismissal below.
        if in_main_thread:
            cleanup.enter_context(_interrupts_raise_rank_lost(watchdog.lost))
        cleanup.callback(watchdog.dismiss)
        watchdog.start()
        yield
