"""A product's variant rows, which a shop's export leaves blank where the product's row speaks.

The names of the columns that mark variants are under `layouts` in `properties/columns.yaml`.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.data.array_types import Integers, TextIds
from recbole_siurec.data.catalog.cells import text_cells
from recbole_siurec.io.table import Table
from recbole_siurec.io.vocabulary import name_key, vocabulary


def find_product_rows(table: Table) -> Integers:
    """Return for each of a `table`'s rows that of its product: itself, unless it is a variant."""
    product_rows = np.arange(len(table.lines))
    for linked_rows in (_products_by_handle(table), _products_by_parent(table)):
        if linked_rows is not None:
            product_rows = np.where(linked_rows >= 0, linked_rows, product_rows)
    return product_rows


def share_product_cells(table: Table, product_rows: Integers) -> Table:
    """Return the `table` with each variant's blank cells taken from its row in `product_rows`."""
    rows = np.arange(len(product_rows))
    if (product_rows == rows).all():
        return table

    @cache
    def filled_column(index: int) -> pa.ChunkedArray:
        column = table.column(index)
        # A variant without an SKU or a price does not have its product's.
        if name_key(table.names[index]).startswith(vocabulary().layouts["own_cells"]):
            return column
        is_blank = pc.equal(text_cells(column), "").to_numpy(zero_copy_only=False)
        return column.take(np.where(is_blank, product_rows, rows))

    return replace(table, column=filled_column)


def _read_columns(table: Table, layout: str) -> list[TextIds]:
    """Return the cells of each column that has one of the layout's names, in the layout's order."""
    keys = list(map(name_key, table.names))
    indices = [keys.index(key) for key in vocabulary().layouts[layout] if key in keys]
    return [text_cells(table.column(index)).to_numpy(zero_copy_only=False) for index in indices]


def _products_by_handle(table: Table) -> Integers | None:
    """Return for each row the row of its handle that has the title, as in Shopify; or -1."""
    handle_columns = _read_columns(table, "product_keys")
    if not handle_columns:
        return None
    handles = handle_columns[0]
    title_columns = _read_columns(table, "product_titles")
    has_title = title_columns[0] != "" if title_columns else np.ones(len(handles), bool)
    product_rows = _find_rows(np.where(has_title, handles, ""), handles)
    variant_marks = vocabulary().layouts["variant_marks"]
    if any(name_key(name).startswith(variant_marks) for name in table.names):
        return product_rows
    # In any other file, a handle may be what a knife has. A row with a title is then a product.
    return np.where(has_title, -1, product_rows)


def _products_by_parent(table: Table) -> Integers | None:
    """Return for each row the row that it names as its parent, as in WooCommerce; or -1.

    A parent is written as `id:13`, or as the product's cell in a column such as its SKU.
    """
    parent_columns = _read_columns(table, "parent_keys")
    if not parent_columns:
        return None
    parents = parent_columns[0]
    parent_numbers = pd.Series(parents).str.extract(r"^id:(\d+)$")[0].fillna("").to_numpy()
    product_rows = np.full(len(parents), -1)
    for numbers in _read_columns(table, "product_numbers"):
        product_rows = np.where(product_rows < 0, _find_rows(numbers, parent_numbers), product_rows)
    matches = [_find_rows(cells, parents) for cells in _read_columns(table, "parent_targets")]
    if matches:
        best_match = max(matches, key=lambda rows: (rows >= 0).sum())
        product_rows = np.where(product_rows < 0, best_match, product_rows)
    return product_rows


def _find_rows(cells: TextIds, wanted: TextIds) -> Integers:
    """Return the first row among `cells` of each wanted text; -1 for a blank or absent one."""
    row_of_text = pd.Series(np.arange(len(cells)), cells)
    row_of_text = row_of_text[~row_of_text.index.duplicated() & (cells != "")]
    return row_of_text.reindex(wanted, fill_value=-1).to_numpy()
