"""Opening the store's database: its engine, its first tables, its version, and its errors."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, event, func, insert, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from recbole_siurec.database_urls import hide_password
from recbole_siurec.errors import InputError
from recbole_siurec.io.databases.connections import sqlite_file
from recbole_siurec.io.databases.engines import (
    create_engine_for,
    describe_database_error,
    parse_url,
)
from recbole_siurec.live.tables import METADATA, STATE, VERSION

_OWNER_ONLY = 0o600
_CREATION_LOCK = 0x5349_5552  # any number that all servers agree on
# With these, libpq gives up on a host that has vanished after seconds, and not after hours.
_DEAD_HOST_PROBES = {
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_SQLITE_SETTINGS = (
    "synchronous=FULL",  # a commit is on the disk, so it outlasts a loss of power too
    "secure_delete=ON",  # deleted rows are overwritten
)


class StoreDownError(InputError):
    """The store cannot be reached, read or written just now. The message has no password."""


class NoStoreError(InputError):
    """The database is not one that holds a store."""


class StoreConnection:
    """The way to a store's database, which need not be up when this is made. Threads may share it.

    Attributes:
        name: The store's file, or its URL without the password.
        file: The SQLite file, or None if the store is on a database server.
    """

    def __init__(self, url: str, *, creates: bool) -> None:
        """Check the URL, without connecting.

        Args:
            url: A URL of SQLite or PostgreSQL.
            creates: Whether to make the store if there is none yet.
        """
        self._url = url
        self._creates = creates
        self.file = _find_file(url)
        self.name = str(self.file or hide_password(url))
        self._engine = _create_engine(url, is_file=self.file is not None)
        self._lock = threading.Lock()
        self._is_checked = False
        self._inode: int | None = None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Give a connection on which each statement sees all that was committed before it."""
        with self._reporting_errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Give a connection whose changes are committed together at the end, or not at all."""
        with self._reporting_errors(), self._engine.begin() as connection:
            yield connection

    def close(self) -> None:
        """Close the connections that are not in use."""
        self._engine.dispose()

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            self._check_once()
            yield
        except (SQLAlchemyError, OSError) as error:
            self._is_checked = False  # it may come back empty, or as another store
            cause = describe_database_error(error, self._url)
            raise StoreDownError(f"The store cannot be used. {cause}") from None

    def _check_once(self) -> None:
        """Make sure that the tables are there, and of a version that this release knows."""
        if self._is_checked and self._read_inode() == self._inode:
            return
        with self._lock:
            if self.file:
                self._open_file(self.file)
            with self._engine.begin() as connection:
                version = self._read_version(connection)
            if version > VERSION:
                raise StoreDownError(
                    f"The store {self.name} has format version {version}, and this release reads "
                    f"up to {VERSION}. Upgrade recbole-siurec."
                )
            self._is_checked = True

    def _read_inode(self) -> int | None:
        try:
            return self.file.stat().st_ino if self.file else None
        except FileNotFoundError:
            return None

    def _open_file(self, file: Path) -> None:
        """Follow the file's name. What is written to a deleted file would be lost."""
        if not file.exists():
            if not self._creates:
                raise InputError(f"There is no store of live events at {file}.")
            file.touch(_OWNER_ONLY)
        inode = self._read_inode()
        if inode != self._inode:
            self._engine.dispose()
            self._inode = inode

    def _read_version(self, connection: Connection) -> int:
        """Return the store's version, after making the store if that is needed and allowed."""
        if not inspect(connection).has_table(STATE.name):
            if not self._creates:
                raise NoStoreError(f"{self.name} holds no store of live events.")
            self._create_tables(connection)
        return connection.execute(select(STATE.c.version)).scalar_one()

    def _create_tables(self, connection: Connection) -> None:
        """Make the tables in one transaction, unless another process has just done so."""
        if self.file:
            # The file keeps this mode, in which readers never wait for a writer.
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(_CREATION_LOCK)))
        METADATA.create_all(connection)
        if connection.execute(select(STATE)).first() is None:
            state = {"store_id": secrets.token_hex(8), "last_event": 0, "revision": 0}
            connection.execute(insert(STATE).values(version=VERSION, **state))


def _find_file(url: str) -> Path | None:
    """Return the file that a URL of SQLite names, or None for a URL of PostgreSQL."""
    if parse_url(url).get_backend_name() not in ("sqlite", "postgresql"):
        raise NoStoreError(
            f"store: expected a file, sqlite:///FILE or postgresql://…, not {hide_password(url)}."
        )
    file = sqlite_file(url)
    return file.absolute() if file else None


def _create_engine(url: str, *, is_file: bool) -> Engine:
    if not is_file:
        return create_engine_for(
            url,
            pool_pre_ping=True,  # it replaces a connection that a restart has closed
            isolation_level="READ COMMITTED",
            connect_args=_DEAD_HOST_PROBES,
        )
    engine = create_engine_for(url, max_overflow=-1)  # so that no reader waits for a connection
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    for setting in _SQLITE_SETTINGS:
        connection.execute(f"PRAGMA {setting}")
