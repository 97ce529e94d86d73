"""The catalogue: any table of items, with text, categories and numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.catalog.column_types import (
    Kind,
    filled_cells,
    kind_of_column,
    read_more_amounts,
    text_cells,
)
from recbole_siurec.data.catalog.ids import (
    Ids,
    check_leading_zeros,
    find_id_column,
    no_match_error,
    spell_like_events,
)
from recbole_siurec.data.catalog.labels import TITLE_NAMES, join_cells
from recbole_siurec.data.catalog.variants import find_product_rows, share_product_cells
from recbole_siurec.data.roles.table import read_table
from recbole_siurec.errors import InputError
from recbole_siurec.io.column_names import Role, key_of
from recbole_siurec.io.columns import Dialect, Table
from recbole_siurec.io.nested.flattening import is_nested_name
from recbole_siurec.io.nested.line_items import expand_records, holds_records
from recbole_siurec.io.report import Report
from recbole_siurec.io.text.cells import SEPARATORS
from recbole_siurec.io.values import read_ids
from recbole_siurec.io.vocabulary import vocabulary
from recbole_siurec.wording import pluralise, preview

MOST_COLUMNS = 100
_RARE_SHARE = 0.01  # of the items


@dataclass(frozen=True)
class Catalog:
    ids: pa.Array
    columns: dict[str, pa.Array]  # as the text that they were written in; empty without a value
    kinds: dict[str, Kind]
    numbers: dict[str, NDArray[np.float64]]  # those of the kind `number`; NaN without a value

    @property
    def id_list(self) -> Ids:
        return self.ids.to_numpy(zero_copy_only=False)

    @property
    def used(self) -> list[str]:
        """The columns that say which items are alike."""
        return [name for name, kind in self.kinds.items() if kind != "unused"]

    def rows_of(self, ids: NDArray[Any]) -> NDArray[np.int64]:
        """-1 for an item that it lacks."""
        return pd.Index(self.id_list).get_indexer(ids)

    def titles(self, ids: NDArray[Any]) -> list[str]:
        """What a person would call each item."""
        named = [
            name for word in TITLE_NAMES for name in self.columns if key_of(name).endswith(word)
        ]
        labels = [name for name, kind in self.kinds.items() if kind in ("text", "category")]
        return [
            " / ".join(
                filter(None, (self.columns[x][row].as_py() for x in named[:1] or labels[:4]))
            )
            if row >= 0
            else ""
            for row in self.rows_of(ids).tolist()
        ]

    def updated(self, newer: "Catalog") -> "Catalog":
        """With the newer one's rows in place of its own, and added. The columns stay its own."""
        spelt = {key_of(name): cells for name, cells in newer.columns.items()}
        absent = [name for name in self.columns if key_of(name) not in spelt]
        # A few items need not have every nested key, nor a column that has always been blank.
        missing = [x for x in absent if not is_nested_name(x) and filled_cells(self.columns[x])]
        if missing:
            raise InputError(
                f"catalog: it lacks {preview(missing)}, which the run's catalogue has."
            )
        blank = pa.array([""] * len(newer.ids), pa.large_string())
        added = {name: spelt.get(key_of(name), blank) for name in self.columns}
        kept = newer.rows_of(self.id_list) < 0
        columns = {
            name: pa.concat_arrays([cells.filter(kept), added[name]])
            for name, cells in self.columns.items()
        }
        ids = pa.concat_arrays([self.ids.filter(kept), newer.ids])
        table = Table.of_arrow("catalog", pa.table(added))
        numbers = {
            name: np.append(old[kept], read_more_amounts(table, table.names.index(name)))
            for name, old in self.numbers.items()
        }
        return Catalog(ids, columns, self.kinds, numbers)._sorted()

    def _sorted(self) -> "Catalog":
        """So that the order of a file's rows decides nothing."""
        order = pc.sort_indices(self.ids).to_numpy()
        return replace(
            self,
            ids=self.ids.take(order),
            columns={name: cells.take(order) for name, cells in self.columns.items()},
            numbers={name: values[order] for name, values in self.numbers.items()},
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "ids": self.ids,
            "columns": self.columns,
            "kinds": self.kinds,
            "numbers": self.numbers,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Catalog":
        """Return the object whose `to_stored` gave these values."""
        return cls(
            ids=stored["ids"],
            columns=stored["columns"],
            kinds=stored["kinds"],
            numbers=stored["numbers"],
        )


def read_catalog(
    source: Path | pd.DataFrame,
    known: Ids,
    settings: DataSettings,
    report: Report,
    adds: bool = False,
) -> Catalog:
    """`known` holds the distinct items of the events. One that `adds` may have none of them."""
    named = settings.item_column if isinstance(settings.item_column, str) else None
    role = Role("item", named or settings.ITEM_ID_FIELD, required=False)
    written = open_catalog(source, role, settings, report)
    written = _without_rare_columns(written, report, adds)
    written, key = _with_id_column(written, role, known, adds)
    products = find_product_rows(written)
    table = share_product_cells(written, products)
    ids = spell_like_events(known, read_ids(table, key, report))
    check_leading_zeros(table, known, ids)
    kept = _one_row_each(table, ids, known, products, report)
    if adds:  # the kinds stay those of the catalogue that it is added to
        report = Report()
    columns: dict[str, pa.Array] = {}
    kinds: dict[str, Kind] = {}
    numbers: dict[str, NDArray[np.float64]] = {}
    for place, name in enumerate(map(table.name_of, range(len(table.names)))):
        if place != key and name and name not in columns:
            own = text_cells(written.column(place))
            kinds[name], values = kind_of_column(table, place, own, report)
            cells = text_cells(table.column(place))
            columns[name] = _join_repeats(cells, ids, kept, kinds[name] == "category")
            if values is not None:
                firsts = pd.Series(values).groupby(ids, sort=False).first()
                numbers[name] = firsts[ids[kept]].to_numpy()
    described = ", ".join(f"{name} = {kind}" for name, kind in kinds.items())
    item = table.name_of(key) or "the index"
    report.decisions.append(f"{table.label}: item = {item}, {described}".rstrip(", "))
    if set(kinds.values()) <= {"unused"}:
        report.warnings.append(f"{table.label}: no column tells which items are alike.")
    return Catalog(pa.array(ids[kept], pa.large_string()), columns, kinds, numbers)._sorted()


def warn_of_gaps(catalog: Catalog, known: Ids, report: Report) -> None:
    if len(missing := known[catalog.rows_of(known) < 0]):
        report.warnings.append(
            f"The catalogue lacks {len(missing):,} of the {pluralise(len(known), 'item')} with "
            f"events: {preview(missing)}."
        )


def open_catalog(
    source: Path | pd.DataFrame, role: Role, settings: DataSettings, report: Report
) -> Table:
    """Return a catalogue's columns as they are written."""
    if isinstance(source, pd.DataFrame) and _may_hold_ids(source.index):
        source = source.rename_axis("") if "" not in source.columns else source
    separator = None if settings.field_separator in SEPARATORS else settings.field_separator
    dialect = Dialect(settings.encoding, separator, header=True)
    return read_table(source, [role], dialect, Report(warnings=report.warnings))


def _may_hold_ids(index: pd.Index) -> bool:
    """Say whether an index without a name has numbers other than pandas' own 0, 1, 2 and so on."""
    is_numbered = index.names == [None] and pd.api.types.is_numeric_dtype(index)
    return is_numbered and not index.equals(pd.RangeIndex(len(index)))


def _without_rare_columns(table: Table, report: Report, adds: bool) -> Table:
    """Bring a table within the limit by leaving out its blank columns and rarest nested keys."""
    if len(table.names) <= MOST_COLUMNS:
        return table
    places = range(len(table.names))
    counts = [len(filled_cells(text_cells(table.column(place)))) for place in places]
    plain = [place for place in places if counts[place] and not is_nested_name(table.names[place])]
    if len(plain) > MOST_COLUMNS:
        raise InputError(
            f"{table.source} has {len(plain):,} columns, and a catalogue at most "
            f"{MOST_COLUMNS}. Keep those that describe the items."
        )
    if adds:  # the run's catalogue chooses among them
        return table
    least = max(2, _RARE_SHARE * len(table.lines))
    nested = [x for x in places if is_nested_name(table.names[x]) and counts[x] >= least]
    nested.sort(key=lambda place: -counts[place])
    kept = sorted([*plain, *nested][:MOST_COLUMNS])
    dropped = [table.names[place] for place in places if place not in kept]
    report.decisions.append(f"{table.label}: left out as rare or blank: {preview(dropped)}")
    names = [table.names[place] for place in kept]
    return replace(table, names=names, column=lambda at: table.column(kept[at]), roles={})


def _with_id_column(table: Table, role: Role, known: Ids, adds: bool) -> tuple[Table, int]:
    """Return the table and its id column. Listed variants that hold the ids get a row each."""
    key = find_id_column(table, role, known, adds)
    if key is not None and not adds:
        return table, key
    for place, name in enumerate(table.names):
        if key_of(name) in vocabulary().layouts["variant_lists"] and holds_records(
            table.column(place)
        ):
            variants = expand_records(table, place)[0]
            inner = find_id_column(variants, role, known, adds)
            if inner is not None and variants.names[inner] not in table.names:
                return variants, inner
    if key is None:
        raise no_match_error(table, role, known)
    return table, key


def _one_row_each(
    table: Table, ids: Ids, known: Ids, products: NDArray[np.int64], report: Report
) -> NDArray[np.bool_]:
    """Return which rows are the first of an item, and tell of the others."""
    blank = ids == ""
    total = np.zeros(len(ids), bool)
    total[-1] = key_of(ids[-1]) in ("total", "grandtotal", "sum") and ids[-1] not in known
    repeated = pd.Index(ids).duplicated() & ~blank
    is_variant = products != np.arange(len(ids))
    # A row for a further image has no id, and neither need a product whose variants have theirs.
    has_id = np.bincount(products[~blank], minlength=len(ids))[products] > 0
    told = {
        "dropped {} without an id": blank & ~has_id,
        "dropped {} of totals": total,
        "joined {} to an earlier one with the same id": repeated & ~is_variant,
    }
    for what, rows in told.items():
        if rows.any():
            said = what.format(pluralise(rows.sum(), "row"))
            report.warnings.append(f"{table.label}: {said} ({table.at(rows)}).")
    return ~(blank | repeated | total)


def _join_repeats(cells: pa.Array, ids: Ids, kept: NDArray[np.bool_], as_list: bool) -> pa.Array:
    """Return a cell for each kept row: the first that its id has, or a list of all of them."""
    repeated = pd.Index(ids).duplicated(keep=False) & (ids != "")
    if not repeated.any():
        return cells.filter(kept)
    by_id: dict[str, dict[str, None]] = {}
    for item, cell in zip(ids[repeated], cells.filter(repeated).to_pylist(), strict=True):
        if cell:
            by_id.setdefault(item, {})[cell] = None
    joined = [
        join_cells(list(by_id.get(x, [""]))[: None if as_list else 1]) for x in ids[repeated & kept]
    ]
    return pc.replace_with_mask(
        cells.filter(kept), pa.array(repeated[kept]), pa.array(joined, cells.type)
    )
