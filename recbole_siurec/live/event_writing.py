"""Adding events to the store, so that one which a client sends again counts once."""

import hashlib
import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from recbole_siurec.live.forgetting import find_forgotten, predates_forgetting
from recbole_siurec.live.records import NewEvent, StoreState
from recbole_siurec.live.tables import EVENTS, select_in_parts

# Without a time or an id, an event that is the same as one stored so recently is taken for a retry.
RETRY_SECONDS = 600
_MAX_SECONDS_AHEAD = 86_400  # an event that is dated later has come from a wrong clock
_SECONDS_BETWEEN_UNDATED = 1e-6  # so that events which arrive together keep their order

_FIND_FINGERPRINTS = (
    select(EVENTS.c.fingerprint, EVENTS.c.number, EVENTS.c.received)
    .where(EVENTS.c.fingerprint.in_(bindparam("values", expanding=True)))
    .order_by(EVENTS.c.number)
)
_INSERT = insert(EVENTS)
_REDATE = update(EVENTS).where(EVENTS.c.number == bindparam("earlier"))


class _Sighting(NamedTuple):
    """The number of the latest event with some fingerprint, and when it was stored."""

    number: int
    received: float


def insert_events(
    connection: Connection, events: Sequence[NewEvent], state: StoreState
) -> list[bool]:
    """Insert the events that are new, and return for each event whether it is.

    Args:
        connection: A transaction that has its turn to write.
        events: The events, in the order in which they arrived.
        state: The store's state, whose last numbers have been taken for these events.
    """
    now = time.time()
    fingerprints = list(map(_fingerprint_of, events))
    sightings = {
        fingerprint: _Sighting(number, received)
        for fingerprint, number, received in select_in_parts(
            connection, _FIND_FINGERPRINTS, set(fingerprints)
        )
    }
    forgotten = find_forgotten(connection, events) if state.revision else {}
    first_number = state.last_event - len(events) + 1
    new_rows = []
    new_dates = []
    are_new = [False] * len(events)
    for position, (event, fingerprint) in enumerate(zip(events, fingerprints, strict=True)):
        earlier = sightings.get(fingerprint)
        has_identity = event.time is not None or event.event_id is not None
        if predates_forgetting(event, forgotten) or (earlier and has_identity):
            continue
        when = event.time
        if when is None or when > now + _MAX_SECONDS_AHEAD:
            when = now + position * _SECONDS_BETWEEN_UNDATED
        if earlier and now - earlier.received < RETRY_SECONDS:
            # It counts once. But it may be a second look, and so it becomes the person's latest.
            new_dates.append({"earlier": earlier.number, "time": when})
            continue
        are_new[position] = True
        sightings[fingerprint] = _Sighting(first_number + position, now)
        row = event._asdict() | sightings[fingerprint]._asdict()
        del row["event_id"]
        new_rows.append(row | {"time": when, "fingerprint": fingerprint})
    if new_rows:
        connection.execute(_INSERT, new_rows)
    if new_dates:
        connection.execute(_REDATE, new_dates)
    return are_new


def _fingerprint_of(event: NewEvent) -> int:
    """Return a signed 64-bit hash that is the same for an event and for its retry."""
    # A client that gives an id may date each attempt anew.
    when = None if event.event_id or event.time is None else round(event.time * 1000)
    identity = (event.user_id, event.session_id, event.item_id, event.event, event.event_id, when)
    digest = hashlib.blake2b(ascii(identity).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)
