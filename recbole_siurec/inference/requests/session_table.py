"""A request's `session` that is a file or a DataFrame, read as the run's data was."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_siurec.data.events import GUEST_PREFIX, POSITION, SIGNAL, WEIGHT
from recbole_siurec.data.interactions.filters import passes_filters
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.log import Log
from recbole_siurec.data.logs.visits import OrderedLog, users_are_sessions
from recbole_siurec.data.ordered_events import Prefix, run_starts, steps_from_start
from recbole_siurec.inference.requests.history_table import (
    as_source,
    find_rejected_rows,
    item_indices,
    read_rows,
)
from recbole_siurec.inference.requests.ids import Warn, as_id_texts
from recbole_siurec.inference.requests.query import History
from recbole_siurec.inference.requests.session import Session
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary


def read_session_table(
    session: History, vocabulary: RunVocabulary, reader: Mapping[str, object], warn: Warn
) -> dict[str, Session]:
    """Return the session of each user in a table, and of each visit that has no user.

    Args:
        session: A file, a folder of shards, or a DataFrame. Rows that no time or position puts in
            order are taken as they stand.
        vocabulary: The run's ids, and the settings under which its data was read.
        reader: Settings of the reader that replace the run's.
        warn: Receives the reader's warnings, and is told of items that the run lacks.
    """
    log = read_rows(as_source(session, "session"), vocabulary, reader, "sessions")
    for warning in log.report.warnings:
        warn(warning)
    if POSITION not in log.frame:
        log = replace(log, frame=log.frame.assign(**{POSITION: np.arange(log.n_rows)}))
    is_liked = log.likes() & passes_filters(log.frame, log.settings)
    items = item_indices(log.items, vocabulary.items, "session", warn).astype(np.int32)
    prefixes = _make_prefixes(log[is_liked], items[is_liked]) if is_liked.any() else {}

    against = find_rejected_rows(log, is_liked)
    rejected_items = item_indices(
        log.rejected["item"].to_numpy(), vocabulary.items, "session", warn
    )
    rejected = pd.Series(
        np.append(items[against], rejected_items).astype(np.int32),
        index=np.append(log.users[against], log.rejected["user"]),
    )
    rejected_by_person = {person: own.to_numpy() for person, own in rejected.groupby(level=0)}

    # The id of a visit may well be that of a user too, who is somebody else.
    are_visits = users_are_sessions(log) and not vocabulary.users_are_sessions
    no_items = np.zeros(0, np.int32)
    sessions = {}
    for person in pd.unique(np.append(log.users, log.rejected["user"])):
        (name,) = as_id_texts(person.removeprefix(GUEST_PREFIX), vocabulary.users)
        is_guest = person.startswith(GUEST_PREFIX)
        is_taken = is_guest and (name in prefixes or name in rejected_by_person)
        sessions[person if is_taken else name] = Session(
            prefix=prefixes.get(person, Prefix.from_items(no_items)),
            rejected=rejected_by_person.get(person, no_items),
            is_anonymous=are_visits or is_guest,
        )
    return sessions


def _make_prefixes(log: Log, items: NDArray[np.int32]) -> dict[str, Prefix]:
    """Return each person's events in order, for a log of likes whose rows have these items."""
    ordered = OrderedLog(log)
    rows = ordered.rows
    people = log.users[rows]
    weights = log.column(WEIGHT)[rows]
    has_kinds = any(meaning == "event" for _, meaning in log.reading.signals)
    is_purchase = (log.column(SIGNAL)[rows] == Signal.LIKE) & has_kinds
    visit_lengths = steps_from_start(ordered.opens_visit.cumsum()) + 1
    starts = np.flatnonzero(run_starts(people)).tolist()
    prefixes = {}
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
        own = slice(start, stop)
        prefixes[people[start]] = Prefix(
            items[rows[own]], weights[own], is_purchase[own], int(visit_lengths[stop - 1])
        )
    return prefixes
