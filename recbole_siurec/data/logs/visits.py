"""Putting a log's events in their exact order, and cutting them into visits."""

import numpy as np
import pandas as pd
from pandas.util import hash_array

from recbole_siurec.data.array_types import Floats, Integers, Mask, TextIds
from recbole_siurec.data.events import ORDER, POSITION, SESSION, SIGNAL, USER_IS_SESSION, WEIGHT
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import FILE, Log
from recbole_siurec.data.ordered_events import VISIT_GAP, OrderedEvents, run_starts
from recbole_siurec.errors import InputError
from recbole_siurec.wording import pluralise

_FEWEST_STEPS = 100  # from one event of a user to their next; fewer cannot be learned and tested on
_FEWEST_STEPS_UNASKED = 1000
_MIN_SHARE_IN_VISITS = 0.1  # of the events, that must follow another one of their visit
_MIN_ORDERED_SHARE = 0.5  # of those, that must not be tied with it
_MIN_SHARE_STARTING_ANEW = 0.5  # of the visits


def has_order(log: Log) -> bool:
    """Return whether the rows of the `log` have times or positions."""
    return log.times is not None or POSITION in log.frame


def users_are_sessions(log: Log) -> bool:
    """Return whether the `log` has no users, so that the id of each visit stands in for one."""
    return bool((log.column(SESSION) == USER_IS_SESSION).all())


def are_positions(times: Floats, is_first: Mask) -> bool:
    """Return whether `times` that are plain numbers start anew at most events that are first.

    They are then positions, whatever their column is called.
    """
    return bool((times[is_first] == times.min()).mean() > _MIN_SHARE_STARTING_ANEW)


def require_sequences(events: Log) -> None:
    """Refuse a log of these selected `events` if no next item can be learned from it."""
    if not has_order(events):
        raise InputError(
            "predict: next_item needs the order of the events, and the log has neither times nor "
            "a column named position. Name either with --time_column."
        )
    n_steps = events.n_rows - len(pd.unique(events.users))
    if n_steps < _FEWEST_STEPS:
        raise InputError(
            f"The log is too short for next_item: it has {pluralise(n_steps, 'event')} after "
            f"another of the same user or session. It takes at least {_FEWEST_STEPS}."
        )


class OrderedLog:
    """A log's events, each user's in the order in which they happened.

    Times decide the order, and then positions. Events that are still tied are shuffled by their
    ids, so that the order of a file's rows, which may be by product code, teaches nothing.

    A visit is what the log calls a session. Without sessions it ends at a pause of `VISIT_GAP`.
    Without dates it is an order, if the log has orders, and otherwise all of a user's events.

    Attributes:
        rows: The log's rows, in that order.
        opens_visit: For each of `rows`, whether it is the first of a visit.
        is_tied: For each of `rows`, whether nothing says that it came after the one before it.
    """

    def __init__(self, log: Log) -> None:
        """Sort the rows of `log`, which must all be events, and have an order."""
        self._log = log
        users, user_ids = pd.factorize(log.users)
        items, item_ids = pd.factorize(log.items)
        user_hashes = hash_array(user_ids, categorize=False)[users]
        shuffle = hash_array(user_hashes ^ hash_array(item_ids, categorize=False)[items])
        # A later file's positions may start again.
        moments = log.column(FILE) if log.times is None else log.times
        positions = log.column(POSITION)
        sessions = log.column(SESSION if SESSION in log.frame or log.calendar else ORDER)
        session_keys = self._order_sessions(users, sessions, moments, positions)

        self.rows = np.lexsort((shuffle, positions, moments, *session_keys, user_hashes))
        opens_user = run_starts(users[self.rows])
        self.opens_visit = opens_user | run_starts(sessions[self.rows])
        if log.calendar:
            is_after_pause = np.diff(moments[self.rows], prepend=0) > VISIT_GAP
            self.opens_visit |= is_after_pause & (sessions[self.rows] < 0)
        is_later = run_starts(moments[self.rows]) | run_starts(positions[self.rows])
        self.is_tied = ~(is_later | self.opens_visit)

    def _order_sessions(
        self, users: Integers, sessions: Integers, moments: Integers, positions: Integers
    ) -> list[Integers]:
        """Return sort keys, the least significant first, that keep each session together."""
        if (sessions <= USER_IS_SESSION).all():
            return []
        has_session = sessions >= 0
        columns = pd.DataFrame({"moment": moments, "position": positions})
        firsts = columns.groupby([users, sessions], sort=False).transform("min")
        keys = [np.where(has_session, firsts[name], columns[name]) for name in columns]
        # Without times, sessions whose positions all start anew follow the order of the file.
        has_times = self._log.times is not None
        return [sessions if has_times else pd.factorize(sessions)[0], *reversed(keys)]

    @property
    def has_order_within_visits(self) -> bool:
        """Whether enough events are known to follow another of their visit to learn from that."""
        n_in_visits = np.count_nonzero(~self.opens_visit)
        n_ordered = n_in_visits - np.count_nonzero(self.is_tied)
        return bool(
            n_ordered >= _FEWEST_STEPS_UNASKED
            and n_ordered >= _MIN_SHARE_IN_VISITS * len(self.rows)
            and n_ordered >= _MIN_ORDERED_SHARE * n_in_visits
        )

    def find_purchases(self) -> Mask:
        """Return which of `rows` are more than a look. In a log of one kind of event, none is."""
        is_look = self._log.column(SIGNAL)[self.rows] == Signal.LOOK
        return ~is_look & is_look.any()

    def to_sequences(self, user_ids: TextIds, item_ids: TextIds) -> OrderedEvents:
        """Return the events with their ids as indices, in the order of `rows`.

        Args:
            user_ids: The id of each user index. It has all of the log's users.
            item_ids: The id of each item index, likewise.
        """
        log = self._log
        return OrderedEvents(
            users=pd.Index(user_ids).get_indexer(log.users)[self.rows].astype(np.int32),
            items=pd.Index(item_ids).get_indexer(log.items)[self.rows].astype(np.int32),
            visits=self.opens_visit.cumsum(dtype=np.int32),
            weights=log.column(WEIGHT)[self.rows],
            is_purchase=self.find_purchases(),
            times=self._shared_times(),
        )

    def _shared_times(self) -> Floats | None:
        """Return the times of `rows`, unless they are no clock that all users share."""
        log = self._log
        if log.times is None:
            return None
        times = log.times[self.rows].astype(np.float64)
        return None if not log.calendar and are_positions(times, self.opens_visit) else times
