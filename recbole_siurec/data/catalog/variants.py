"""A product's variant rows, which a shop's export leaves blank where the product's row speaks."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recbole_siurec.data.catalog.column_types import text_cells
from recbole_siurec.io.column_names import key_of
from recbole_siurec.io.columns import Table
from recbole_siurec.io.vocabulary import vocabulary


def find_product_rows(table: Table) -> NDArray[np.int64]:
    """Return for each row the row of its product, which is itself unless it is a variant."""
    own = np.arange(len(table.lines))
    for products in (_products_by_handle(table), _products_by_parent(table)):
        if products is not None:
            own = np.where(products >= 0, products, own)
    return own


def share_product_cells(table: Table, products: NDArray[np.int64]) -> Table:
    """Return the table with each variant's blank cells taken from its product's row."""
    rows = np.arange(len(products))
    if (products == rows).all():
        return table

    @cache
    def column(place: int) -> pa.ChunkedArray:
        if key_of(table.names[place]).startswith(vocabulary().layouts["own_cells"]):
            return table.column(place)
        is_blank = pc.equal(text_cells(table.column(place)), "").to_numpy(zero_copy_only=False)
        return table.column(place).take(np.where(is_blank, products, rows))

    return replace(table, column=column)


def _columns_named(table: Table, kind: str) -> list[NDArray[Any]]:
    keys = list(map(key_of, table.names))
    columns = (table.column(keys.index(key)) for key in vocabulary().layouts[kind] if key in keys)
    return [text_cells(column).to_numpy(zero_copy_only=False) for column in columns]


def _products_by_handle(table: Table) -> NDArray[np.int64] | None:
    """Return the row that has the title among those of each row's handle, as in Shopify."""
    handles = _columns_named(table, "product_keys")
    if not handles:
        return None
    titles = _columns_named(table, "product_titles")
    has_title = titles[0] != "" if titles else np.ones(len(table.lines), bool)
    has_marks = any(
        key_of(name).startswith(vocabulary().layouts["variant_marks"]) for name in table.names
    )
    products = _first_rows(np.where(has_title, handles[0], ""), handles[0])
    # In any other file, a handle may be what a knife has.
    return products if has_marks else np.where(has_title, -1, products)


def _products_by_parent(table: Table) -> NDArray[np.int64] | None:
    """Return the row that each row names as its parent, as in WooCommerce."""
    parents = _columns_named(table, "parent_keys")
    if not parents:
        return None
    by_number = pd.Series(parents[0]).str.extract(r"^id:(\d+)$")[0].fillna("").to_numpy()
    products = np.full(len(table.lines), -1)
    for ids in _columns_named(table, "product_numbers"):
        products = np.where(products < 0, _first_rows(ids, by_number), products)
    by_name = [_first_rows(ids, parents[0]) for ids in _columns_named(table, "parent_targets")]
    if by_name:
        best = max(by_name, key=lambda rows: (rows >= 0).sum())
        products = np.where(products < 0, best, products)
    return products


def _first_rows(values: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.int64]:
    """Return the first row among `values` of each wanted text; -1 for a blank or absent one."""
    rows = pd.Series(np.arange(len(values)), values)
    rows = rows[~rows.index.duplicated() & (values != "")]
    return rows.reindex(wanted, fill_value=-1).to_numpy()
