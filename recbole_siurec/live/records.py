"""What the store of live events holds, as plain values. Times are seconds since 1970, in UTC."""

import hashlib
from typing import NamedTuple

from recbole_siurec.io.spellings import plain_spelling

_DIGEST_LENGTH = 32  # hexadecimal digits


def stored_id(text: str) -> str:
    """Return the one spelling under which the store has an id, such as `17` for `17.0`."""
    return plain_spelling(text.strip())


def digest_of(person_id: str) -> str:
    """Return the hash by which a forgotten person is recognised, so that their id is not kept."""
    return hashlib.sha256(stored_id(person_id).encode("utf-8", "surrogatepass")).hexdigest()[
        :_DIGEST_LENGTH
    ]


class NewEvent(NamedTuple):
    """An event as a client tells it. It names a user, a session or both, each as `stored_id` does.

    Attributes:
        item_id: The item.
        user_id: Who acted, if that is known.
        session_id: The visit in which they did.
        time: When it happened. Without one, it happens when it is stored.
        event: Its kind, such as `view` or `purchase`.
        event_id: The client's own name for it, which stays the same when it is sent again.
    """

    item_id: str
    user_id: str | None = None
    session_id: str | None = None
    time: float | None = None
    event: str | None = None
    event_id: str | None = None


class StoredEvent(NamedTuple):
    """An event in the store.

    Attributes:
        number: It rises in the order in which events were stored, with gaps, and is never reused.
        user_id: Who acted, if that is known.
        session_id: The visit in which they did, if that is known.
        item_id: The item, which a run may not know.
        time: When it happened.
        event: Its kind, if the client gave one.
        received: When it was stored, by the server's clock.
    """

    number: int
    user_id: str | None
    session_id: str | None
    item_id: str
    time: float
    event: str | None
    received: float


class ServedList(NamedTuple):
    """A list that a person was given.

    Attributes:
        time: When it was served, by the server's clock.
        user_id: The user whom it was for, or None if it was for a session.
        session_id: The session that it was for, or None if it was for a user.
        run: The name of the run that made it.
        source: What it was made from, such as `session` or `popular`.
        item_ids: Its items, best first.
        last_event: No event with a higher number had been stored when it was made.
    """

    time: float
    user_id: str | None
    session_id: str | None
    run: str
    source: str
    item_ids: list[str]
    last_event: int


class StoreState(NamedTuple):
    """What tells a reader whether the store has changed.

    Attributes:
        store_id: A random name, which tells this store from any other.
        last_event: No stored event has a higher number, and every later one will.
        revision: It rises whenever a person is forgotten or a cell is changed.
    """

    store_id: str
    last_event: int
    revision: int
