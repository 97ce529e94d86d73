"""Whom a request serves, and all that it says of them: histories, sessions and attributes."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.data.users.labels import Attributes
from recbole_siurec.errors import InputError
from recbole_siurec.inference.batch_recommender import RequestHistories
from recbole_siurec.inference.requests.attributes import (
    find_stored_attributes,
    override_attributes,
    read_given_cells,
)
from recbole_siurec.inference.requests.history import ParsedHistory, parse_history_mapping
from recbole_siurec.inference.requests.ids import Warn, read_distinct_ids
from recbole_siurec.inference.requests.query import Ids, Query
from recbole_siurec.inference.requests.session import (
    Session,
    append_sessions,
    parse_session_mapping,
)
from recbole_siurec.inference.runs.live_items import LiveItems
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.wording import preview

_ANONYMOUS_VISITOR = GUEST_PREFIX.strip()  # the id in the answer to a session that names nobody


class UserGroup(NamedTuple):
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
    """Return whether a request's `history` or `session` is a file or any other table."""
    return isinstance(events, str | os.PathLike | DatabaseTable) or hasattr(events, "columns")


class RequestPeople:
    """Reads what a query says of people, and matches it to the run's users.

    Attributes:
        history: All the events that the query brings: its history, and then its sessions.
    """

    def __init__(
        self,
        run: OpenRun,
        query: Query,
        live_items: LiveItems,
        warn: Warn,
        strangers: Collection[str] = (),
    ) -> None:
        """Read the query's attributes, sessions and history.

        Args:
            run: The run that answers.
            query: The request.
            live_items: The items that the scorer of sessions knows beside the run's.
            warn: Receives the warnings.
            strangers: The ids of people who are not to be taken for any of the run's users.
        """
        self._run = run
        self._vocabulary = run.vocabulary
        self._query = query
        self._warn = warn
        self._strangers = strangers
        self._live_items = live_items
        self._given_cells = None
        if query.attributes is not None:
            self._given_cells = read_given_cells(query.attributes, run.vocabulary, warn)
        self._sessions = self._read_sessions()
        self.history = self._read_history()
        people = self.history.people if self.history else ()
        self._index_of_person = {person: index for index, person in enumerate(people, 1)}

    def _read_history(self) -> ParsedHistory | None:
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
        return parse_session_mapping(session, self._vocabulary, self._live_items, self._warn)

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
        if user_id in self._strangers:
            return True
        if user_id not in self._sessions:
            return False
        # The run's users may all be visits that are over. Only naming one brings it back.
        is_named = self._query.users is not None or self._query.user is not None
        is_new_visit = self._vocabulary.users_are_sessions and not is_named
        return is_new_visit or self._sessions[user_id].is_anonymous

    def group_users(self, named: Ids | None) -> list[UserGroup]:
        """Cut the users to serve, in their order, into groups with a session and without one.

        Args:
            named: The users that the request names, if it names any.
        """
        user_ids, users = self._find_users(named)
        attributes = self._find_attributes(user_ids, users)
        if not self._sessions or not user_ids:
            return [UserGroup(user_ids, users, self._run.scorer, attributes, has_sessions=False)]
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
            groups.append(UserGroup(group_ids, users[rows], scorer, group_attributes, has_sessions))
            start = rows.stop
        return groups

    def _find_users(self, users: Ids | None) -> tuple[list[str] | None, NDArray[np.int64]]:
        """Return the ids of the users to serve, and their indices, with 0 for an unknown user.

        If all of the run's users are served, the ids are None: they are decoded block by block.
        """
        id_map = self._vocabulary.users
        history = self.history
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
        if self._sessions or self._strangers:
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
        own_ids = ["" if self._is_anonymous(user_id) else user_id for user_id in user_ids]
        stored = find_stored_attributes(own_ids, users, self._run.serving_arrays, self._vocabulary)
        if not self._given_cells:
            return stored
        if not self._run.scorer.reads_attributes:
            self._warn(
                "attributes has no effect: this run's lists do not use its user table. Those of "
                "Auto do if that helps on validation."
            )
        return override_attributes(stored, user_ids, self._given_cells, index.labels, self._warn)

    def find_stored_rejections(self, group: UserGroup) -> list[RequestHistories]:
        """Return the items that the users of a `group` rejected in the run's data, if any did."""
        vocabulary = self._vocabulary
        has_rejections = len(vocabulary.filtered_users) > 1  # more than the padding
        if not has_rejections or self._run.is_basket_run:
            return []
        ids = vocabulary.users.all_texts[group.users] if group.user_ids is None else group.user_ids
        indices = vocabulary.filtered_users.indices_of(ids)
        if self._sessions or self._strangers:
            indices[list(map(self._is_anonymous, ids))] = 0
        return [RequestHistories(vocabulary.rejected, indices)]

    def match_history(
        self, group: UserGroup
    ) -> tuple[RequestHistories | None, list[RequestHistories]]:
        """Return what the users of a `group` liked in the request, and what they rejected."""
        history = self.history
        if history is None:
            return None, []
        indices = np.array(
            [self._index_of_person.get(user_id, 0) for user_id in group.user_ids or ()], np.int64
        )
        liked = RequestHistories(history.liked, indices, history.prefixes)
        if history.rejected is None:
            return liked, []
        rejected = history.rejected
        if group.scorer is not self._run.session_scorer:
            rejected = replace(rejected, items=self._live_items.without_live(rejected.items))
        return liked, [RequestHistories(rejected, indices)]
