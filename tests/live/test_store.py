"""The store of live events, in SQLite and in PostgreSQL."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from sqlalchemy import select

from recbole_siurec import InputError
from recbole_siurec.live.connection import StoreDownError
from recbole_siurec.live.event_writing import RETRY_SECONDS
from recbole_siurec.live.records import NewEvent, ServedList, digest_of
from recbole_siurec.live.store import MAX_EVENTS_OF_PERSON, EventStore
from recbole_siurec.live.tables import SERVED
from tests.helpers import ROOT
from tests.postgres import PASSWORD


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request):
    return "a store?.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def store(location):
    with closing(EventStore(location, creates=True)) as opened:
        yield opened


def items_of(store, person, role="user_id"):
    _, (events,) = store.read_people([(role, person)])
    return [event.item_id for event in events]


def served_rows(store):
    with store.database.reading() as connection:
        return connection.execute(select(SERVED).order_by(SERVED.c.number)).all()


def test_a_persons_events_come_in_the_order_in_which_they_happened(store):
    store.add_events([NewEvent("b", "7", time=20), NewEvent("x", session_id="7")])
    store.add_events([NewEvent("a", "7", "s", time=10), NewEvent("c", "7"), NewEvent("d", "7")])
    assert items_of(store, "7") == items_of(store, "7.0") == ["a", "b", "c", "d"]
    assert items_of(store, "7", "session_id") == ["x"]
    assert items_of(store, "s", "session_id") == ["a"]
    assert items_of(store, "'; DROP TABLE siurec_events; --") == []


def test_only_a_persons_latest_events_are_read(store):
    items = [str(number) for number in range(1200)]
    assert all(store.add_events([NewEvent(item, "anna") for item in items]))
    assert items_of(store, "anna") == items[-MAX_EVENTS_OF_PERSON:]
    assert not any(store.add_events([NewEvent(item, "anna") for item in items]))


def test_a_retry_counts_once_and_another_act_counts_again(store):
    dated = NewEvent("tea", "anna", time=10, event="view")
    named = NewEvent("tea", "anna", time=10, event_id="1")
    assert store.add_events([dated, dated, named]) == [True, False, True]
    assert store.add_events([dated, named._replace(time=11)]) == [False, False]
    others = [dated._replace(time=11), dated._replace(event="cart"), named._replace(event_id="2")]
    assert all(store.add_events(others))
    assert len(store.read_events(0, 100)) == 5


def test_an_undated_event_counts_once_for_a_while_and_becomes_the_latest(store):
    tea, jam = NewEvent("tea", "anna"), NewEvent("jam", "anna")
    assert store.add_events([tea, jam]) == [True, True]
    assert store.add_events([tea]) == [False]
    assert items_of(store, "anna") == ["jam", "tea"]
    with patch("time.time", return_value=time.time() + RETRY_SECONDS):
        assert store.add_events([jam]) == [True]


def test_an_event_from_a_wrong_clock_is_dated_by_the_server(store):
    event = NewEvent("tea", "anna", time=time.time() + 1e8)
    assert store.add_events([event, event]) == [True, False]
    (stored,) = store.read_events(0, 10)
    assert stored.time == pytest.approx(stored.received, abs=1)


def test_writers_at_once_make_one_store_and_a_reader_misses_nothing(location):
    def write(writer):
        with closing(EventStore(location, creates=True)) as own:
            for step in range(15):  # every writer retries the other writers' events too
                own.add_events([NewEvent(f"i{step}", "all"), NewEvent(f"i{step}", f"u{writer}")])

    followed = []
    with closing(EventStore(location, creates=True)) as reader, ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, writer) for writer in range(3)]
        is_over = False
        while not is_over:
            is_over = all(writer.done() for writer in writers)
            followed += reader.read_events(followed[-1].number if followed else 0, 100)
            time.sleep(0.002)
    assert [writer.exception() for writer in writers] == [None] * 3
    assert len(followed) == len({(event.user_id, event.item_id) for event in followed}) == 60


def test_a_forgotten_person_leaves_only_a_digest_and_late_events_stay_out(store):
    old = NewEvent("tea", "anna@shop.example", "visit-1", time=10)
    before_signing_in = NewEvent("jam", session_id="visit-1", time=5)
    store.add_events([before_signing_in, old, NewEvent("pie", "ben", "visit-1")])
    lists = [
        ServedList(10, old.user_id, None, "run", "model", ["pie"], 0),
        ServedList(10, None, "visit-1", "run", "session", ["pie"], 0),
        ServedList(10, "ben", None, "run", "model", ["tea", "jam"], 0),
    ]
    store.add_lists(lists)

    assert store.forget(["Anna@shop.example"]) == 2
    assert store.add_events([old, before_signing_in]) == [False, False]
    store.add_lists(lists[:2])
    assert [event.user_id for event in store.read_events(0, 10)] == ["ben"]
    assert [(row.user_id, row.item_ids) for row in served_rows(store)] == [("ben", ["tea", "jam"])]
    assert store.read_changes().forgotten.keys() == {
        digest_of(old.user_id),
        digest_of("(guest) visit-1"),
    }
    assert not any(b"anna" in path.read_bytes() for path in Path().iterdir())
    assert store.add_events([old._replace(time=None)]) == [True]


def test_a_session_that_shares_a_users_id_is_not_forgotten_with_them(store):
    store.add_events([NewEvent("tea", session_id="7")])
    assert store.forget(["7"]) == 0
    assert store.forget(["7"], are_sessions=True) == 1


def test_a_cell_keeps_its_latest_value_and_its_type(store):
    store.change_cells({("tea", "stock"): 3, ("tea", "tags"): ["a"], ("jam", "stock"): "007"})
    revision = store.read_state().revision
    store.change_cells({("tea", "stock"): None})
    assert [cell[:3] for cell in store.read_changes(revision).cells] == [("tea", "stock", None)]
    assert {cell[:2]: cell.value for cell in store.read_changes().cells} == {
        ("tea", "stock"): None,
        ("tea", "tags"): ["a"],
        ("jam", "stock"): "007",
    }


def test_a_store_that_is_down_says_so_without_its_password_and_comes_back(
    postgres_url, postgres_server
):
    with closing(EventStore(postgres_url, creates=True)) as store:
        store.add_events([NewEvent("tea", "anna")])
        with postgres_server.stopped(), pytest.raises(StoreDownError) as failure:
            store.add_events([NewEvent("jam", "anna")])
        assert "127.0.0.1" in str(failure.value)
        assert PASSWORD not in str(failure.value)
        assert items_of(store, "anna") == ["tea"]


def test_events_go_to_a_new_file_once_the_old_one_is_deleted():
    with closing(EventStore("store.db", creates=True)) as store:
        store.add_events([NewEvent("tea", "anna")])
        assert Path("store.db").stat().st_mode & 0o077 == 0
        Path("store.db").unlink()
        store.add_events([NewEvent("jam", "anna")])
    with closing(EventStore("store.db")) as store:
        assert items_of(store, "anna") == ["jam"]


def test_a_reader_makes_no_store_and_leaves_another_database_as_it_is():
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    content = Path("shop.db").read_bytes()
    for name, cause in (("none.db", "There is no store"), ("shop.db", "holds no store")):
        with closing(EventStore(name)) as store, pytest.raises(InputError, match=cause):
            store.read_state()
    assert [path.read_bytes() for path in Path().iterdir()] == [content]


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", "mysql://a:secret@host/shop"])
def test_a_url_that_can_hold_no_store_is_refused(url):
    with pytest.raises(InputError, match=r"^store: expected a file|names no file") as refusal:
        EventStore(url)
    assert "secret" not in str(refusal.value)


def test_a_store_of_version_1_opens_whole_and_a_later_version_is_refused():
    shutil.copyfile(ROOT / "tests/stored/store-v1/events.sqlite", "store.db")
    with closing(EventStore("store.db")) as store:
        assert [event[1:6] for event in store.read_events(0, 10)] == [
            ("u1", "s1", "i1", 1_700_000_000, "view"),
            (None, "s2", "i2", 1_700_000_060, None),
        ]
        changes = store.read_changes()
        assert list(changes.forgotten) == [digest_of("u2")]
        assert [cell[:3] for cell in changes.cells] == [("i1", "price", 2.5)]
        assert [row.item_ids for row in served_rows(store)] == [["i2", "i3"]]
        retry = NewEvent("i2", session_id="s2", time=1_700_000_060)
        assert store.add_events([retry, retry._replace(item_id="i3")]) == [False, True]

    with closing(sqlite3.connect("store.db")) as connection, connection:
        connection.execute("UPDATE siurec_state SET version = 2")
    with closing(EventStore("store.db")) as store, pytest.raises(InputError, match="version 2"):
        store.read_state()
