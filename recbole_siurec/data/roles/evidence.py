"""What a column's contents say about its role, and how to ask the user when they say too little."""

import re
import shlex
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.data.roles.placeholders import blanked, placeholders_among
from recbole_siurec.io.cell_types import NUMERIC, Kind, kind_of_values
from recbole_siurec.io.columns import Table, as_text
from recbole_siurec.io.spellings import plain_spelling
from recbole_siurec.io.vocabulary import key_of

FEWEST_ROWS = 20  # fewer show no pattern
_RUNS = 10
_RUN_ROWS = 3000
_SHOWN_VALUES = 3
_SHOWN_COLUMNS = 12
_MEASURE = re.compile(
    r"quantity|qty|price|amount|count$|weight|label|duration|rating|score|plays"
    r"|total|cost|revenue|tax|votes|hours"
)
_EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
_ID_SHAPES = {
    "user": rf"(?i:u|usr|user|cust|customer)[-_ ]?\d+|A[0-9A-Z]{{11,27}}|{_EMAIL}",
    "item": r"(?i:i|item|movie|prod|product|sku)[-_ ]?\d+|B0[0-9A-Z]{8}|tt\d{7,8}",
}


class Contents:
    """Runs of cells from all over one column, the same rows for every column of a table."""

    def __init__(self, table: Table, index: int) -> None:
        self.table = table
        self.index = index
        self.name = table.name_of(index)

    @cached_property
    def kind(self) -> Kind:
        return kind_of_values(self.table.sample(self.index))

    @cached_property
    def ids(self) -> pd.Categorical:
        """The cells as ids, with the empty text for a missing one."""
        column = self.table.column(self.index)
        starts = range(0, len(column), max(_RUN_ROWS, len(column) // _RUNS))
        runs = [column[start : start + _RUN_ROWS] for start in starts]
        try:
            texts = np.concatenate([pc.utf8_trim_whitespace(as_text(x)).to_numpy() for x in runs])
        except pa.ArrowException:  # lists or records
            texts = np.full(sum(map(len, runs)), "", object)
        ids = pd.Categorical.from_codes(*pd.factorize(texts))
        return blanked(ids, placeholders_among(ids, "any"))

    @cached_property
    def is_filled(self) -> NDArray[np.bool_]:
        return np.asarray(self.ids != "")

    @cached_property
    def distinct(self) -> pd.Index:
        return self.ids.categories[self.ids.categories != ""]

    @property
    def filled_share(self) -> float:
        return float(self.is_filled.mean())

    @property
    def is_measure(self) -> bool:
        """Whether it holds numbers under a name such as quantity or price."""
        is_named = self.table.named and bool(_MEASURE.search(key_of(self.name)))
        return is_named and self.kind in NUMERIC

    @property
    def could_be_id(self) -> bool:
        return self.kind in ("large", "whole", "text") and not self.is_measure

    @cached_property
    def numbers_rows(self) -> bool:
        """Whether it counts the file's rows, or the lines within each order."""
        if len(self.ids) < FEWEST_ROWS or self.kind != "whole":
            return False
        numbers = pd.to_numeric(np.asarray(self.ids), errors="coerce")
        first = numbers[0]
        if first not in (0, 1):
            return False
        goes_on = np.diff(numbers) == 1
        return bool((goes_on | (numbers[1:] == first)).mean() > 0.95 and goes_on.any())

    @property
    def never_repeats(self) -> bool:
        return len(self.distinct) == self.is_filled.sum() >= FEWEST_ROWS

    @property
    def holds_emails(self) -> bool:
        return self._mostly(_EMAIL)

    @property
    def holds_names(self) -> bool:
        """Whether it holds several words a cell, as people's names are written."""
        return self._mostly(r"\S+(\s+\S+)+")

    def is_shaped_like(self, role: str) -> bool:
        """Return whether the ids are spelt as that role's are, such as u17 or SKU-4."""
        return self._mostly(_ID_SHAPES[role])

    def share_among(self, expected: pd.Index) -> float:
        """Return the share of the distinct values that are among the expected ones."""
        plain = self.distinct.map(plain_spelling)
        return float(
            (self.distinct.isin(expected) | plain.isin(expected)).sum() / max(1, len(plain))
        )

    def determines(self, other: "Contents") -> bool:
        """Return whether rows that agree in this column always agree in the other too."""
        rows = self.is_filled & other.is_filled
        own = self.ids.codes[rows].astype(np.int64)
        pairs = own * len(other.ids.categories) + other.ids.codes[rows]
        return len(np.unique(pairs)) == len(np.unique(own))

    def is_same_as(self, other: "Contents") -> bool:
        """Return whether both columns group the rows alike, as an id and its label do."""
        return self.determines(other) and other.determines(self)

    def _mostly(self, pattern: str) -> bool:
        return bool(len(self.distinct) and self.distinct[:200].str.fullmatch(pattern).mean() > 0.5)


def flag_for(table: Table, flag: str, index: int) -> str:
    """Return the flag that names a column, ready to be pasted into a shell."""
    name = table.name_of(index)
    is_word = table.named and name.isprintable() and name[:1].isalpha() and ":" not in name
    is_plain = is_word and table.names.count(table.names[index]) == 1
    return f"{flag}={shlex.quote(name) if is_plain else index + 1}"


def choices(table: Table, flag: str, indices: Iterable[int]) -> str:
    """Return the flag for each of these columns, with a few of its values."""
    shown = []
    for index in list(indices)[:_SHOWN_COLUMNS]:
        values = list(dict.fromkeys(filter(None, table.sample(index))))[:_SHOWN_VALUES]
        examples = ", ".join(repr(value[:30]) for value in values) or "empty"
        shown.append(f"{flag_for(table, flag, index)} ({examples})")
    return " or ".join(shown)
