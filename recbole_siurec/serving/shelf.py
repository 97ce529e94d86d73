"""The catalogue as rules use it: each item's cells, and each value's items."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.data.matrices import pair_matrix
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.serving.ids import Ids, Texts

Mask = NDArray[np.bool_]
_INTERVAL = re.compile(r"([\[(])([^,]+),([^,]+)([\])])")
_SUGGESTED_FROM = 2000


def _labels(cell: str) -> list[str]:
    return list(filter(None, (part.strip().casefold() for part in cell.split("|"))))


def _row(matrix: sp.csr_array, row: int) -> NDArray[Any]:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


class Column:
    def __init__(self, name: str, arrays: dict[str, Any]) -> None:
        self.name, self.numbers = name, arrays["numbers"]
        self.cells, self.labels = Texts(**arrays["cells"]), Ids(**arrays["labels"])
        self._by_item, self._by_label = arrays["by_item"], arrays["by_label"]

    @staticmethod
    def arrays(cells: list[str], numbers: NDArray[np.float64] | None) -> dict[str, Any]:
        """From a cell for each item."""
        places = {"": 0}
        own = {
            x: [places.setdefault(y, len(places)) for y in _labels(x)] for x in dict.fromkeys(cells)
        }
        items = np.repeat(np.arange(len(cells)), [len(own[cell]) for cell in cells])
        labels = np.array([label for cell in cells for label in own[cell]], np.int64)
        by_item = pair_matrix(items, labels, (len(cells), len(places)))
        texts = {"cells": Texts.arrays(cells), "labels": Ids.arrays(places)}
        return texts | {"numbers": numbers, "by_item": by_item, "by_label": by_item.T.tocsr()}

    def labels_of(self, item: int) -> list[int]:
        return _row(self._by_item, item).tolist()

    def items_of(self, label: int) -> NDArray[Any]:
        return _row(self._by_label, label)

    def having(self, values: Iterable[object]) -> Mask:
        """The items that have any of the values."""
        found = np.zeros(len(self.cells), bool)
        for value in values:
            if self.numbers is not None:
                found |= self._within(value)
            elif len(labels := _labels(str(value))) == 1:
                found[self.items_of(self.labels.place(labels[0]))] = True
            else:  # a whole cell of several labels, or an empty one
                counts = np.zeros(len(found), np.int64)
                for label in set(labels):
                    counts[self.items_of(self.labels.place(label))] += 1
                found |= (
                    counts == len(set(labels)) if labels else np.diff(self._by_item.indptr) == 0
                )
        return found

    def _within(self, value: Any) -> Mask:
        with suppress(ValueError, TypeError, OverflowError):
            if not (interval := _INTERVAL.fullmatch(str(value).strip())):
                return self.numbers == float(value)
            opening, low, high, closing = interval.groups()
            above = self.numbers >= float(low) if opening == "[" else self.numbers > float(low)
            below = self.numbers <= float(high) if closing == "]" else self.numbers < float(high)
            return above & below
        raise InputError(
            f"where: {self.name} holds numbers, so it takes a number or an interval such as "
            f"[5,20), not {str(value)[:80]!r}."
        )

    def hint(self, value: object) -> str:
        known = self.labels.listed(range(1, min(len(self.labels), _SUGGESTED_FROM)))
        return suggestion(str(value)[:80], known) if self.numbers is None else ""


class Shelf:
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
