"""Cells of the catalogue that change while a run is served, such as stock and prices.

The changes are laid over the run's columns, which stay as they are. Rules and `with` see them, and
no score does.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.labels import TRUTH_VALUES
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.id_map import Strings
from recbole_siurec.inference.runs.open_run import OpenRun


class CellChange(NamedTuple):
    """A new value for one cell of the catalogue.

    Attributes:
        item_id: The item's id.
        column: The column's name, in any case of letters.
        value: A text, a number, a truth value or a list of labels, as in JSON. None clears it.
        time: When the change was made, in Unix seconds.
    """

    item_id: str
    column: str
    value: object
    time: float


def check_cells(run: OpenRun, cells: Iterable[CellChange]) -> list[str]:
    """Return the distinct ids among the `cells` of items that the `run` lacks.

    Raises:
        InputError: The catalogue lacks a column, or a value does not fit its column.
    """
    vocabulary = run.vocabulary
    unknown_ids = []
    for change in cells:
        column = vocabulary.catalog_index.column(change.column, "items")
        _spell_cell(change, column)
        if not vocabulary.items.index_of(change.item_id.strip()):
            unknown_ids.append(change.item_id)
    return list(dict.fromkeys(unknown_ids))


def apply_cells(run: OpenRun, cells: Iterable[CellChange]) -> None:
    """Let the rules and `with` of a `run` see changed `cells`, on top of all earlier changes.

    Each cell keeps its latest word, be that a change or the catalogue that the run read. A change
    that does not suit this run is passed over, since it may have been checked against another.

    One thread at a time may call this, while any others make lists.
    """
    vocabulary = run.vocabulary
    catalog = vocabulary.catalog_index
    edited: dict[str, _ChangedColumn] = {}
    for change in cells:
        column = catalog.find_column(change.column)
        item = vocabulary.items.index_of(change.item_id.strip())
        if not column or not item:
            continue
        if column.name not in edited:
            edited[column.name] = _ChangedColumn(column)
        with suppress(InputError):
            edited[column.name].set_cell(item, _spell_cell(change, column), change.time)
    if edited:
        catalog.replace_columns(edited.values())


def _spell_cell(change: CellChange, column: CatalogColumn) -> str:
    """Return a change's value as a catalogue's file would have it. Refuse one that does not fit."""
    value = change.value
    values = value if isinstance(value, list) else [] if value is None else [value]
    cell = "|".join(map(_spell_value, values))
    if not all(isinstance(entry, str | int | float) for entry in values):
        expected = "a text, a number or a list of them"
    elif column.numbers is not None and cell and not math.isfinite(_parse_number(cell)):
        expected = "a number"
    elif column.numbers is None and isinstance(value, bool) and not _has_truth_values(column):
        # A rule on `no` would not find `false`, and so would let a sold-out item through.
        expected = "a text as the catalogue writes it"
    else:
        return cell
    raise InputError(
        f"items: {column.name} of {change.item_id[:80]} takes {expected}, not {repr(value)[:80]}."
    )


def _spell_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _parse_number(cell: str) -> float:
    """Return the number in a cell, or NaN if it holds none."""
    with suppress(ValueError):
        return float(TRUTH_VALUES.get(cell.lower(), cell))
    return math.nan


def _has_truth_values(column: CatalogColumn) -> bool:
    return any(len(column.items_of(word)) for word in TRUTH_VALUES)


class _ChangedColumn(CatalogColumn):
    """A stored column with other cells for some items.

    Each distinct new cell has a code from 1, and is a row of a small column of its own. A look-up
    asks both columns. So a change costs a copy of the codes, and no new index of the catalogue.

    `cells` and `numbers` remain the stored ones. Once lists can see the column, it is not changed.
    """

    def __init__(self, earlier: CatalogColumn) -> None:
        """Start from the cells of `earlier`, which is a stored column or a changed one."""
        super().__init__(earlier.name, earlier._stored)
        if isinstance(earlier, _ChangedColumn):
            self._original: CatalogColumn = earlier._original
            self._codes: NDArray[np.int32] = earlier._codes.copy()
            self._code_by_cell: dict[str, int] = dict(earlier._code_by_cell)
            self._times: NDArray[np.float64] = earlier._times  # lists never read them
        else:
            self._original = earlier
            self._codes = np.zeros(len(self.cells), np.int32)
            self._code_by_cell = {}
            self._times = self.read_at.copy()
        self._index = self._original._index

    def set_cell(self, item: int, cell: str, time: float) -> None:
        """Give an item another cell, unless its present one is from a later time."""
        if time >= self._times[item]:
            self._times[item] = time
            self._codes[item] = self._code_by_cell.setdefault(cell, len(self._code_by_cell) + 1)

    @cached
    def _new_cells(self) -> CatalogColumn:
        """The distinct new cells, with a row for each code."""
        cells = ["", *self._code_by_cell]
        numbers = None if self.numbers is None else np.array(list(map(_parse_number, cells)))
        return CatalogColumn.from_cells(self.name, cells, numbers, self.is_text)

    @cached
    def _changed_items(self) -> NDArray[np.int64]:
        return np.flatnonzero(self._codes)

    def _merge(
        self, stored_items: NDArray[np.integer], codes: NDArray[np.integer]
    ) -> NDArray[np.integer]:
        """Return those `stored_items` that are unchanged, and the items with one of the `codes`."""
        changed = self._changed_items
        has_code = np.isin(self._codes[changed], codes, kind="table")
        return np.concatenate([stored_items[self._codes[stored_items] == 0], changed[has_code]])

    @override
    def take_cells(self, items: NDArray[np.integer]) -> Strings:
        codes = self._codes[items]
        return np.where(codes > 0, self._new_cells.take_cells(codes), super().take_cells(items))

    @override
    def cell_lengths(self, items: NDArray[np.integer]) -> NDArray[np.int64]:
        codes = self._codes[items]
        return np.where(codes > 0, self._new_cells.cell_lengths(codes), super().cell_lengths(items))

    @override
    def labels_of(self, item: int) -> list[str]:
        code = self._codes[item]
        return self._new_cells.labels_of(code) if code else super().labels_of(item)

    @override
    def items_of(self, label: str) -> NDArray[np.integer]:
        return self._merge(super().items_of(label), self._new_cells.items_of(label))

    @override
    def items_with(self, value: object, rule: str = "where") -> NDArray[np.integer]:
        # The stored column alone says whether a value suits, so no change makes a rule fail.
        stored_items = self._original.items_with(value, rule)
        codes: NDArray[np.integer] = np.zeros(0, np.int64)
        with suppress(InputError):
            codes = self._new_cells.items_with(value)
        return self._merge(stored_items, codes)
