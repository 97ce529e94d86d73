"""A real PostgreSQL on loopback, started once by each test process that needs it.

Ask for `postgres_url` to get an empty database. To see what happens while it is down, also ask
for `postgres_server`, and use `with postgres_server.stopped():`.
"""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

USER = "shop"
PASSWORD = "s3cret-Passw0rd"
_START_SECONDS = 60
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "shared_buffers": "16MB",
    "autovacuum": "off",
}


def find_programs():
    """Return the folder of PostgreSQL's programs, or None. Debian keeps it off the PATH."""
    on_path = shutil.which("initdb")
    if on_path:
        return Path(on_path).resolve().parent
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


class PostgresServer:
    """A server with its data in `folder`, whose one user has a password."""

    def __init__(self, programs, folder):
        self._programs = programs
        self._folder = folder
        self._numbers = itertools.count()
        self._process = None
        # PostgreSQL refuses to run as root.
        self._options = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
        if self._options["user"]:
            shutil.chown(folder, self._options["user"])
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        command = [programs / "initdb", "--pgdata=data", "--no-sync", "--no-locale", "-E", "UTF8"]
        command += [f"--username={USER}", "--pwfile=password", "--auth=password"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._options)

    def url(self, database):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def start(self):
        """Start the server, and wait until it takes connections."""
        import psycopg

        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port)]
        command += [f"--{key}={value}" for key, value in _SETTINGS.items()]
        log = self._folder / "log"
        with log.open("a") as file:
            self._process = subprocess.Popen(command, stdout=file, stderr=file, **self._options)
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                psycopg.connect(self.url("postgres")).close()
                return
            except psycopg.OperationalError:
                time.sleep(0.02)
        self.stop()
        pytest.fail(f"PostgreSQL did not start:\n{log.read_text()}")

    def stop(self):
        """End every connection, and stop the server. Its data stays."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    @contextmanager
    def stopped(self):
        """Keep the server down during a block, and start it again on the same port."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def create_database(self):
        """Return the URL of a new, empty database."""
        import psycopg

        name = f"shop{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg", reason="psycopg, of the extra `postgres`, is not installed")
    programs = find_programs()
    if programs is None or os.name != "posix":
        pytest.skip("PostgreSQL is not installed: no initdb on the PATH or in /usr/lib/postgresql")
    # Not under pytest's own folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = PostgresServer(programs, Path(folder))
        server.start()
        yield server
        server.stop()


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of an empty database. It holds `PASSWORD`."""
    return postgres_server.create_database()
