"""A run's answers to `recommend`, `rank` and `similar`, as blocks of plain columns."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.batch_recommender import BatchRecommender, ListBlock, RequestHistories
from recbole_siurec.inference.requests.attributes import (
    find_stored_attributes,
    override_attributes,
    read_given_cells,
)
from recbole_siurec.inference.requests.columns import Columns, add_catalog_cells
from recbole_siurec.inference.requests.history import ParsedHistory, parse_history_mapping
from recbole_siurec.inference.requests.ids import Warn, as_id_texts, read_distinct_ids
from recbole_siurec.inference.requests.query import Ids, Query
from recbole_siurec.inference.requests.rule_lookup import resolve_added_columns, resolve_rules
from recbole_siurec.inference.requests.session import (
    Session,
    append_sessions,
    parse_session_mapping,
)
from recbole_siurec.inference.rules import Rules
from recbole_siurec.inference.runs.histories import ALL_SPLITS, Pairs, split_mask
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.scorers.base import Scorer, mask_scores
from recbole_siurec.wording import pluralise, preview

_MAX_IDS_SEARCHED = 10_000  # for the suggestion that follows an unknown item
_ANONYMOUS_VISITOR = GUEST_PREFIX.strip()  # the id in the answer to a session that names nobody
_NO_SPLITS = 0  # as a bit mask
# Stands in where there are no users, so that the answer still has its columns.
_EMPTY_BLOCK = ListBlock(
    users=slice(0),
    sources=np.zeros(0, object),
    scores=np.zeros((0, 1), np.float32),
    items=np.zeros((0, 1), np.int64),
    reasons=np.zeros((0, 1), np.int64),
)


class _Group(NamedTuple):
    """Consecutive users of a request whom one scorer serves.

    Attributes:
        user_ids: Their ids, or None if they are all of the run's users.
        users: Their indices, with 0 for a user whom the run lacks.
        scorer: The scorer.
        attributes: Their labels, if the run has a user table.
        has_sessions: Whether the request says what they are doing now.
    """

    user_ids: list[str] | None
    users: NDArray[np.int64]
    scorer: Scorer
    attributes: Attributes | None
    has_sessions: bool


def _is_table(events: object) -> bool:
    """Return whether a request's `history` or `session` is a file or a DataFrame."""
    return isinstance(events, str | os.PathLike) or hasattr(events, "columns")


