"""`fit` and `update` when nobody is watching: outliers, overlaps, foreign files and quiet days."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from tests.helpers import QUICK_AUTO, load_log, planted_shop

DAY = pd.Timedelta(days=1)
EVENTS, ITEMS = planted_shop(orders=900)
EVENTS["user_id"] = EVENTS["user_id"].str[1:].str.zfill(4)
END = EVENTS["time"].max().floor("D")
PAST = EVENTS[EVENTS["time"] < END - 2 * DAY]
MONDAY = EVENTS[EVENTS["time"].between(END - 2 * DAY, END - DAY)]
TUESDAY = EVENTS[EVENTS["time"] > END - DAY]
DAY_FIRST = "%d/%m/%Y %H:%M"


def orders_at(times, users="odd", items="i7"):
    """Return a log with an order of one item at each time."""
    times = pd.DatetimeIndex(times)
    orders = [f"x{time.value}" for time in times]
    columns = {"user_id": users, "item_id": items, "order_id": orders, "quantity": 1, "time": times}
    return pd.DataFrame(columns)


def robot(count, start=END - DAY, days=1, items=("i1", "i2", "i3")):
    """Return one account's orders at even intervals, which go round and round the items."""
    times = pd.date_range(start, start + days * DAY, count).floor("s")
    return orders_at(times, "robot", np.resize(items, count))


def events_in(*logs, **flags):
    """Return the events that `fit` would learn from."""
    return load_log(pd.concat(logs), **flags).interactions.frame.drop(columns="event_order")


OUTLIERS = {
    "years ahead": orders_at([END + 4000 * DAY]),
    "a month ahead": orders_at([END + 30 * DAY]),
    "an order ahead": orders_at([END + 30 * DAY] * 9, items=[f"i{n}" for n in range(9)]),
    "a crowd in the wrong year": MONDAY.assign(time=MONDAY["time"] + 365 * DAY, order_id="y"),
    "two dates ahead": orders_at([END + 40 * DAY, END + 900 * DAY]),
    "long ago": orders_at(["1999-01-01"]),
    "a robot": robot(50_000),
    "a slow robot": robot(2000, END - 80 * DAY, 80, [f"i{n}" for n in range(100)]),
    "three robots": robot(9000).assign(user_id=np.resize([*"abc"], 9000)),
}


@pytest.mark.parametrize("name", OUTLIERS)
def test_an_outlier_changes_no_event(name):
    pd.testing.assert_frame_equal(events_in(EVENTS, OUTLIERS[name]), events_in(EVENTS))


def test_outliers_are_kept_on_request():
    assert len(events_in(EVENTS, robot(900), outliers="keep")) == len(EVENTS) + 900


def test_a_burst_costs_a_busy_account_only_that_day():
    usual = robot(180, END - 60 * DAY, 50, [f"i{n}" for n in range(90)])
    other = usual.assign(user_id="wholesaler")
    burst = robot(400, END - 2 * DAY, 0.5, [f"i{n}" for n in range(90)])
    pd.testing.assert_frame_equal(
        events_in(EVENTS, usual, other, burst), events_in(EVENTS, usual, other)
    )


