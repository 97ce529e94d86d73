"""Ids in a request that a spreadsheet or a typist has changed."""

import re
from collections.abc import Callable, Iterable

from recbole_siurec.errors import InputError
from recbole_siurec.io.spellings import ROUNDED_ID

_MAX_PADDED_DIGITS = 18  # as in SAP's material numbers


def check_not_damaged(
    source: str, unknown_ids: Iterable[str], role: str, is_known: Callable[[str], object]
) -> None:
    """Refuse an unknown id that is rounded, or that is a known one but for case or leading zeros.

    Ignoring such an id would leave an item unblocked that its owner believes to be blocked.

    Args:
        source: The file or the field that holds the ids, with which the message starts.
        unknown_ids: Ids that the run lacks.
        role: `user` or `item`.
        is_known: Gives a true value for an id that the run has.
    """
    for text in unknown_ids:
        if re.fullmatch(ROUNDED_ID, text):
            raise InputError(
                f"{source}: a spreadsheet has rounded the {role} {text}. Save the ids as text."
            )
        known_id = next(filter(is_known, _undamaged_spellings(text)), None)
        if known_id:
            raise InputError(
                f"{source}: the run has no {role} {text[:80]!r}, but it has {known_id[:80]!r}. "
                "Write ids as the run has them, with their leading zeros and capitals."
            )


def _undamaged_spellings(text: str) -> list[str]:
    """Return what the id may have been: in another case, or with any number of leading zeros."""
    if not text.isdigit():
        return [text.upper(), text.lower()]
    digits = text.lstrip("0") or "0"
    return [digits.zfill(width) for width in range(len(digits), _MAX_PADDED_DIGITS + 1)]
