"""The form of an answer: blocks of rows, each block a plain array for each column.

Python joins the blocks into a DataFrame. Files and the server write them one by one, so that a long
answer is never held whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.inference.runs.catalog_index import CatalogColumn

# One block of an answer. The arrays are equally long, and hold text, whole numbers or floats.
Columns = dict[str, NDArray[Any]]
_CELL_BYTES_PER_BLOCK = 2 << 20
_BYTES_OF_AN_EMPTY_CELL = 32


def join_blocks(blocks: Iterable[Columns]) -> Columns:
    """Return the blocks, of which there is at least one, as a single block."""
    first, *others = blocks
    if not others:
        return first
    return {name: np.concatenate([block[name] for block in (first, *others)]) for name in first}


def add_catalog_cells(
    block: Columns, items: NDArray[np.int64], catalog_columns: Sequence[CatalogColumn]
) -> Iterator[Columns]:
    """Yield the block with the catalogue's cells, cut so that long cells take little memory.

    Args:
        block: Rows of an answer.
        items: The index of each row's item.
        catalog_columns: The columns to add. One whose name is taken becomes `catalog_NAME`.
    """
    if not catalog_columns:
        yield block
        return
    row_bytes = np.full(len(items), _BYTES_OF_AN_EMPTY_CELL * len(catalog_columns))
    for column in catalog_columns:
        row_bytes += column.cell_lengths(items)
    piece_of_row = row_bytes.cumsum() // _CELL_BYTES_PER_BLOCK
    cuts = 1 + np.flatnonzero(np.diff(piece_of_row))
    for start, stop in pairwise([0, *cuts.tolist(), len(items)]):
        piece = {name: values[start:stop] for name, values in block.items()}
        for column in catalog_columns:
            name = f"catalog_{column.name}" if column.name in piece else column.name
            piece[name] = column.take_cells(items[start:stop])
        yield piece
