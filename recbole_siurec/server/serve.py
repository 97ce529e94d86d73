"""`serve()`: where the server listens, who may ask it, and how many processes answer."""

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
from recbole_siurec.inference.requests.query import Names, check_count, split_names
from recbole_siurec.live.location import default_store, named_store
from recbole_siurec.live.store import EventStore
from recbole_siurec.server.options import ServerOptions
from recbole_siurec.server.reloading import PathReloader
from recbole_siurec.server.run_copy import remove_abandoned_folders

logger = logging.getLogger(__name__)
TOKEN_VARIABLE = "RECBOLE_SIUREC_TOKEN"
_MAX_HEADER_BYTES = 64 << 10  # including the URL
_MAX_WAITING_CONNECTIONS = 2048
_SECONDS_TO_SHUT_DOWN = 8  # Docker kills a process after ten


def serve(
    run: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int = 1,
    no_token: bool = False,
    model: str | None = None,
    store: str | os.PathLike[str] | None = None,
    rules: str | os.PathLike[str] | None = None,
    log_lists: bool = False,
    allowed_hosts: Names = (),
) -> None:
    """Answer requests over HTTP until the process is interrupted.

    The server looks at `run` four times a second. It opens a new run beside the old one, and
    switches once that has given an answer, so no request is dropped. If the new run is damaged or
    unfinished, or lacks a column that the rules need, the old one stays, and `/health` says why. It
    is tried again when its files change, and otherwise after 1 to 60 seconds. Runs are served from
    private copies in the temporary folder, which `TMPDIR` sets and which needs room for two.

    A mistake in the rules file keeps the server from starting. Later, the last good rules stay
    while the file has a mistake, is empty or gone, or names a column that the run lacks. A new text
    counts once it has stayed the same for a second. The first lines of a file can be valid by
    themselves, so a program that may pause for longer should write another file and rename it.

    The store is made if it is not there, with tables whose names start with `siurec_`. One store
    serves one shop. An SQLite file must be on a local disk, and several machines need PostgreSQL.
    Nothing leaves a store by itself: you may delete old rows of `siurec_events` and `siurec_served`
    once `update` has taken them in. A store of a later format version than this release's is
    refused.

    Args:
        run: A finished run's folder, or a link to one. When the link is moved or the files are
            replaced, the new run takes over without a pause.
        host: The address to listen on. Any but loopback needs a bearer token in the environment
            variable RECBOLE_SIUREC_TOKEN, or `no_token`.
        port: The port to listen on. 0 takes a free one, which is logged.
        workers: How many processes answer. They share one copy of the run. One that dies is started
            again, and all end with the first process. WEB_CONCURRENCY is ignored.
        no_token: Whether anyone who reaches `host` may ask, although no token is set.
        model: The code of a custom model, as `FILE.py:Class`.
        store: Where live events are kept: a URL of PostgreSQL, or an SQLite file. The default is
            the environment variable RECBOLE_SIUREC_STORE, or else `RUN.events.sqlite`, which stays
            the same when a link is moved. The variable keeps a password out of the process list.
        rules: A YAML file of rules for every list. It is read again whenever it changes.
        log_lists: Whether to write each list of `/recommend` to the store, for `evaluate`. No
            request waits for this log, so a kill can lose its last second, and it has nothing from
            while the store is down.
        allowed_hosts: The domain names under which a server without a token may be asked, and
            whose web pages may ask it.

    Raises:
        InputError: A token or the extra `serve` is missing, or the run, the rules, the port or
            a file that is named as the store cannot be opened.
    """
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (_is_loopback(host) or token or no_token):
        raise InputError(
            f"host: others could reach {host or 'every address'}. Set a bearer token in "
            f"{TOKEN_VARIABLE}, or pass --no_token to let anyone ask."
        )
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError(
            "serve needs FastAPI, uvicorn and prometheus-client: pip install '.[serve]'"
        )
    path = Path(run).absolute()
    workers = check_count(workers, "workers")
    store = named_store(store)
    options = ServerOptions(
        store=os.fspath(store or default_store(path)),
        token=token,
        allowed_hosts=(host, *split_names(allowed_hosts)),
        log_lists=log_lists,
    )
    if store:
        _check_store(options.store)
    rules_path = None if rules is None else Path(rules).expanduser().absolute()
    remove_abandoned_folders()
    if workers == 1:
        _serve_in_this_process(path, model, rules_path, host, port, options)
    else:
        _serve_in_workers(path, model, rules_path, host, port, workers, options)


def _check_store(location: str) -> None:
    """Refuse a wrong URL, or a file that cannot be a store. A database server may come up later."""
    with closing(EventStore(location, creates=True)) as store:
        if store.database.file:
            store.read_state()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


# FastAPI and uvicorn are optional, so the functions below import what needs them.


def _serve_in_this_process(
    path: Path, model: str | None, rules: Path | None, host: str, port: int, options: ServerOptions
) -> None:
    import uvicorn

    from recbole_siurec.server.app import create_app

    reloader = PathReloader(path, model, rules)
    with listening(host, port, reloader.served.run.folder) as listener:
        # Unless it is told the number of workers, uvicorn reads WEB_CONCURRENCY.
        uvicorn.run(create_app(reloader, options), workers=1, **listener)


def _serve_in_workers(
    path: Path,
    model: str | None,
    rules: Path | None,
    host: str,
    port: int,
    workers: int,
    options: ServerOptions,
) -> None:
    import uvicorn

    from recbole_siurec.server.workers import RunPublisher

    with (
        closing(RunPublisher(path, model, rules)) as publisher,
        listening(host, port, publisher.served.run.folder) as listener,
        publisher.watching(),
    ):
        publisher.prepare_environment(options)
        factory = "recbole_siurec.server.workers:create_worker_app"
        uvicorn.run(factory, factory=True, workers=workers, **listener)


@contextmanager
def listening(host: str, port: int, folder: Path) -> Iterator[dict[str, Any]]:
    """Open a port, log its address, and give the options with which uvicorn serves on it.

    Args:
        host: The address to listen on.
        port: The port, or 0 for a free one.
        folder: The served run, which the log names.
    """
    from recbole_siurec.server.connections import TimedConnection

    is_ipv6 = ":" in host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=_MAX_WAITING_CONNECTIONS
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from None
    # Connections inherit this. Without it, a kept one waits 40 ms for each answer's body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    bound_port = listener.getsockname()[1]
    logger.info("Serving %s on http://%s:%d", folder, f"[{host}]" if is_ipv6 else host, bound_port)
    options: dict[str, Any] = {
        "log_level": "warning",
        "access_log": False,
        "ws": "none",
        "loop": "asyncio",
        "http": TimedConnection,
        "h11_max_incomplete_event_size": _MAX_HEADER_BYTES,
        "timeout_graceful_shutdown": _SECONDS_TO_SHUT_DOWN,
    }
    with listener:
        if hasattr(socket, "AF_UNIX"):  # only there can uvicorn take over an open socket
            options["fd"] = listener.fileno()
        else:
            options["host"] = host
            options["port"] = bound_port
            listener.close()
        yield options
