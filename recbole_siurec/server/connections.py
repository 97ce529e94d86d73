"""Time-outs for clients that are idle, stalled or slow. uvicorn has one only between requests.

A new worker imports this before it can answer uvicorn's check on its health, which allows it five
seconds. So this imports nothing slow, such as NumPy.
"""

import asyncio
import errno
import logging
import math
import sys
import time
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from recbole_siurec.server.middleware import MOST_BYTES

logger = logging.getLogger(__name__)
SECONDS_BETWEEN_CHECKS = 1.0
# A client may keep the server waiting for so many checks.
_PATIENCE = 10
_PATIENCE_AT_SHUTDOWN = 5
_PATIENCE_WHEN_CROWDED = 2
_BYTES_PER_CHECK = 16 << 10  # a client that sends or reads this much is not waited for
_BYTES_PER_READ = 8 << 10  # a body in one-byte chunks then holds up no other request
_SPARE_DESCRIPTORS = 40  # for the process itself, and for opening the next run
_ACCEPTED_AT_ONCE = 16
_SECONDS_BETWEEN_REPEATS = 60


def _most_connections() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit - _SPARE_DESCRIPTORS


class TimedConnection(H11Protocol, asyncio.BufferedProtocol):
    """Closes once its client has kept the server waiting too long, to send or to read."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._buffer = memoryview(bytearray(_BYTES_PER_READ))
        self._patience = _PATIENCE
        self._waited = 0.0  # in checks
        self._received = 0  # bytes since the last answer
        self._received_at_check = 0
        self._unsent_at_check = 0
        self._timer = self.loop.call_later(SECONDS_BETWEEN_CHECKS, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._received = min(self._received + nbytes, MOST_BYTES)  # more earns no more time
        self.data_received(bytes(self._buffer[:nbytes]))

    def on_response_complete(self) -> None:
        self._waited = 0.0
        self._received = 0
        self._received_at_check = 0
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._waited = 0.0
        super().resume_writing()

    def shutdown(self) -> None:
        self._patience = _PATIENCE_AT_SHUTDOWN
        super().shutdown()

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        moved = self._received - self._received_at_check + max(0, self._unsent_at_check - unsent)
        self._received_at_check = self._received
        self._unsent_at_check = unsent
        cycle = self.cycle
        is_being_answered = cycle and not cycle.more_body and not cycle.response_complete
        if is_being_answered and not unsent:
            self._waited = 0.0
        else:
            self._waited = max(0.0, self._waited + 1 - moved / _BYTES_PER_CHECK)
        is_crowded = len(self.connections) > _most_connections()
        # Rounded, so that the few bytes of half a request do not buy a whole further check.
        if round(self._waited) >= (_PATIENCE_WHEN_CROWDED if is_crowded else self._patience):
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(SECONDS_BETWEEN_CHECKS, self._check)


def accept_few_at_once() -> None:
    """Make the running loop's servers accept in small batches, from a queue that stays long.

    asyncio takes `backlog` for both. Out of descriptors, it fails and sets a timer that many times
    in a row, and each timer starts it over, until the loop does nothing else.
    """
    loop = asyncio.get_running_loop()
    create_server = loop.create_server

    async def create(*arguments: Any, backlog: int, **options: Any) -> asyncio.Server:
        server = await create_server(*arguments, backlog=_ACCEPTED_AT_ONCE, **options)
        for listener in server.sockets:
            with listener.dup() as same:
                same.listen(backlog)
        return server

    loop.create_server = create  # type: ignore[assignment]


class WithoutRepeats(logging.Filter):
    """Lets each message through once a minute, so that clients cannot fill the log."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, object], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = str(record.msg), record.exc_info and record.exc_info[0]
        now = time.monotonic()
        if now < self._quiet_until.get(kind, 0):
            return False
        self._quiet_until[kind] = now + _SECONDS_BETWEEN_REPEATS
        return True


_WITHOUT_REPEATS = WithoutRepeats()


def _report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        logger.warning("Out of file descriptors: new connections wait until idle ones are closed.")
    else:
        logger.error("The event loop failed: %s", context["message"], exc_info=error)


def quieten_log() -> None:
    """asyncio reports each connection that it cannot accept, and uvicorn each that is no HTTP."""
    logger.addFilter(_WITHOUT_REPEATS)
    logging.getLogger("uvicorn.error").addFilter(_WITHOUT_REPEATS)
    asyncio.get_running_loop().set_exception_handler(_report_loop_error)
