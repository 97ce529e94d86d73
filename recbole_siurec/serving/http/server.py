"""`serve()`: where it listens, who may ask, and its worker processes."""

import ipaddress
import json
import logging
import os
import socket
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recbole_siurec.errors import InputError
from recbole_siurec.serving.requests import whole_number
from recbole_siurec.serving.switch import Switch

logger = logging.getLogger(__name__)
TOKEN = "RECBOLE_SIUREC_TOKEN"
_FOR_WORKERS = "RECBOLE_SIUREC_SERVED"
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _token() -> str | None:
    return os.environ.get(TOKEN, "").strip() or None


def worker_app() -> Any:
    from recbole_siurec.serving.http.app import create_app

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    path, model = json.loads(os.environ[_FOR_WORKERS])
    switch = Switch(Path(path), model)
    logger.info("Worker %d is ready.", os.getpid())
    return create_app(switch, _token())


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
    if not (_is_loopback(host) or _token() or no_token):
        raise InputError(
            f"host: others could reach {host or 'every address'}. Set a bearer token in {TOKEN}, "
            "or pass --no_token to let anyone ask."
        )
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("serve needs FastAPI and uvicorn: pip install '.[serve]'")
    import uvicorn

    from recbole_siurec.serving.http.app import create_app

    switch, workers = Switch(Path(run).absolute(), model), whole_number(workers, "workers")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from None
    # Connections inherit this. Without it, a kept one waits 40 ms for each answer's body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if ":" in host else host
    logger.info("Serving %s on http://%s:%d", switch.run.folder, address, listener.getsockname()[1])
    options: dict[str, Any] = {"log_level": "warning", "access_log": False, "ws": "none"}
    with listener:
        if hasattr(socket, "AF_UNIX"):  # uvicorn takes over a socket only there
            options["fd"] = listener.fileno()
        else:
            options |= {"host": host, "port": listener.getsockname()[1]}
            listener.close()
        if workers == 1:
            return uvicorn.run(create_app(switch, _token()), **options)
        os.environ[_FOR_WORKERS] = json.dumps([str(switch.path), model])
        os.environ.update({name: os.environ.get(name, "1") for name in _THREADS})
        del switch
        return uvicorn.run(f"{__name__}:worker_app", factory=True, workers=workers, **options)
