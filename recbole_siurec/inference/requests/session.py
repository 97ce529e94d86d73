"""What visitors are doing now, as a request brings it along in `session`."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import chain, compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from recbole_siurec.data.events import Events
from recbole_siurec.data.ordered_events import VISIT_GAP, Prefix
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.requests.history import ParsedHistory, date_after, group_by_person
from recbole_siurec.inference.requests.ids import Warn, as_id_texts, look_up_items
from recbole_siurec.inference.requests.query import as_list
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.live_items import LiveItems
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary
from recbole_siurec.wording import preview

_EVENT_KEYS = ("item_id", "time", "event")
_NO_ITEMS = np.zeros(0, np.int32)
_DATE = TypeAdapter(datetime)
_LATEST_SECONDS = 2e10  # pydantic takes a larger number for milliseconds
_NO_PREFIX = Prefix.from_items(_NO_ITEMS)
_MAX_QUOTED_LENGTH = 80  # of a user's text in a message


class Session(NamedTuple):
    """One person's part of a request's `session`.

    Attributes:
        prefix: The events that speak for their taste, oldest first.
        rejected: The items that they took back or disliked in it.
        is_anonymous: Whether their id is a visit's, and so is not to be taken for a user's.
    """

    prefix: Prefix
    rejected: NDArray[np.int32] = _NO_ITEMS
    is_anonymous: bool = False

    @property
    def has_events(self) -> bool:
        """Whether anything is left of it that speaks for the person's taste."""
        return len(self.prefix.items) > 0


def parse_session_mapping(
    session: Mapping[Any, object], vocabulary: RunVocabulary, live_items: LiveItems, warn: Warn
) -> dict[str, Session]:
    """Return each person's session, by their id.

    Args:
        session: Each person's events, oldest first. An event is an item's id, or a mapping with its
            `item_id` and perhaps its `time` and its kind of `event`.
        vocabulary: The run's ids, and the settings under which its data was read.
        live_items: The items that the scorer of sessions knows beside the run's.
        warn: Is told of items that the run lacks, and of kinds that it gives no weight.
    """
    events_by_person = {
        str(person).strip(): _as_events(person, events) for person, events in session.items()
    }
    item_ids = [event["item_id"] for events in events_by_person.values() for event in events]
    id_texts = as_id_texts(item_ids, vocabulary.items)
    items = look_up_items(id_texts, vocabulary.items, "session", warn, live_items.indices)
    sessions = {}
    start = 0
    for person, events in events_by_person.items():
        own_items = items[start : start + len(events)].astype(np.int32)
        sessions[person] = _make_session(own_items, events, vocabulary)
        start += len(events)
    _warn_of_unweighted_kinds(chain.from_iterable(events_by_person.values()), vocabulary, warn)
    return sessions


def _warn_of_unweighted_kinds(
    events: Iterable[Mapping[str, Any]], vocabulary: RunVocabulary, warn: Warn
) -> None:
    event_weights = vocabulary.history_settings.get("event_weights")
    if not event_weights:
        return
    kinds = {str(event["event"]).strip().casefold() for event in events if event.get("event")}
    if unweighted := sorted(kinds - event_weights.keys()):
        warn(f"session: {preview(unweighted)} is not in the run's event_weights, and is no like.")


def _as_events(person: object, given: object) -> list[Mapping[str, Any]]:
    """Return one person's events as mappings, each of which has an item and no unknown key."""
    where = f"session: an event of {str(person)[:_MAX_QUOTED_LENGTH]!r}"
    events = []
    for entry in [given] if isinstance(given, Mapping) else as_list(given):
        event = entry if isinstance(entry, Mapping) else {"item_id": entry}
        for key in event:
            if key not in _EVENT_KEYS:
                name = str(key)[:_MAX_QUOTED_LENGTH]
                raise InputError(
                    f"{where} has the key {name!r}, and only item_id, time and event are "
                    f"read.{suggestion(name, _EVENT_KEYS)}"
                )
        item_id = event.get("item_id")
        if not isinstance(item_id, str | Real) or not str(item_id).strip():
            raise InputError(f"{where} has no item_id that is a text or a number.")
        events.append(event)
    return events


