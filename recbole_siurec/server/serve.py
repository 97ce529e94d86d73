"""`serve()`: where it listens, who may ask, and how it stops."""

import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recbole_siurec.errors import InputError
from recbole_siurec.inference.requests.resolving import whole_number
from recbole_siurec.server.reloading import PathReloader
from recbole_siurec.server.run_copy import remove_abandoned_folders

logger = logging.getLogger(__name__)
TOKEN = "RECBOLE_SIUREC_TOKEN"
_MOST_HEADER_BYTES = 64 << 10  # with the query
_SECONDS_TO_SHUT_DOWN = 8  # Docker kills after ten


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_token() -> str | None:
    return os.environ.get(TOKEN, "").strip() or None


@contextmanager
def _listening(host: str, port: int, folder: Path) -> Iterator[dict[str, Any]]:
    """Open the port, and give the options with which uvicorn serves on it."""
    from recbole_siurec.server.connections import TimedConnection

    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from None
    # Connections inherit this. Without it, a kept one waits 40 ms for each answer's body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if ":" in host else host
    logger.info("Serving %s on http://%s:%d", folder, address, listener.getsockname()[1])
    options: dict[str, Any] = {
        "log_level": "warning",
        "access_log": False,
        "ws": "none",
        "loop": "asyncio",
        "http": TimedConnection,
        "h11_max_incomplete_event_size": _MOST_HEADER_BYTES,
        "timeout_graceful_shutdown": _SECONDS_TO_SHUT_DOWN,
    }
    with listener:
        if hasattr(socket, "AF_UNIX"):  # uvicorn takes over a socket only there
            options["fd"] = listener.fileno()
        else:
            options |= {"host": host, "port": listener.getsockname()[1]}
            listener.close()
        yield options


def serve(
    run: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int = 1,
    no_token: bool = False,
    model: str | None = None,
) -> None:
    """Answer over HTTP until interrupted. If `run` is a link, it is followed wherever it points.

    Any `host` but loopback needs a bearer token in RECBOLE_SIUREC_TOKEN, or `no_token`.
    """
    if not (_is_loopback(host) or read_token() or no_token):
        raise InputError(
            f"host: others could reach {host or 'every address'}. Set a bearer token in {TOKEN}, "
            "or pass --no_token to let anyone ask."
        )
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("serve needs FastAPI and uvicorn: pip install '.[serve]'")
    import uvicorn

    from recbole_siurec.server.app import create_app
    from recbole_siurec.server.workers import Publisher, publishing

    path = Path(run).absolute()
    workers = whole_number(workers, "workers")
    remove_abandoned_folders()
    if workers == 1:
        switch = PathReloader(path, model)
        with _listening(host, port, switch.served.run.folder) as options:
            # Unless it is told the number, uvicorn reads WEB_CONCURRENCY.
            uvicorn.run(create_app(switch, read_token()), workers=1, **options)
        return
    with (
        closing(Publisher(path, model)) as publisher,
        _listening(host, port, publisher.served.run.folder) as options,
        publishing(publisher),
    ):
        factory = "recbole_siurec.server.workers:create_worker_app"
        uvicorn.run(factory, factory=True, workers=workers, **options)
