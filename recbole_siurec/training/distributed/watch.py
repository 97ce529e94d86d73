"""Noticing that another process is gone, which a rank that computes or waits on a GPU cannot."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch.distributed as dist

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 1.5  # in which an orderly end, or an error with its own cause, comes first
_LAST_RESORT_SECONDS = 30
_SILENCE_SECONDS = 60
_GAVE_UP = "gave up"


class RankLostError(BaseException):
    """Raised in the training's thread from outside, so no `except Exception` may swallow it."""


class Heartbeat:
    """Between machines, through the store that rank 0 serves."""

    def __init__(self, store: dist.Store, rank: int, nproc: int, size: int) -> None:
        self.store, self.own = store, range(rank, rank + nproc)
        now = time.monotonic()
        self.heard = {other: (0, now) for other in range(size) if other not in self.own}

    def is_broken(self) -> bool:
        try:
            for rank in self.own:
                self.store.add(f"beat {rank}", 1)
            for rank, (before, _) in self.heard.items():
                if (beats := self.store.add(f"beat {rank}", 0)) != before:
                    self.heard[rank] = beats, time.monotonic()
            gave_up = self.store.check([_GAVE_UP])
        except dist.DistError:
            return True
        oldest = min(when for _, when in self.heard.values())
        return gave_up or time.monotonic() - oldest > _SILENCE_SECONDS

    def give_up(self) -> None:
        with suppress(dist.DistError):
            self.store.set(_GAVE_UP, "")


@contextmanager
def watching(is_lost: Callable[[], bool], release: Callable[[], None]) -> Iterator[None]:
    """Once `is_lost`, the code inside gets a RankLostError. `release` ends what it may wait for."""
    left, lock, trainer = threading.Event(), threading.Lock(), threading.get_ident()

    def watch() -> None:
        while not is_lost():
            if left.wait(_POLL_SECONDS):
                return
        left.wait(_GRACE_SECONDS)
        with lock:
            if left.is_set():
                return
            error = ctypes.py_object(RankLostError)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(trainer), error)
        release()
        if not left.wait(_LAST_RESORT_SECONDS):
            print("error: Lost another process, and this one is stuck.", file=sys.stderr)
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        with lock:
            left.set()


def end_with_parent() -> None:
    """The parent holds our standard input open for as long as it lives, however it ends."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
