"""The values of a user table as numbered labels, such as `country = fr` or a range of ages.

Some users' *attributes* are a sparse matrix of users x labels. A user's labels of one column have
equal weights, which add up to 1.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.data.catalog.labels import parse_labels

Attributes: TypeAlias = sp.csr_array


def select_users(attributes: Attributes | None, users: NDArray[np.integer]) -> Attributes | None:
    """Return the rows of `attributes` for these `users`, or None if there is no user table."""
    return None if attributes is None else attributes[users]


@dataclass(frozen=True)
class AttributeColumn:
    """One column of a user table.

    Attributes:
        name: Its name, as the table spells it.
        labels: Its labels in lower case. Those of numbers count the ranges: `0`, `1` and so on.
        bounds: If it holds numbers, where each range but the first begins.
    """

    name: str
    labels: list[str]
    bounds: NDArray[np.float64] | None

    @cached
    def _label_indices(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def find_labels(self, cell: str) -> tuple[list[int], list[str]]:
        """Return the indices of a `cell`'s known labels, and those of its labels that are unknown.

        A cell of a column of numbers holds a number, which stands for its range.
        """
        if self.bounds is None:
            labels = parse_labels(cell)
            indices = self._label_indices
            unknown = [label for label in labels if label not in indices]
            return [indices[label] for label in labels if label in indices], unknown
        with suppress(ValueError):
            if math.isfinite(number := float(cell)):
                return [int(self.bounds.searchsorted(number, "right"))], []
        return [], [cell] if cell else []

    def encode(self, cells: Sequence[str]) -> tuple[Attributes, list[str]]:
        """Return the `cells` as a matrix of cells x its labels, and their unknown labels."""
        distinct = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        indices: list[int] = []
        counts = []
        unknown: list[str] = []
        for cell in distinct:
            known_labels, unknown_labels = self.find_labels(cell)
            indices += known_labels
            counts.append(len(known_labels))
            unknown += unknown_labels
        weights = 1 / np.repeat(counts, counts).astype(np.float32)
        arrays = (weights, np.array(indices, np.int32), np.cumsum([0, *counts], dtype=np.int32))
        rows = sp.csr_array(arrays, (len(distinct), len(self.labels)))
        codes = np.array([distinct[cell] for cell in cells], np.int64)
        return rows[codes], list(dict.fromkeys(unknown))


@dataclass(frozen=True)
class AttributeLabels:
    """The labels of a whole user table. They are numbered column after column.

    Attributes:
        id_column: The name of the column of ids.
        columns: The columns that are used.
        unused_names: The names of the others.
    """

    id_column: str
    columns: list[AttributeColumn]
    unused_names: list[str]

    @cached
    def column_of_label(self) -> NDArray[np.int64]:
        """For each label, the index of its column."""
        widths = [len(column.labels) for column in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        columns = [
            {"name": column.name, "labels": column.labels, "bounds": column.bounds}
            for column in self.columns
        ]
        return {"id_column": self.id_column, "columns": columns, "unused": self.unused_names}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "AttributeLabels":
        """Return the object whose `to_stored` gave the values in `stored`."""
        columns = [
            AttributeColumn(column["name"], column["labels"], column["bounds"])
            for column in stored["columns"]
        ]
        return cls(stored["id_column"], columns, stored["unused"])
