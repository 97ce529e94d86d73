"""What a cell or a column looks like."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

Kind = Literal["day", "moment", "clock", "large", "whole", "fraction", "text", "empty"]
DATED = ("day", "moment")
NUMERIC = ("large", "whole", "fraction")
_SMALLEST_TIME = 1e7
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


def shape_of(cell: str) -> Literal["value", "code", "word"]:
    if _NUMBER.fullmatch(cell) or _DIGIT_GROUPS.fullmatch(cell):
        return "value"
    return "code" if re.search(r"\d", cell) else "word"


def numbers_in(texts: Sequence[str]) -> list[float]:
    return [float(text.replace(",", ".")) for text in texts if _NUMBER.fullmatch(text)]


def is_serial_day(texts: Sequence[str]) -> bool:
    """Whether the cells could be days as a spreadsheet counts them: 45000 is in 2023."""
    numbers = numbers_in(texts)
    return bool(numbers) and min(numbers) > 25_000 and max(numbers) < 60_000


def kind_of_values(texts: Sequence[str]) -> Kind:
    """What most of the filled cells are. A `large` number could be a time since 1970."""
    texts = list(filter(None, texts))
    if not texts:
        return "empty"
    if 2 * len(dates := list(filter(_DATE.fullmatch, texts))) > len(texts):
        return "moment" if any(map(_AFTER_MIDNIGHT.search, dates)) else "day"
    if 2 * len(list(filter(_CLOCK.fullmatch, texts))) > len(texts):
        return "clock"
    if 2 * len(numbers := numbers_in(texts)) <= len(texts):
        return "text"
    if np.median(numbers) >= _SMALLEST_TIME:
        return "large"
    return "fraction" if np.mean([not n.is_integer() for n in numbers]) > 0.2 else "whole"