@pytest.mark.parametrize(("step", "days"), [(1, 9), (1, 3), (8, 5)])
def test_a_straggler_counts_but_does_not_move_the_clock(step, days):
    log = EVENTS[::step]
    events = events_in(log, orders_at([END + days * DAY]))
    assert len(events) == len(log) + 1
    assert events["timestamp"].max() == log["time"].max().timestamp()


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_logs_lose_nothing(seed):
    """Customers differ as widely as in real shops, which close at weekends and for holidays."""
    rng = np.random.default_rng(seed)
    size = int(10 ** rng.uniform(2.5, 4))
    days = np.delete(np.arange(200), np.s_[120:140])
    days = rng.choice(days[days % 7 < 5], size) + rng.uniform(0.3, 0.7, size)
    activity = rng.lognormal(0, 1.2, size // 10)
    users = rng.choice(len(activity), size, p=activity / activity.sum()) + 1
    log = pd.DataFrame(
        {"user": users, "item": rng.integers(1, 99, size), "time": 17e8 + 864e2 * days}
    )
    assert len(load_log(log).interactions.frame) == size


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nightly")
    PAST.to_csv(folder / "past.csv", index=False, date_format=DAY_FIRST)
    ITEMS.to_csv(folder / "items.csv", index=False)
    flags = {"catalog": folder / "items.csv", "model": "RP3beta", "repeats": "never"}
    return recbole_siurec.fit(folder / "past.csv", output=folder / "run", **flags)["output"]


def update_with(run, *logs):
    return recbole_siurec.update(run, pd.concat(logs))


def lists_of(result):
    return recbole_siurec.load(result["output"]).recommend(["0001", "0002", "nobody"])


def test_outliers_in_a_days_file_move_no_list_and_blind_nothing(run):
    dirty = update_with(run, MONDAY, OUTLIERS["years ahead"], robot(5000, END - 2 * DAY))
    pd.testing.assert_frame_equal(lists_of(dirty), lists_of(update_with(run, MONDAY)))
    assert recbole_siurec.evaluate(dirty["output"], TUESDAY)["events"] == len(TUESDAY)


def test_a_pause_is_no_fault_but_a_file_from_another_decade_is(run):
    def later(days):
        return MONDAY.assign(time=MONDAY["time"] + days * DAY)

    assert update_with(run, later(120))["added"]["events"] == len(MONDAY)
    with pytest.raises(InputError, match="dated around 2035"):
        update_with(run, later(4000))


def test_an_overlap_is_never_counted_twice(run):
    times = END + pd.to_timedelta([7, 307, 607, 607], "s")
    session = orders_at(times, "0001", ["i1", "i2", "i3", "i3"]).assign(order_id="s")
    first = update_with(run, PAST[-50:], session[:3])
    assert first["added"]["events"] == 3
    resaved = session[1:].assign(time=session["time"].dt.floor("min"))
    assert update_with(first["output"], resaved)["added"]["events"] == 1


def test_a_later_return_undoes_a_stored_purchase_once(run):
    twice = orders_at([END - 2 * DAY, END - 1.9 * DAY], "0001", "i125")
    sent_back = orders_at([END - 1.5 * DAY], "0001", "i125").assign(quantity=-1)
    once = update_with(update_with(run, twice, sent_back)["output"], sent_back)
    assert once["data"]["interactions"] == update_with(run, twice[:1])["data"]["interactions"]
    never = update_with(once["output"], sent_back.assign(time=END - DAY))
    assert never["data"]["interactions"] == once["data"]["interactions"] - 1
    assert "i125" not in recbole_siurec.load(never["output"]).top("0001", 128)[0]


def test_a_later_file_is_read_as_the_first_was(run, command):
    april = MONDAY.assign(time=pd.Timestamp("2024-04-02 09:00"))
    april.assign(customer_id="one").to_csv("day.csv", index=False, date_format=DAY_FIRST)
    assert recbole_siurec.evaluate(run, "day.csv")["events"] == len(april)
    result = recbole_siurec.update(run, "day.csv")
    printed = command("inspect", result["output"])[1]
    assert "user = user_id\n" in printed
    assert "dates have the day first" in printed


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"item_id": "x" + MONDAY["item_id"]}, "0% of its items are known"),
        ({"user_id": MONDAY["user_id"].astype(int)}, "only in leading zeros"),
        ({"user_id": MONDAY["user_id"] + "@x.org"}, "They are e-mail addresses"),
        ({"user_id": MONDAY["item_id"], "item_id": MONDAY["user_id"]}, "items are known"),
    ],
    ids=["another shop", "lost zeros", "another column", "swapped"],
)
def test_a_foreign_file_is_refused_before_any_work(run, changes, cause):
    with pytest.raises(InputError, match=cause):
        recbole_siurec.update(run, MONDAY.assign(**changes), output="next")
    assert not Path("next").exists()


@pytest.mark.parametrize("text", ["", "user_id,item_id,time\n", "user_id,item_id,time\n,i1,0\n"])
def test_a_day_without_sales_is_fine(run, command, text):
    Path("day.csv").write_text(text)
    assert command("evaluate", run, "--events=day.csv")[0] == 0
    result = recbole_siurec.update(run, "day.csv")
    pd.testing.assert_frame_equal(lists_of(result), lists_of({"output": run}))


def test_no_list_overwrites_the_catalogue(run):
    ITEMS.to_csv("copy.csv", index=False)
    with pytest.raises(InputError, match="would be overwritten"):
        recbole_siurec.load(run).write_similar("copy.csv")


def test_a_catalogue_alone_is_read_once_and_adds_its_items(run):
    new_item = ITEMS[:1].assign(item_id="i900", category="mug")
    with patch("recbole_siurec.commands.update.read_catalog_keys", side_effect=AssertionError):
        result = recbole_siurec.update(run, catalog=new_item)
    assert result["added"] == {"events": 0, "users": 0, "items": 1}
    mugs = recbole_siurec.load(result["output"]).recommend(["0001"], where={"category": "mug"})
    assert mugs["item_id"].tolist() == ["i900"]


def test_guests_teach_the_model_and_get_no_list_of_their_own():
    guests = EVENTS.assign(user_id=EVENTS["user_id"].mask(EVENTS["user_id"] > "0100"))
    result = recbole_siurec.fit(guests, model="RP3beta", output="run")
    assert result["data"]["users"] > guests["user_id"].nunique()
    listed = recbole_siurec.load("run").recommend()["user_id"]
    assert set(listed) == set(guests["user_id"].dropna())


def test_an_outgrown_ranker_is_fitted_again_as_fit_would():
    flags = QUICK_AUTO | {"sources": "item_item,trends", "horizon": "5d"}
    half = len(EVENTS) // 2
    most = len(EVENTS) * 2 // 3
    recbole_siurec.fit(EVENTS[:half], output="run", **flags)
    grown = update_with("run", EVENTS[half:most])
    assert not grown["fitted_again"]
    assert grown["test"] == json.loads(Path("run/result.json").read_text())["test"]
    outgrown = update_with(grown["output"], EVENTS[most:])
    fresh = recbole_siurec.fit(EVENTS, **flags)
    assert (outgrown["fitted_again"], outgrown["updates"]) == (True, 2)
    assert outgrown["test"] == fresh["test"]
    pd.testing.assert_frame_equal(lists_of(outgrown), lists_of(fresh))
