"""The apostrophe that keeps a spreadsheet from running a cell, and the way back."""

import re
from collections.abc import Callable

# Apostrophes that are already there count too, so that no two texts are written alike.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?$)[=+\-@\t\r]")


def as_spreadsheet_text(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def from_spreadsheet_text(text: str) -> str:
    """Undo `as_spreadsheet_text`. Any other apostrophe, as in `'tis`, stays."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def restore_id(text: str, is_known: Callable[[str], object], from_csv: bool = True) -> str:
    """Return the id that a text stands for, which our own CSV may have guarded.

    In a CSV file the apostrophe is ours, unless only the id with it is known. Anywhere else it
    belongs to the id, unless only the id without it is known.

    Args:
        text: The id as the user gave it.
        is_known: Gives something true for an id that the run has.
        from_csv: Whether the text comes from a CSV file.
    """
    bare = from_spreadsheet_text(text)
    if bare == text:
        return text
    likelier = bare if from_csv else text
    other = text if from_csv else bare
    return other if is_known(other) and not is_known(likelier) else likelier
