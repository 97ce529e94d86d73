"""The catalogue: any table of items, with text, categories, numbers and vectors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.array_types import Floats, Integers, TextIds
from recbole_siurec.data.catalog.amounts import read_added_amounts
from recbole_siurec.data.catalog.cells import text_cells
from recbole_siurec.data.catalog.column_types import ColumnType, infer_column_type
from recbole_siurec.data.catalog.filter_only import choose_filter_only
from recbole_siurec.data.catalog.ids import locate_ids, read_row_ids
from recbole_siurec.data.catalog.labels import TITLE_NAMES
from recbole_siurec.data.catalog.trimming import (
    drop_rare_columns,
    find_first_rows,
    merge_cells_by_id,
)
from recbole_siurec.data.catalog.variants import find_product_rows, share_product_cells
from recbole_siurec.data.catalog.vectors import Vectors, look_up_vectors, take_out_vectors
from recbole_siurec.data.roles.table import read_table
from recbole_siurec.data.table_helpers import side_file_dialect
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key
from recbole_siurec.wording import pluralise, preview

_MAX_TITLE_COLUMNS = 4  # so many columns describe an item that has no title


@dataclass(frozen=True)
class Catalog:
    """A table with one row for each item, sorted by id.

    Attributes:
        ids: Each row's id, spelt as in the events.
        columns: Each column's cells as the text that they were written in. A blank one is empty.
        column_types: What each column holds.
        numbers: The values of each column that holds numbers, with NaN for a blank cell.
        vectors: The values of each column that holds vectors. Those are not among `columns`.
        filter_only: The columns that only rules and `with` read.
        read_at: For each of `columns`, when each cell was read, in Unix seconds; or 0 if it never
            was. An older run has none.
    """

    ids: pa.Array
    columns: dict[str, pa.Array]
    column_types: dict[str, ColumnType]
    numbers: dict[str, Floats]
    vectors: dict[str, Vectors] = field(default_factory=dict)
    filter_only: list[str] = field(default_factory=list)
    read_at: dict[str, Floats] = field(default_factory=dict)

    @property
    def id_list(self) -> TextIds:
        """The ids as a NumPy array."""
        return self.ids.to_numpy(zero_copy_only=False)

    @property
    def used_columns(self) -> list[str]:
        """The names of the columns whose words, labels or numbers say which items are alike."""
        return [
            name
            for name in self.columns
            if self.column_types[name] != "unused" and name not in self.filter_only
        ]

    @property
    def descriptive_columns(self) -> list[str]:
        """The names of those `used_columns` that hold words or labels, and of those of vectors."""
        return [name for name in self.used_columns if name not in self.numbers] + list(self.vectors)

    @property
    def vector_widths(self) -> dict[str, int]:
        """The width of each column of vectors."""
        return {name: vectors.shape[1] for name, vectors in self.vectors.items()}

    def find_rows(self, ids: TextIds) -> Integers:
        """Return the row of each of the `ids`, with -1 for an item that the catalogue lacks."""
        return pd.Index(self.id_list).get_indexer(ids)

    def take(self, rows: Integers) -> "Catalog":
        """Return a catalogue of these `rows`, in their order."""
        return replace(
            self,
            ids=self.ids.take(rows),
            columns={name: cells.take(rows) for name, cells in self.columns.items()},
            numbers={name: values[rows] for name, values in self.numbers.items()},
            vectors={name: values[rows] for name, values in self.vectors.items()},
            read_at={name: times[rows] for name, times in self.read_at.items()},
        )

    def titles(self, ids: TextIds) -> list[str]:
        """Return what a person would call each of the `ids`; the empty text for an unknown item."""
        columns = [self.columns[name] for name in self._title_columns()]

        def title_in(row: int) -> str:
            return " / ".join(filter(None, (cells[row].as_py() for cells in columns)))

        return [title_in(row) if row >= 0 else "" for row in self.find_rows(ids).tolist()]

    def _title_columns(self) -> list[str]:
        """Return the column that is named like a title, or else the first few with words."""
        for ending in TITLE_NAMES:
            for name in self.columns:
                if name_key(name).endswith(ending):
                    return [name]
        worded = [
            name for name in self.column_types if self.column_types[name] in ("text", "category")
        ]
        return worded[:_MAX_TITLE_COLUMNS]

    def match_columns(self, newer: "Catalog") -> dict[str, str]:
        """Return the name that `newer` has for each of these columns, if it has the column."""
        by_key = {name_key(name): name for name in newer.column_types}
        return {
            name: by_key[name_key(name)] for name in self.column_types if name_key(name) in by_key
        }

    def updated(self, newer: "Catalog") -> "Catalog":
        """Return a catalogue with these columns, with the cells of `newer` in place of its own.

        A column that `newer` lacks keeps its cells, and is blank for the items that join.
        """
        joining = newer.ids.filter(self.find_rows(newer.id_list) < 0)
        ids = pa.concat_arrays([self.ids, joining])
        newer_rows = newer.find_rows(ids.to_numpy(zero_copy_only=False))
        is_given = newer_rows >= 0
        newer_names = self.match_columns(newer)

        def overlay(old: NDArray[Any], new: NDArray[Any] | None, blank: float) -> NDArray[Any]:
            blanks = np.full((len(joining), *old.shape[1:]), blank, old.dtype)
            values = np.concatenate([old, blanks])
            if new is not None:
                values[is_given] = new[newer_rows[is_given]]
            return values

        columns = {}
        numbers = {}
        read_at = {}
        for name, cells in self.columns.items():
            newer_name = newer_names.get(name, "")
            new_cells = newer.columns.get(newer_name)
            columns[name] = pa.concat_arrays([cells, pa.array([""] * len(joining), cells.type)])
            new_numbers = None
            if new_cells is not None:
                columns[name] = pc.if_else(
                    is_given, new_cells.take(newer_rows.clip(0)), columns[name]
                )
                if name in self.numbers:
                    table = Table.from_arrow("catalog", pa.table({name: new_cells}))
                    new_numbers = read_added_amounts(table, 0, "catalogue")
            if name in self.numbers:
                numbers[name] = overlay(self.numbers[name], new_numbers, np.nan)
            times = self.read_at.get(name, np.zeros(len(cells)))
            read_at[name] = overlay(times, newer.read_at.get(newer_name), 0)
        vectors = {
            name: overlay(rows, newer.vectors.get(newer_names.get(name, "")), 0)
            for name, rows in self.vectors.items()
        }
        return _sort_by_id(
            replace(
                self, ids=ids, columns=columns, numbers=numbers, vectors=vectors, read_at=read_at
            )
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "ids": self.ids,
            "columns": self.columns,
            "kinds": self.column_types,
            "numbers": self.numbers,
            "vectors": self.vectors,
            "filter_only": self.filter_only,
            "read_at": self.read_at,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Catalog":
        """Return the catalogue whose `to_stored` gave the `stored` values."""
        return cls(
            ids=stored["ids"],
            columns=stored["columns"],
            column_types=stored["kinds"],
            numbers=stored["numbers"],
            vectors=stored.get("vectors", {}),
            filter_only=stored.get("filter_only", []),
            read_at=stored.get("read_at", {}),
        )


def _sort_by_id(catalog: Catalog) -> Catalog:
    """Return the catalogue sorted by id, so that the order of a file's rows decides nothing."""
    return catalog.take(pc.sort_indices(catalog.ids).to_numpy())


