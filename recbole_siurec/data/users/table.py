"""The user table: any table with a row for each user, of which a run keeps the shared values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from recbole_siurec.cached import cached
from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Floats, Mask, TextIds
from recbole_siurec.data.catalog.amounts import read_added_amounts
from recbole_siurec.data.catalog.cells import text_cells
from recbole_siurec.data.catalog.ids import locate_ids, read_row_ids
from recbole_siurec.data.catalog.labels import parse_labels
from recbole_siurec.data.catalog.table import open_catalog
from recbole_siurec.data.catalog.trimming import find_first_rows, merge_cells_by_id
from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.users.column_types import find_range_bounds, infer_column_use
from recbole_siurec.data.users.labels import AttributeColumn, AttributeLabels, Attributes
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.nested.flattening import is_nested_name
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key
from recbole_siurec.wording import pluralise, preview

_MAX_USED_COLUMNS = 100
_MAX_LABELS_PER_COLUMN = 1000


class UserRows(NamedTuple):
    """A table of users as it is written, before its columns are looked at.

    Attributes:
        table: All its rows and columns.
        id_column: The name of the column of ids.
        columns: The index of each other column, by its name.
        ids: Each row's id, spelt as in the events.
        is_first: Marks the first row of each user.
    """

    table: Table
    id_column: str
    columns: dict[str, int]
    ids: TextIds
    is_first: Mask

    def label_cells(self, index: int) -> pa.Array:
        """Return a cell for each user, with the labels of all their rows in the column `index`."""
        cells = text_cells(self.table.column(index))
        return merge_cells_by_id(cells, self.ids, self.is_first, as_list=True)

    def number_cells(self, numbers: Floats) -> pa.Array:
        """Return a cell for each user, with the first of the `numbers` that their rows have."""
        cells = pa.array(numbers, from_pandas=True).cast(pa.large_string()).fill_null("")
        return merge_cells_by_id(cells, self.ids, self.is_first, as_list=False)


@dataclass(frozen=True)
class UserTable:
    """The used columns of a user table, with one row for each user, sorted by id.

    Attributes:
        ids: Each row's id, spelt as in the events.
        columns: Each column's cells as text. A number is kept only as the start of its range.
        bounds: For each column of numbers, where each range but the first begins.
        id_column: The name of the column of ids.
        unused_names: The names of the columns that were left out.
    """

    ids: pa.Array
    columns: dict[str, pa.Array]
    bounds: dict[str, Floats]
    id_column: str
    unused_names: list[str]

    @property
    def id_list(self) -> TextIds:
        """The ids as a NumPy array."""
        return self.ids.to_numpy(zero_copy_only=False)

    @cached
    def labels(self) -> AttributeLabels:
        """The labels that users share."""
        columns = []
        for name, cells in self.columns.items():
            bounds = self.bounds.get(name)
            if bounds is None:
                labels = _find_shared_labels(cells)
            else:
                labels = list(map(str, range(len(bounds) + 1)))
            columns.append(AttributeColumn(name, labels, bounds))
        return AttributeLabels(self.id_column, columns, self.unused_names)

    def attributes_of(self, ids: TextIds) -> Attributes:
        """Return the attributes of the users with these `ids`. One who has no row has none."""
        rows = pd.Index(self.id_list).get_indexer(ids)
        blocks = []
        for column in self.labels.columns:
            encoded = self.columns[column.name].dictionary_encode()
            distinct = encoded.dictionary.to_pylist()
            # The row -1 gets the blank cell that is appended.
            codes = np.append(encoded.indices.to_numpy(), len(distinct))[rows]
            blocks.append(column.encode([*distinct, ""])[0][codes])
        return sp.hstack(blocks, format="csr")

    def updated(self, newer: UserRows) -> "UserTable":
        """Return a table with these columns, in which the rows of `newer` replace or join."""
        indices = {name_key(name): index for name, index in newer.columns.items()}
        # A few users need not have every nested key.
        missing = [
            name
            for name in self.columns
            if name_key(name) not in indices and not is_nested_name(name)
        ]
        if missing:
            raise InputError(
                f"{newer.table.source}: it lacks {preview(missing)}, which the run's user table "
                "has."
            )
        new_ids = pa.array(newer.ids[newer.is_first], pa.large_string())
        is_kept = pc.invert(pc.is_in(self.ids, new_ids))
        columns = {}
        for name, cells in self.columns.items():
            index = indices.get(name_key(name))
            if index is None:
                new_cells = pa.array([""] * len(new_ids), pa.large_string())
            elif name in self.bounds:
                numbers = read_added_amounts(newer.table, index, "user table")
                new_cells = newer.number_cells(_round_to_ranges(numbers, self.bounds[name]))
            else:
                new_cells = newer.label_cells(index)
            columns[name] = pa.concat_arrays([cells.filter(is_kept), new_cells])
        ids = pa.concat_arrays([self.ids.filter(is_kept), new_ids])
        return _sort_by_id(replace(self, ids=ids, columns=columns))

    def without(self, is_removed: Mask) -> "UserTable":
        """Return the table without the rows that `is_removed` marks."""
        is_kept = pa.array(~is_removed)
        columns = {name: cells.filter(is_kept) for name, cells in self.columns.items()}
        return replace(self, ids=self.ids.filter(is_kept), columns=columns)

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "ids": self.ids,
            "columns": self.columns,
            "bounds": self.bounds,
            "id_column": self.id_column,
            "unused": self.unused_names,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "UserTable":
        """Return the table whose `to_stored` gave the `stored` values."""
        return cls(
            ids=stored["ids"],
            columns=stored["columns"],
            bounds=stored["bounds"],
            id_column=stored["id_column"],
            unused_names=stored["unused"],
        )


def _sort_by_id(table: UserTable) -> UserTable:
    """Return the table sorted by id, so that the order of a file's rows decides nothing."""
    order = pc.sort_indices(table.ids)
    columns = {name: cells.take(order) for name, cells in table.columns.items()}
    return replace(table, ids=table.ids.take(order), columns=columns)


