"""Time-outs for clients that are idle, stalled or slow. uvicorn has one only between requests.

A new worker imports this module before it can answer uvicorn's check on its health, which allows it
five seconds. So this module imports nothing slow, such as NumPy.
"""

import asyncio
import math
import sys
from typing import Any

from typing_extensions import override
from uvicorn.protocols.http.h11_impl import H11Protocol

from recbole_siurec.server.middleware import MAX_BODY_BYTES

SECONDS_BETWEEN_CHECKS = 1.0
# For how many checks a client may keep the server waiting.
_TIMEOUT_CHECKS = 10
_TIMEOUT_CHECKS_AT_SHUTDOWN = 5
_TIMEOUT_CHECKS_WHEN_CROWDED = 2
_BYTES_PER_CHECK = 16 << 10  # a client that sends or reads this much earns one check back
_BYTES_PER_READ = 8 << 10  # so that a body in one-byte chunks holds up no other request
_SPARE_DESCRIPTORS = 40  # for the process itself, and for opening the next run
_ACCEPTED_AT_ONCE = 16


def _max_connections() -> float:
    """Return how many connections the process's limit on open files leaves room for."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return math.inf if soft_limit == resource.RLIM_INFINITY else soft_limit - _SPARE_DESCRIPTORS


class TimedConnection(H11Protocol, asyncio.BufferedProtocol):
    """A connection that closes once its client has been too slow to send or to read.

    A timer checks it once a second. Each check at which the server is waiting for the client counts
    against the client, and the bytes that have moved since the check before count for it.
    """

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._buffer = memoryview(bytearray(_BYTES_PER_READ))
        self._timeout_checks = _TIMEOUT_CHECKS
        self._checks_waited = 0.0
        self._bytes_received = 0  # since the last answer
        self._bytes_received_at_check = 0
        self._bytes_unsent_at_check = 0
        self._schedule_check()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @override
    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    @override
    def buffer_updated(self, nbytes: int) -> None:
        # Bytes beyond the largest body earn no more time.
        self._bytes_received = min(self._bytes_received + nbytes, MAX_BODY_BYTES)
        self.data_received(bytes(self._buffer[:nbytes]))

    @override
    def on_response_complete(self) -> None:
        self._checks_waited = 0.0
        self._bytes_received = 0
        self._bytes_received_at_check = 0
        super().on_response_complete()

    @override
    def resume_writing(self) -> None:
        self._checks_waited = 0.0
        super().resume_writing()

    @override
    def shutdown(self) -> None:
        self._timeout_checks = _TIMEOUT_CHECKS_AT_SHUTDOWN
        super().shutdown()

    def _schedule_check(self) -> None:
        self._timer = self.loop.call_later(SECONDS_BETWEEN_CHECKS, self._check)

    def _check(self) -> None:
        """Close the connection if its time is up, and else check it again later."""
        self._count_wait()
        is_crowded = len(self.connections) > _max_connections()
        timeout_checks = _TIMEOUT_CHECKS_WHEN_CROWDED if is_crowded else self._timeout_checks
        # Rounded, so that the few bytes of half a request do not buy a whole further check.
        if round(self._checks_waited) >= timeout_checks:
            self.transport.abort()
        else:
            self._schedule_check()

    def _count_wait(self) -> None:
        """Add this check to the client's wait, less what the client has earned since the last."""
        bytes_unsent = self.transport.get_write_buffer_size()
        bytes_in = self._bytes_received - self._bytes_received_at_check
        bytes_out = max(0, self._bytes_unsent_at_check - bytes_unsent)
        self._bytes_received_at_check = self._bytes_received
        self._bytes_unsent_at_check = bytes_unsent

        request = self.cycle
        is_being_answered = request and not request.more_body and not request.response_complete
        if is_being_answered and not bytes_unsent:  # the client is waiting for the server
            self._checks_waited = 0.0
        else:
            checks_earned = (bytes_in + bytes_out) / _BYTES_PER_CHECK
            self._checks_waited = max(0.0, self._checks_waited + 1 - checks_earned)


def accept_few_at_once() -> None:
    """Make the running loop's servers accept in small batches, from a queue that stays long.

    asyncio takes `backlog` both for the length of the queue and for the size of a batch. When the
    process is out of descriptors, every accept of a batch fails and sets a timer. Each timer starts
    another batch, until the loop does nothing else.
    """
    loop = asyncio.get_running_loop()
    create_server = loop.create_server

    async def create_batched_server(*args: Any, backlog: int, **kwargs: Any) -> asyncio.Server:
        server = await create_server(*args, backlog=_ACCEPTED_AT_ONCE, **kwargs)
        for listener in server.sockets:
            with listener.dup() as duplicate:  # asyncio's wrapper of a socket has no `listen`
                duplicate.listen(backlog)
        return server

    loop.create_server = create_batched_server  # type: ignore[assignment]