def read_catalog(
    source: Path | pd.DataFrame | Table,
    known: TextIds,
    settings: DataSettings,
    report: ReadReport,
    adds: bool = False,
    vector_widths: Mapping[str, int] | None = None,
    started: float = 0.0,
) -> Catalog:
    """Read a table of items: find its ids, join its variants, and tell its columns' types.

    Args:
        source: A file, a folder of shards, a DataFrame, or the rows of a database.
        known: The distinct items of the events. They show which column holds the ids.
        settings: The item's field, the encoding and the separator.
        report: Is told the columns' types, and of dropped rows.
        adds: Whether it will update a run's catalogue. It may then have none of the known items.
        vector_widths: Those of that catalogue. By default the cells show which columns are vectors.
        started: The Unix time before the source was first opened, which is its cells' `read_at`.
    """
    flagged_name = settings.item_column if isinstance(settings.item_column, str) else None
    role = Role("item", flagged_name or settings.ITEM_ID_FIELD, required=False)
    as_written = open_catalog(source, role, settings, report)
    as_written, vectors_by_row = take_out_vectors(as_written, vector_widths)
    as_written = drop_rare_columns(as_written, adds, report)
    as_written, id_index = locate_ids(as_written, role, known, adds)
    product_rows = find_product_rows(as_written)
    table = share_product_cells(as_written, product_rows)
    ids = read_row_ids(table, id_index, known, report)
    is_first = find_first_rows(table, ids, known, product_rows, report)
    if adds:  # the types stay those of the run's catalogue, so nothing is said of these
        report = ReadReport()

    names = [table.name_of(index) for index in range(len(table.names)) if index != id_index]
    names = [name for name in dict.fromkeys(names) if name and name not in vectors_by_row]
    filter_only = [] if adds else choose_filter_only(names, settings.filter_only, table.source)
    columns: dict[str, pa.Array] = {}
    column_types: dict[str, ColumnType] = {}
    numbers: dict[str, Floats] = {}
    vectors: dict[str, Vectors] = {}
    for index in range(len(table.names)):
        name = table.name_of(index)
        if index == id_index or not name or name in column_types:
            continue
        if name in vectors_by_row:
            marks = merge_cells_by_id(text_cells(table.column(index)), ids, is_first, False)
            vectors[name] = look_up_vectors(vectors_by_row[name], marks)
            column_types[name] = "vector"
            continue
        written_cells = text_cells(as_written.column(index))
        column_types[name], values = infer_column_type(
            table, index, written_cells, report, may_change=name in filter_only
        )
        cells = text_cells(table.column(index))
        columns[name] = merge_cells_by_id(cells, ids, is_first, column_types[name] == "category")
        if values is not None:
            first_value_of_id = pd.Series(values).groupby(ids, sort=False).first()
            numbers[name] = first_value_of_id[ids[is_first]].to_numpy()
    _report_types(table, id_index, column_types, filter_only, report)
    item_ids = pa.array(ids[is_first], pa.large_string())
    read_at = dict.fromkeys(columns, np.full(len(item_ids), started))
    return _sort_by_id(
        Catalog(item_ids, columns, column_types, numbers, vectors, filter_only, read_at)
    )


