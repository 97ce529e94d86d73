"""What a column's contents say about its role, and how to ask the user when they say too little."""

import re
import shlex
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.data.array_types import Mask
from recbole_siurec.data.events import encode_pairs
from recbole_siurec.data.roles.placeholders import blank_out, find_placeholders
from recbole_siurec.io.arrow_types import as_text
from recbole_siurec.io.cell_types import NUMERIC, CellType, infer_cell_type
from recbole_siurec.io.spellings import plain_spelling
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key

MIN_ROWS = 20  # fewer show no pattern
_N_RUNS = 10
_ROWS_PER_RUN = 3000
_MATCHED_VALUES = 200  # so many distinct values are tried against a pattern
_MIN_COUNTING_SHARE = 0.95  # of the steps in a column that numbers rows
_MIN_ITEM_REPEATS = 10  # rows that repeat an item; fewer show nothing about a column
_SHOWN_VALUES = 3
_SHOWN_CHARACTERS = 30
_SHOWN_COLUMNS = 12
_MEASURE_NAME = re.compile(
    r"quantity|qty|price|amount|count$|weight|label|duration|rating|score|plays"
    r"|total|cost|revenue|tax|votes|hours"
)
_EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
_ID_SHAPES = {
    "user": rf"(?i:u|usr|user|cust|customer)[-_ ]?\d+|A[0-9A-Z]{{11,27}}|{_EMAIL}",
    "item": r"(?i:i|item|movie|prod|product|sku)[-_ ]?\d+|B0[0-9A-Z]{8}|tt\d{7,8}",
}


