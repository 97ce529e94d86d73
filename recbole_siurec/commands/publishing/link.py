"""The link that a server follows, which one process at a time may move."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from recbole_siurec.errors import InputError
from recbole_siurec.storage.atomic import replace_link, require_can_link
from recbole_siurec.storage.run_folder import MANIFEST

logger = logging.getLogger(__name__)


class Link:
    """A symbolic link to the served run. It need not exist yet.

    Attributes:
        path: Where the link is.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Refuse a `path` at which no link can be put, or whose link is not to a run."""
        self.path = Path(path)
        try:
            if self.path.exists() and not self.path.is_symlink():
                kind = "folder" if self.path.is_dir() else "file"
                raise InputError(
                    f"publish: {self.path} is a {kind}, and only a link is ever replaced. Name a "
                    "link, or a path that does not exist yet."
                )
            require_can_link(self.path)
        except OSError as error:
            raise InputError(f"publish: cannot write {self.path}: {error.strerror}.") from None
        if self.target and not (self.target / MANIFEST).is_file():
            raise InputError(f"publish: {self.path} is a link to {self.target}, which is no run.")

    @property
    def target(self) -> Path | None:
        """The folder that the link leads to now, or None if it leads nowhere."""
        return self.path.resolve() if self.path.exists() else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other process is publishing here, and keep others waiting in the block."""
        # The system releases the lock however the process ends.
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logger.info("Waiting for another process, which is publishing to %s.", self.path)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def move_to(self, folder: Path) -> None:
        """Point the link at a run's `folder`, so that nobody ever finds it missing."""
        replace_link(self.path, folder)
