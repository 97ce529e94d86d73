"""From user indices to their lists. Serving and the reported metrics both take this way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.events import Events
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.inference.parallel import map_on_all_cores
from recbole_siurec.inference.picking import pick_from_pool, pick_lists
from recbole_siurec.inference.rules import Rules
from recbole_siurec.inference.runs.histories import ALL_SPLITS, Pairs, UserHistories, split_mask
from recbole_siurec.inference.scorers.base import Scorer, UserBatch
from recbole_siurec.storage.run_data import SPLITS

# What a user's list is made from, by its code: what the model learnt of the user, the user's items
# alone, or the best sellers.
LIST_SOURCES = np.array(["model", "history", "popular"], object)
_MODEL = 0
_HISTORY = 1
_POPULAR = 2
_ROWS_PER_BLOCK = 200_000  # users times the size of their pools
_EVENTS_PER_GROUP = 200_000

# Selects some of a recommender's users by their positions among them.
UserRows = slice | NDArray[np.int64]
_ALL_USERS = slice(None)


@dataclass(frozen=True)
class RequestHistories:
    """Histories that count beside the run's training data, matched to the users being served.

    Attributes:
        histories: The items of some people.
        indices: For each user being served, their index in `histories`. Index 0 has no items.
        prefixes: The same histories by that index, if a session says more of them.
    """

    histories: UserHistories
    indices: NDArray[np.int64]
    prefixes: Sequence[Prefix] | None = None

    def pairs(self, rows: UserRows) -> Pairs:
        """Return the items of the users in these rows, who are numbered anew from 0."""
        return self.histories.pairs(self.indices[rows])

    def events(self, rows: UserRows) -> Events:
        """Return the events of the users in these rows, who are numbered anew from 0."""
        return self.histories.events(self.indices[rows])

    def prefixes_of(self, rows: UserRows) -> list[Prefix]:
        """Return the events of each user in these rows, in their order."""
        indices = self.indices[rows].tolist()
        if self.prefixes is None:
            return [self.histories.prefix_of(index) for index in indices]
        return [self.prefixes[index] for index in indices]


class ListBlock(NamedTuple):
    """The lists of some consecutive users.

    Attributes:
        users: Their rows among the recommender's users.
        sources: For each user, the name in `LIST_SOURCES` of what their list was made from, or
            `attributes` if those took the place of the best sellers.
        scores: Shaped (users, top). Minus infinity fills a list that is short.
        items: The picks' indices, in the same shape. 0 fills a list that is short.
        reasons: For each pick, the user's item that did most for it, or 0. None unless the lists
            are explained.
    """

    users: slice
    sources: NDArray[np.object_]
    scores: Floats
    items: NDArray[np.int64]
    reasons: NDArray[np.int64] | None


# The scores, items and reasons of a `ListBlock`.
_Picks = tuple[Floats, NDArray[np.int64], NDArray[np.int64] | None]


class BatchRecommender:
    """Makes the lists of any number of users, a block at a time.

    Attributes:
        user_indices: The indices of the users to serve. 0 stands for a user whom the run lacks.
    """

    def __init__(
        self,
        scorer: Scorer,
        users: NDArray[np.int64],
        exclude: int | None = None,
        history: RequestHistories | None = None,
        rejected: Sequence[RequestHistories] = (),
        as_tested: bool = False,
        excludes_history: bool = True,
        attributes: Attributes | None = None,
        held_out: str = "test",
    ) -> None:
        """Settle what speaks for each user's taste, and what their list leaves out.

        Args:
            scorer: The run's scorer.
            users: The indices of the users to serve, with 0 for a user whom the run lacks.
            exclude: The splits whose items a list leaves out, as a bit mask. By default it leaves
                out all of the user's items, unless the run allows repeats.
            history: Liked items that count beside those in the run.
            rejected: Further items that the lists leave out.
            as_tested: Whether to ignore the splits that are neither trained on nor excluded, as
                the run's test did.
            excludes_history: Whether the lists leave out the items of `history`. They never do
                where the run allows repeats and no split is excluded.
            attributes: A row of labels for each of `users`. By default it is the user table's.
            held_out: Under `as_tested`, the split that the lists are scored on. A scorer that
                reads the order gets all the splits before it.
        """
        arrays = scorer.serving_arrays
        if exclude is None:
            exclude = 0 if arrays.allows_repeats else ALL_SPLITS
        lists_repeats = arrays.allows_repeats and not exclude
        self.user_indices = users
        self._scorer = scorer
        self._arrays = arrays
        self._history = history
        self._rejected = rejected
        self._attributes = attributes
        self._excluded_splits = exclude
        self._excludes_history = excludes_history and not lists_repeats
        self._visible_splits = (arrays.trained_splits | exclude) if as_tested else ALL_SPLITS
        self._splits_of_trained_users = arrays.trained_splits
        if scorer.reads_order:
            self._visible_splits |= split_mask(SPLITS[: SPLITS.index(held_out)])
            self._splits_of_trained_users = self._visible_splits

    def top_items(self, top: int) -> NDArray[np.int64]:
        """Return each user's `top` best items, shaped (users, top). 0 fills a short list."""
        no_lists = np.zeros((0, top), np.int64)
        return np.vstack([no_lists, *(block.items for block in self.iter_blocks(Rules(top)))])

    def iter_blocks(self, rules: Rules, explain: bool = False) -> Iterator[ListBlock]:
        """Yield the users' lists in their order, in blocks of a bounded size.

        Args:
            rules: How each list is picked from the scores.
            explain: Whether to find the reason for each pick.
        """
        users_per_block = max(1, _ROWS_PER_BLOCK // rules.pool_size)
        for start in range(0, len(self.user_indices), users_per_block):
            rows = slice(start, start + users_per_block)
            added = self._added_pairs(rows)
            sources = self._find_sources(rows, added)
            if len(sources) == 1:  # the usual request, which is spared the cost of grouping
                picks = self._pick(self._user_batch(sources.item(), rows, added), rules, explain)
            else:
                picks = self._pick_in_groups(start, sources, rules, explain)
            yield ListBlock(rows, self._name_sources(sources, rows), *picks)

    def source_codes(self) -> NDArray[np.int64]:
        """Return for each user what their list comes from, as in `LIST_SOURCES`.

        The model serves a user whom it was trained on, unless the request adds to their history.
        Anyone else is served from their items, if the model knows any of them.
        """
        return self._find_sources(_ALL_USERS, self._added_pairs(_ALL_USERS))

    def _find_sources(self, rows: slice, added: Pairs) -> NDArray[np.int64]:
        """Return the `source_codes` of the users in these rows, with their `added` items."""
        arrays = self._arrays
        users = self.user_indices[rows]
        if len(users) == 1:  # the usual requests, which need fewer NumPy calls
            if not len(added.items) and arrays.is_trained_user.item(users.item()):
                return np.array([_MODEL])
            if np.count_nonzero(self._are_known(added.items)):
                return np.array([_HISTORY])
        by_model = arrays.is_trained_user[users]
        by_model[added.rows] = False
        other_users = np.where(by_model, 0, users)  # index 0 has no items to look up
        pairs = arrays.histories.pairs(other_users, self._visible_splits).followed_by(added)
        sources = np.where(by_model, _MODEL, _POPULAR)
        sources[pairs.rows[self._are_known(pairs.items)]] = _HISTORY
        return sources

    def _are_known(self, items: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Return whether the scorer knows anything of each of `items`, as of every live one."""
        is_known = self._arrays.is_known_item
        if not self._scorer.live_items:
            return is_known.take(items)
        return is_known.take(items, mode="clip") | (items >= len(is_known))

    def _name_sources(self, sources: NDArray[np.int64], rows: slice) -> NDArray[np.object_]:
        names = LIST_SOURCES[sources]
        if self._scorer.tells_newcomers_apart and (sources == _POPULAR).any():
            has_labels = np.diff(self._attributes_of(rows).indptr) > 0
            names[has_labels & (sources == _POPULAR)] = "attributes"
        return names

    def _attributes_of(self, rows: UserRows) -> Attributes:
        if self._attributes is not None:
            return self._attributes[rows]
        assert self._arrays.user_attributes is not None
        return self._arrays.user_attributes[self.user_indices[rows]]

    def excluded_pairs(self) -> Pairs:
        """Return the items that the users' lists leave out."""
        return self._find_excluded(_ALL_USERS, self._added_pairs(_ALL_USERS))

    def _find_excluded(self, rows: UserRows, added: Pairs) -> Pairs:
        excluded = self._arrays.histories.pairs(self.user_indices[rows], self._excluded_splits)
        for rejected in self._rejected:
            excluded = excluded.followed_by(rejected.pairs(rows))
        if self._excludes_history:
            excluded = excluded.followed_by(added)
        return excluded

    def _added_pairs(self, rows: UserRows) -> Pairs:
        """Return the items that the request's history adds for the users in these rows."""
        return self._history.pairs(rows) if self._history else Pairs()

    def _user_batch(self, source: int, rows: UserRows, added: Pairs) -> UserBatch:
        """Return what the scorer needs to know of the users in these rows, who share a source."""
        arrays = self._arrays
        users = self.user_indices[rows]
        splits = self._splits_of_trained_users if source == _MODEL else self._visible_splits
        seen = arrays.histories.pairs(users, splits).followed_by(added)
        events = None
        if arrays.event_histories:
            events = (
                Events.from_arrays()
                if source == _POPULAR
                else arrays.event_histories.events(users, splits)
            )
            if self._history and source == _HISTORY:
                events = Events.concatenate(events, self._history.events(rows)).sort_by_user()
        excluded = self._find_excluded(rows, added)
        attributes = self._attributes_of(rows) if self._scorer.reads_attributes else None
        batch = UserBatch(
            LIST_SOURCES[source], users, arrays.n_items, seen, excluded, events, attributes
        )
        if self._scorer.reads_prefixes:
            nothing = [Prefix.from_items(np.zeros(0, np.int32))] * len(users)
            batch.prefixes = self._history.prefixes_of(rows) if self._history else nothing
        return batch

    def _pick(self, batch: UserBatch, rules: Rules, explain: bool) -> _Picks:
        scorer = self._scorer
        if rules.blocked is not None:
            batch.n_items = len(rules.blocked)  # with the live items, if the rules cover those
        if rules.needs_all_scores:
            all_scores = scorer.scores(batch)
            scores, items = pick_lists(rules, all_scores, batch.excluded, scorer.diversity_rows)
        else:
            pool = scorer.top(batch, rules.pool_size, rules.blocked)
            scores, items = pick_from_pool(rules, pool, scorer.diversity_rows)
        return scores, items, self._find_reasons(batch, items) if explain else None

    def _find_reasons(self, batch: UserBatch, items: NDArray[np.int64]) -> NDArray[np.int64]:
        reasons = np.zeros_like(items)
        if batch.source != "popular":
            for row, picks in enumerate(items):
                reasons[row] = self._scorer.reasons(batch, row, picks)
        return reasons

    def _pick_in_groups(
        self, start: int, sources: NDArray[np.int64], rules: Rules, explain: bool
    ) -> _Picks:
        """Return the picks of the users from row `start` on, for each of whom there is a source."""

        def pick(group: NDArray[np.int64]) -> _Picks:
            rows = start + group
            batch = self._user_batch(sources[group[0]], rows, self._added_pairs(rows))
            return self._pick(batch, rules, explain)

        groups = self._group_users(start, sources)
        has_many_users = len(sources) > self._scorer.users_per_block
        if has_many_users and self._scorer.uses_all_cores:
            picks = map_on_all_cores(pick, groups)
        else:
            picks = [pick(group) for group in groups]
        scores, items, reasons = zip(*picks, strict=True)
        user_order = np.concatenate(groups).argsort()
        return (
            np.concatenate(scores)[user_order],
            np.concatenate(items)[user_order],
            np.concatenate(reasons)[user_order] if explain else None,
        )

    def _group_users(self, start: int, sources: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """Cut the users into groups of one source, with few enough users and events to score.

        A group holds its users' positions in `sources`.
        """
        event_starts = (self._arrays.event_histories or self._arrays.histories).starts
        users = self.user_indices[start : start + len(sources)]
        n_events = event_starts[users + 1] - event_starts[users]
        max_users = self._scorer.users_per_block
        groups = []
        for source in np.unique(sources):
            of_source = np.flatnonzero(sources == source)
            for positions in np.split(of_source, range(max_users, len(of_source), max_users)):
                group_numbers = n_events[positions].cumsum() // _EVENTS_PER_GROUP
                groups += np.split(positions, 1 + np.flatnonzero(np.diff(group_numbers)))
        return groups
