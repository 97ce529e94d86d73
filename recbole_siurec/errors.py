"""The errors that are told to the user in a few lines, without a traceback."""

import difflib
import heapq
import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_MISSPELT = 100  # characters
_MOST_COMPARED = 20
_MOST_FRAGMENTS = 12


class InputError(ValueError):
    """A mistake in a file, flag or setting. The command exits with status 2."""


class TrainingError(RuntimeError):
    """Training could not go on, such as after a non-finite loss. The command exits with 1."""


class ContractError(AssertionError):
    """`check_model` found something that a model must do and does not."""


def visible(text: str) -> str:
    """Control characters as their escapes, so that a user's text steers no terminal or page."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _most_alike(word: str, names: Iterable[str]) -> list[str]:
    """Return the few names that share most fragments with `word`. difflib is slow for many."""
    width = 2 if len(word) < _MOST_FRAGMENTS else 3
    step = 1 + len(word) // _MOST_FRAGMENTS
    fragments = [word[at : at + width] for at in range(0, len(word), step)]

    def likeness(name: str) -> tuple[int, int]:
        return sum(map(name.__contains__, fragments)), -abs(len(name) - len(word))

    return heapq.nlargest(_MOST_COMPARED, names, likeness)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the known names nearest to `word`, or nothing."""
    if len(word) > _LONGEST_MISSPELT:
        return ""
    by_lower = {name.lower(): name for name in known if len(name) <= _LONGEST_MISSPELT}
    candidates = _most_alike(word.lower(), by_lower)
    close = difflib.get_close_matches(word.lower(), candidates, n=2, cutoff=cutoff)
    return f" Did you mean {' or '.join(by_lower[name] for name in close)}?" if close else ""


def one_of(key: str, value: str, allowed: Iterable[str]) -> str:
    """The allowed name that `value` is, in any case of letters."""
    by_lower = {name.lower(): name for name in allowed}
    if str(value).lower() not in by_lower:
        names = by_lower.values()
        raise InputError(
            f"{key}: {value!r} is not one of {', '.join(names)}.{suggestion(str(value), names)}"
        )
    return by_lower[value.lower()]
