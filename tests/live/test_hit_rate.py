"""The live hit rate, against a plain loop over the lists and the events."""

from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.live import bulk
from recbole_siurec.live.hit_rate import measure_hit_rate
from recbole_siurec.live.records import NewEvent, ServedList
from recbole_siurec.live.store import EventStore

WITHIN = 40


def simulate(store, n_steps):
    """Serve lists and store batches of events at random, a second apart. Return the lists."""
    rng = np.random.default_rng(0)
    lists = []
    for now in range(n_steps):
        person = str(rng.integers(12))
        user, session = [(person, None), (None, person), (person, f"{now % 12}")][now % 3]
        items = [f"i{item}" for item in rng.choice(9, rng.integers(1, 4), replace=False)]
        if rng.random() < 0.6:
            source, run = rng.choice(["model", "popular"]), rng.choice(["old", "new"])
            last_event = store.read_state().last_event
            session = None if user else session
            lists.append(ServedList(now, user, session, run, source, items, last_event))
            continue
        kind = rng.choice([None, "view", "purchase", "impression", "refund"])
        with patch("time.time", return_value=float(now)):
            store.add_events([NewEvent(item, user, session, now, kind) for item in items])
    store.add_lists(lists)
    return lists


def count_plainly(lists, events):
    counts = {"lists": len(lists), "followed": 0, "hits": 0}
    for served in lists:
        role = "user_id" if served.user_id else "session_id"
        later = [
            event
            for event in events
            if getattr(event, role) == getattr(served, role)
            and event.number > served.last_event
            and event.received <= served.time + WITHIN
            and event.event not in ("impression", "refund")
        ]
        acted = {event.item_id for event in later if event.received == later[0].received}
        counts["followed"] += bool(later)
        counts["hits"] += not acted.isdisjoint(served.item_ids)
    return counts | {"hit_rate": counts["hits"] / len(lists)}


def test_the_hit_rate_is_that_of_a_plain_loop(monkeypatch):
    monkeypatch.setattr(bulk, "_CHUNK_ROWS", 70)
    with closing(EventStore("store", creates=True)) as store:
        assert measure_hit_rate(store, WITHIN) is None
        lists = simulate(store, 300)
        events = store.read_events(0, 1000)
        figures = measure_hit_rate(store, WITHIN)
    expected = count_plainly(lists, events)
    assert 0 < expected["hits"] < expected["followed"] < expected["lists"]
    assert expected.items() <= figures.items()
    for level in ("source", "run"):
        assert figures[f"by_{level}"] == {
            name: count_plainly([one for one in lists if getattr(one, level) == name], events)
            for name in {getattr(served, level) for served in lists}
        }


def test_evaluate_prints_it_even_before_the_first_event(fitted, command):
    with closing(EventStore("store", creates=True)) as store:
        store.add_lists([ServedList(0, "u1", None, "monday", "popular", ["i1"], 0)])
    status, printed, _ = command("evaluate", fitted, "--events=store", "--within=2h")
    assert status == 0
    assert "fallback (popular)" in printed
    assert "After 0.0% of the served lists" in printed
    assert "120 min" in printed
    with pytest.raises(InputError, match="expected a length such as 90s"):
        recbole_siurec.evaluate(fitted, "store", within="30")
    with pytest.raises(InputError, match="Give the store"):
        recbole_siurec.evaluate(fitted, within="30m")
