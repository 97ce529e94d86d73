"""The one way from users to their lists, for serving and for the figures that speak of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.events import Events
from recbole_siurec.inference.cores import on_all_cores
from recbole_siurec.inference.rules import Rules
from recbole_siurec.inference.runs.histories import EVERY_PART, Pairs, UserHistories
from recbole_siurec.inference.scorers.base import Scorer, UserBatch, masked

SOURCES = np.array(["model", "history", "popular"], object)
_MODEL, _HISTORY, _POPULAR = range(3)
_ROWS_PER_BLOCK = 200_000
_EVENTS_PER_GROUP = 200_000


@dataclass(frozen=True)
class RequestHistories:
    """Records beside the run's own."""

    records: UserHistories
    places: NDArray[np.int64]  # of each user that is asked about, among them


class Block(NamedTuple):
    users: slice
    sources: NDArray[Any]
    scores: NDArray[np.float32]
    items: NDArray[np.int64]  # 0 fills a list that is short
    because: NDArray[np.int64] | None


class BatchRecommender:
    def __init__(
        self,
        scorer: Scorer,
        places: NDArray[np.int64],
        exclude: int | None = None,
        history: RequestHistories | None = None,
        rejected: tuple[RequestHistories, ...] = (),
        as_tested: bool = False,
        hides_history: bool = True,
    ) -> None:
        """Without `exclude`, a list leaves out all the user has, unless repeats are allowed.

        `as_tested` keeps the parts that are neither trained on nor excluded out of the profiles.
        """
        self.scorer, self.pack, self.places = scorer, scorer.pack, places
        self.history, self.rejected = history, rejected
        self.exclude = (0 if self.pack.repeats else EVERY_PART) if exclude is None else exclude
        self.hides_history = hides_history and bool(self.exclude or not self.pack.repeats)
        self.known = self.pack.trained_on | self.exclude if as_tested else EVERY_PART

    def _given(self, users: Any) -> Pairs:
        return self.history.records.pairs(self.history.places[users]) if self.history else Pairs()

    def sources(self, users: slice = slice(None)) -> NDArray[np.int64]:
        """Places in `SOURCES`."""
        pack, places, given = self.pack, self.places[users], self._given(users)
        is_known = pack.is_trained[places]
        is_known[given.rows] = False
        if is_known.all():
            return np.zeros(len(places), np.int64)
        rows, items = pack.records.pairs(places * ~is_known, self.known).then(given)
        sources = np.where(is_known, _MODEL, _POPULAR)
        sources[rows[pack.described[items]]] = _HISTORY
        return sources

    def hidden(self, users: Any = slice(None)) -> Pairs:
        hidden = self.pack.records.pairs(self.places[users], self.exclude)
        for each in self.rejected:
            hidden = hidden.then(each.records.pairs(each.places[users]))
        return hidden.then(self._given(users)) if self.hides_history else hidden

    def _asked(self, source: int, users: Any) -> UserBatch:
        pack, places, events = self.pack, self.places[users], None
        parts = pack.trained_on if source == _MODEL else self.known
        seen = pack.records.pairs(places, parts).then(self._given(users))
        if pack.events:
            events = Events.of() if source == _POPULAR else pack.events.events(places, parts)
            if self.history and source == _HISTORY:
                given = self.history.records.events(self.history.places[users])
                events = Events.joined(events, given).by_user()
        return UserBatch(SOURCES[source], places, pack.n_items, seen, self.hidden(users), events)

    def _lists(self, asked: UserBatch, rules: Rules, explain: bool) -> list[NDArray[Any]]:
        scorer = self.scorer
        if rules.caps:
            scores = masked(scorer.scores(asked), asked.hidden, rules.blocked)
            best = rules.choose(scores, scorer.diversity_rows)
        else:
            best = rules.varied(
                scorer.top(asked, rules.ranked, rules.blocked), scorer.diversity_rows
            )
        return [*best, self._reasons(asked, best[1])] if explain else [*best]

    def _reasons(self, asked: UserBatch, items: NDArray[np.int64]) -> NDArray[np.int64]:
        reasons = np.zeros_like(items)
        for row, picks in enumerate(items if asked.source != "popular" else ()):
            reasons[row] = self.scorer.reasons(asked, row, picks)
        return reasons

    def _groups(self, start: int, sources: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """Cut these users' rows into groups of one source, with few enough users and events."""
        starts = (self.pack.events or self.pack.records).starts
        places = self.places[start : start + len(sources)]
        n_events = starts[places + 1] - starts[places]
        at_once = self.scorer.users_per_block
        groups = []
        for source in np.unique(sources):
            alike = np.flatnonzero(sources == source)
            for rows in np.split(alike, range(at_once, len(alike), at_once)):
                shares = n_events[rows].cumsum() // _EVENTS_PER_GROUP
                groups += np.split(rows, 1 + np.flatnonzero(np.diff(shares)))
        return groups

    def _lists_of_many(
        self, start: int, sources: NDArray[np.int64], rules: Rules, explain: bool
    ) -> list[NDArray[Any]]:
        def lists(rows: NDArray[np.int64]) -> list[NDArray[Any]]:
            return self._lists(self._asked(sources[rows[0]], start + rows), rules, explain)

        groups = self._groups(start, sources)
        is_long = len(sources) > self.scorer.users_per_block
        in_parallel = is_long and self.scorer.uses_all_cores
        parts = on_all_cores(lists, groups) if in_parallel else map(lists, groups)
        order = np.concatenate(groups).argsort()
        return [np.concatenate(column)[order] for column in zip(*parts, strict=True)]

    def blocks(self, rules: Rules, explain: bool = False) -> Iterator[Block]:
        step = max(1, _ROWS_PER_BLOCK // rules.ranked)
        for start in range(0, len(self.places), step):
            sources = self.sources(users := slice(start, start + step))
            if len(sources) == 1:
                found = self._lists(self._asked(sources[0], users), rules, explain)
            else:
                found = self._lists_of_many(start, sources, rules, explain)
            yield Block(users, SOURCES[sources], found[0], found[1], found[2] if explain else None)

    def lists(self, top: int) -> NDArray[np.int64]:
        return np.vstack(
            [np.zeros((0, top), np.int64), *(x.items for x in self.blocks(Rules(top)))]
        )
