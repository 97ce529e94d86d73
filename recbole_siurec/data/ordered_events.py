"""Each user's events in their exact order, cut into visits."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.cached import cached
from recbole_siurec.data.array_types import Integers, Mask
from recbole_siurec.data.events import encode_pairs

VISIT_GAP = 30 * 60  # in seconds; a longer pause ends a visit


def run_starts(values: NDArray[np.generic]) -> Mask:
    """Return whether each of the `values` differs from the one before it. The first always does."""
    starts = np.empty(len(values), bool)
    starts[:1] = True
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def steps_from_start(groups: Integers) -> NDArray[np.int64]:
    """Return how many entries of its run of equal `groups` come before each entry."""
    rows = np.arange(len(groups))
    return rows - np.maximum.accumulate(rows * run_starts(groups))


class Prefix(NamedTuple):
    """What one visitor has done so far, oldest first. The next item is foretold from it.

    Attributes:
        items: The item of each event, or 0 for one that the run does not know.
        weights: How strong a sign each event is.
        is_purchase: Whether each event is a purchase or the like, and not only a look.
        visit_length: How many of the last events belong to the visit that is going on.
    """

    items: NDArray[np.int32]
    weights: NDArray[np.float32]
    is_purchase: Mask
    visit_length: int

    @classmethod
    def from_items(
        cls, items: NDArray[np.int32], weights: NDArray[np.float32] | None = None
    ) -> "Prefix":
        """Return looks at these `items`, with these `weights` or ones, in visits that are over."""
        weights = np.ones(len(items), np.float32) if weights is None else weights
        return cls(items, weights, np.zeros(len(items), bool), 0)

    def followed_by(self, later: "Prefix") -> "Prefix":
        """Return these events followed by the `later` ones, which hold the current visit."""
        return Prefix(
            np.concatenate([self.items, later.items]),
            np.concatenate([self.weights, later.weights]),
            np.concatenate([self.is_purchase, later.is_purchase]),
            later.visit_length,
        )

    def current_visit(self) -> "Prefix":
        """Return what would be known of this visitor if they were anonymous."""
        visit = slice(len(self.items) - self.visit_length, None)
        return Prefix(
            self.items[visit], self.weights[visit], self.is_purchase[visit], self.visit_length
        )


@dataclass(frozen=True)
class OrderedEvents:
    """Events with each user's together, in the order in which they happened.

    Unlike in `Events`, the events of one visit keep their own times and their order. Each array has
    an entry for each event.

    Attributes:
        users: The user's index.
        items: The item's index.
        visits: The visit's number. The events of one visit lie together.
        weights: How strong a sign it is.
        is_purchase: Whether it is a purchase or the like, in a log that also has looks.
        times: When it happened, or None if the log only has positions.
    """

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    visits: NDArray[np.int32]
    weights: NDArray[np.float32]
    is_purchase: Mask
    times: NDArray[np.float64] | None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Mask) -> "OrderedEvents":
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            visits=self.visits[rows],
            weights=self.weights[rows],
            is_purchase=self.is_purchase[rows],
            times=None if self.times is None else self.times[rows],
        )

    @cached
    def steps(self) -> NDArray[np.int64]:
        """For each event, how many of its user's came before it."""
        return steps_from_start(self.users)

    @cached
    def steps_to_end(self) -> NDArray[np.int64]:
        """For each event, how many of its user's came after it."""
        return steps_from_start(self.users[::-1])[::-1]

    @cached
    def steps_in_visit(self) -> NDArray[np.int64]:
        """For each event, how many of its visit's came before it."""
        return steps_from_start(self.visits)

    @cached
    def ages(self) -> NDArray[np.int64]:
        """For each event, how many of the whole log's came later. The log must have times.

        This clock runs fast at a busy hour and stands still at night, and needs no unit of time.
        """
        assert self.times is not None
        return len(self) - np.sort(self.times).searchsorted(self.times, side="right")

    @cached
    def is_repeat(self) -> Mask:
        """For each event, whether its user has had its item before."""
        pairs = encode_pairs(self.users, self.items, int(self.items.max()) + 1)
        is_repeat = np.ones(len(pairs), bool)
        is_repeat[np.unique(pairs, return_index=True)[1]] = False
        return is_repeat

    def find_cases(self, lists_repeats: bool) -> Mask:
        """Return which events follow another of their user, repeats only if `lists_repeats`."""
        has_earlier_event = self.steps > 0
        return has_earlier_event if lists_repeats else has_earlier_event & ~self.is_repeat

    def prefix_of(self, event: int) -> Prefix:
        """Return what the user had done before the event with the index `event`."""
        earlier = slice(event - self.steps[event], event)
        return Prefix(
            self.items[earlier],
            self.weights[earlier],
            self.is_purchase[earlier],
            int(self.steps_in_visit[event]),
        )
