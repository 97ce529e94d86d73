"""`update` and `evaluate` with a store as their events."""

import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError, update
from recbole_siurec.commands.stages.update import UpdateStage
from recbole_siurec.data.logs.likes import Signal
from recbole_siurec.data.logs.live_overlap import remove_overlap
from recbole_siurec.data.logs.log import Origin
from recbole_siurec.data.logs.selection import select_events
from recbole_siurec.data.logs.visits import OrderedLog
from recbole_siurec.data.time_units import DAY, HOUR
from recbole_siurec.io.report import ReadReport
from recbole_siurec.live import bulk
from recbole_siurec.live.event_kinds import EventKinds
from recbole_siurec.live.store import EventStore
from tests.helpers import load_log
from tests.live.shop import END, EVENTS, STORE, arrays_of, as_posted, items_of, log_of, post
from tests.postgres import PASSWORD

BARE = EVENTS[["user_id", "item_id", "time"]]
KINDS = np.resize(["view", "view", "purchase"], len(BARE))
LATER = EVENTS[-60:].assign(time=EVENTS["time"] + pd.Timedelta(days=9), order_id="later")
LATER["order_id"] += EVENTS["order_id"]


def test_a_store_gives_the_run_and_the_figures_that_a_file_gives(sales_run, monkeypatch):
    monkeypatch.setattr(bulk, "_CHUNK_ROWS", 25)
    post(*as_posted(LATER))
    assert recbole_siurec.evaluate(sales_run, STORE) == recbole_siurec.evaluate(sales_run, LATER)
    results = [update(sales_run, events) for events in (STORE, LATER)]
    assert results[0]["added"] == results[1]["added"]
    pd.testing.assert_frame_equal(*(recbole_siurec.load(r["output"]).recommend() for r in results))
    assert recbole_siurec.evaluate(results[0]["output"], STORE)["events"] == 0


def test_the_mark_is_carried_on_so_that_an_event_counts_once(sales_run):
    post()
    empty = update(sales_run, STORE)
    assert (empty["added"]["events"], *empty["live_events"].values()) == (0, 0)
    post(("i1", "anna"))
    from_file = update(update(empty["output"], STORE)["output"], LATER)
    assert list(from_file["live_events"].values()) == [1]
    post(("i2", "anna"))
    assert items_of(update(from_file["output"], STORE), "anna") == ["i1", "i2"]


def test_an_export_and_the_store_have_an_event_once_whichever_comes_first(sales_run):
    post(*(event._replace(time=event.time + 7) for event in as_posted(LATER)))
    exported = update(sales_run, LATER)
    assert update(exported["output"], STORE)["added"]["events"] == 0
    confirmed = update(update(sales_run, STORE)["output"], LATER)
    assert confirmed["added"]["events"] == 0
    assert confirmed["data"] == exported["data"]
    assert update(confirmed["output"], LATER)["data"] == exported["data"]


@pytest.mark.parametrize(
    ("export_times", "n_shared"),
    [
        (EVENTS["time"] + pd.Timedelta(hours=5, minutes=30), 60),
        (EVENTS["time"].dt.floor("D"), 60),
        (EVENTS["time"] + pd.Timedelta(minutes=7), 0),
    ],
    ids=["local time", "days", "other events"],
)
def test_an_export_is_matched_in_its_own_zone_and_precision(export_times, n_shared):
    exported = load_log(EVENTS.assign(time=export_times)).log
    live = load_log(EVENTS).log[np.arange(-60, 0)]
    live.frame["event_origin"] = Origin.LIVE
    assert remove_overlap(exported, live)[1].n_rows == 60 - n_shared


def test_an_old_log_takes_todays_events_whatever_the_clients_clocks_say(sales_run):
    now = time.time()
    clocks = [None, now - 60, now + HOUR, 4e9, 5.0, END + 400 * DAY]
    post(*((f"new{index}", "anna", None, when) for index, when in enumerate(clocks)))
    result = update(sales_run, STORE)
    assert result["added"] == {"events": 6, "users": 1, "items": 6}
    assert END < arrays_of(result).latest_time < END + DAY
    assert np.sort(log_of(result).times)[-5:] == pytest.approx(now, abs=120)


def test_a_pause_is_closed_despite_a_misdated_row_and_keeps_the_steps_after_it():
    log = load_log(pd.concat([EVENTS, LATER])).log
    is_live = np.arange(log.n_rows) >= len(EVENTS)
    log.frame["event_origin"] = is_live * Origin.LIVE
    log.frame["timestamp"] += is_live * 3000 * DAY
    log.frame.loc[0, "timestamp"] = END + 1000 * DAY
    selection = select_events(log, ReadReport())
    assert selection.is_event[is_live].all()
    moved_back = log.times[is_live].min() - (END + HOUR)
    assert selection.times[is_live] == pytest.approx(log.times[is_live] - moved_back, abs=0.01)


def test_sessions_are_guests_unless_someone_signs_in(sales_run):
    post(("i1", None, "s1"), ("i2", "anna", "s1"), ("i3", None, "s1"), ("i4", None, "s2"))
    post(
        ("i5", "null", "s2"), ("i6", "null"), ("[PAD]", "anna"), ("i7", "anna", None, None, "view")
    )
    result = update(sales_run, STORE)
    assert items_of(result, "anna") == ["i1", "i2", "i3"]
    assert items_of(result, "(guest) s2") == ["i4", "i5"]
    assert result["added"]["users"] == 2
    assert "i7" in recbole_siurec.load(result["output"]).top("anna", 128)[0]


