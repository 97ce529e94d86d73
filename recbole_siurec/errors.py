"""The errors that are told to the user in a few lines, without a traceback, and their wording."""

import difflib
import heapq
import re
from collections.abc import Iterable
from typing import Any

from recbole_siurec.database_urls import hide_passwords_in

# Control characters, line and direction marks, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_MISSPELT = 100  # characters
_MOST_COMPARED = 20
_MOST_FRAGMENTS = 12
_MOST_SUGGESTED = 2


class InputError(ValueError):
    """A mistake in a file, flag or setting. The command exits with status 2."""

    def __init__(self, message: str) -> None:
        """Keep the `message`. It may quote a database's URL that was given in the wrong place."""
        super().__init__(hide_passwords_in(message))


class TrainingError(RuntimeError):
    """Training could not go on, such as after a non-finite loss. The command exits with 1."""


class HeldBackError(RuntimeError):
    """A run is finished and kept, but was not published. The command exits with status 3.

    Attributes:
        result: The run's result, with its folder as `output` and the checks under `publish`.
    """

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        """Tell the reason in `message`, and keep the run's `result`."""
        super().__init__(message)
        self.result = result or {}


class ContractError(AssertionError):
    """`check_model` found something that a model must do and does not."""


def escape_controls(text: str) -> str:
    """Return `text` with its control characters escaped, so that it steers no terminal or page."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _shortlist(word: str, names: Iterable[str]) -> list[str]:
    """Return the few names that share most fragments with `word`. difflib is slow for many."""
    width = 2 if len(word) < _MOST_FRAGMENTS else 3
    step = 1 + len(word) // _MOST_FRAGMENTS
    fragments = [word[start : start + width] for start in range(0, len(word), step)]

    def similarity(name: str) -> tuple[int, int]:
        n_shared = sum(map(name.__contains__, fragments))
        return n_shared, -abs(len(name) - len(word))

    return heapq.nlargest(_MOST_COMPARED, names, key=similarity)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence, led by a space, that offers the known names nearest to a misspelt one.

    Args:
        word: What the user wrote. The case of its letters does not matter.
        known: The names that exist.
        cutoff: How alike a name must be, from 0 to 1.

    Returns:
        The sentence, or an empty text if no name is near.
    """
    if len(word) > _LONGEST_MISSPELT:
        return ""
    by_lower_case = {name.lower(): name for name in known if len(name) <= _LONGEST_MISSPELT}
    candidates = _shortlist(word.lower(), by_lower_case)
    nearest = difflib.get_close_matches(word.lower(), candidates, _MOST_SUGGESTED, cutoff)
    if not nearest:
        return ""
    return f" Did you mean {' or '.join(by_lower_case[name] for name in nearest)}?"


def match_choice(key: str, value: str, allowed: Iterable[str]) -> str:
    """Return the allowed name that a value is, in any case of letters.

    Args:
        key: The option that has the value, for the message.
        value: What the user wrote.
        allowed: The names that it may be.

    Raises:
        InputError: It is none of them.
    """
    by_lower_case = {name.lower(): name for name in allowed}
    if str(value).lower() not in by_lower_case:
        names = by_lower_case.values()
        raise InputError(
            f"{key}: {value!r} is not one of {', '.join(names)}.{suggestion(str(value), names)}"
        )
    return by_lower_case[value.lower()]
