"""`update --forget`, and the people whom a store has forgotten."""

import shutil
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError, update
from recbole_siurec.commands import update as update_module
from recbole_siurec.live.store import EventStore
from tests.helpers import QUICK_AUTO
from tests.live.shop import EVENTS, STORE, arrays_of, items_of, post

ANNA = "anna.k@example.org"


def holds(folder, text):
    """Return whether any file in the folder has the text, in an encoding that arrays use."""
    content = b"".join(path.read_bytes() for path in Path(folder).iterdir())
    return any(text.encode(encoding) in content for encoding in ("utf-8", "utf-32-le"))


def test_no_byte_of_a_person_stays_or_comes_back():
    events = EVENTS.replace({"user_id": {"u7": ANNA}})
    returned = events[events["user_id"] == ANNA][:1].assign(quantity=-9)
    events = pd.concat([events, returned])
    users = pd.DataFrame({"user_id": events["user_id"].unique()})
    users["country"] = ["FR", "DE"] * (len(users) // 2) + ["FR"] * (len(users) % 2)
    flags = QUICK_AUTO | {"sources": "item_item,attributes", "n_periods": 1}
    recbole_siurec.fit(events, user_table=users, output="run", **flags)
    assert holds("run", ANNA)
    post(("i1", "bert"))

    first = update("run", forget=ANNA.title())
    assert first["removed"] == {"users": 1}
    with patch.object(update_module, "_has_outgrown_ranker", return_value=True):
        refitted = update(first["output"], STORE, user_table=users)
    assert refitted["fitted_again"]
    assert list(refitted["live_events"].values()) == [1]
    again = update(refitted["output"], events, user_table=users)
    assert again["added"]["events"] == 0
    assert not any(holds(result["output"], ANNA) for result in (first, refitted, again))


def test_the_lists_are_those_of_a_run_that_never_had_them(sales_run, command):
    Path("leavers.csv").write_text("user_id\nu7\nu4\nnobody\n")
    status, printed, messages = command("update", sales_run, "--forget=leavers.csv", "--output=a")
    assert status == 0
    assert "Removed 2 users" in printed
    assert "nothing is known of 1 user, who will be kept out all the same: nobody." in messages
    others = EVENTS[~EVENTS["user_id"].isin(["u7", "u4"])]
    recbole_siurec.fit(others, model="RP3beta", repeats="never", output="never")
    update(sales_run, forget="u7, u4", output="b")
    expected = recbole_siurec.load("never").recommend()
    for output in "ab":
        pd.testing.assert_frame_equal(recbole_siurec.load(output).recommend(), expected)


def test_what_they_do_afterwards_is_a_new_persons(sales_run):
    asked = EVENTS["time"].max()
    with patch("time.time", return_value=asked.timestamp()):
        forgotten = update(sales_run, forget="u7")
    hours = pd.to_timedelta([-1, 2, 30, 24 * 365 * 90], "h")  # the second may be in local time
    rows = pd.DataFrame({"user_id": "u7", "item_id": [*"abcd"], "time": asked + hours})
    returned = update(forgotten["output"], rows)
    post(("e", "u7"))
    assert items_of(update(returned["output"], STORE), "u7") == ["c", "e"]


def test_a_store_beside_the_run_is_followed_and_is_told(sales_run, monkeypatch):
    shutil.copytree(sales_run, "current")
    beside = "current.events.sqlite"
    post(("i1", None, "s1"), ("i2", "u4"), ("i3", "u3"), store=beside)
    shutil.move(update("current", beside)["output"], "taken")
    shutil.rmtree("current")
    Path("taken").rename("current")
    post(("i4", "u7", "s1"), store=beside)
    with closing(EventStore(beside)) as store:
        store.forget(["u7"])
        result = update("current", EVENTS[-5:], forget=["u4"])
        assert [event.user_id for event in store.read_events(0, 9)] == ["u3"]
    assert result["removed"] == {"users": 3}
    assert not {"u7", "u4", "(guest) s1"} & set(arrays_of(result).user_ids)
    assert update(sales_run, store=beside)["removed"] == {"users": 2}
    monkeypatch.setenv("RECBOLE_SIUREC_STORE", beside)
    assert update(sales_run, EVENTS[-5:])["removed"] == {"users": 2}


@pytest.mark.parametrize(
    ("forget", "cause"),
    [
        ("leavers.txt", "leavers.txt"),
        ("U7", "it has 'u7'"),
        ("", "names nobody"),
        (EVENTS["user_id"], "every user"),
    ],
)
def test_a_mistaken_request_is_refused_before_anything_is_deleted(sales_run, forget, cause):
    post(("i1", "u7"))
    with pytest.raises(InputError, match=cause):
        update(sales_run, STORE, forget=forget)
    with closing(EventStore(STORE)) as store:
        assert len(store.read_events(0, 9)) == 1


def test_an_empty_file_is_fine_and_a_store_that_was_not_reached_is_told(sales_run, caplog):
    post(("i1", "u7"))
    Path("leavers.txt").touch()
    taken = update(sales_run, STORE, forget="leavers.txt")
    assert taken["removed"] == {"users": 0}
    forgotten = update(taken["output"], forget="u7")
    assert "the store still has their events" in caplog.text
    assert items_of(update(forgotten["output"], STORE), "u7") == []
