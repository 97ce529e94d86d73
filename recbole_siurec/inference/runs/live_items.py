"""Items that a run has never seen, and that live events have made known while it is served."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.inference.runs.id_map import IdMap, Strings

MOST_LIVE_ITEMS = 8192

_Index = TypeVar("_Index", bound=np.integer)


class LiveItems:
    """The live items of one moment. Their indices follow the run's own, and never change.

    Attributes:
        indices: The index of each, by its id.
    """

    def __init__(self, n_items: int, ids: Iterable[str] = ()) -> None:
        """Number the `ids` from `n_items` on, which is the number of the run's own items."""
        self._n_items = n_items
        self._ids = list(ids)
        self.indices = {item_id: index for index, item_id in enumerate(self._ids, n_items)}

    def __len__(self) -> int:
        return len(self._ids)

    def name_items(self, items: NDArray[np.integer], id_map: IdMap) -> Strings:
        """Return the ids of `items`, each of which is live or in the run's `id_map`."""
        if not self._ids:
            return id_map.take(items)
        ids = id_map.take(self.without_live(items))
        for row in (items >= self._n_items).nonzero()[0].tolist():
            ids[row] = self._ids[items[row] - self._n_items]
        return ids

    def without_live(self, items: NDArray[_Index]) -> NDArray[_Index]:
        """Return the `items` with the padding in place of each live one."""
        return np.where(items < self._n_items, items, 0) if self._ids else items

    def mark(self, item_ids: Iterable[str]) -> NDArray[np.bool_]:
        """Return for each live item whether it is among these `item_ids`."""
        items = [self.indices[item_id] for item_id in self.indices.keys() & item_ids]
        is_named = np.zeros(len(self), bool)
        is_named[[item - self._n_items for item in items]] = True
        return is_named