def _report_types(
    table: Table,
    id_index: int,
    column_types: dict[str, ColumnType],
    filter_only: list[str],
    report: ReadReport,
) -> None:
    choices = [f"item = {table.name_of(id_index) or 'the index'}"]
    choices += [f"{name} = {column_type}" for name, column_type in column_types.items()]
    report.decisions.append(f"{table.label}: {', '.join(choices)}")
    if filter_only:
        report.notices.append(
            f"{table.label}: only rules read {', '.join(filter_only)}, and no score depends on "
            "that. --filter_only changes this."
        )
    if all(column_types[name] == "unused" for name in column_types.keys() - filter_only):
        report.warnings.append(f"{table.label}: no column tells which items are alike.")


def warn_of_gaps(catalog: Catalog, known: TextIds, report: ReadReport) -> None:
    """Warn in the `report` of those `known` items, with events, that the `catalog` lacks."""
    missing = known[catalog.find_rows(known) < 0]
    if len(missing):
        report.warnings.append(
            f"The catalogue lacks {len(missing):,} of the {pluralise(len(known), 'item')} with "
            f"events: {preview(missing)}."
        )


def open_catalog(
    source: Path | pd.DataFrame | Table, role: Role, settings: DataSettings, report: ReadReport
) -> Table:
    """Return a catalogue's columns as they are written.

    Args:
        source: A file, a folder of shards, a DataFrame, or the rows of a database.
        role: The item's role, which helps to find the header.
        settings: The encoding and the separator.
        report: Takes the warnings. The choice of the id column is told later, by its contents.
    """
    if isinstance(source, pd.DataFrame) and _may_hold_ids(source.index) and "" not in source:
        source = source.rename_axis("")  # an index with any name is read as a column
    only_warnings = ReadReport(warnings=report.warnings)
    return read_table(source, [role], side_file_dialect(settings), only_warnings)


def _may_hold_ids(index: pd.Index) -> bool:
    """Return whether an index without a name has numbers other than pandas' 0, 1, 2 and so on."""
    is_numbered = index.names == [None] and pd.api.types.is_numeric_dtype(index)
    return is_numbered and not index.equals(pd.RangeIndex(len(index)))
