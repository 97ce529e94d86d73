"""Joining what the store knows of people to a request for their lists."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from recbole_siurec.data.ordered_events import VISIT_GAP
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.live.changes import KnownChanges
from recbole_siurec.live.records import StoredEvent
from recbole_siurec.live.store import Role
from recbole_siurec.server.bodies import PersonalBody
from recbole_siurec.server.live_bodies import can_be_stored


class LivePeople(NamedTuple):
    """What the store adds to a request.

    Attributes:
        sessions: The events of each person that the run lacks, in the form of `session`.
        strangers: Those of whom the run must be taken to know nothing: forgotten users, and
            sessions, whose ids may happen to be users' too.
    """

    sessions: dict[str, list[dict[str, Any]]]
    strangers: frozenset[str]


def list_people(body: PersonalBody) -> list[tuple[Role, str]]:
    """Return the request's users and sessions whom the store can have."""
    session_ids = set(body.session_ids)
    person_ids = dict.fromkeys(person.strip() for person in body.people)
    return [
        ("session_id" if person in session_ids else "user_id", person)
        for person in person_ids
        if can_be_stored(person)
    ]


def describe_people(
    people: Sequence[tuple[Role, str]],
    events_by_person: Sequence[list[StoredEvent]],
    run: OpenRun,
    changes: KnownChanges,
) -> LivePeople:
    """Return what the store adds for some people.

    Args:
        people: The users and sessions.
        events_by_person: The stored events of each, oldest first.
        run: The run that will answer.
        changes: It knows who was forgotten.
    """
    sessions = {}
    strangers = set()
    for (role, person), events in zip(people, events_by_person, strict=True):
        if role == "session_id" or changes.must_forget(person, run):
            strangers.add(person)
        elif events:
            events = _drop_known_events(events, person, run, changes.store_id)
        if events:
            sessions[person] = [
                {"item_id": event.item_id, "time": event.time, "event": event.event}
                for event in events
            ]
    return LivePeople(sessions, frozenset(strangers))


def _drop_known_events(
    events: list[StoredEvent], user_id: str, run: OpenRun, store_id: str
) -> list[StoredEvent]:
    """Return a user's events without those that the run has, from the store or from an export.

    A run of purchases takes no views in. Those still count for as long as their visit may last.
    """
    made = datetime.fromisoformat(run.trained_at).timestamp()
    last_taken = run.last_live_events.get(store_id, 0)
    if all(event.received >= made and event.number > last_taken for event in events):
        return events
    vocabulary = run.vocabulary
    history = run.serving_arrays.histories.prefix_of(vocabulary.users.index_of(user_id))
    own_items = set(history.items.tolist())
    end_of_log = vocabulary.latest_time or made
    visit_start = time.time() - VISIT_GAP

    def is_known(event: StoredEvent) -> bool:
        has_item = vocabulary.items.index_of(event.item_id) in own_items
        if event.number <= last_taken:
            return has_item or event.received < visit_start
        return has_item and event.received < made and event.time <= end_of_log

    return [event for event in events if not is_known(event)]
