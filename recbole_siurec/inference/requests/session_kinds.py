"""What the kinds of event in a request's `session` mean, by the rules of the run's log."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.array_types import Mask
from recbole_siurec.data.logs.likes import Signal, rejected_rows, standing_likes
from recbole_siurec.data.roles.event_types import parse_event_type
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary


class EventKinds(NamedTuple):
    """What one session's kinds of event say.

    Attributes:
        is_liked: For each event, whether it speaks for its item and was not taken back.
        weights: The weight of each event.
        is_purchase: For each event, whether it is more than a look.
        rejected: The items that were taken back or disliked.
    """

    is_liked: Mask
    weights: NDArray[np.float32]
    is_purchase: Mask
    rejected: NDArray[np.int32]


def read_kinds(
    items: NDArray[np.int32], kinds: Sequence[object], vocabulary: RunVocabulary
) -> EventKinds:
    """Return what the kinds of one session's events say.

    Args:
        items: The item of each event, oldest first.
        kinds: The kind of each event, such as `view`. One without a kind is a look.
        vocabulary: It has the settings under which the run's data was read.
    """
    settings = vocabulary.history_settings
    event_weights = settings.get("event_weights") or {}
    signals = np.full(len(items), Signal.LOOK, np.int8)
    weights = np.ones(len(items), np.float32)
    for index, kind in enumerate(kinds):
        if not kind:
            continue
        text = str(kind).strip().casefold()
        if settings.get("dislikes") == "drop":
            signals[index] = parse_event_type(str(kind).strip(), event_weights)
        if event_weights:
            weights[index] = max(0, event_weights.get(text, 0))
    signals[(weights == 0) & (signals < Signal.NOTHING)] = Signal.NOTHING
    is_liked = standing_likes(items, signals, np.arange(len(items)))
    rejected = items[rejected_rows(items, signals >= Signal.REMOVAL, is_liked)]
    return EventKinds(is_liked, weights, signals == Signal.LIKE, rejected)
