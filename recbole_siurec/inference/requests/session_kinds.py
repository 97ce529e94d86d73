"""What the kinds of event in a request's `session` mean, by the rules of the run's log."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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
    texts = [str(kind).strip() if kind else None for kind in kinds]
    meanings = {text: _read_kind(text, vocabulary.history_settings) for text in set(texts)}
    signals = np.array([meanings[text][0] for text in texts], np.int8)
    weights = np.array([meanings[text][1] for text in texts], np.float32)
    is_purchase = signals == Signal.LIKE.value
    if all(signal < Signal.REMOVAL for signal, _ in meanings.values()):  # nothing is taken back
        return EventKinds(signals <= Signal.LOOK.value, weights, is_purchase, items[:0])
    is_liked = standing_likes(items, signals, np.arange(len(items)))
    rejected = items[rejected_rows(items, signals >= Signal.REMOVAL, is_liked)]
    return EventKinds(is_liked, weights, is_purchase, rejected)


def _read_kind(text: str | None, settings: Mapping[str, Any]) -> tuple[Signal, float]:
    """Return the signal and the weight of one kind of event, under the run's `settings`."""
    if text is None:
        return Signal.LOOK, 1
    event_weights = settings.get("event_weights") or {}
    reads_signals = settings.get("dislikes") == "drop"
    signal = parse_event_type(text, event_weights) if reads_signals else Signal.LOOK
    weight = max(0, event_weights.get(text.casefold(), 0)) if event_weights else 1
    return signal if weight else max(signal, Signal.NOTHING), weight
