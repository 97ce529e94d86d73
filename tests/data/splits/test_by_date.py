"""The split of a log by date: its cuts, its orders and its events' weights."""

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.data.splits.planning import plan_timeline
from recbole_siurec.data.time_units import DAY
from tests.helpers import SMALL, planted_shop, prepare

EVENTS = planted_shop()[0]
SECONDS = EVENTS["time"].astype("datetime64[s]").astype(int)
DATES = "2024-03-11,2024-03-18"


def split_events(events, split_dates=DATES, **flags):
    """Return every event, with the name of its split."""
    splits = prepare("Cooccurrence", events, split_dates=split_dates, **flags)[1]
    ids = splits.train.field2id_token
    frames = (
        pd.DataFrame(dataset.events.to_stored()).assign(split=name)
        for name, dataset in splits.by_name().items()
    )
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(users=ids["user_id"][frame["users"]], items=ids["item_id"][frame["items"]])


@pytest.fixture(scope="module")
def usual_split():
    return split_events(EVENTS, "auto")


def test_a_date_belongs_to_the_split_that_it_begins():
    events = pd.concat([EVENTS, EVENTS[:1].assign(time=pd.Timestamp("2024-03-18"), order_id="x")])
    bounds = pd.to_datetime(["2024", *DATES.split(","), "2025"], format="ISO8601")
    sizes = pd.cut(events["time"], bounds, right=False).value_counts(sort=False)
    assert split_events(events)["split"].value_counts(sort=False).tolist() == sizes.tolist()


@pytest.mark.parametrize(
    "times",
    [
        SECONDS,
        SECONDS * 1000,
        EVENTS["time"].dt.strftime("%Y%m%d%H%M").astype(int),
        EVENTS["time"].dt.strftime("%d.%m.%Y %H:%M"),
    ],
    ids=["seconds", "milliseconds", "digits", "day first"],
)
def test_every_spelling_of_the_times_gives_the_same_split(times, usual_split):
    pd.testing.assert_frame_equal(split_events(EVENTS.assign(time=times), "auto"), usual_split)


def test_times_that_are_no_dates_take_numbers():
    events = EVENTS.assign(time=(SECONDS - SECONDS.min()) // DAY)
    by_day = split_events(events, "auto", horizon=10)
    assert by_day.query("split == 'test'")["times"].min() == events["time"].max() - 9
    with pytest.raises(InputError, match="plain numbers"):
        split_events(events, "auto", horizon="10d")


def test_an_order_that_runs_over_a_cut_stays_whole():
    times = pd.to_datetime(["2024-03-17 23:59", "2024-03-18 00:01"])
    late = pd.DataFrame({"user_id": "owl", "item_id": ["i1", "i2"], "order_id": "x", "time": times})
    events = pd.concat([EVENTS, late])
    assert split_events(events).query("users == 'owl'")["split"].tolist() == ["valid", "valid"]
    apart = split_events(events, order_column="none")
    assert apart.query("users == 'owl'")["split"].tolist() == ["valid", "test"]


def test_a_random_split_keeps_orders_whole_too():
    events = EVENTS.drop(columns="time").assign(user_id=EVENTS["order_id"])
    assert split_events(events, "auto").groupby("users")["split"].nunique().max() == 1


@pytest.mark.parametrize(
    ("days", "events", "horizon"),
    [(10, 10**4, 1), (30, 10**4, 2), (90, 10**4, 7), (1200, 10**4, 56), (700, 5 * 10**6, 7)],
)
def test_the_horizon_suits_the_logs_length_and_traffic(days, events, horizon):
    times = np.linspace(0, days * DAY, events)
    assert plan_timeline(times, True, "auto", None).period == horizon * DAY


def test_returns_are_no_purchases_and_quantities_are_damped(caplog):
    bought = EVENTS[:3].assign(user_id="me", item_id=["i1", "i2", "i3"], quantity=[1, 7, -2])
    events = pd.concat([EVENTS, bought])
    assert split_events(events).query("users == 'me'")["weights"].tolist() == [1, 1]
    assert "1 row with a negative quantity" in caplog.text
    weighed = split_events(events, weight_column="quantity").query("users == 'me'")
    assert weighed["weights"].tolist() == [1, 3]


def test_kinds_of_event_have_their_weights_in_any_case(caplog):
    events = EVENTS.assign(what=np.resize(["View", "cart ", "search"], len(EVENTS)))
    weights = split_events(events, event_column="what", event_weights="view:1,Cart:3")["weights"]
    assert weights.value_counts().to_dict() == {1: len(events[::3]), 3: len(events[1::3])}
    assert "not in event_weights: 'search'" in caplog.text
    with pytest.raises(InputError, match=r"no kind 'carts'.*Did you mean cart"):
        split_events(events, event_column="what", event_weights="view:1,carts:3")


def test_an_item_that_training_never_saw_has_no_made_up_neighbours(caplog):
    late = EVENTS[-2:].assign(item_id=["new", "newer"])
    flags = {"split_dates": DATES, "epochs": 1, "output": "run"} | SMALL
    recbole_siurec.run("LightGCN", pd.concat([EVENTS, late]), **flags)
    assert recbole_siurec.load("run").similar("new").empty
    assert "Nothing is known of new" in caplog.text
