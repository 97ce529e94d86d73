"""Events that are posted to a server, and what they do to its lists."""

import json
import shutil
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPException
from pathlib import Path

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.live.store import EventStore
from recbole_siurec.server import store_client, trend_feed
from recbole_siurec.server.reloading import PathReloader
from tests.live.test_store import served_rows
from tests.postgres import PASSWORD
from tests.server.servers import point_link, serve_in_process, serve_in_thread, wait_until

STORE = "events.sqlite"


@pytest.fixture(autouse=True)
def no_trends(monkeypatch):
    """A list is then exactly what Python gives for the same session."""
    monkeypatch.setattr(trend_feed, "_BATCHES_PER_ROUND", 0)


@pytest.fixture
def server(served):
    with serve_in_thread(PathReloader(served("dense")), store=STORE, log_lists=True) as running:
        yield running


@pytest.fixture(scope="module")
def run(served):
    return recbole_siurec.load(served("dense"))


def post(server, *item_ids, **fields):
    events = [{"item_id": item_id, **fields} for item_id in item_ids]
    return server.ask("/events", {"events": events})


def listed(server, **body):
    status, answer = server.ask("/recommend", body)
    assert status == 200
    return [row["item_id"] for row in answer["items"]]


def forget(server, user_id):
    status, _, content = server.request("DELETE", f"/users/{user_id}")
    return status, json.loads(content)


@contextmanager
def two_servers(folder, store):
    """Two machines, or two workers, on one store."""
    with (
        serve_in_thread(PathReloader(folder), store=store) as first,
        serve_in_thread(PathReloader(folder), store=store) as second,
    ):
        yield first, second


def test_the_next_list_follows_a_users_events_and_a_retry_changes_nothing(server, run):
    assert listed(server, users="u1") == run.top("u1")[0]
    assert post(server, "i5", "i6", user_id="u1") == (200, {"stored": 2, "ignored": 0})
    assert post(server, "i5", "i6", user_id="u1") == (200, {"stored": 0, "ignored": 2})
    assert listed(server, users="u1") == run.top("u1", session=["i5", "i6"])[0] != run.top("u1")[0]
    assert listed(server, users="u2") == run.top("u2")[0]
    expected = run.top("u1", session=["i5", "i6", "i70"])[0]
    assert listed(server, session={"u1": ["i70"]}) == expected

    _, answer = server.ask("/rank", {"user": "u1", "items": run.item_ids})
    ranked = run.rank("u1", run.item_ids, session=["i5", "i6"])
    assert [row["item_id"] for row in answer["items"]] == ranked["item_id"].tolist()


def test_a_session_is_not_the_user_who_has_the_same_id(server, run):
    post(server, "i70", session_id="u1")
    assert listed(server, users="u1") == run.top("u1")[0]
    assert listed(server, sessions="u1") == run.top("new", session=["i70"])[0]
    assert listed(server, sessions="u2") == run.top("new")[0]
    assert listed(server, users="u2", sessions="u1") == [
        *run.top("u2")[0],
        *run.top("new", session=["i70"])[0],
    ]
    _, answer = server.ask("/rank", {"session_id": "u1", "items": run.item_ids, "top": 3})
    expected = run.rank("new", run.item_ids, session=["i70"], top=3)["item_id"].tolist()
    assert [row["item_id"] for row in answer["items"]] == expected


def test_an_unknown_item_is_stored_with_a_warning(server):
    status, answer = post(server, "brand-new", session_id=7, user_id="", event="cart")
    assert (status, answer["stored"]) == (200, 1)
    assert "brand-new" in answer["warnings"][0]
    assert len(listed(server, sessions=7)) == 10


GOOD = {"user_id": "u1", "item_id": "i1"}


