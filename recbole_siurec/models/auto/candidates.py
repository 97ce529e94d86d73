"""Some users' candidates from all sources, and the features that the ranker orders them by."""

from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists, first_k_distinct
from recbole_siurec.cached import cached
from recbole_siurec.data.events import Events
from recbole_siurec.data.profiles import Columns
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.models.auto.sources.base import CandidateList
from recbole_siurec.models.auto.sources.fixed import popular_list_name
from recbole_siurec.models.auto.sources.inputs import SourceBatch
from recbole_siurec.models.auto.state import SourceState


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
        n_users = self.batch.n_users
        count = self.batch.context.n_candidates
        turns_per_round = sum(candidate_list.turns for candidate_list in self.lists.values())
        rounds = np.zeros((n_users, count, turns_per_round), np.int32)
        column = 0
        for candidate_list in self.lists.values():
            for turn in range(candidate_list.turns):
                items = candidate_list.items[:, turn :: candidate_list.turns]
                rounds[:, : items.shape[1], column] = items
                column += 1
        return first_k_distinct(rounds.reshape(n_users, -1), count)

    def features(self, items: ItemLists) -> tuple[list[str], NDArray[np.float32]]:
        """Compute what the ranker reads.

        Args:
            items: The candidates, shaped (users, count).

        Returns:
            The features' full names, and their values, shaped (users, count, features).
        """
        state = self.batch.state
        columns: Columns = {}
        for source in sorted(state.sources, key=attrgetter("feature_position")):
            for name, column in source.features(self.batch, items).items():
                columns[f"{source.name}.{name}"] = column

        # Filling whole planes and turning them once is faster than writing strided columns.
        planes = np.empty((len(columns), *items.shape), np.float32)
        for index, column in enumerate(columns.values()):
            planes[index] = column
        n_item_features = len(state.item_feature_names)
        table = np.empty((*items.shape, n_item_features + len(columns)), np.float32)
        table[..., :n_item_features] = state.item_features[items]
        table[..., n_item_features:] = planes.transpose(1, 2, 0)
        return [*state.item_feature_names, *columns], table
