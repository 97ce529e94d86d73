"""The catalogue: any table of items, with text, categories and numbers."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.data.cells import SEPARATORS
from recbole_siurec.data.columns import Dialect, Table, as_values
from recbole_siurec.data.report import Report, counted, some
from recbole_siurec.data.roles import Role, key_of, rank_of
from recbole_siurec.data.table import read_table
from recbole_siurec.data.values import read_ids, read_numbers, spelt_as_in
from recbole_siurec.errors import InputError

Kind = Literal["text", "category", "number", "unused"]
Ids = NDArray[np.object_]
MOST_COLUMNS = 100
_CODE = re.compile(r"(?i:(^|[\W_])(id|code|no|key))$|[a-z](Id|ID|Code)$|^(?i:ean|gtin|upc|isbn)")
_CATEGORY = re.compile(r"categor|genre|brand|tags?$|type$|department|group|author|artist|colou?r")
_TITLES = ("title", "name", "description", "label")
_AMOUNT = r"^\PL{0,2}\pN[\pN.,]* ?\S{0,3}$"
_LINK = r"^(https?://|www\.)\S+$|^\S+\.(jpe?g|png|webp|gif)$"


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
        named = [name for word in _TITLES for name in self.columns if key_of(name).endswith(word)]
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
        spelt = {key_of(name): name for name in newer.columns}
        if missing := [name for name in self.columns if key_of(name) not in spelt]:
            raise InputError(f"catalog: it lacks {some(missing)}, which the run's catalogue has.")
        kept = newer.rows_of(self.id_list) < 0
        columns = {
            name: pa.concat_arrays([cells.filter(kept), newer.columns[spelt[key_of(name)]]])
            for name, cells in self.columns.items()
        }
        ids = pa.concat_arrays([self.ids.filter(kept), newer.ids])
        table = Table.of_arrow(Path("catalog"), pa.table(newer.columns))
        numbers = {
            name: np.append(old[kept], read_numbers(table, table.names.index(spelt[key_of(name)])))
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
    separator = None if settings.field_separator in SEPARATORS else settings.field_separator
    table = read_table(source, [role], Dialect(settings.encoding, separator, header=True), Report())
    if len(table.names) > MOST_COLUMNS:
        raise InputError(
            f"{table.source} has {len(table.names):,} columns, and a catalogue at most "
            f"{MOST_COLUMNS}. Keep those that describe the items."
        )
    key = _id_column(table, role, known, adds)
    ids = spelt_as_in(known, read_ids(table, key, report))
    kept = _one_row_each(table, ids, known, report)
    columns, kinds, numbers = {}, {}, {}
    for place, name in enumerate(map(table.name_of, range(len(table.names)))):
        if place != key and name and name not in columns:
            cells = _cells(table, place)
            kinds[name], values = _kind(table, place, cells, Report() if adds else report)
            columns[name] = cells.filter(kept)
            if values is not None:
                numbers[name] = values[kept]
    if adds:  # the kinds stay those of the catalogue that it is added to
        report = Report()
    described = ", ".join(f"{name} = {kind}" for name, kind in kinds.items())
    report.decisions.append(f"{table.label}: item = {table.name_of(key)}, {described}".rstrip(", "))
    if set(kinds.values()) <= {"unused"}:
        report.warnings.append(f"{table.label}: no column tells which items are alike.")
    return Catalog(pa.array(ids[kept], pa.large_string()), columns, kinds, numbers)._sorted()


def warn_of_gaps(catalog: Catalog, known: Ids, report: Report) -> None:
    if len(missing := known[catalog.rows_of(known) < 0]):
        report.warnings.append(
            f"The catalogue lacks {len(missing):,} of the {counted(len(known), 'item')} with "
            f"events: {some(missing)}."
        )


def _cells(table: Table, place: int) -> pa.Array:
    column = table.column(place)
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    elif pa.types.is_nested(column.type):
        return pa.array([""] * len(column), pa.large_string())
    return as_values(column).fill_null("").combine_chunks().cast(pa.large_string())


def _id_column(table: Table, role: Role, known: Ids, adds: bool) -> int:
    """The one that is named like the item; without one, the one that holds the events' items."""
    places = range(len(table.names))
    ranks = {place: rank for place in places if (rank := rank_of(role, table.names[place]))}
    ranks |= {place: (1, -1) for place in places if key_of(table.names[place]) == "id"}
    matches = {}
    # A title may be what the events hold, but does not rule out a column with another name.
    is_named = any(not key_of(table.names[place]).endswith(_TITLES) for place in ranks)
    for place in sorted(ranks, key=ranks.__getitem__) if is_named else places:
        ids = _cells(table, place).unique().to_numpy(zero_copy_only=False)
        matches[place] = pd.Index(spelt_as_in(known, ids)).isin(known).sum()
    if not matches[best := max(matches, key=matches.__getitem__)] and not (adds and is_named):
        own = table.sample(best)[:3]
        unpadded = (
            pd.Index(table.sample(best)).str.lstrip("0").isin(pd.Index(known).str.lstrip("0"))
        )
        zeros = " One of the files has lost its leading zeros." if unpadded.mean() > 0.5 else ""
        raise InputError(
            f"{table.source}: no id in the catalogue occurs in the events. Its column "
            f"{table.name_of(best)} has {some(own)}; the events have {some(known[:3])}.{zeros}"
        )
    return best


def _one_row_each(table: Table, ids: Ids, known: Ids, report: Report) -> NDArray[np.bool_]:
    blank, total = ids == "", np.zeros(len(ids), bool)
    total[-1] = key_of(ids[-1]) in ("total", "grandtotal", "sum") and ids[-1] not in known
    repeated = pd.Index(ids).duplicated() & ~blank
    reasons = {"without an id": blank, "that repeat an id": repeated, "of totals": total}
    for reason, rows in reasons.items():
        if rows.any():
            report.warnings.append(
                f"{table.label}: dropped {counted(rows.sum(), 'row')} {reason} ({table.at(rows)})."
            )
    return ~(blank | repeated | total)


def _kind(
    table: Table, place: int, cells: pa.Array, report: Report
) -> tuple[Kind, NDArray[np.float64] | None]:
    name, filled = table.name_of(place), cells.filter(pc.not_equal(cells, ""))
    distinct = len(filled.unique())
    if not distinct or (distinct == 1 and len(filled) == len(cells) > 1):
        return "unused", None
    if pc.mean(pc.match_substring_regex(filled, _LINK).cast(pa.int8())).as_py() > 0.5:
        return "unused", None
    is_label = _CATEGORY.search(key_of(name))
    if _CODE.search(name):
        return "category" if distinct < len(filled) else "unused", None
    if not is_label:
        try:
            return "number", read_numbers(table, place)
        except InputError as error:
            if pc.mean(pc.match_substring_regex(filled, _AMOUNT).cast(pa.int8())).as_py() > 0.8:
                cause = str(error).partition(" To ignore")[0]
                report.warnings.append(f"{cause} So {name} is read as text, not as numbers.")
    is_title = key_of(name).endswith(_TITLES)
    in_lists = pc.mean(pc.match_substring(filled, "|").cast(pa.int8())).as_py() > 0.2
    few = 2 * distinct <= len(filled) and (not is_title or 10 * distinct <= len(filled))
    return "category" if is_label or few or (in_lists and not is_title) else "text", None
