"""The catalogue as rules use it: each item's cells, and each value's items."""

import re
from contextlib import suppress
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.labels import TRUTH_VALUES, holds_labels, paths_in, steps_in
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.runs.id_map import IdMap, PackedStrings

_INTERVAL = re.compile(r"[\[(]([^,]+),([^,]+)[\])]")
_SUGGESTED_FROM = 2000


def _row(matrix: sp.csr_array, row: int) -> NDArray[Any]:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


class _LabelIndex(NamedTuple):
    is_text: bool  # whether commas, semicolons and `>` belong to a label
    labels: IdMap  # and the steps of paths
    by_item: sp.csr_array  # each item's labels
    by_label: sp.csr_array  # the items of each label and step

    @staticmethod
    def arrays(cells: list[str], is_text: bool) -> dict[str, Any]:
        places = {"": 0}

        def matrix(texts_of: dict[str, list[str]]) -> sp.csr_array:
            own = {
                cell: [places.setdefault(text, len(places)) for text in dict.fromkeys(texts)]
                for cell, texts in texts_of.items()
            }
            items = np.repeat(np.arange(len(cells)), [len(own[cell]) for cell in cells])
            labels = np.array([label for cell in cells for label in own[cell]], np.int64)
            return pair_matrix(items, labels, (len(cells), len(places)))

        paths = {cell: paths_in(cell, is_text) for cell in dict.fromkeys(cells)}
        labels = {cell: list(chain.from_iterable(own)) for cell, own in paths.items()}
        by_item = matrix(labels)
        by_label = matrix({cell: labels[cell] + steps_in(own) for cell, own in paths.items()})
        return {
            "is_text": is_text,
            "labels": IdMap.of(places).to_stored(),
            "by_item": by_item,
            "by_label": by_label.T.tocsr(),
        }


class Column:
    def __init__(self, name: str, arrays: dict[str, Any]) -> None:
        self.name = name
        self.numbers = arrays["numbers"]
        self.cells = PackedStrings.from_stored(arrays["cells"])
        self._arrays = arrays

    @staticmethod
    def arrays(
        cells: list[str], numbers: NDArray[np.float64] | None, is_text: bool
    ) -> dict[str, Any]:
        """Return what a run stores of a column, from a cell for each item."""
        return {
            "cells": PackedStrings.of(cells).to_stored(),
            "numbers": numbers,
        } | _LabelIndex.arrays(cells, is_text)

    @cached
    def _index(self) -> _LabelIndex:
        arrays = self._arrays
        if "is_text" not in arrays:  # a release stored it, and cut its cells at `|` alone
            cells = self.cells.listed(range(len(self.cells)))
            is_labels = self.numbers is None and holds_labels(self.name, list(filter(None, cells)))
            arrays = _LabelIndex.arrays(cells, not is_labels)
        labels = IdMap.from_stored(arrays["labels"])
        return _LabelIndex(arrays["is_text"], labels, arrays["by_item"], arrays["by_label"])

    def labels_of(self, item: int) -> list[int]:
        return _row(self._index.by_item, item).tolist()

    def items_of(self, label: int) -> NDArray[Any]:
        return _row(self._index.by_label, label)

    def items_with(self, value: object) -> NDArray[Any]:
        """Return the items that have a value. One that is a list or a path asks for all of it."""
        text = str(value).strip()
        if self.numbers is not None and (within := self._within(text)) is not None:
            return np.flatnonzero(within)
        items = self._items_labelled(text)
        if self.numbers is not None and not len(items):
            raise InputError(
                f"where: {self.name} holds numbers, so it takes a number or an interval such as "
                f"[5,20), not {text[:80]!r}."
            )
        if not len(items) and _bounds_of(text):
            raise InputError(
                f"where: {self.name} is not read as numbers, so it takes no interval such as "
                f"{text[:80]}. `inspect --catalog` shows how it is read."
            )
        return items

    def _items_labelled(self, text: str) -> NDArray[Any]:
        index = self._index
        paths = paths_in(text, index.is_text)
        if not paths:
            return np.flatnonzero(np.diff(index.by_item.indptr) == 0)
        wanted = {*chain.from_iterable(paths), *steps_in(paths)}
        rows = (self.items_of(index.labels.place(each)) for each in wanted)
        return reduce(partial(np.intersect1d, assume_unique=True), sorted(rows, key=len))

    def _within(self, text: str) -> NDArray[np.bool_] | None:
        """Return which items have this number or lie in this interval; None for any other text."""
        if bounds := _bounds_of(text):
            low, high = bounds
            above = self.numbers >= low if text[0] == "[" else self.numbers > low
            below = self.numbers <= high if text[-1] == "]" else self.numbers < high
            return above & below
        with suppress(ValueError):
            return self.numbers == float(TRUTH_VALUES.get(text.lower(), text))
        return None

    def hint(self, value: object) -> str:
        if self.numbers is not None:
            return ""
        labels = self._index.labels
        return suggestion(
            str(value)[:80], labels.listed(range(1, min(len(labels), _SUGGESTED_FROM)))
        )


def _bounds_of(text: str) -> tuple[float, float] | None:
    with suppress(ValueError):
        if interval := _INTERVAL.fullmatch(text):
            return float(interval[1]), float(interval[2])
    return None


class CatalogIndex:
    def __init__(self, columns: dict[str, Any], n_items: int) -> None:
        self.n_items = n_items
        self._columns = {name: Column(name, arrays) for name, arrays in columns.items()}
        self._folded = {name.casefold(): column for name, column in self._columns.items()}

    def column(self, name: object, rule: str) -> Column:
        text = str(name).strip()
        if found := self._columns.get(text) or self._folded.get(text.casefold()):
            return found
        if not self._columns:
            raise InputError(f"{rule}: this run has no catalogue. Train it with --catalog.")
        raise InputError(
            f"{rule}: the catalogue has no column {text!r}.{suggestion(text, self._columns)}"
            f" It has {', '.join(self._columns)}."
        )
