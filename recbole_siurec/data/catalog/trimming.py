"""Bringing a catalogue down to one row for each item, and to a limited number of columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.data.array_types import Integers, Mask, TextIds
from recbole_siurec.data.catalog.cells import filled_cells, text_cells
from recbole_siurec.data.catalog.labels import join_cells
from recbole_siurec.data.table_helpers import warn_of_rows
from recbole_siurec.errors import InputError
from recbole_siurec.io.nested.flattening import is_nested_name
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key
from recbole_siurec.wording import preview

_MAX_COLUMNS = 100
_MIN_KEY_SHARE = 0.01  # of the items, which must have a nested key for it to be kept
_TOTAL_KEYS = ("total", "grandtotal", "sum")


def drop_rare_columns(table: Table, adds: bool, report: ReadReport) -> Table:
    """Return a table within the limit on columns, without its blank ones and rarest nested keys.

    Args:
        table: The catalogue as it is written.
        adds: Whether it will update a run's catalogue, which then chooses among its columns.
        report: Is told which columns are left out.
    """
    if len(table.names) <= _MAX_COLUMNS:
        return table
    indices = range(len(table.names))
    n_filled = [len(filled_cells(text_cells(table.column(index)))) for index in indices]
    is_nested = list(map(is_nested_name, table.names))
    plain = [index for index in indices if n_filled[index] and not is_nested[index]]
    if len(plain) > _MAX_COLUMNS:
        raise InputError(
            f"{table.source} has {len(plain):,} columns, and a catalogue at most "
            f"{_MAX_COLUMNS}. Keep those that describe the items."
        )
    if adds:
        return table

    min_filled = max(2, _MIN_KEY_SHARE * len(table.lines))
    nested = [index for index in indices if is_nested[index] and n_filled[index] >= min_filled]
    nested.sort(key=lambda index: -n_filled[index])
    kept = sorted([*plain, *nested][:_MAX_COLUMNS])
    dropped_names = [table.names[index] for index in indices if index not in kept]
    report.decisions.append(f"{table.label}: left out as rare or blank: {preview(dropped_names)}")
    names = [table.names[index] for index in kept]
    return replace(table, names=names, column=lambda index: table.column(kept[index]), roles={})


def find_first_rows(
    table: Table, ids: TextIds, known: TextIds, product_rows: Integers, report: ReadReport
) -> Mask:
    """Return which rows are the first of an item, and warn of the others.

    Args:
        table: The catalogue.
        ids: Each row's id, or the empty text.
        known: The items of the events. A last row called "Total" is an item only if it is one.
        product_rows: For each row, the row of its product.
        report: Takes the warnings.
    """
    is_blank = ids == ""
    is_total = np.zeros(len(ids), bool)
    is_total[-1] = name_key(ids[-1]) in _TOTAL_KEYS and ids[-1] not in known
    is_repeat = pd.Index(ids).duplicated() & ~is_blank
    is_variant = product_rows != np.arange(len(ids))
    # A row for a further image has no id, and neither need a product whose variants have theirs.
    product_has_id = np.bincount(product_rows[~is_blank], minlength=len(ids))[product_rows] > 0
    warn_of_rows(report, table, is_blank & ~product_has_id, "dropped", "without an id")
    warn_of_rows(report, table, is_total, "dropped", "of totals")
    reason = "to an earlier one with the same id"
    warn_of_rows(report, table, is_repeat & ~is_variant, "joined", reason)
    return ~(is_blank | is_repeat | is_total)


def merge_cells_by_id(cells: pa.Array, ids: TextIds, is_first: Mask, as_list: bool) -> pa.Array:
    """Return one cell for each item, from all the rows that have its id.

    Args:
        cells: A column as text.
        ids: Each row's id.
        is_first: Marks the rows that are kept.
        as_list: Whether an item gets the labels of all its cells, or only its first filled one.
    """
    has_twin = pd.Index(ids).duplicated(keep=False) & (ids != "")
    first_cells = cells.filter(is_first)
    if not has_twin.any():
        return first_cells
    cells_of_item: dict[str, dict[str, None]] = {}  # a dictionary as an ordered set
    for item, cell in zip(ids[has_twin], cells.filter(has_twin).to_pylist(), strict=True):
        if cell:
            cells_of_item.setdefault(item, {})[cell] = None
    merged = []
    for item in ids[has_twin & is_first]:
        item_cells = list(cells_of_item.get(item, [""]))
        merged.append(join_cells(item_cells) if as_list else item_cells[0])
    is_replaced = pa.array(has_twin[is_first])
    return pc.replace_with_mask(first_cells, is_replaced, pa.array(merged, cells.type))
