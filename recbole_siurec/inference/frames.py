"""An answer's columns as a DataFrame. Importing this takes longer than loading a run does.

pandas' constructor works out each column's type anew, and for one user's list that takes longer
than scoring by vectors. So the frame is put together from pandas' private parts, which the upper
bound on its version keeps in place.
"""

from functools import lru_cache

import pandas as pd
from pandas.core.internals.managers import create_block_manager_from_column_arrays

from recbole_siurec.inference.requests.columns import Columns


@lru_cache(maxsize=64)
def _as_index(*names: str) -> pd.Index:
    return pd.Index(names)


def to_frame(columns: Columns) -> pd.DataFrame:
    """Return what `pd.DataFrame(columns, copy=False)` does."""
    arrays = list(columns.values())
    if any(array.dtype.kind not in "Oif" for array in arrays):
        return pd.DataFrame(columns, copy=False)
    # Each frame gets its own copy of the names, which a caller may change.
    axes = [_as_index(*columns).copy(deep=True), pd.RangeIndex(len(arrays[0]))]
    manager = create_block_manager_from_column_arrays(
        arrays, axes, consolidate=False, refs=[None] * len(arrays)
    )
    return pd.DataFrame._from_mgr(manager, axes)