def test_a_bad_request_names_its_field_and_stores_nothing(server):
    for route, body, start in [
        ("/events", {}, "events: "),
        ("/events", {"events": [GOOD] * 1001}, "events: "),
        ("/events", {"events": [GOOD, {"item_id": "i1"}]}, "events.1: it needs a user_id"),
        ("/events", {"events": [GOOD, {"user_id": "u1"}]}, "events.1.item_id: "),
        ("/events", {"events": [GOOD, GOOD | {"user": "u1"}]}, "events.1.user: "),
        ("/events", {"events": [GOOD | {"time": "01/02/2024"}]}, "events.0.time: '01/02/2024'"),
        ("/events", {"events": [GOOD | {"time": True}]}, "events.0.time: "),
        ("/events", {"events": [GOOD | {"user_id": "a\0"}]}, "events.0.user_id: "),
        ("/events", {"events": [GOOD | {"item_id": "x" * 257}]}, "events.0.item_id: "),
        ("/items", {"items": [{"item_id": "i1", "price": 1}, {"price": 1}]}, "items.1.item_id: "),
        ("/items", {"items": [{"item_id": "i1", "price": 1, "size": 1}]}, "items: "),
        ("/items", {"items": [{"item_id": "i1", "price": "cheap"}]}, "items: price of i1"),
        ("/items", {"items": [{"item_id": "i1", "price": {}}]}, "items.0.price: "),
        ("/recommend", {"users": "a", "sessions": "a"}, "sessions: 'a' is also"),
        ("/rank", {"items": "i1"}, "user: "),
    ]:
        status, answer = server.ask(route, body)
        assert (status, answer["error"][: len(start)]) == (422, start)
    assert forget(server, "%20")[0] == 422
    with closing(EventStore(STORE)) as store:
        assert store.read_state()[1:] == (0, 0)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_what_one_server_is_told_shows_in_the_next_list_of_another(
    served, run, database, request, monkeypatch
):
    store = STORE if database == "sqlite" else request.getfixturevalue("postgres_url")
    monkeypatch.setattr("recbole_siurec.server.follower.StoreFollower._do_round", lambda _: None)
    with two_servers(served("dense"), store) as (first, second):
        post(first, "i70", user_id="u1")
        best = listed(second, users="u1")
        assert best == run.top("u1", session=["i70"])[0]

        cells = {"items": [{"item_id": best[3], "price": 777}]}
        assert first.ask("/items", cells) == (200, {"changed": 1})
        assert listed(second, users="u1", where={"price": 777}) == [best[3]]

        assert forget(first, "u1") == (200, {"deleted": 1})
        assert listed(second, users="u1") == run.top("new")[0]
        post(first, "i5", user_id="u1")
        assert listed(second, users="u1") == run.top("new", session=["i5"])[0]


def test_events_cells_and_forgetting_outlast_a_switch_of_run(served):
    later = recbole_siurec.load(served("vectors"))
    point_link(served("dense"))
    with serve_in_thread(PathReloader(Path("current"))) as server:
        post(server, "i70", user_id="u1")
        server.ask("/items", {"items": [{"item_id": "i9", "price": 777}]})
        forget(server, "u2")
        assert listed(server, users="new", where={"price": 777}) == ["i9"]
        point_link(served("vectors"))
        wait_until(lambda: server.ask("/health")[1]["model"] == "LightGCN")
        assert listed(server, users="u1") == later.top("u1", session=["i70"])[0]
        assert listed(server, users="u2") == later.top("new")[0]
        assert listed(server, users="new", where={"price": 777}) == ["i9"]


def test_an_event_that_the_run_has_is_not_counted_again(server, run, monkeypatch):
    own_item = (set(run.item_ids) - set(run.top("u1", len(run.item_ids))[0])).pop()
    post(server, own_item, user_id="u1", time=1)
    assert server.ask("/recommend", {"users": "u1"})[1]["items"][0]["source"] == "session"
    server.reloader.served.run.trained_at = "2100-01-01T00:00:00+00:00"  # from the shop's export
    assert server.ask("/recommend", {"users": "u1"})[1]["items"][0]["source"] == "model"

    post(server, "i70", user_id="u1", session_id="visit")
    with closing(EventStore(STORE)) as store:
        state = store.read_state()
    server.reloader.served.run.result["live_events"] = {state.store_id: state.last_event}
    assert listed(server, users="u1") == run.top("u1", session=["i70"])[0]  # the run left it out
    monkeypatch.setattr("recbole_siurec.server.live_people.VISIT_GAP", 0)
    assert listed(server, users="u1") == run.top("u1")[0]
    assert listed(server, sessions="visit") == run.top("new", session=["i70"])[0]
    post(server, "i5", user_id="u1")
    assert listed(server, users="u1") == run.top("u1", session=["i5"])[0]


