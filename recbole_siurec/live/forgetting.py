"""Removing people from the store, and keeping their late events out of it."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, bindparam, delete, insert, select

from recbole_siurec.data.events import GUEST_PREFIX
from recbole_siurec.live.records import NewEvent, ServedList, digest_of
from recbole_siurec.live.tables import EVENTS, FORGOTTEN, SERVED, select_in_parts

_FIND_FORGOTTEN = select(FORGOTTEN.c.digest, FORGOTTEN.c.time).where(
    FORGOTTEN.c.digest.in_(bindparam("values", expanding=True))
)


def delete_person(
    connection: Connection, person_id: str, is_session: bool, stamp: Mapping[str, float]
) -> int:
    """Delete a person's rows, keep the digests of their ids, and return the number of events.

    Args:
        connection: A transaction that has its turn to write.
        person_id: The id of a user.
        is_session: Whether it is the id of a session too.
        stamp: The `time` and the `revision` of the request.
    """
    own_sessions = select(EVENTS.c.session_id).where(EVENTS.c.user_id == person_id).distinct()
    session_ids = set(filter(None, connection.scalars(own_sessions)))
    if is_session:
        session_ids.add(person_id)
    n_deleted = {}
    for table in (EVENTS, SERVED):
        conditions = [table.c.user_id == person_id]
        conditions += [
            (table.c.session_id == session_id) & table.c.user_id.is_(None)
            for session_id in session_ids
        ]
        n_deleted[table] = sum(
            connection.execute(delete(table).where(condition)).rowcount for condition in conditions
        )
    digests = {digest_of(person_id), *map(_digest_of_session, session_ids)}
    rows = [{"digest": digest, **stamp} for digest in digests]
    connection.execute(delete(FORGOTTEN).where(FORGOTTEN.c.digest == bindparam("digest")), rows)
    connection.execute(insert(FORGOTTEN), rows)
    return n_deleted[EVENTS]


def find_forgotten(
    connection: Connection, records: Iterable[NewEvent | ServedList]
) -> dict[str, float]:
    """Return when any of these records' people were forgotten, by their digests."""
    digests = set(map(_digest_of_person, records))
    return {row.digest: row.time for row in select_in_parts(connection, _FIND_FORGOTTEN, digests)}


def predates_forgetting(record: NewEvent | ServedList, forgotten: Mapping[str, float]) -> bool:
    """Return whether a record is dated before its person was forgotten."""
    if not forgotten or record.time is None:
        return False
    when = forgotten.get(_digest_of_person(record))
    return when is not None and record.time <= when


def _digest_of_person(record: NewEvent | ServedList) -> str:
    return digest_of(record.user_id) if record.user_id else _digest_of_session(record.session_id)


def _digest_of_session(session_id: str | None) -> str:
    """Return the digest of the id that an anonymous session has in a run."""
    return digest_of(f"{GUEST_PREFIX}{session_id}")
