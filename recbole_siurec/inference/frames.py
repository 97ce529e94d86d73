"""An answer's columns as a DataFrame. Importing this takes longer than loading a run does.

pandas' constructor works out each column's type anew, and for one user's list that takes longer
than scoring by vectors. So the frame is put together from pandas' private parts, which the upper
bound on its version keeps in place.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.internals.managers import BlockManager

from recbole_siurec.inference.requests.columns import Columns


@lru_cache(maxsize=64)
def _make_empty_frame(names: tuple[str, ...], types: tuple[np.dtype[Any], ...]) -> pd.DataFrame:
    """Return a frame without rows that has a block for each column, in their order."""
    columns = {name: np.zeros(0, dtype) for name, dtype in zip(names, types, strict=True)}
    return pd.DataFrame(columns, copy=False)


def to_frame(columns: Columns) -> pd.DataFrame:
    """Return what `pd.DataFrame(columns, copy=False)` does."""
    arrays = list(columns.values())
    types = tuple([array.dtype for array in arrays])
    empty = _make_empty_frame(tuple(columns), types)._mgr
    if types != tuple([block.values.dtype for block in empty.blocks]):  # pandas converts some
        return pd.DataFrame(columns, copy=False)
    blocks = [
        type(block)(array[None], block._mgr_locs, 2)
        for block, array in zip(empty.blocks, arrays, strict=True)
    ]
    # Each frame gets its own copy of the names, which a caller may change.
    names = pd.Index._simple_new(empty.axes[0]._data.copy())
    axes = [names, pd.RangeIndex._simple_new(range(len(arrays[0])))]
    return pd.DataFrame._from_mgr(BlockManager(tuple(blocks), axes, verify_integrity=False), axes)
