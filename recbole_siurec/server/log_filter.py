"""A log that clients cannot fill."""

import asyncio
import errno
import logging
import time
from typing import Any

from typing_extensions import override

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPEATS = 60


class RepeatFilter(logging.Filter):
    """Lets each message through once a minute. Messages that differ only in values count as one."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, object], float] = {}

    @override
    def filter(self, record: logging.LogRecord) -> bool:
        exception_cls = record.exc_info[0] if record.exc_info else None
        key = (str(record.msg), exception_cls)
        now = time.monotonic()
        if now < self._quiet_until.get(key, 0):
            return False
        self._quiet_until[key] = now + _SECONDS_BETWEEN_REPEATS
        return True


_REPEAT_FILTER = RepeatFilter()


def _report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        logger.warning("Out of file descriptors: new connections wait until idle ones are closed.")
    else:
        logger.error("The event loop failed: %s", context["message"], exc_info=error)


def quieten_log() -> None:
    """Drop the repeated messages of the running event loop and of uvicorn.

    asyncio reports each connection that it cannot accept, and uvicorn each that speaks no HTTP.
    """
    logger.addFilter(_REPEAT_FILTER)
    logging.getLogger("uvicorn.error").addFilter(_REPEAT_FILTER)
    asyncio.get_running_loop().set_exception_handler(_report_loop_error)