@pytest.mark.parametrize(
    ("events", "flags", "posted", "view"),
    [
        (EVENTS, {}, ["view"], (Signal.NOTHING, 1)),
        (BARE.assign(event="purchase"), {}, ["view"], (Signal.NOTHING, 1)),
        (BARE.rename(columns={"time": "purchase_date"}), {}, ["view"], (Signal.NOTHING, 1)),
        (BARE, {}, ["view", "purchase"], (Signal.NOTHING, 1)),
        (BARE, {}, ["view"], (Signal.LIKE, 1)),
        (BARE.rename(columns={"time": "click_time"}), {}, ["purchase"], (Signal.LIKE, 1)),
        (BARE.assign(event=KINDS), {}, ["view"], (Signal.LOOK, 1)),
        (BARE.assign(event=KINDS), {"event_weights": "view:2,purchase:5"}, [], (Signal.LOOK, 2)),
        (BARE.assign(event=KINDS), {"event_weights": "purchase:5"}, [], (Signal.NOTHING, 0)),
    ],
)
def test_a_view_counts_as_it_would_in_the_log(events, flags, posted, view):
    kinds = EventKinds(load_log(events, **flags).log, posted)
    signals, weights = kinds.read(np.array(["View", "purchase", "refund"], object), ReadReport())
    assert (signals[0], weights[0]) == view
    assert signals[1:].tolist() == [Signal.LIKE, Signal.RETURN]


LOGS = {
    "no times": BARE.drop(columns="time"),
    "positions": BARE.drop(columns="time").assign(position=BARE.groupby("user_id").cumcount()),
    "numbered days": BARE.assign(time=BARE["time"].dt.dayofyear),
    "sessions": BARE.rename(columns={"user_id": "session_id"}),
    "ratings with zones": pd.DataFrame(
        {
            "customer": BARE["user_id"],
            "sku": BARE["item_id"],
            "rating": np.resize([5, 4, 3, 1], len(BARE)),
            "date": BARE["time"].dt.strftime("%d.%m.%Y %H:%M+01:00"),
        }
    ),
    "trained, in milliseconds": BARE.assign(time=BARE["time"].astype("int64") // 10**6),
}


@pytest.mark.parametrize("name", LOGS)
def test_any_log_takes_live_events_after_its_own(name):
    if name.startswith("trained"):
        run = recbole_siurec.run("RP3beta", LOGS[name], output="run")
    else:
        run = recbole_siurec.fit(LOGS[name], model="RP3beta", output="run")
    post(("new2", "u7"), ("new1", "u7"), ("i3", None, "s1"))
    result = update("run", STORE)
    assert result["added"] == {"events": 3, "users": 1, "items": 2}
    assert {"new1", "new2"} < set(items_of(result, "u7"))
    if name in ("positions", "numbered days", "sessions", "ratings with zones"):
        log = log_of(result)
        log = log[OrderedLog(log).rows]
        assert log.items[log.users == "u7"][-2:].tolist() == ["new2", "new1"]
    assert items_of(result, "s1" if name == "sessions" else "(guest) s1") == ["i3"]
    assert arrays_of(result).latest_time == pytest.approx(arrays_of(run).latest_time, rel=0.01)


def interrupt_update(run):
    interruption = patch.object(UpdateStage, "train", side_effect=KeyboardInterrupt)
    with interruption, pytest.raises(KeyboardInterrupt):
        update(run, STORE, output="next")


def test_a_resumed_update_takes_the_events_that_it_began_with(sales_run):
    post(("i1", "anna"))
    interrupt_update(sales_run)
    post(("i2", "anna"))
    for _ in ("unfinished", "finished"):
        result = update(sales_run, STORE, output="next", resume=True)
        assert items_of(result, "anna") == ["i1"]
        assert list(result["live_events"].values()) == [1]


def test_a_resumed_update_starts_anew_without_someone_who_was_deleted_since(sales_run):
    post(("i1", "anna"), ("i1", "bert"))
    interrupt_update(sales_run)
    with closing(EventStore(STORE)) as store:
        store.forget(["anna"])
    result = update(sales_run, STORE, output="next", resume=True)
    assert (items_of(result, "anna"), items_of(result, "bert")) == ([], ["i1"])


def test_postgresql_is_read_alike_and_its_password_is_kept_out(sales_run, postgres_url, command):
    post(("i1", "anna"), ("i1", "bert"), store=postgres_url)
    flags = [f"--events={postgres_url}", "--forget=bert", "--output=next"]
    status, *printed = command("update", sales_run, *flags)
    assert status == 0
    assert "Added 1 events" in printed[0]
    wrong = postgres_url.replace(PASSWORD, PASSWORD + "x")
    status, *refusal = command("update", sales_run, f"--events={wrong}")
    assert status != 0
    written = b"".join(path.read_bytes() for path in Path("next").iterdir())
    assert PASSWORD.encode() not in written + "".join([*printed, *refusal]).encode()


def test_a_first_run_can_be_fitted_on_a_store():
    post(*as_posted(EVENTS), ("i1", None, "s1", END), ("i1", "anna", None, END))
    with closing(EventStore(STORE)) as store:
        store.forget(["anna"])
    result = recbole_siurec.fit(STORE, model="RP3beta", output="run")
    assert items_of(result, "(guest) s1") == ["i1"]
    post(("i2", "bert"))
    assert recbole_siurec.fit(STORE, output="run", resume=True) == result
    assert update("run", STORE)["added"]["events"] == 1
    export = pd.concat([BARE[-9:], BARE[-1:].assign(user_id="anna")])
    export["time"] += pd.Timedelta(seconds=5)
    assert update("run", export)["added"]["events"] == 0


def test_mistakes_are_told(sales_run):
    with pytest.raises(InputError, match="There is no store of live events"):
        update(sales_run, "typo.events.sqlite")
    post()
    with pytest.raises(InputError, match="time_column: a store is read without flags"):
        update(sales_run, STORE, time_column="time")