def _find_shared_labels(cells: pa.Array) -> list[str]:
    """Return the commonest labels in the cells, in sorted order. One user's own says nothing."""
    n_users: Counter[str] = Counter()
    for entry in cells.value_counts().to_pylist():
        n_users.update(dict.fromkeys(parse_labels(entry["values"]), entry["counts"]))
    shared = sorted(label for label, count in n_users.items() if count > 1)
    shared.sort(key=lambda label: -n_users[label])
    return sorted(shared[:_MAX_LABELS_PER_COLUMN])


def _round_to_ranges(numbers: Floats, bounds: Floats) -> Floats:
    """Return one number for all of a range, so that a run does not keep users' exact incomes."""
    stand_ins = np.append(np.nextafter(bounds[0], -np.inf), bounds)
    return np.where(np.isnan(numbers), np.nan, stand_ins[bounds.searchsorted(numbers, "right")])


def open_user_rows(
    source: Path | pd.DataFrame | Table,
    known: TextIds,
    settings: DataSettings,
    report: ReadReport,
    id_column: str | None = None,
) -> UserRows:
    """Open a table of users, and find its ids.

    Args:
        source: A file, a folder of shards, a DataFrame, or the rows of a database.
        known: The distinct users of the events. They show which column holds the ids.
        settings: The user's field, the encoding and the separator.
        report: Is told of dropped rows.
        id_column: The name of that column in a run's table, if this one comes later. It may then
            have none of the known users.
    """
    flagged_name = settings.user_column if isinstance(settings.user_column, str) else None
    role = Role("user", id_column or flagged_name or settings.USER_ID_FIELD, required=False)
    table = open_catalog(source, role, settings, report)
    names = [table.name_of(index) for index in range(len(table.names))]
    if id_column and id_column in names:
        id_index = names.index(id_column)
    else:
        table, id_index = locate_ids(table, role, known, adds=id_column is not None)
    ids = read_row_ids(table, id_index, known, report)
    is_first = find_first_rows(table, ids, known, np.arange(len(ids)), report)
    columns: dict[str, int] = {}
    for index in range(len(table.names)):
        if index != id_index and table.name_of(index):
            columns.setdefault(table.name_of(index), index)
    return UserRows(table, table.name_of(id_index), columns, ids, is_first)


def read_user_table(
    source: Path | pd.DataFrame | Table, known: TextIds, settings: DataSettings, report: ReadReport
) -> UserTable:
    """Read a table of users, and keep the columns whose values they share.

    Args:
        source: A file, a folder of shards, a DataFrame, or the rows of a database.
        known: The distinct users of the events. They show which column holds the ids.
        settings: The user's field, the encoding and the separator.
        report: Is told how each column is used, and of dropped rows and missing users.
    """
    rows = open_user_rows(source, known, settings, report)
    kept_ids = rows.ids[rows.is_first]
    is_kept = pd.Index(rows.ids).isin(kept_ids)
    columns = {}
    bounds = {}
    choices = [f"user = {rows.id_column or 'the index'}"]
    for name, index in rows.columns.items():
        use = infer_column_use(rows.table, index, report)
        description = use.description
        if use.numbers is not None and np.isfinite(use.numbers[is_kept]).any():
            # A row of totals must not move the ranges.
            bounds[name] = find_range_bounds(use.numbers[is_kept])
            columns[name] = rows.number_cells(_round_to_ranges(use.numbers, bounds[name]))
        elif use.is_used and _find_shared_labels(cells := rows.label_cells(index)):
            columns[name] = cells
        elif use.is_used:
            description = "unused"
        choices.append(f"{name} = {description}")
    _require_usable(rows.table, len(columns), choices)
    report.decisions.append(f"{rows.table.label}: {', '.join(choices)}")

    ids = pa.array(kept_ids, pa.large_string())
    unused_names = [name for name in rows.columns if name not in columns]
    table = _sort_by_id(UserTable(ids, columns, bounds, rows.id_column, unused_names))
    _warn_of_gaps(table, known, report)
    return table


def _require_usable(table: Table, n_used_columns: int, choices: list[str]) -> None:
    if not n_used_columns:
        raise InputError(
            f"{table.source}: no column has values that users share, such as a country or an age. "
            f"It is read as {preview(choices)}."
        )
    if n_used_columns > _MAX_USED_COLUMNS:
        raise InputError(
            f"{table.source} has {n_used_columns:,} columns that could be used, and a user table "
            f"at most {_MAX_USED_COLUMNS}. Keep those that bear on taste."
        )


def _warn_of_gaps(table: UserTable, known: TextIds, report: ReadReport) -> None:
    users = pd.Index(known)
    users = users[~users.str.startswith(GUEST_PREFIX)]
    missing = users[~users.isin(table.id_list)].to_numpy()
    if len(missing):
        report.warnings.append(
            f"The user table lacks {len(missing):,} of the {pluralise(len(users), 'user')} with "
            f"events: {preview(missing)}."
        )
