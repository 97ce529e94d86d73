"""How a log's rows become sequences and visits, and which logs are refused."""

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.data.logs.visits import OrderedLog, users_are_sessions
from recbole_siurec.errors import InputError
from tests.helpers import load_log, planted_shop
from tests.models.auto.next_item.walks import planted_visits

EVENTS = planted_visits()


def read(frame, **flags):
    return load_log(frame, **flags).log


def visits_of(log):
    ordered = OrderedLog(log)
    items = pd.Series(log.items[ordered.rows])
    return sorted(items.groupby(ordered.opens_visit.cumsum()).agg(" ".join))


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"user_id": "user_id", "session_id": "session_id", "time": "time"}, {}),
        ({"user_id": "user_id", "time": "time"}, {}),  # cut at the pauses
        ({"session_id": "Visit ID", "time": "time"}, {}),
        ({"session_id": "session_id", "position": "Position"}, {}),
        ({"user_id": "user_id", "session_id": "session_id", "position": "step"}, {}),
        ({"session_id": "sid", "position": "position"}, {"session_column": "sid"}),
        ({"user_id": "user_id", "session_id": "sid", "position": "pos"}, {"session_column": "sid"}),
    ],
)
def test_every_layout_gives_the_same_visits_in_any_order_of_rows(columns, flags):
    frame = EVENTS.sample(frac=1, random_state=0)[["item_id", *columns]].rename(columns=columns)
    log = read(frame, **flags)
    assert visits_of(log) == sorted(EVENTS.groupby("session_id")["item_id"].agg(" ".join))
    assert users_are_sessions(log) == ("user_id" not in columns)
    assert OrderedLog(log).has_order_within_visits


def test_positions_break_ties_and_the_order_of_the_file_does_not():
    by_day = EVENTS.assign(time=EVENTS["time"].dt.normalize())
    assert visits_of(read(by_day[::-1])) == visits_of(read(EVENTS))
    tied = by_day.drop(columns="position")
    assert visits_of(read(tied[::-1])) == visits_of(read(tied)) != visits_of(read(EVENTS))
    assert not OrderedLog(read(tied)).has_order_within_visits


def test_guests_keep_their_visits():
    frame = EVENTS.assign(user_id=EVENTS["user_id"].where(EVENTS["user_id"] < "u5"))
    frame = frame.rename(columns={"session_id": "sid"})
    assert visits_of(read(frame, session_column="sid")) == visits_of(read(EVENTS))


def test_inspect_shows_no_split_that_the_next_item_would_not_use(command):
    EVENTS.to_csv("events.csv", index=False)
    status, output, _ = command("inspect", "events.csv", "--fit", "--predict=next_item")
    assert status == 0
    assert "0 valid, 0 test" in output
    assert "session = session_id" in output
    assert "position = position" in output


def test_train_refuses_to_predict_the_next_item():
    with pytest.raises(InputError, match="only fit learns lists of the next item"):
        recbole_siurec.run("Auto", EVENTS, predict="next_item", split_dates="auto")


def test_a_shops_orders_have_no_order_within_visits():
    assert not OrderedLog(read(planted_shop()[0])).has_order_within_visits


@pytest.mark.parametrize(
    ("frame", "flags", "message"),
    [
        (EVENTS[["user_id", "item_id"]], {}, "neither times nor a column named position"),
        (EVENTS[:60], {}, "too short for next_item"),
        (EVENTS, {"session_column": "sesion"}, "no column 'sesion' for --session_column"),
        (EVENTS, {"session_column": "item_id"}, "session_column names a column with another role"),
        (EVENTS, {"predict": "next_week"}, "expected next_period, next_item"),
        (EVENTS, {"model": "LightGCN"}, "next_item is learned by Auto"),
        (
            EVENTS.assign(position=np.where(EVENTS.index == 1500, "first", EVENTS["position"])),
            {},
            "position",
        ),
    ],
)
def test_a_log_that_gives_no_next_item_is_refused(frame, flags, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.fit(frame, **{"predict": "next_item"} | flags)
