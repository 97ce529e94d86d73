"""Keeping the server's rules current. Whatever is wrong with a file, the last good rules stay."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from recbole_siurec.config.text import read_small_text
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.shop_rules.reading import RulesFile, parse_rules_file
from recbole_siurec.inference.shop_rules.resolved import ShopRules

logger = logging.getLogger(__name__)
# The first half of a file is often valid by itself, so a new text must stay the same for so long.
SECONDS_TO_SETTLE = 1.0


class SettledFile:
    """A file that someone may be writing to."""

    def __init__(self, path: Path) -> None:
        """Take the present text of the file at `path` as settled."""
        self._path = path
        self._settled = read_small_text(path)
        self._last_seen = self._settled
        self._seen_since = 0.0

    def read(self) -> str:
        """Return the last text that has stayed the same for a while.

        Raises:
            InputError: The file cannot be read, or is the settled text cut off within a line.
        """
        text = read_small_text(self._path)
        if text != self._last_seen:
            self._last_seen = text
            self._seen_since = time.monotonic()
        elif time.monotonic() >= self._seen_since + SECONDS_TO_SETTLE:
            lost = self._settled.removeprefix(text)
            if lost != self._settled and not text.endswith("\n") and lost.find("\n") > 0:
                line = text.count("\n") + 1
                raise InputError(f"{self._path}, line {line}: the file breaks off within the line.")
            self._settled = text
        return self._settled


class RulesReloader:
    """Follows a rules file, and looks it up in each run that is served.

    Attributes:
        path: The file.
    """

    def __init__(self, path: Path, read_text: Callable[[], str]) -> None:
        """Parse the first text. If that fails there are no good rules, and the error is raised.

        Args:
            path: The file, which messages name.
            read_text: Gives its present text.
        """
        self.path = path
        self._read_text = read_text
        self._text = read_text()
        self._newest = parse_rules_file(path, self._text)  # of those that could be parsed
        self._in_force = self._newest
        self._read_failure: str | None = None
        self._parse_failure: str | None = None
        self._run_failure: str | None = None
        self._logged_refusal: str | None = None

    @classmethod
    def of_file(cls, path: Path) -> Self:
        """Return a reloader that reads the file at `path` itself."""
        return cls(path, SettledFile(path).read)

    @property
    def refusal(self) -> str | None:
        """Why the file's rules are not those in force, or None if they are."""
        return self._read_failure or self._parse_failure or self._run_failure

    def resolve_in_new_run(self, run: OpenRun) -> ShopRules:
        """Return the newest rules for a `run` that is about to be served, or else those in force.

        Raises:
            InputError: The run can satisfy neither, and so must not be served.
        """
        self._parse_new_text()
        if self._newest is not self._in_force:
            with suppress(InputError):
                return _resolve(self._newest, run)
        return _resolve(self._in_force, run)

    def poll(self, run: OpenRun, rules: ShopRules) -> ShopRules:
        """Return the file's rules for the served `run` if they are good, and else its `rules`."""
        self._parse_new_text()
        if rules.file is self._newest:
            self._run_failure = None
        elif not self._run_failure:
            try:
                rules = _resolve(self._newest, run)
                logger.info("Now serving the rules in %s.", self.path)
            except Exception as error:  # whatever is wrong with the new rules, the old ones go on
                self._run_failure = str(error) or type(error).__name__
        self._in_force = rules.file
        if self.refusal and self.refusal != self._logged_refusal:
            logger.warning("Still serving the earlier rules. %s", self.refusal)
        self._logged_refusal = self.refusal
        return rules

    def _parse_new_text(self) -> None:
        try:
            text = self._read_text()
        except InputError as error:
            self._read_failure = str(error)
            return
        self._read_failure = None
        if text == self._text:
            return
        self._text = text
        try:
            self._newest = parse_rules_file(self.path, text)
        except Exception as error:
            self._parse_failure = str(error) or type(error).__name__
        else:
            self._parse_failure = None
            self._run_failure = None


def _resolve(file: RulesFile, run: OpenRun) -> ShopRules:
    rules = ShopRules(file, run)
    for warning in rules.warnings:
        logger.info("%s", warning)  # below a warning, so that no worker repeats it
    return rules
