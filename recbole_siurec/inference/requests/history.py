"""The interactions that a request brings along in `history`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recbole_siurec.data.events import Events
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.inference.requests.ids import Warn, as_id_texts, look_up_items
from recbole_siurec.inference.runs.histories import UserHistories
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary


class ParsedHistory(NamedTuple):
    """A request's `history`, with items as their indices in the run.

    Attributes:
        people: The ids of the people in it, whom the run may or may not know.
        liked: The items that speak for each person's taste. The first of `people` has index 1,
            and index 0 is an empty history for everyone else.
        rejected: The items that each person disliked or returned, or that the run's filters
            remove, with the same indices. Only a table or a session can hold those.
        prefixes: The liked items again, with all that a `session` says of them, by the same
            indices. It is None if the request has no session.
    """

    people: list[str]
    liked: UserHistories
    rejected: UserHistories | None = None
    prefixes: list[Prefix] | None = None


def group_by_person(events: Events, n_people: int) -> UserHistories:
    """Return events as histories in which the first person has index 1.

    Args:
        events: Sorted by person, and oldest first. People count from 0.
        n_people: How many people there are, including any without events.
    """
    return UserHistories.from_sorted(
        events.users + 1, n_people + 1, events.items, times=events.times, weights=events.weights
    )


def date_after(events: Events, latest_time: float) -> Events:
    """Return the events in the same order, with times that just follow a run's latest.

    Args:
        events: Events that have no times, or none that compare with the run's.
        latest_time: The time of the run's last event. If it is 0, the run has no times, and the
            events get none either.
    """
    if latest_time:
        times = latest_time + np.spacing(latest_time) * np.arange(1, len(events) + 1)
    else:
        times = np.zeros(len(events))
    return Events(events.users, events.items, times, events.weights)


def parse_history_mapping(
    history: Mapping[Any, object], vocabulary: RunVocabulary, warn: Warn
) -> ParsedHistory:
    """Return the history that a mapping holds.

    Args:
        history: Each person's item or items, oldest first.
        vocabulary: The run's ids.
        warn: Is told of items that the run lacks, which are left out.
    """
    people = [str(person).strip() for person in history]
    ids_by_person = [as_id_texts(items, vocabulary.items) for items in history.values()]
    item_ids = [item_id for ids in ids_by_person for item_id in ids]
    items = look_up_items(item_ids, vocabulary.items, "history", warn)
    person_of_item = np.arange(len(people)).repeat(list(map(len, ids_by_person)))
    is_known = items > 0
    events = Events.from_arrays(person_of_item[is_known], items[is_known])
    events = date_after(events, vocabulary.latest_time)
    return ParsedHistory(people, group_by_person(events, len(people)))
