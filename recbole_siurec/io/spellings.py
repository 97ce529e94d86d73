"""The spellings of one id that programs make, and that people take for the same."""

import re
import unicodedata

WHOLE_NUMBER_WITH_ZEROS = r"^(-?\d+)\.0+$"  # as a float or a NUMERIC column is written
ROUNDED_ID = r"^\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"  # as a spreadsheet shows a long number
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_INVISIBLE = "\u200b\u200e\u200f\u2060\xad"
_NO_BREAK_SPACES = "\xa0\u2007\u202f"
_PLAIN_CHARACTERS = str.maketrans(_NO_BREAK_SPACES, " " * len(_NO_BREAK_SPACES), _INVISIBLE)


def plain_spelling(text: str) -> str:
    """Return an id in composed Unicode, without a float's `.0`, and in lower case if an e-mail."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_CHARACTERS)
    if "." not in text:
        return text
    if _EMAIL.fullmatch(text):
        return text.lower()
    return re.sub(WHOLE_NUMBER_WITH_ZEROS, r"\1", text)


def other_spellings(text: str) -> list[str]:
    """Return the spellings under which a run may have an id that it lacks as written."""
    plain = plain_spelling(text)
    if plain.removeprefix("-").isdigit():
        return [plain, f"{plain}.0"]
    if text.isascii() and plain == text:
        return []
    return [plain, unicodedata.normalize("NFD", plain)]
