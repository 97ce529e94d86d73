"""Some users' candidates from all sources, and the features that the ranker orders them by."""

from functools import cache
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists, first_k_distinct
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.models.auto.sources.base import CandidateList
from recbole_siurec.models.auto.sources.fixed import popular_list_name
from recbole_siurec.models.auto.sources.inputs import SourceBatch
from recbole_siurec.models.auto.state import SourceState


@cache
def _order_turns(widths_and_turns: tuple[tuple[int, int], ...]) -> NDArray[np.int64]:
    """Return the columns of lists that stand side by side, in the order in which they take turns.

    Args:
        widths_and_turns: For each list its length, and how many items it adds in each round.
    """
    rounds = [np.arange(width) // turns for width, turns in widths_and_turns]
    return np.concatenate(rounds).argsort(kind="stable")


@cache
def _full_names(source: str, *features: str) -> tuple[str, ...]:
    return tuple(f"{source}.{feature}" for feature in features)


class Candidates:
    """What all sources say of a block of users.

    Attributes:
        batch: The users, as the sources get them.
    """

    def __init__(
        self, state: SourceState, events: Events, n_users: int, attributes: Attributes | None = None
    ) -> None:
        """Sum up the users' events. The sources are asked only when their answers are needed.

        Args:
            state: The fitted sources.
            events: In the order `sort_by_user`, with the users numbered from 0.
            n_users: The number of users, which includes those without events.
            attributes: The users' labels in the user table, if any are known.
        """
        self.batch = SourceBatch(state, events, n_users, attributes)

    @cached
    def lists(self) -> dict[str, CandidateList]:
        """Every source's lists by name, in the order in which they take turns."""
        lists: list[CandidateList] = []
        for source in self.batch.state.sources:
            lists += source.candidates(self.batch)
        lists.sort(key=attrgetter("position"))
        return {candidate_list.name: candidate_list for candidate_list in lists}

    def standalone_list(self, name: str, count: int) -> ItemLists:
        """Return the first `count` items of the list `name`, filled up with what is popular."""
        items = self.lists[name].items
        popular = self.lists[popular_list_name(self.batch.context)].items
        return first_k_distinct(np.hstack([items[:, :count], popular[:, :count]]), count)

    def standalone_lists(self, count: int) -> dict[str, ItemLists]:
        """Return `count` items of each list that could be served without the ranker, by name."""
        return {
            name: self.standalone_list(name, count)
            for name, candidate_list in self.lists.items()
            if candidate_list.can_stand_alone
        }

    def gather(self) -> ItemLists:
        """Return each user's candidates. The lists take turns to add their next items."""
        lists = self.lists.values()
        order = _order_turns(tuple([(listed.items.shape[1], listed.turns) for listed in lists]))
        side_by_side = np.concatenate([listed.items for listed in lists], axis=1)
        return first_k_distinct(side_by_side.take(order, axis=1), self.batch.context.n_candidates)

    def features(self, items: ItemLists) -> tuple[list[str], NDArray[np.float32]]:
        """Compute what the ranker reads.

        Args:
            items: The candidates, shaped (users, count).

        Returns:
            The features' full names, and their values, shaped (users, count, features).
        """
        state = self.batch.state
        names = list(state.item_feature_names)
        columns: list[NDArray[np.generic]] = []
        for source in sorted(state.sources, key=attrgetter("feature_position")):
            if own_columns := source.features(self.batch, items):
                names += _full_names(source.name, *own_columns)
                columns += own_columns.values()

        # Filling whole planes is faster than writing strided columns.
        planes = np.empty((len(names), *items.shape), np.float32)
        n_item_features = len(state.item_feature_names)
        planes[:n_item_features] = state.item_features.take(items, axis=0).transpose(2, 0, 1)
        for index, column in enumerate(columns, n_item_features):
            planes[index] = column
        table = planes.transpose(1, 2, 0)
        # The ranker is trained on rows of blocks. For one user the copy would not pay.
        return names, table if len(items) == 1 else np.ascontiguousarray(table)