def test_an_acknowledged_event_outlasts_a_kill(served, run):
    point_link(served("dense"))
    acknowledged = []

    def post_until_killed(server, client):
        for step in range(10_000):
            try:
                status, _ = post(server, "i70", session_id=f"{client}-{step}")
            except (OSError, ValueError, HTTPException):
                return
            if status == 200:
                acknowledged.append(f"{client}-{step}")

    with serve_in_process("current") as server:
        clients = [threading.Thread(target=post_until_killed, args=[server, n]) for n in range(3)]
        for client in clients:
            client.start()
        wait_until(lambda: len(acknowledged) > 30)
        server.process.kill()
        for client in clients:
            client.join()

    with serve_in_thread(PathReloader(Path("current")), store="current.events.sqlite") as server:
        expected = run.top("new", session=["i70"])[0]
        assert listed(server, sessions=acknowledged) == expected * len(acknowledged)


def test_while_the_store_is_down_lists_are_served_and_writes_get_503(
    served, run, postgres_url, postgres_server, caplog
):
    with serve_in_thread(PathReloader(served("dense")), store=postgres_url) as server:
        post(server, "i70", user_id="u1")
        forget(server, "u2")
        assert listed(server, users="u2") == run.top("new")[0]
        with postgres_server.stopped():
            answers = [
                post(server, "i5", user_id="u1"),
                server.ask("/items", {"items": [{"item_id": "i1", "price": 1}]}),
                forget(server, "u1"),
            ]
            assert [status for status, _ in answers] == [503] * 3
            assert listed(server, users="u1") == run.top("u1")[0]
            assert listed(server, users="u2") == run.top("new")[0]
            assert (
                "lacks live events" in server.ask("/recommend", {"users": "u1"})[1]["warnings"][0]
            )
            wait_until(lambda: server.ask("/health")[1]["store_error"])
            answers.append(server.ask("/health"))
            assert b"recbole_siurec_store_up 0.0" in server.request("GET", "/metrics")[2]
        assert post(server, "i5", user_id="u1")[0] == 200
        assert listed(server, users="u1") == run.top("u1", session=["i70", "i5"])[0]
        wait_until(lambda: not server.ask("/health")[1]["store_error"])
    assert "127.0.0.1" in caplog.text
    assert PASSWORD not in caplog.text + str(answers)


def test_a_store_that_hangs_holds_up_no_list_and_a_retry_then_counts_once(server, run, monkeypatch):
    post(server, "i70", user_id="u1")
    with closing(sqlite3.connect(STORE)) as other, monkeypatch.context() as patch:
        patch.setattr(store_client, "_SECONDS_TO_WRITE", 0.05)
        other.execute("BEGIN IMMEDIATE")
        assert [post(server, "i5", user_id="u1")[0] for _ in range(2)] == [503, 503]
        assert listed(server, users="u1") == run.top("u1", session=["i70"])[0]
    wait_until(lambda: post(server, "i5", user_id="u1")[0] == 200)
    with closing(EventStore(STORE)) as store:
        assert [event.item_id for event in store.read_events(0, 10)] == ["i70", "i5"]


