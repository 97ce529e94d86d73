"""Which events count as one order or visit, in each kind of log."""

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from tests.helpers import planted_shop

# Anna has one more of each of these, at times that are 20 minutes, and then 2 hours, apart.
ANNAS = pd.DataFrame(
    {
        "user_id": "anna",
        "item_id": ["a", "b", "c"],
        "order_id": ["first", "second", "first"],
        "time": pd.to_datetime(["2024-02-01 10:00", "2024-02-01 10:20", "2024-02-01 12:20"]),
    }
)
EVENTS = pd.concat([planted_shop(200)[0].drop(columns="quantity"), ANNAS])
VIEWS = ANNAS.assign(item_id=["a", "d", "e"], order_id=None, event="view")


@pytest.mark.parametrize(
    ("events", "partners"),
    [
        (EVENTS.drop(columns="time"), {"c"}),
        (EVENTS.drop(columns="order_id"), {"b"}),
        (EVENTS.rename(columns={"order_id": "session_id"}), {"c"}),
        (EVENTS[["user_id", "item_id"]], {"b", "c"}),
        (pd.concat([EVENTS.assign(event="purchase"), VIEWS]), {"c"}),
    ],
    ids=["orders", "pauses", "sessions", "users", "purchases"],
)
def test_together_goes_by_the_best_grouping_that_the_log_has(events, partners):
    recbole_siurec.fit(events, model="RP3beta", output="run")
    assert set(recbole_siurec.load("run").similar("a", by="together")["item_id"]) == partners


def test_plain_training_keeps_no_orders_and_its_sessions_are_no_audience(caplog):
    events = EVENTS.rename(columns={"user_id": "session_id"})
    recbole_siurec.run("RP3beta", events, user_column="session_id", output="run")
    run = recbole_siurec.load("run")
    assert set(run.similar("a", by="together")["item_id"]) == {"b", "c"}
    assert "together here means by the same user" in caplog.text
    with pytest.raises(InputError, match="this run has only baskets or anonymous sessions"):
        run.audience("a")
