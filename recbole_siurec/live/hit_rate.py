"""The live hit rate: how often the next thing that a person did was on an item of their list."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array

from recbole_siurec.arrays.sparse_rows import ranges
from recbole_siurec.data.array_types import Mask
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.roles.event_types import parse_event_type
from recbole_siurec.live.bulk import read_chunks
from recbole_siurec.live.records import StoredEvent, stored_id
from recbole_siurec.live.store import EventStore
from recbole_siurec.live.tables import EVENTS, SERVED

Hashes = NDArray[np.uint64]  # of ids; they take less memory, and 64 bits make a clash too rare

_ROLES = ("user_id", "session_id")
_COUNTS = ["lists", "followed", "hits"]


class _Actions:
    """What users did, or what sessions did. One action is the events that arrived together."""

    def __init__(self, events: pd.DataFrame) -> None:
        """Index `events` with a hashed `person` and `item`, a `number` and the time `received`."""
        people, distinct_people = pd.factorize(events["person"].to_numpy())
        self._people = pd.Index(distinct_people)
        self._n_numbers = int(events["number"].to_numpy().max(initial=0)) + 1
        keys = people * self._n_numbers + events["number"].to_numpy()
        order = keys.argsort()
        # A last key of nobody gives every search a row to land on.
        self._keys = np.append(keys[order], np.iinfo(np.int64).max)
        self._received = np.append(events["received"].to_numpy()[order], np.inf)
        self._items = events["item"].to_numpy()[order]
        is_other_person = np.diff(self._keys // self._n_numbers) != 0
        self._ends = 1 + np.flatnonzero(is_other_person | (np.diff(self._received) != 0))

    def score(self, lists: pd.DataFrame, role: str, within: float) -> tuple[Mask, Mask]:
        """Return whether each list was followed by an action in time, and whether by a hit."""
        people = self._people.get_indexer(_hash_ids(lists[role].to_numpy()))
        last_events = lists["last_event"].to_numpy().clip(max=self._n_numbers - 1)
        starts = self._keys.searchsorted(people * self._n_numbers + last_events, "right")
        is_followed = self._keys[starts] // self._n_numbers == people
        is_followed &= self._received[starts] - lists["time"].to_numpy() <= within

        rows = np.flatnonzero(is_followed)
        starts = starts[rows]
        n_acted = self._ends[self._ends.searchsorted(starts, "right")] - starts
        acted = pd.DataFrame(
            {"row": rows.repeat(n_acted), "item": self._items[ranges(starts, n_acted)]}
        )
        item_lists = lists["item_ids"].to_numpy()[rows]
        listed_items = _hash_ids(np.fromiter(chain.from_iterable(item_lists), object))
        listed = pd.DataFrame(
            {"row": rows.repeat(list(map(len, item_lists))), "item": listed_items}
        )
        is_hit = np.zeros(len(lists), bool)
        is_hit[listed.merge(acted)["row"]] = True
        return is_followed, is_hit


def measure_hit_rate(store: EventStore, within: float) -> dict[str, Any] | None:
    """Score the lists in a store's log against its events. Return None if it has no such log.

    Args:
        store: The store.
        within: An action counts if it was stored at most so many seconds after the list.

    Returns:
        The numbers of `lists`, of those that were `followed` by an action, and of `hits`, with the
        `hit_rate`, which is hits by lists. `by_source` and `by_run` hold the same for each.
    """
    actions: dict[str, _Actions] = {}
    counts = []
    for lists in read_chunks(store, SERVED, SERVED.columns.keys()):
        # The events are read once the last list is known, so none is missed that came before.
        actions = actions or _read_actions(store)
        lists = lists.assign(lists=1, followed=False, hits=False)
        for role in _ROLES:
            is_own = lists[role].notna()
            is_followed, is_hit = actions[role].score(lists[is_own], role, within)
            lists.loc[is_own, "followed"] |= is_followed
            lists.loc[is_own, "hits"] |= is_hit
        counts.append(lists.groupby(["source", "run"])[_COUNTS].sum())
    if not counts:
        return None
    table = pd.concat(counts)
    figures = {"within_seconds": within, **_sum_up(table)}
    for level in ("source", "run"):
        figures[f"by_{level}"] = {name: _sum_up(rows) for name, rows in table.groupby(level)}
    return figures


def _sum_up(counts: pd.DataFrame) -> dict[str, Any]:
    totals = {name: int(counts[name].sum()) for name in _COUNTS}
    return totals | {"hit_rate": totals["hits"] / totals["lists"]}


def _read_actions(store: EventStore) -> dict[str, _Actions]:
    """Return the users' and the sessions' actions. An impression or a return is none."""
    no_events = pd.DataFrame(columns=StoredEvent._fields).astype({"number": int, "received": float})
    chunks: dict[str, list[pd.DataFrame]] = {role: [] for role in _ROLES}
    for events in chain([no_events], read_chunks(store, EVENTS, StoredEvent._fields)):
        kinds = events["event"].dropna().unique()
        other_kinds = [kind for kind in kinds if parse_event_type(kind, {}) > Signal.LOOK]
        events = events[~events["event"].isin(other_kinds)]
        events = events.assign(item=_hash_ids(events["item_id"].to_numpy()))
        for role in _ROLES:
            own = events[events[role].notna()]
            people = _hash_ids(own[role].to_numpy())
            chunks[role].append(own[["number", "received", "item"]].assign(person=people))
    return {role: _Actions(pd.concat(chunks.pop(role))) for role in _ROLES}


def _hash_ids(ids: NDArray[np.object_]) -> Hashes:
    """Return a hash of each id that does not depend on its spelling."""
    codes, distinct = pd.factorize(ids)
    return hash_array(np.array(list(map(stored_id, distinct)), object), categorize=False)[codes]
