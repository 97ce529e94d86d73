"""What a cell or a column of text looks like: a date, a number or a word."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

# A `day` is a date alone, a `moment` has a time of day too, and a `clock` has only that. A `large`
# number is one that could be a time since 1970.
CellType = Literal["day", "moment", "clock", "large", "whole", "fraction", "text", "empty"]
DATED = ("day", "moment")
NUMERIC = ("large", "whole", "fraction")

_SMALLEST_EPOCH_TIME = 1e7
_MIN_SHARE_OF_FRACTIONS = 0.2
_FIRST_SERIAL_DAY = 25_000  # in 1968
_LAST_SERIAL_DAY = 60_000  # in 2064

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DIGIT_GROUPS = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?")
_DAY = r"(0?[1-9]|[12]\d|3[01])(st|nd|rd|th)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.](19|20)?\d\d"
    rf"|([a-z]{{3,9}},? )?({_DAY}[ -]{_MONTH}|{_MONTH} +{_DAY}),?[ -]([\d:]+ \S+ )?(19|20)?\d\d)"
    r"(,?[ T]\d.*)?",
    re.I,
)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?[a-z]{1,5}| ?[-+][\d:]+)?", re.I)
_AFTER_MIDNIGHT = re.compile(r"[ T](?!0?0:00(:00(\.0+)?)?(?![\d:.]))\d\d?:\d\d")


def cell_shape(cell: str) -> Literal["value", "code", "word"]:
    """Classify a cell: `value` is a number or a date, `code` has some digits, `word` has none."""
    if _NUMBER.fullmatch(cell) or _DIGIT_GROUPS.fullmatch(cell):
        return "value"
    return "code" if re.search(r"\d", cell) else "word"


def parse_numbers(cells: Sequence[str]) -> list[float]:
    """Return the numbers among the cells, which may have a decimal point or a decimal comma."""
    return [float(cell.replace(",", ".")) for cell in filter(_NUMBER.fullmatch, cells)]


def are_serial_days(cells: Sequence[str]) -> bool:
    """Say whether the cells could be days as a spreadsheet counts them: 45000 is in 2023."""
    numbers = parse_numbers(cells)
    return bool(numbers) and min(numbers) > _FIRST_SERIAL_DAY and max(numbers) < _LAST_SERIAL_DAY


def infer_cell_type(cells: Sequence[str]) -> CellType:
    """Return the type that more than half of the filled cells have, or else `text`."""
    filled = list(filter(None, cells))
    if not filled:
        return "empty"
    half = len(filled) / 2

    # No cell has two of these types, so the commonest is tried first.
    numbers = parse_numbers(filled)
    if len(numbers) > half:
        if np.median(numbers) >= _SMALLEST_EPOCH_TIME:
            return "large"
        share_of_fractions = np.mean([not number.is_integer() for number in numbers])
        return "fraction" if share_of_fractions > _MIN_SHARE_OF_FRACTIONS else "whole"

    dates = list(filter(_DATE.fullmatch, filled))
    if len(dates) > half:
        return "moment" if any(map(_AFTER_MIDNIGHT.search, dates)) else "day"
    clocks = list(filter(_CLOCK.fullmatch, filled))
    return "clock" if len(clocks) > half else "text"
