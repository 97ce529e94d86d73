"""Make the SQLAlchemy engine of a URL, and word a database's errors without its password."""

import re
from typing import Any
from urllib.parse import unquote

import sqlalchemy
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from recbole_siurec.database_urls import HIDDEN, find_passwords, hide_password
from recbole_siurec.errors import InputError, escape_controls

_CONNECT_SECONDS = 10
_POSTGRES_DRIVER = "postgresql+psycopg"
# The drivers of these databases wait for a silent host for minutes, and take `connect_timeout`.
_WITH_CONNECT_TIMEOUT = ("postgresql+psycopg", "mysql", "mariadb")
_EXAMPLES = "postgresql://user:password@host:5432/database or sqlite:///shop.db"


def parse_url(url: str) -> sqlalchemy.URL:
    """Return the parts of a URL, with psycopg 3 as PostgreSQL's driver unless it names another.

    Raises:
        InputError: It is malformed, or a part of its password would be taken for the host.
    """
    shown = hide_password(url)
    try:
        parts = sqlalchemy.make_url(url.strip())
        shown_parts = sqlalchemy.make_url(shown.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"{shown} is not a database URL, such as {_EXAMPLES}.") from None
    if (parts.host, parts.database) != (shown_parts.host, shown_parts.database):
        raise InputError(f"{shown}: write each @ as %40, except the one before the host.")
    if parts.password == HIDDEN:  # as in a run's settings; the driver may have a file of passwords
        parts = parts._replace(password=None)
    if parts.drivername in ("postgres", "postgresql"):
        return parts.set(drivername=_POSTGRES_DRIVER)
    return parts


def create_engine_for(url: str, **options: Any) -> sqlalchemy.Engine:
    """Return an engine for a URL. It connects when it is first used.

    Args:
        url: The database, as SQLAlchemy spells it. `postgres://` is taken too.
        **options: Keywords of `sqlalchemy.create_engine`.

    Raises:
        InputError: The URL is malformed, or its driver is not installed.
    """
    parts = parse_url(url)
    shown = hide_password(url)
    if parts.drivername.startswith(_WITH_CONNECT_TIMEOUT) and "connect_timeout" not in parts.query:
        parts = parts.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS)})
    try:
        return sqlalchemy.create_engine(parts, hide_parameters=True, **options)
    except NoSuchModuleError:
        raise InputError(
            f"{shown}: SQLAlchemy knows no database {parts.drivername!r}. Write a URL such as "
            f"{_EXAMPLES}, or install that database's dialect."
        ) from None
    except ImportError as error:
        if parts.drivername == _POSTGRES_DRIVER:
            advice = "PostgreSQL's driver is missing. In a clone, run: pip install '.[postgres]'"
        else:
            advice = f"its driver is missing. Install the package that has {error.name!r}."
        raise InputError(f"{shown}: {advice}") from None
    except (ArgumentError, ValueError) as error:
        raise InputError(describe_database_error(error, url)) from None


def describe_database_error(error: BaseException, url: str) -> str:
    """Return one line with the URL and the database's own message, and without the password.

    Raise it `from None`, so that no traceback shows the driver's exception.
    """
    cause = getattr(error, "orig", None) or error
    lines = str(cause).strip().splitlines() or [type(cause).__name__]
    # The other lines repeat the statement, or the values of a row.
    message = " ".join(lines[0].split())
    for password in find_passwords(url):
        for spelling in (password, unquote(password)):
            message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", HIDDEN, message)
    return escape_controls(f"{hide_password(url)}: {message}")