class RequestHandler:
    """Answers one query from one run.

    `recommend`, `rank` and `similar` each give at least one block. A mistake in the query raises
    `InputError` before the first block, so that no caller has written half an answer by then.
    """

    def __init__(self, run: OpenRun, query: Query, warn: Warn) -> None:
        """Look up the query's rules in the run.

        Args:
            run: The run that answers.
            query: The request.
            warn: Receives the warnings. Some come only once the last block has been made.
        """
        self._run = run
        self._vocabulary = run.vocabulary
        self._query = query
        self._warn = warn
        self._rules = resolve_rules(query, run.vocabulary, warn)
        self._added_columns = resolve_added_columns(query, run.vocabulary)
        self._given_cells = None
        if query.attributes is not None:
            self._given_cells = read_given_cells(query.attributes, run.vocabulary, warn)
        self._sessions = self._read_sessions()

    def recommend(self) -> Iterator[Columns]:
        """Return each user's best items: user_id, item_id, rank, score and source."""
        query = self._query
        excluded_splits = None if query.exclude is None else split_mask(query.exclude)
        history = self._read_history()
        user_ids, users = self._find_users(query.users, history)
        as_tested = (
            history is None and excluded_splits == self._run.serving_arrays.test_excluded_splits
        )

        def make_recommender(group: _Group) -> BatchRecommender:
            liked, rejected = _match_history(history, group.user_ids)
            if excluded_splits in (None, ALL_SPLITS):
                rejected += self._find_stored_rejections(group.user_ids, group.users)
            return BatchRecommender(
                group.scorer,
                group.users,
                excluded_splits,
                history=liked,
                rejected=rejected,
                as_tested=as_tested,
                attributes=group.attributes,
            )

        return self._list_items(self._group_users(user_ids, users), make_recommender, self._rules)

    def rank(self) -> Iterator[Columns]:
        """Yield the query's items in its user's order, with the columns of `recommend`.

        The items that the user already has are ranked too. Those that the run lacks come last.
        """
        item_ids = read_distinct_ids(self._query.items, "item", self._vocabulary)
        items = self._vocabulary.items.indices_of(item_ids)
        history = self._read_history()
        user_ids, users = self._find_users([self._query.user], history)
        liked, _ = _match_history(history, user_ids)

        def make_recommender(group: _Group) -> BatchRecommender:
            return BatchRecommender(
                group.scorer,
                users,
                _NO_SPLITS,
                history=liked,
                excludes_history=False,
                attributes=group.attributes,
            )

        groups = self._group_users(user_ids, users)
        n_ranked = 0
        for block in self._list_items(groups, make_recommender, self._restrict_rules_to(items)):
            n_ranked += len(block["rank"])
            yield block
        unknown_ids = [item_ids[row] for row in np.flatnonzero(items == 0)]
        if unknown_ids:
            self._warn(f"items: the run does not know {preview(unknown_ids)}.")
            yield self._list_unknown_items(unknown_ids, n_ranked, column_names=block)

    def similar(self) -> Iterator[Columns]:
        """Yield the items most like the query's item: item_id, rank and score.

        If the query has no item, yield those of all: item_id, similar_item_id, rank and score.
        """
        id_map = self._vocabulary.items
        scorer = self._run.scorer
        is_for_all = self._query.item is None
        subjects = np.arange(1, len(id_map)) if is_for_all else self._find_item(self._query.item)
        isolated_ids: list[str] = []
        step = scorer.users_per_block
        for start in range(0, len(subjects), step):
            batch = subjects[start : start + step]
            themselves = Pairs(np.arange(len(batch)), batch)
            similarity = mask_scores(scorer.similarity(batch), themselves, None)
            isolated_ids += id_map.take_list(batch[similarity.max(1) == -np.inf].tolist())
            if self._rules.blocked is not None:
                similarity = mask_scores(similarity, Pairs(), self._rules.blocked)
            scores, items = self._rules.pick(similarity, scorer.diversity_rows)

            rows, positions = items.nonzero()
            picks = items[rows, positions]
            block: Columns
            if is_for_all:
                block = {"item_id": id_map.take(batch)[rows], "similar_item_id": id_map.take(picks)}
            else:
                block = {"item_id": id_map.take(picks)}
            block["rank"] = positions + 1
            block["score"] = scores[rows, positions].astype(np.float64)
            yield from add_catalog_cells(block, picks, self._added_columns)
        if isolated_ids:
            self._warn(
                f"Nothing is known of {preview(isolated_ids)}: no training event and no row of a "
                "catalogue gives a link to another item."
            )

    def _read_history(self) -> ParsedHistory | None:
        """Return all the events that the request brings: its history, and then its sessions."""
        history = self._query.history
        reader = self._query.reader
        if reader and not _is_table(history) and not _is_table(self._query.session):
            self._warn(f"{', '.join(reader)} has no effect: it is for reading a history's table.")
        parsed = None
        if isinstance(history, Mapping):
            parsed = parse_history_mapping(history, self._vocabulary, self._warn)
        elif history is not None:
            # Imported late, so that a request without tables needs no pandas.
            from recbole_siurec.inference.requests.history_table import read_history_table

            of_baskets = self._run.is_basket_run
            parsed = read_history_table(history, self._vocabulary, of_baskets, reader, self._warn)
        if self._query.session is None:
            return parsed
        return append_sessions(parsed, self._sessions, self._vocabulary.latest_time)

    def _read_sessions(self) -> dict[str, Session]:
        query = self._query
        session = query.session
        if session is None:
            return {}
        if _is_table(session):
            from recbole_siurec.inference.requests.session_table import read_session_table

            return read_session_table(session, self._vocabulary, query.reader, self._warn)
        if not isinstance(session, Mapping):
            session = {self._name_only_person(): session}
        return parse_session_mapping(session, self._vocabulary, self._warn)

    def _name_only_person(self) -> object:
        """Return the id of the person whose session is given as a plain list."""
        if self._query.user is not None:
            return self._query.user
        if self._query.users is None:
            return _ANONYMOUS_VISITOR
        user_ids = read_distinct_ids(self._query.users, "user", self._vocabulary)
        if len(user_ids) != 1:
            raise InputError("session: with several users, give it as {person: [item, ...]}.")
        return user_ids[0]

    def _is_anonymous(self, user_id: str) -> bool:
        """Return whether this id is that of a visit, and only happens to be a user's too."""
        return user_id in self._sessions and self._sessions[user_id].is_anonymous

    def _group_users(self, user_ids: list[str] | None, users: NDArray[np.int64]) -> list[_Group]:
        """Cut the users to serve, in their order, into groups with a session and without one."""
        attributes = self._find_attributes(user_ids, users)
        if not self._sessions or not user_ids:
            return [_Group(user_ids, users, self._run.scorer, attributes, has_sessions=False)]
        active = {person for person, session in self._sessions.items() if session.has_events}
        if unserved := self._sessions.keys() - user_ids:
            self._warn(f"session: ignored that of {preview(sorted(unserved))}, who is not served.")
        groups = []
        start = 0
        for has_sessions, group in groupby(user_ids, active.__contains__):
            group_ids = list(group)
            rows = slice(start, start + len(group_ids))
            scorer = self._run.session_scorer if has_sessions else self._run.scorer
            group_attributes = None if attributes is None else attributes[rows]
            groups.append(_Group(group_ids, users[rows], scorer, group_attributes, has_sessions))
            start = rows.stop
        return groups

    def _find_users(
        self, users: Ids | None, history: ParsedHistory | None
    ) -> tuple[list[str] | None, NDArray[np.int64]]:
        """Return the ids of the users to serve, and their indices, with 0 for an unknown user.

        If all of the run's users are served, the ids are None: they are decoded block by block.
        """
        id_map = self._vocabulary.users
        people = history.people if history else []
        described = self._given_cells.people if self._given_cells else None
        if described is not None:
            people = list(dict.fromkeys([*people, *described]))
        if users is not None:
            user_ids = read_distinct_ids(users, "user", self._vocabulary, also_known=people)
        elif history or described is not None:
            user_ids = people
        else:
            return self._find_everyone()
        indices = id_map.indices_of(user_ids)
        if self._sessions:
            indices[list(map(self._is_anonymous, user_ids))] = 0
        if history and self._run.is_basket_run:
            # Line 1 of a new file is not basket 1 of the run's file, though both have the id 1.
            new_baskets = set(history.people)
            indices[np.array([user_id in new_baskets for user_id in user_ids], bool)] = 0
        return user_ids, indices

    def _find_everyone(self) -> tuple[list[str] | None, NDArray[np.int64]]:
        """Return what `_find_users` does, for the users with events and those of the user table."""
        id_map = self._vocabulary.users
        # No list could reach an anonymous visitor. Index 0 is the padding.
        users = np.flatnonzero(~id_map.start_with(GUEST_PREFIX))[1:]
        index = self._vocabulary.user_index
        if not index:
            return None, users
        newcomers = index.newcomers.take_list(range(1, len(index.newcomers)))
        return id_map.take_list(users.tolist()) + newcomers, np.pad(users, (0, len(newcomers)))

    def _find_attributes(
        self, user_ids: list[str] | None, users: NDArray[np.int64]
    ) -> Attributes | None:
        """Return these users' labels, from the request or else from the user table, if any."""
        index = self._vocabulary.user_index
        if not index or user_ids is None:
            return None
        stored = find_stored_attributes(user_ids, users, self._run.serving_arrays, self._vocabulary)
        if not self._given_cells:
            return stored
        if not self._run.scorer.reads_attributes:
            self._warn(
                "attributes has no effect: this run's lists do not use its user table. Those of "
                "Auto do if that helps on validation."
            )
        return override_attributes(stored, user_ids, self._given_cells, index.labels, self._warn)

    def _find_stored_rejections(
        self, user_ids: list[str] | None, users: NDArray[np.int64]
    ) -> list[RequestHistories]:
        """Return the items that these users rejected in the run's data, if it has any such."""
        vocabulary = self._vocabulary
        has_rejections = len(vocabulary.filtered_users) > 1  # more than the padding
        if not has_rejections or self._run.is_basket_run:
            return []
        ids = vocabulary.users.all_texts[users] if user_ids is None else user_ids
        indices = vocabulary.filtered_users.indices_of(ids)
        if self._sessions:
            indices[list(map(self._is_anonymous, ids))] = 0
        return [RequestHistories(vocabulary.rejected, indices)]

    def _list_items(
        self,
        groups: list[_Group],
        make_recommender: Callable[[_Group], BatchRecommender],
        rules: Rules,
    ) -> Iterator[Columns]:
        """Yield the groups' lists with a row for each pick, in the user's ids."""
        explain = self._query.explain
        cold_user_ids: list[str] = []
        for group in groups:
            recommender = make_recommender(group)
            has_users = len(group.users) > 0
            for lists in recommender.iter_blocks(rules, explain) if has_users else [_EMPTY_BLOCK]:
                if group.user_ids is None:
                    ids = self._vocabulary.users.take(group.users[lists.users])
                else:
                    ids = np.array(group.user_ids[lists.users], object)
                if group.has_sessions:
                    lists.sources[lists.sources == "history"] = "session"
                cold_user_ids += ids[lists.sources == "popular"].tolist()
                yield from self._to_rows(ids, lists)
        if cold_user_ids:
            self._warn(
                f"Popular items go to {pluralise(len(cold_user_ids), 'user')} with no known item: "
                f"{preview(cold_user_ids)}."
            )

    def _to_rows(self, user_ids: NDArray[np.object_], lists: ListBlock) -> Iterator[Columns]:
        """Yield the lists of the users with these ids, with a row for each pick."""
        item_map = self._vocabulary.items
        rows, positions = lists.items.nonzero()
        picks = lists.items[rows, positions]
        block: Columns = {
            "user_id": user_ids[rows],
            "item_id": item_map.take(picks),
            "rank": positions + 1,
            "score": lists.scores[rows, positions].astype(np.float64),
            "source": lists.sources[rows],
        }
        if self._query.explain and lists.reasons is not None:
            reasons = lists.reasons[rows, positions]
            block["because"] = np.where(reasons > 0, item_map.take(reasons), "")
        yield from add_catalog_cells(block, picks, self._added_columns)

    def _restrict_rules_to(self, items: NDArray[np.int64]) -> Rules:
        """Return the query's rules, with every item but these blocked as well."""
        rules = self._rules
        blocked = np.ones(len(self._vocabulary.items), bool)
        blocked[items] = False if rules.blocked is None else rules.blocked[items]
        return replace(rules, blocked=blocked, top=max(1, min(rules.top, len(items))))

    def _list_unknown_items(
        self, item_ids: list[str], n_ranked: int, column_names: Iterable[str]
    ) -> Columns:
        """Return the rows without a score that follow the `n_ranked` known items of `rank`."""
        query = self._query
        if query.only is not None:
            allowed = set(read_distinct_ids(query.only, "item", self._vocabulary))
            item_ids = [item_id for item_id in item_ids if item_id in allowed]
        if query.block is not None:
            blocked = set(read_distinct_ids(query.block, "item", self._vocabulary))
            item_ids = [item_id for item_id in item_ids if item_id not in blocked]
        if query.where:  # an unknown item has no cells that could match
            item_ids = []
        item_ids = item_ids[: query.top - n_ranked]

        n_rows = len(item_ids)
        block: Columns = {name: np.full(n_rows, "", object) for name in column_names}
        block["user_id"][:] = str(query.user).strip()
        block["item_id"][:] = item_ids
        block["rank"] = n_ranked + 1 + np.arange(n_rows)
        block["score"] = np.full(n_rows, np.nan)
        block["source"][:] = "unknown"
        return block

    def _find_item(self, item: object) -> NDArray[np.int64]:
        """Return the item's index, as an array of one. Refuse an item that the run lacks."""
        id_map = self._vocabulary.items
        text = str(item).strip()
        indices = id_map.indices_of(as_id_texts(text, id_map))
        if not indices[0]:
            known_ids = id_map.take_list(range(1, min(len(id_map), _MAX_IDS_SEARCHED)))
            hint = suggestion(text[:80], known_ids)
            raise InputError(f"item: the run has no item {text[:80]!r}.{hint}")
        return indices


def _match_history(
    history: ParsedHistory | None, user_ids: list[str] | None
) -> tuple[RequestHistories | None, list[RequestHistories]]:
    """Return what the users to serve liked in the request's history, and what they rejected."""
    if history is None:
        return None, []
    index_of_person = {person: index for index, person in enumerate(history.people, 1)}
    indices = np.array([index_of_person.get(user_id, 0) for user_id in user_ids or ()], np.int64)
    liked = RequestHistories(history.liked, indices, history.prefixes)
    if history.rejected is None:
        return liked, []
    return liked, [RequestHistories(history.rejected, indices)]