class ColumnSample:
    """Runs of cells from all over one column, which show whether it could hold users or items.

    All columns of a table are sampled at the same rows, so two samples can be compared. The runs
    are longer than those of `Table.sample`, since ids must be seen to repeat.

    Attributes:
        table: The table that has the column.
        index: The column's index.
        name: The column's name.
    """

    def __init__(self, table: Table, index: int) -> None:
        self.table = table
        self.index = index
        self.name = table.name_of(index)

    @cached_property
    def cell_type(self) -> CellType:
        """What most of the filled cells look like, such as whole numbers, days or text."""
        return infer_cell_type(self.table.sample(self.index))

    @cached_property
    def ids(self) -> pd.Categorical:
        """The sampled cells as ids, with the empty text for a missing one."""
        column = self.table.column(self.index)
        starts = range(0, len(column), max(_ROWS_PER_RUN, len(column) // _N_RUNS))
        runs = [column[start : start + _ROWS_PER_RUN] for start in starts]
        try:
            trimmed = [pc.utf8_trim_whitespace(as_text(run)).to_numpy() for run in runs]
            texts = np.concatenate(trimmed)
        except pa.ArrowException:  # lists or records
            texts = np.full(sum(map(len, runs)), "", object)
        ids = pd.Categorical.from_codes(*pd.factorize(texts))
        return blank_out(ids, find_placeholders(ids, "any"))

    @cached_property
    def is_filled(self) -> Mask:
        """For each sampled row, whether it has an id."""
        return np.asarray(self.ids != "")

    @cached_property
    def distinct(self) -> pd.Index:
        """The distinct ids, without the missing one."""
        return self.ids.categories[self.ids.categories != ""]

    @property
    def filled_share(self) -> float:
        """The share of the sampled rows that have an id."""
        return float(self.is_filled.mean())

    @property
    def is_mostly_filled(self) -> bool:
        """Whether more than half of the sampled rows have an id."""
        return self.filled_share > 0.5

    @property
    def is_measure(self) -> bool:
        """Whether it holds numbers under a name such as quantity or price."""
        is_named_so = self.table.named and bool(_MEASURE_NAME.search(name_key(self.name)))
        return is_named_so and self.cell_type in NUMERIC

    @property
    def could_be_id(self) -> bool:
        """Whether it holds text or whole numbers that measure nothing."""
        return self.cell_type in ("large", "whole", "text") and not self.is_measure

    @cached_property
    def numbers_rows(self) -> bool:
        """Whether it counts the file's rows, or the lines within each order."""
        if len(self.ids) < MIN_ROWS or self.cell_type != "whole":
            return False
        numbers = pd.to_numeric(np.asarray(self.ids), errors="coerce")
        if numbers[0] not in (0, 1):
            return False
        counts_up = np.diff(numbers) == 1
        starts_again = numbers[1:] == numbers[0]
        return bool((counts_up | starts_again).mean() > _MIN_COUNTING_SHARE and counts_up.any())

    @property
    def never_repeats(self) -> bool:
        """Whether it has enough ids to tell, and no two are equal."""
        return len(self.distinct) == self.is_filled.sum() >= MIN_ROWS

    @property
    def identifies_rows(self) -> bool:
        """Whether it tells rows apart, and not people or things."""
        return self.numbers_rows or self.never_repeats

    @property
    def holds_emails(self) -> bool:
        """Whether most of its values are e-mail addresses."""
        return self._mostly_matches(_EMAIL)

    @property
    def holds_names(self) -> bool:
        """Whether it holds several words a cell, as people's names are written."""
        return self._mostly_matches(r"\S+(\s+\S+)+")

    def is_shaped_like(self, role: str) -> bool:
        """Return whether the ids are spelt as that `role`'s often are, such as u17 or SKU-4."""
        return self._mostly_matches(_ID_SHAPES[role])

    def share_among(self, expected: pd.Index) -> float:
        """Return the share of the distinct values that are among the `expected` ones."""
        is_expected = self.distinct.isin(expected) | self.distinct.map(plain_spelling).isin(
            expected
        )
        return float(is_expected.sum() / max(1, len(self.distinct)))

    def determines(self, other: "ColumnSample") -> bool:
        """Return whether rows that agree in this column always agree in the `other` too."""
        rows = self.is_filled & other.is_filled
        codes = self.ids.codes[rows]
        pairs = encode_pairs(codes, other.ids.codes[rows], len(other.ids.categories))
        return len(np.unique(pairs)) == len(np.unique(codes))

    def is_same_as(self, other: "ColumnSample") -> bool:
        """Return whether the `other` column groups the rows alike, as an id and its label do."""
        return self.determines(other) and other.determines(self)

    def _mostly_matches(self, pattern: str) -> bool:
        if not len(self.distinct):
            return False
        return bool(self.distinct[:_MATCHED_VALUES].str.fullmatch(pattern).mean() > 0.5)


def free_columns(table: Table) -> list[int]:
    """Return the indices of the `table`'s columns that have a name and no role yet."""
    taken = table.roles.values()
    return [index for index, name in enumerate(table.names) if name and index not in taken]


def belongs_to_item(table: Table, index: int, min_values_per_item: float = 0.5) -> bool:
    """Return whether a column describes the item and not the event, as a release date does.

    Such a column never differs within an item, and has many values among the items.

    Args:
        table: Interactions whose item column is known.
        index: The column's index.
        min_values_per_item: It must have more distinct values than this times the items.
    """
    cells = zip(table.sample(table.roles["item"]), table.sample(index), strict=False)
    pairs = [(item, value) for item, value in cells if item and value]
    n_items = len({item for item, _ in pairs})
    if len(pairs) - n_items < _MIN_ITEM_REPEATS or n_items <= 2:
        return False
    n_values = len({value for _, value in pairs})
    return len(set(pairs)) == n_items and n_values > max(1, min_values_per_item * n_items)


def offer_columns(table: Table, flag: str, indices: Iterable[int]) -> str:
    """Return text such as "--item_column=sku ('a', 'b') or --item_column=3 ('7', '9')".

    Args:
        table: The table that has the columns.
        flag: The flag that settles the role.
        indices: The columns to offer, each with a few of its values.
    """
    offers = []
    for index in list(indices)[:_SHOWN_COLUMNS]:
        values = list(dict.fromkeys(filter(None, table.sample(index))))[:_SHOWN_VALUES]
        examples = ", ".join(repr(value[:_SHOWN_CHARACTERS]) for value in values) or "empty"
        offers.append(f"{flag}={_flag_value(table, index)} ({examples})")
    return " or ".join(offers)


def _flag_value(table: Table, index: int) -> str:
    """Return a column's name, ready for a shell, or its number if the name would not do."""
    name = table.name_of(index)
    is_word = table.named and name.isprintable() and name[:1].isalpha() and ":" not in name
    if is_word and table.names.count(table.names[index]) == 1:
        return shlex.quote(name)
    return str(index + 1)
