"""Lists of the next item that need no ranker: what is popular, and what followed the last item."""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import best_first
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.models.auto.next_item.item_statistics import POPULARITY
from recbole_siurec.models.auto.next_item.links import FOLLOWED
from recbole_siurec.models.auto.next_item.state import NextItemState


class PlainLists:
    """Makes each plain list for any visitor. A list is named after its statistic or its measure.

    Attributes:
        popular_names: The lists of popular items, which differ in how quickly events fade.
        followed_names: The lists of what followed the last item, which differ likewise.
    """

    def __init__(self, state: NextItemState) -> None:
        """Find the lists that the counts in `state` give."""
        self._state = state
        self.popular_names = [name for name in state.statistic_names if name.startswith(POPULARITY)]
        self.followed_names = [name for name in state.links.names if name.startswith(FOLLOWED)]
        self._orders: dict[str, NDArray[np.int32]] = {}

    def make(self, name: str, prefix: Prefix, count: int) -> NDArray[np.int32]:
        """Return a list of at most `count` items, best first.

        Args:
            name: Which list.
            prefix: What the visitor has done. It has at least one event.
            count: The length of the list. Popular items fill up what followed.
        """
        state = self._state
        own_items = set() if state.setup.lists_repeats else set(prefix.items.tolist())
        enough = count + len(own_items)
        if name in self.popular_names:
            items = self._order_by(name)[:enough].tolist()
        else:
            followed = self._followed(name, prefix.items[-1])
            items = followed[:enough].tolist() + state.popular_items[:enough].tolist()
        allowed = [item for item in dict.fromkeys(items) if item not in own_items]
        return np.array(allowed[:count], np.int32)

    def _order_by(self, name: str) -> NDArray[np.int32]:
        if name not in self._orders:
            order = best_first(self._state.statistic(name))
            self._orders[name] = order[self._state.is_on_offer[order]]
        return self._orders[name]

    def _followed(self, name: str, item: int) -> NDArray[np.int32]:
        links = self._state.links
        measure = links.names.index(name)
        items, chances = links.read_row(item, measure)
        if live := self._state.live_links:
            live_items, live_chances = live.added.read_row(item, measure)
            items, entries = np.unique(np.append(items, live_items), return_inverse=True)
            all_chances = np.append(chances * live.kept[item, measure], live_chances)
            chances = np.bincount(entries, all_chances).astype(np.float32)
        return items[np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]]
