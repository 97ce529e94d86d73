"""Which columns of a user table may be used, and whether they hold labels or numbers."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.catalog.cells import filled_cells, text_cells
from recbole_siurec.data.catalog.column_types import infer_column_type
from recbole_siurec.data.table_helpers import match_texts
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, name_words

# These two are matched against a name in lower case, without its spaces and underscores.
_PERSONAL_NAME = re.compile(
    r"^(customer|user|billing|shipping)?name$|(first|last|full|nick|sur|given|family|middle|display"
    r"|vor|nach)name$|(mail|phone|phonenumber|telefon|address\d?|street\d?|password|token|iban)$"
    r"|^(tel|ip|ssn|login)$"
)
_POSTCODE_NAME = re.compile(r"(zip|plz|postal)$")
# A column with such a word in its name sums up events as of the export, the test's included.
_SUMMARY_WORD = re.compile("total|last|latest|count|lifetime|spen[dt]|orders|purchases|ltv|clv|rfm")
# A spreadsheet writes dates as plain numbers, which only the column's name gives away.
_DATE_WORD = re.compile("date|datetime|timestamp|created|updated|joined|registered|dob|birthdate")
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?[-. ]+\pL{3,9}[-., ]+(\d{4}|\d\d)|\pL{3,9}\.? \d\d?,? \d{4})([T, ].*)?$"
)
_MOST_FLAG_VALUES = 2  # `email: yes` is no address
_SMALLEST_CODE = 1e6  # whole numbers above this that never repeat are phones, cards or times
_MOST_CODED_VALUES = 32  # so few numbers, each of many users, stand for labels such as regions
_FEWEST_USERS_PER_CODE = 20
_N_RANGES = 8


class ColumnUse(NamedTuple):
    """How a column is used.

    Attributes:
        description: `category`, `number`, or `unused` with its reason, as `inspect` shows it.
        numbers: Each row's value, if it is used as a number.
    """

    description: str
    numbers: Floats | None = None

    @property
    def is_used(self) -> bool:
        """Whether the run stores the column and learns from it."""
        return not self.description.startswith("unused")


def infer_column_use(table: Table, index: int, report: ReadReport) -> ColumnUse:
    """Return how a column of a user table is used.

    Args:
        table: The user table.
        index: The column's index.
        report: Is warned of numbers that cannot be read.
    """
    name = table.name_of(index)
    cells = text_cells(table.column(index))
    filled = filled_cells(cells)
    if reason := _find_objection(name, filled):
        return ColumnUse(f"unused ({reason})")
    column_type, numbers = infer_column_type(table, index, cells, report)
    if numbers is not None and not _POSTCODE_NAME.search(name_key(name)):
        return _infer_use_of_numbers(numbers)
    is_shared = 2 * len(filled.unique()) <= len(filled)
    has_lists = column_type == "category" and match_texts(filled, r"[|;,]").any()
    if column_type in ("category", "number", "text") and (is_shared or has_lists):
        return ColumnUse("category")
    return ColumnUse("unused")


def _find_objection(name: str, filled: pa.Array) -> str:
    """Return why a column with these filled cells must not be used, or nothing if it may."""
    if not len(filled):
        return "blank"
    is_flag = len(filled.unique()) <= _MOST_FLAG_VALUES
    if (_PERSONAL_NAME.search(name_key(name)) and not is_flag) or _mostly_match(filled, r"\S@\S"):
        return "personal"
    words = name_words(name)
    if _mostly_match(filled, _DATE) or (any(map(_DATE_WORD.fullmatch, words)) and not is_flag):
        return "dates"
    if any(map(_SUMMARY_WORD.fullmatch, words)):
        return "it may tell of later events"
    return ""


def _mostly_match(cells: pa.Array, pattern: str) -> bool:
    return bool(match_texts(cells, pattern).mean() > 0.5)


def _infer_use_of_numbers(numbers: Floats) -> ColumnUse:
    values = numbers[np.isfinite(numbers)]
    distinct = np.unique(values)
    are_whole = bool((distinct == distinct.round()).all())
    if are_whole and len(distinct) == len(values):
        numbers_rows = distinct[-1] - distinct[0] == len(distinct) - 1
        if numbers_rows or np.median(np.abs(distinct)) >= _SMALLEST_CODE:
            return ColumnUse("unused")
    most_codes = min(_MOST_CODED_VALUES, len(values) / _FEWEST_USERS_PER_CODE)
    if len(distinct) <= max(most_codes, _MOST_FLAG_VALUES):
        return ColumnUse("category")
    return ColumnUse("number", numbers)


def find_range_bounds(numbers: Floats) -> Floats:
    """Return where each but the first of some equally full ranges of these `numbers` begins."""
    shares = np.arange(1, _N_RANGES) / _N_RANGES
    return np.unique(np.quantile(numbers[np.isfinite(numbers)], shares, method="higher"))
