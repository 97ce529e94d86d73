"""Ids in a request that a spreadsheet or a typist has changed."""

import re
from collections.abc import Callable, Iterable

from recbole_siurec.errors import InputError
from recbole_siurec.io.spellings import ROUNDED_ID

_LONGEST_PADDED = 18  # digits, as in SAP's material numbers


def check_not_damaged(
    source: str, unknown: Iterable[str], role: str, is_known: Callable[[str], object]
) -> None:
    """Refuse an unknown id that is rounded, or a known one but for its case or leading zeros."""
    for text in unknown:
        if re.fullmatch(ROUNDED_ID, text):
            raise InputError(
                f"{source}: a spreadsheet has rounded the {role} {text}. Save the ids as text."
            )
        if twin := next(filter(is_known, _other_spellings(text)), None):
            raise InputError(
                f"{source}: the run has no {role} {text[:80]!r}, but it has {twin[:80]!r}. Write "
                "ids as the run has them, with their leading zeros and capitals."
            )


def _other_spellings(text: str) -> list[str]:
    if not text.isdigit():
        return [text.upper(), text.lower()]
    bare = text.lstrip("0") or "0"
    return [bare.zfill(width) for width in range(len(bare), _LONGEST_PADDED + 1)]
