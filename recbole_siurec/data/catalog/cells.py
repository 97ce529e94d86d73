"""A catalogue's cells as text, whatever type the file gave them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_siurec.io.arrow_types import as_values
from recbole_siurec.io.nested.flattening import is_list_type, json_cells


def text_cells(column: pa.ChunkedArray) -> pa.Array:
    """Return a `column` as text, which is empty without a value.

    A list of plain values is joined by `|`. Anything more deeply nested is written as JSON.
    """
    if is_list_type(column.type) and not pa.types.is_nested(column.type.value_type):
        column = _join_lists(column)
    elif pa.types.is_nested(column.type):
        column = json_cells(column)
    cells = as_values(column).fill_null("").cast(pa.large_string()).combine_chunks()
    return pc.if_else(pc.is_in(cells, pa.array(["[]", "{}"], cells.type)), "", cells)


def _join_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return each list as its values with `|` between them, without the missing ones."""
    lists = column.combine_chunks()
    values = as_values(pa.chunked_array([lists.flatten()])).combine_chunks()
    row_of_value = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0))
    lengths = np.bincount(row_of_value[np.asarray(values.is_valid())], minlength=len(lists))
    offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
    filled_lists = pa.ListArray.from_arrays(offsets, values.drop_null())
    return pa.chunked_array([pc.binary_join(filled_lists, "|")])


def filled_cells(cells: pa.Array) -> pa.Array:
    """Return those of the text `cells` that are not empty."""
    return cells.filter(pc.not_equal(cells, ""))