def _make_session(
    items: NDArray[np.int32], events: list[Mapping[str, Any]], vocabulary: RunVocabulary
) -> Session:
    times = _read_times([event.get("time") for event in events])
    kinds = [event.get("event") for event in events]
    if times and times != sorted(times):
        order = sorted(range(len(times)), key=times.__getitem__)
        items = items[order]
        kinds = [kinds[index] for index in order]
        times.sort()
    if any(kinds):
        # Imported late, so that a session of plain items needs no pandas.
        from recbole_siurec.inference.requests.session_kinds import read_kinds

        is_liked, weights, is_purchase, rejected = read_kinds(items, kinds, vocabulary)
    else:
        is_liked = np.ones(len(items), bool)
        weights = np.ones(len(items), np.float32)
        is_purchase = ~is_liked
        rejected = _NO_ITEMS
    items = items[is_liked]
    visit_length = len(items)
    if times and vocabulary.calendar:
        visit_length = _count_last_visit(list(compress(times, is_liked.tolist())))
    return Session(Prefix(items, weights[is_liked], is_purchase[is_liked], visit_length), rejected)


def _count_last_visit(seconds: list[float]) -> int:
    """Return how many of the events at these ascending times came after the last long pause."""
    for start in range(len(seconds) - 1, 0, -1):
        if seconds[start] - seconds[start - 1] > VISIT_GAP:
            return len(seconds) - start
    return len(seconds)


def _read_times(times: list[object]) -> list[float] | None:
    """Return one session's times in seconds, or None unless every event has one."""
    try:
        seconds = [to_seconds(time) for time in times if time is not None]
    except ValueError as error:
        raise InputError(f"session: {error}.") from None
    return seconds if len(seconds) == len(times) else None


def to_seconds(time: object) -> float:
    """Return a date, a text in ISO 8601 or a Unix time as seconds. No zone means UTC.

    Raises:
        ValueError: It is none of these. The caller adds the field's name to the message.
    """
    if type(time) is float and 0 <= time < _LATEST_SECONDS:  # as the store of live events has it
        return time
    try:
        date = _DATE.validate_python(str(time) if isinstance(time, np.generic) else time)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValidationError, ValueError):
        raise ValueError(
            f"{str(time)[:_MAX_QUOTED_LENGTH]!r} is no time. Write it as in "
            "2024-03-01T14:05:00Z, or in seconds or milliseconds since 1970"
        ) from None


def append_sessions(
    history: ParsedHistory | None, sessions: Mapping[str, Session], latest_time: float
) -> ParsedHistory:
    """Return a history in which each person's session follows what else the request says of them.

    Args:
        history: The request's `history`, if it has one.
        sessions: Its `session`.
        latest_time: The time of the run's last event, or 0 if it has no times.
    """
    people = list(dict.fromkeys([*(history.people if history else ()), *sessions]))
    own_sessions = [sessions.get(person, Session(_NO_PREFIX)) for person in people]
    prefixes = [session.prefix for session in own_sessions]
    weights = [prefix.weights for prefix in prefixes]
    liked = _to_events([prefix.items for prefix in prefixes], weights)
    rejections = []
    if any(len(session.rejected) for session in own_sessions):
        rejections.append(_to_events([session.rejected for session in own_sessions]))
    likes = []
    if history:
        indices = np.arange(1, len(history.people) + 1)
        for row, index in enumerate(indices.tolist()):
            prefixes[row] = history.liked.prefix_of(index).followed_by(prefixes[row])
        likes.append(history.liked.events(indices))
        if latest_time:
            latest_time = likes[0].times.max(initial=latest_time)
        if history.rejected:
            rejections.insert(0, Events.from_arrays(*history.rejected.pairs(indices)))
    likes.append(date_after(liked, latest_time))
    return ParsedHistory(
        people=people,
        liked=_group(likes, len(people)),
        rejected=_group(rejections, len(people)) if any(map(len, rejections)) else None,
        prefixes=[_NO_PREFIX, *prefixes],
    )


def _to_events(
    items: list[NDArray[np.int32]], weights: Iterable[NDArray[np.float32]] | None = None
) -> Events:
    """Return each person's known `items` as events, in which the people count from 0."""
    people = np.arange(len(items)).repeat([len(own_items) for own_items in items])
    all_weights = None if weights is None else np.concatenate([_NO_ITEMS, *weights])
    events = Events.from_arrays(people, np.concatenate([_NO_ITEMS, *items]), None, all_weights)
    return events if np.count_nonzero(events.items) == len(events) else events[events.items > 0]


def _group(pieces: list[Events], n_people: int) -> UserHistories:
    """Return each person's events of all `pieces` in turn. Each piece is sorted by person."""
    if len(pieces) == 1:
        return group_by_person(pieces[0], n_people)
    events = Events.concatenate(*pieces)
    return group_by_person(events[np.argsort(events.users, kind="stable")], n_people)
