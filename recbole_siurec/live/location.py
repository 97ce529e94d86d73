"""Where a store is. This module imports no SQLAlchemy, so that any command can ask quickly."""

import os
from pathlib import Path

from recbole_siurec.database_urls import is_database_url

DEFAULT_SUFFIX = ".events.sqlite"
STORE_VARIABLE = "RECBOLE_SIUREC_STORE"


def named_store(store: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """Return the `store` that a command was given, or else the environment's, if there is one."""
    return store or os.environ.get(STORE_VARIABLE) or None


def default_store(run: str | os.PathLike[str]) -> Path:
    """Return the store's file beside a run's path. A link keeps its store wherever it points."""
    path = os.path.abspath(run)  # noqa: PTH100 (`Path.resolve` would follow the link)
    return Path(path + DEFAULT_SUFFIX)


def store_url(store: str | os.PathLike[str]) -> str:
    """Return the URL of a store that is given as a URL, or as the path of its SQLite file."""
    if isinstance(store, str) and is_database_url(store):
        return store
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(Path(store).absolute())).render_as_string()
