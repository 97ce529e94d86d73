"""The catalogue as rules use it: each item's cells, and the items that have each value.

A cell may hold several labels, such as `red, blue`, or a path, such as `Food > Tea`.
`data.catalog.labels` says how a cell is cut into those.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.labels import (
    TRUTH_VALUES,
    holds_labels,
    list_path_steps,
    parse_paths,
)
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.runs.id_map import IdMap, PackedStrings, Strings

_INTERVAL = re.compile(r"[\[(](?P<low>[^,]+),(?P<high>[^,]+)[\])]")
_MAX_LABELS_TO_SUGGEST_FROM = 2000
_MAX_QUOTED_LENGTH = 80  # of a user's text in a message


def _columns_in_row(matrix: sp.csr_array, row: int) -> NDArray[np.integer]:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _parse_interval(text: str) -> tuple[float, float] | None:
    """Return the bounds of an interval such as `[5,20)`, or None for any other text."""
    if interval := _INTERVAL.fullmatch(text):
        with suppress(ValueError):
            return float(interval["low"]), float(interval["high"])
    return None


def _make_label_matrix(
    cells: list[str], labels_by_cell: dict[str, list[str]], label_indices: dict[str, int]
) -> sp.csr_array:
    """Return the 0/1 matrix of items by labels. New labels are added to `label_indices`."""
    indices_by_cell = {}
    for cell, labels in labels_by_cell.items():
        indices_by_cell[cell] = [
            label_indices.setdefault(label, len(label_indices)) for label in dict.fromkeys(labels)
        ]
    rows = np.repeat(np.arange(len(cells)), [len(indices_by_cell[cell]) for cell in cells])
    columns = np.array([index for cell in cells for index in indices_by_cell[cell]], np.int64)
    return pair_matrix(rows, columns, (len(cells), len(label_indices)))


@dataclass(frozen=True)
class _LabelIndex:
    """Which items have which labels, in one column.

    Attributes:
        is_text: Whether commas, semicolons and `>` belong to a label, and do not separate labels.
        labels: The labels, followed by the steps of paths, such as the one from `Food` to `Tea`.
        by_item: A row for each item, which holds its labels.
        by_label: A row for each label and each step, which holds its items.
    """

    is_text: bool
    labels: IdMap
    by_item: sp.csr_array
    by_label: sp.csr_array

    @classmethod
    def from_cells(cls, cells: list[str], is_text: bool) -> "_LabelIndex":
        labels = {}
        labels_and_steps = {}
        for cell in dict.fromkeys(cells):
            paths = parse_paths(cell, is_text)
            labels[cell] = list(chain.from_iterable(paths))
            labels_and_steps[cell] = labels[cell] + list_path_steps(paths)
        label_indices = {"": 0}  # the padding
        by_item = _make_label_matrix(cells, labels, label_indices)
        by_label = _make_label_matrix(cells, labels_and_steps, label_indices).T.tocsr()
        return cls(is_text, IdMap.from_texts(label_indices), by_item, by_label)

    def to_stored(self) -> dict[str, Any]:
        return {
            "is_text": self.is_text,
            "labels": self.labels.to_stored(),
            "by_item": self.by_item,
            "by_label": self.by_label,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "_LabelIndex":
        labels = IdMap.from_stored(stored["labels"])
        return cls(stored["is_text"], labels, stored["by_item"], stored["by_label"])


class CatalogColumn:
    """One column of the catalogue, with a row for each of the run's items.

    Attributes:
        name: The column's name, as the catalogue spells it.
        cells: Each item's cell as it was written. It is empty for an item without a row.
        numbers: Each item's number, with NaN for none. It is None unless the column holds numbers.
        read_at: When each item's cell was read from a catalogue, in Unix seconds. It is 0 for a
            cell that never was, and in a run that did not record it.
    """

    def __init__(self, name: str, stored: Mapping[str, Any]) -> None:
        """Open the column `name` from `stored`, which `make_stored` gave."""
        self.name = name
        self.cells = PackedStrings.from_stored(stored["cells"])
        self.numbers: NDArray[np.float64] | None = stored["numbers"]
        self.read_at = np.broadcast_to(stored.get("read_at", 0.0), len(self.cells))
        self._stored = stored

    @staticmethod
    def make_stored(
        cells: list[str], numbers: NDArray[np.float64] | None, is_text: bool
    ) -> dict[str, Any]:
        """Return what a run stores of a column.

        Args:
            cells: A cell for each item, the padding included.
            numbers: The cells' values, if the column holds numbers.
            is_text: Whether commas, semicolons and `>` are ordinary characters in the cells.
        """
        stored = {"cells": PackedStrings.from_texts(cells).to_stored(), "numbers": numbers}
        return stored | _LabelIndex.from_cells(cells, is_text).to_stored()

    @staticmethod
    def from_cells(
        name: str, cells: list[str], numbers: NDArray[np.float64] | None, is_text: bool
    ) -> "CatalogColumn":
        """Return the column `name` of what `make_stored` takes. It is indexed when first asked."""
        packed = PackedStrings.from_texts(cells).to_stored()
        return CatalogColumn(name, {"cells": packed, "numbers": numbers, "is_text": is_text})

    @cached
    def _index(self) -> _LabelIndex:
        stored = self._stored
        if "is_text" in stored and "labels" in stored:
            return _LabelIndex.from_stored(stored)
        cells = self.cells.take_list(range(len(self.cells)))
        if "is_text" in stored:
            return _LabelIndex.from_cells(cells, stored["is_text"])
        # An older run's index has its cells cut at `|` alone, so it is built anew.
        filled_cells = [cell for cell in cells if cell]
        has_labels = self.numbers is None and holds_labels(self.name, filled_cells)
        return _LabelIndex.from_cells(cells, is_text=not has_labels)

    @property
    def is_text(self) -> bool:
        """Whether commas, semicolons and `>` are ordinary characters in the cells."""
        return self._index.is_text

    def take_cells(self, items: NDArray[np.integer]) -> Strings:
        """Return the cells of the items with these indices."""
        return self.cells.take(items)

    def cell_lengths(self, items: NDArray[np.integer]) -> NDArray[np.int64]:
        """Return the length in bytes of the cells of the items with these indices."""
        return self.cells.byte_lengths(items)

    def labels_of(self, item: int) -> list[str]:
        """Return the labels of the item with the index `item`."""
        index = self._index
        return index.labels.take_list(_columns_in_row(index.by_item, item).tolist())

    def items_of(self, label: str) -> NDArray[np.integer]:
        """Return the indices of the items that have a label, spelt as `labels_of` gives it."""
        return _columns_in_row(self._index.by_label, self._index.labels.index_of(label))

    def items_with(self, value: object, rule: str = "where") -> NDArray[np.integer]:
        """Return the indices of the items that match a value of a rule.

        Args:
            value: A label, a number, or an interval such as `[5,20)`. A list or a path asks for the
                items that have all of it, and an empty text for those without any label.
            rule: The rule that has the value, for the message.

        Raises:
            InputError: If nothing matches because the value does not suit the column's type.
        """
        text = str(value).strip()
        matches = self._match_numbers(text)
        if matches is not None:
            return np.flatnonzero(matches)
        items = self._find_labelled_items(text)
        if len(items) or not text:
            return items
        quoted = text[:_MAX_QUOTED_LENGTH]
        if self.numbers is not None:
            raise InputError(
                f"{rule}: {self.name} holds numbers, so it takes a number or an interval such as "
                f"[5,20), not {quoted!r}."
            )
        if _parse_interval(text):
            raise InputError(
                f"{rule}: {self.name} is not read as numbers, so it takes no interval such as "
                f"{quoted}. `inspect --catalog` shows how it is read."
            )
        return items

    def _match_numbers(self, text: str) -> NDArray[np.bool_] | None:
        """Return which items have this number or lie in this interval, or None if that fails."""
        numbers = self.numbers
        if numbers is None:
            return None
        if bounds := _parse_interval(text):
            low, high = bounds
            is_above = numbers >= low if text[0] == "[" else numbers > low
            is_below = numbers <= high if text[-1] == "]" else numbers < high
            return is_above & is_below
        with suppress(ValueError):
            return numbers == float(TRUTH_VALUES.get(text.lower(), text))
        return None

    def _find_labelled_items(self, text: str) -> NDArray[np.integer]:
        """Return the items that have every label and every step of a path in `text`."""
        index = self._index
        paths = parse_paths(text, index.is_text)
        if not paths:
            return np.flatnonzero(np.diff(index.by_item.indptr) == 0)
        wanted = {*chain.from_iterable(paths), *list_path_steps(paths)}
        item_sets = [self.items_of(label) for label in wanted]
        items, *larger_sets = sorted(item_sets, key=len)
        for larger_set in larger_sets:
            items = np.intersect1d(items, larger_set, assume_unique=True)
        return items

    def suggest_labels(self, value: object) -> str:
        """Return a sentence that offers the labels nearest to `value`, or an empty text."""
        if self.numbers is not None:
            return ""
        labels = self._index.labels
        n_labels = min(len(labels), _MAX_LABELS_TO_SUGGEST_FROM)
        return suggestion(str(value)[:_MAX_QUOTED_LENGTH], labels.take_list(range(1, n_labels)))


class CatalogIndex:
    """The catalogue's columns by name. A run without a catalogue has one without columns.

    Attributes:
        version: It rises whenever cells change, so that what was derived from them can be renewed.
    """

    def __init__(self, stored_columns: Mapping[str, Any]) -> None:
        """Open `stored_columns`, which holds what `make_stored` gave for each column's name."""
        self._columns = {
            name: CatalogColumn(name, stored) for name, stored in stored_columns.items()
        }
        self._name_by_folded_name = {name.casefold(): name for name in self._columns}
        self.version = 0

    def find_column(self, name: object) -> CatalogColumn | None:
        """Return the column with this name in any case of letters, if there is one."""
        text = str(name).strip()
        if text not in self._columns:
            text = self._name_by_folded_name.get(text.casefold(), text)
        return self._columns.get(text)

    def column(self, name: object, rule: str) -> CatalogColumn:
        """Return a column, or raise an `InputError` that lists those that there are.

        Args:
            name: The column's name, in any case of letters.
            rule: The rule that names the column, such as `where`, for the message.
        """
        if column := self.find_column(name):
            return column
        if not self._columns:
            raise InputError(f"{rule}: this run has no catalogue. Train it with --catalog.")
        text = str(name).strip()
        raise InputError(
            f"{rule}: the catalogue has no column {text!r}.{suggestion(text, self._columns)}"
            f" It has {', '.join(self._columns)}."
        )

    def replace_columns(self, columns: Iterable[CatalogColumn]) -> None:
        """Put columns in place of those of their names. Whoever holds an old one can go on."""
        self._columns = self._columns | {column.name: column for column in columns}
        self.version += 1