def test_a_default_store_that_cannot_be_made_stops_no_list_and_a_named_one_is_refused(
    served, run, command
):
    with serve_in_thread(PathReloader(served("dense")), store="missing/events.sqlite") as server:
        assert listed(server, users="u1") == run.top("u1")[0]
        assert post(server, "i5", user_id="u1")[0] == 503
    events = shutil.copy(served("dense").parent / "events.csv", ".")
    content = Path(events).read_bytes()
    for store, cause in (("missing/events.sqlite", "No such file"), (events, "not a database")):
        status, _, messages = command("serve", served("dense"), f"--store={store}")
        assert status == 2
        assert cause in " ".join(messages.split())
    assert Path(events).read_bytes() == content


def test_served_lists_are_logged_with_the_last_event_before_them(server):
    started = time.time()
    post(server, "i5", "i6", session_id="visit")
    items = listed(server, users=["u1", "new"], sessions="visit", top=2)
    server.ask("/similar?item=i5")
    with closing(EventStore(STORE)) as store:
        wait_until(lambda: len(served_rows(store)) == 3)
        rows = served_rows(store)
    assert [row[2:] for row in rows] == [
        ("u1", None, "dense", "model", items[:2], 2),
        ("new", None, "dense", "popular", items[2:4], 2),
        (None, "visit", "dense", "session", items[4:], 2),
    ]
    assert all(started < row.time < time.time() for row in rows)


def test_no_list_is_logged_unless_that_is_asked_for(served):
    with serve_in_thread(PathReloader(served("dense")), store=STORE) as server:
        listed(server, users="u1")
    with closing(EventStore(STORE)) as store:
        assert served_rows(store) == []


def test_everyones_fallback_list_follows_the_trends_also_after_a_switch(served, run, monkeypatch):
    monkeypatch.setattr(trend_feed, "_EVENTS_PER_BATCH", 70)
    monkeypatch.setattr(trend_feed, "_BATCHES_PER_ROUND", 2)
    rare = run.top("new", 100)[0][-1]
    point_link(served("dense"))
    with serve_in_thread(PathReloader(Path("current"))) as server:
        post(server, "i1", session_id="first")
        crowd = [{"session_id": number, "item_id": rare} for number in range(600)]
        server.ask("/events", {"events": crowd})
        wait_until(lambda: listed(server, users="new")[0] == rare)
        point_link(served("vectors"))
        wait_until(lambda: server.ask("/health")[1]["model"] == "LightGCN")
        wait_until(lambda: listed(server, users="new")[0] == rare)


def test_after_an_update_a_forgotten_user_is_known_only_by_what_they_did_since(served):
    point_link(served("dense"))
    with serve_in_thread(PathReloader(Path("current")), store="current.events.sqlite") as server:
        forget(server, "u1")
        post(server, "i70", "i71", user_id="u1", event="purchase")
        recbole_siurec.update("current", "current.events.sqlite", output="later")
        point_link("later")
        wait_until(lambda: server.ask("/health")[1]["run"] == "later")
        _, answer = server.ask("/recommend", {"users": "u1", "top": 1000})
    assert answer["items"][0]["source"] == "model"
    assert set(recbole_siurec.load("later").item_ids) - {
        row["item_id"] for row in answer["items"]
    } == {"i70", "i71"}


def test_where_the_runs_users_are_sessions_a_session_can_be_forgotten(shop):
    events = pd.read_csv(shop / "events.csv").rename(columns={"user_id": "session_id"})
    recbole_siurec.run("NormEASE", events, item_trials=0, output="visits")
    with serve_in_thread(PathReloader(Path("visits")), store=STORE) as server:
        post(server, "i70", session_id="u1")
        forget(server, "u1")
    with closing(EventStore(STORE)) as store:
        assert store.read_state().last_event == 1
        assert store.read_events(after=0, limit=9) == []


def test_a_store_from_a_backup_reuses_no_number_that_the_run_has_seen(server):
    with closing(EventStore(STORE)) as store:
        server.reloader.served.run.result["live_events"] = {store.read_state().store_id: 500}
        wait_until(lambda: store.read_state().last_event == 500)
        post(server, "i5", user_id="u1")
        assert [event.item_id for event in store.read_events(after=500, limit=9)] == ["i5"]
