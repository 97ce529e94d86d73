"""Letting a run's trends follow the events that come while it is served."""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from recbole_siurec.data.ordered_events import VISIT_GAP
from recbole_siurec.inference.runs.live_items import MOST_LIVE_ITEMS, LiveItems
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary
from recbole_siurec.inference.scorers.trends import REMEMBERED_STEPS, TrendEvents
from recbole_siurec.io.vocabulary import vocabulary as known_words
from recbole_siurec.live.records import StoredEvent

_REMEMBERED_EVENTS = 32_768  # among which a repeat is noticed
_MOST_EVENTS_OF_VISITOR = 100  # among those; more are a crawler's
_REMEMBERED_VISITS = 16_384
_REMEMBERED_KINDS = 256
_EVENTS_OF_LIVE_ITEM = 3  # make an unknown id a live item, which a mistyped one should not become


class _Vote(NamedTuple):
    """What a visitor can add to the trends only once. Ids are hashed, so its size is fixed.

    Attributes:
        visitor: The user, or else the session.
        item: The item.
        weight: The weight of the event's kind, so that a purchase counts after a look.
    """

    visitor: int
    item: int
    weight: float


class _RecentVotes:
    """The latest events that counted, by which repeats and crawlers are noticed."""

    def __init__(self) -> None:
        self._in_order: deque[_Vote] = deque()
        self._votes: set[_Vote] = set()
        self._by_visitor: Counter[int] = Counter()
        self._by_item: Counter[int] = Counter()

    def admit(self, vote: _Vote) -> bool:
        """Return whether this `vote` counts, and if so remember it."""
        if vote in self._votes or self._by_visitor[vote.visitor] >= _MOST_EVENTS_OF_VISITOR:
            return False
        self._in_order.append(vote)
        self._votes.add(vote)
        self._by_visitor[vote.visitor] += 1
        self._by_item[vote.item] += 1
        if len(self._in_order) > _REMEMBERED_EVENTS:
            oldest = self._in_order.popleft()
            self._votes.remove(oldest)
            _count_down(self._by_visitor, oldest.visitor)
            _count_down(self._by_item, oldest.item)
        return True

    def count_alike(self, vote: _Vote) -> int:
        """Return how many of the remembered votes are for the item of this `vote`."""
        return self._by_item[vote.item]


def _count_down(counts: Counter[int], key: int) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]


class _RecentVisits:
    """The last few items of the visits that were most lately heard of."""

    def __init__(self) -> None:
        self._visits: OrderedDict[int, tuple[float, tuple[int, ...]]] = OrderedDict()

    def step(self, event: StoredEvent, item: int) -> tuple[int, ...]:
        """Add an `event` and its `item`, and return the items before it, the latest first."""
        key = hash((event.session_id, None if event.session_id else event.user_id))
        last_time, earlier = self._visits.pop(key, (event.time, ()))
        if not event.session_id and abs(event.time - last_time) > VISIT_GAP:
            earlier = ()
        self._visits[key] = event.time, (item, *earlier)[:REMEMBERED_STEPS]
        if len(self._visits) > _REMEMBERED_VISITS:
            self._visits.popitem(last=False)
        return earlier


def _find_usual_weight(run: OpenRun) -> float:
    """Return what stands in for the log's `weight_column`, which live events lack."""
    events = run.serving_arrays.event_histories
    if not events or events.weights is None or run.vocabulary.history_settings.get("event_weights"):
        return 1
    return float(events.weights.mean())


def _weigh_kind(vocabulary: RunVocabulary, kind: str | None) -> float:
    """Return the weight of a `kind` of event in the run, or 0 if it does not speak for its item."""
    if not kind:
        return 1
    # Imported late, so that events without kinds need no pandas.
    from recbole_siurec.inference.requests.session_kinds import read_kinds

    kinds = read_kinds(np.ones(1, np.int32), [kind], vocabulary)
    return float(kinds.weights[0] * kinds.is_liked[0])


class LiveTrends:
    """Counts live events, and hands the counts to a run's scorers.

    One thread calls it, while others may make lists. Its memory is bounded, and its counts depend
    on the events and their order alone, and not on how they were cut into batches.
    """

    def __init__(self, run: OpenRun) -> None:
        """Start from the trends with which the `run` was made."""
        vocabulary = run.vocabulary
        self._items = vocabulary.items
        self._live_indices: dict[str, int] = {}
        self._live_items = LiveItems(len(self._items))
        # An item that such a run lacks may have been left out on purpose.
        self._most_live_items = 0 if run.settings.get("val_interval") else MOST_LIVE_ITEMS
        self._weigh = lru_cache(_REMEMBERED_KINDS)(partial(_weigh_kind, vocabulary))
        self._usual_weight = _find_usual_weight(run)
        self._votes = _RecentVotes()
        self._visits = _RecentVisits()
        self._followers = [scorer.follow_trends() for scorer in {run.scorer, run.session_scorer}]
        self._has_news = False
        # A log's last date may be wrong, but the run has nothing from after it was made.
        made = datetime.fromisoformat(run.trained_at).timestamp()
        self._end_of_log = min(vocabulary.latest_time, made) if vocabulary.calendar else -np.inf

    def add(self, events: Iterable[StoredEvent]) -> None:
        """Count some `events`, in the order in which they were stored. No list changes yet.

        An event from before the end of the run's log is no news, and is skipped.
        """
        counted = []
        for event in events:
            weight = self._weigh(event.event)
            if not weight or event.time < self._end_of_log:
                continue
            visitor = hash((event.user_id, None if event.user_id else event.session_id))
            vote = _Vote(visitor, hash(event.item_id), weight)
            is_counted = self._votes.admit(vote)
            item = self._find_item(event.item_id, vote)
            earlier = self._visits.step(event, item)
            if is_counted:
                padding = (0,) * (REMEMBERED_STEPS - len(earlier))
                counted.append((item, weight, bool(earlier), earlier + padding))
        if not counted:
            return
        if len(self._live_items) < len(self._live_indices):
            self._live_items = LiveItems(len(self._items), self._live_indices)
        items, weights, is_later_step, earlier_items = zip(*counted, strict=True)
        batch = TrendEvents(
            np.array(items, np.int32),
            self._usual_weight * np.array(weights, np.float32),
            np.array(is_later_step),
            np.array(earlier_items, np.int32),
            self._live_items,
        )
        for follower in self._followers:
            follower.add(batch)
        self._has_news = True

    def _find_item(self, item_id: str, vote: _Vote) -> int:
        """Return an item's index, or 0. An unknown id gets one once a few events have named it."""
        if item := self._live_indices.get(item_id) or self._items.index_of(item_id):
            return item
        if (
            self._votes.count_alike(vote) < _EVENTS_OF_LIVE_ITEM
            or len(self._live_indices) >= self._most_live_items
            or item_id in known_words().placeholders
        ):
            return 0
        item = len(self._items) + len(self._live_indices)
        self._live_indices[item_id] = item
        return item

    def publish(self) -> None:
        """Make the run's lists follow all the events that have been added."""
        if self._has_news:
            for follower in self._followers:
                follower.publish()
            self._has_news = False
