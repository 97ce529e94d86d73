"""The events whose items a model of the next item is asked to foretell."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.data.ordered_events import OrderedEvents, Prefix
from recbole_siurec.evaluation.holdout_lists import HoldoutLists


@dataclass(frozen=True)
class Cases:
    """Some events of a log, each to be foretold from those of its user before it.

    Attributes:
        sequences: All events of the log.
        events: The indices of the chosen ones, ascending.
    """

    sequences: OrderedEvents
    events: NDArray[np.int64]

    @classmethod
    def draw(
        cls,
        sequences: OrderedEvents,
        is_case: NDArray[np.bool_],
        most: int,
        generator: np.random.Generator,
    ) -> "Cases":
        """Return the events that `is_case` marks, or a random sample of `most` of them."""
        return cls(sequences, np.sort(generator.permutation(np.flatnonzero(is_case))[:most]))

    def __len__(self) -> int:
        return len(self.events)

    def __iter__(self) -> Iterator[tuple[Prefix, int]]:
        """Yield what came before each event, with the event's item."""
        for event in self.events.tolist():
            yield self.sequences.prefix_of(event), self.sequences.items[event]

    def truth(self, n_items: int) -> sp.csr_array:
        """Return a row for each case, with an entry in the column of its item."""
        next_items = self.sequences.items[self.events]
        return pair_matrix(np.arange(len(self)), next_items, (len(self), n_items))

    def to_holdout(
        self, lists: dict[str, ItemLists], item_counts: NDArray[np.int64]
    ) -> HoldoutLists:
        """Put lists beside what came next.

        Args:
            lists: For the model and for each baseline, a list for each case.
            item_counts: The number of events of each item that the model knows. An item beyond
                them still stands in the truth, and so counts as a miss.
        """
        sequences = self.sequences
        return HoldoutLists(
            truth=self.truth(max(len(item_counts), sequences.items.max() + 1)),
            is_new=sequences.steps[self.events] == sequences.steps_in_visit[self.events],
            lists=lists,
            item_counts=item_counts,
            case_users=sequences.users[self.events],
        )
