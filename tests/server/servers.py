"""Servers on loopback for the tests, in a process or in a thread."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import uvicorn

from recbole_siurec.inference.requests.columns import join_blocks
from recbole_siurec.inference.requests.handler import RequestHandler
from recbole_siurec.inference.requests.query import Query
from recbole_siurec.server import connections, follower
from recbole_siurec.server.app import create_app
from recbole_siurec.server.options import ServerOptions
from recbole_siurec.server.serve import listening
from tests.helpers import ROOT, WITHOUT_TORCH, wait_for

PROGRAM = WITHOUT_TORCH + "from recbole_siurec.cli.main import main\nsys.exit(main())"


def wait_until(condition):
    """Wait for something that another thread of this process does."""
    wait_for(condition, SimpleNamespace(poll=lambda: None), 30)


def point_link(target):
    """Move the link `current`, in one step."""
    Path("link").symlink_to(target)
    Path("link").replace("current")


def served_list(reloader):
    """Return the items that the reloader's run recommends to u1."""
    served = reloader.served
    handler = RequestHandler(served.run, Query(users=["u1"]), print, served.rules)
    return join_blocks(handler.recommend())["item_id"].tolist()


class Server:
    def __init__(self, port):
        self.port = port

    def request(self, method, route, body=None, **headers):
        """Return the answer's status, its Content-Length and its bytes."""
        content = json.dumps(body) if isinstance(body, dict | list) else body
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, route, content, headers)
            answer = connection.getresponse()
            return answer.status, answer.getheader("content-length"), answer.read()

    def ask(self, route, body=None, **headers):
        """Return the status and the JSON of a POST, or of a GET if there is no body."""
        method = "GET" if body is None else "POST"
        status, _, content = self.request(method, route, body, **headers)
        return status, json.loads(content)


class ProcessServer(Server):
    def __init__(self, process):
        super().__init__(int(re.search(r"127.0.0.1:(\d+)", process.stderr.readline())[1]))
        self.process = process


@contextmanager
def serve_in_process(run, *flags, **variables):
    """Run the `serve` command without torch, and check that it ends without a traceback."""
    words = [sys.executable, "-c", PROGRAM, "serve", str(run), "--port=0", *flags]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield ProcessServer(process)
        finally:
            process.terminate()
            # The pipe closes once every process that writes to it has ended.
            _, messages = process.communicate(timeout=60)
            assert "Traceback" not in messages


class ThreadServer(Server):
    def __init__(self, reloader, app_options, options):
        self.reloader = reloader
        config = uvicorn.Config(create_app(reloader, app_options), log_config=None, **options)
        self.uvicorn = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.uvicorn.run)
        self.thread.start()
        wait_until(lambda: self.uvicorn.started)
        super().__init__(self.uvicorn.servers[0].sockets[0].getsockname()[1])

    @property
    def connections(self):
        return self.uvicorn.server_state.connections

    def connect(self):
        """Return a client's socket, once the server has accepted it."""
        before = set(self.connections)
        client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        wait_until(lambda: self.connections - before)
        return client


@contextmanager
def serve_in_thread(reloader, **app_options):
    """Run a server that tests can patch, whose time-outs are a twentieth of the real ones.

    Unless the options name a store, it has an empty one of its own.
    """
    with (
        TemporaryDirectory() as folder,
        patch.object(follower, "SECONDS_BETWEEN_ROUNDS", 0.05),
        patch.object(connections, "SECONDS_BETWEEN_CHECKS", 0.05),
        patch("gc.freeze"),
        listening("127.0.0.1", 0, reloader.served.run.folder) as options,
    ):
        app_options.setdefault("store", str(Path(folder, "events.sqlite")))
        server = ThreadServer(reloader, ServerOptions(**app_options), options)
        try:
            yield server
        finally:
            server.uvicorn.should_exit = True
            server.thread.join()
