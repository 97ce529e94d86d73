"""`fit --backtest`, and the concentration that `fit` reports."""

import json
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from scipy import stats

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.stages import backtest
from recbole_siurec.evaluation.backtest import summarise_periods
from tests.helpers import QUICK_AUTO, planted_shop

pytestmark = pytest.mark.usefixtures("unrendered")

EVENTS, ITEMS = planted_shop(orders=500)
WEEK = pd.Timedelta(days=7)
END = EVENTS["time"].max()
QUICK = {"model": "RP3beta", "horizon": "7d"}
AUTO = QUICK_AUTO | {
    "sources": "trends,catalog",
    "ranker_steps": 5,
    "horizon": "7d",
    "catalog": ITEMS,
}


def first_periods_lists(events):
    """Return everyone's lists in the first of two periods, and what else was decided for it."""
    found = []

    def stop_at_the_first(run, *_):
        lists = recbole_siurec.load(run.folder).recommend(top=20)
        found.extend([lists, run.arrays.timeline, run.arrays.settings.data.repeats])
        raise KeyboardInterrupt

    with (
        patch.object(backtest.BacktestStages, "_train_next_period", lambda _: {}),
        patch.object(backtest.BacktestStages, "add_concentration"),
        patch.object(backtest, "score_future_events", stop_at_the_first),
        pytest.raises(KeyboardInterrupt),
    ):
        recbole_siurec.fit(events, backtest=2, **AUTO)
    return found


def test_nothing_from_a_periods_start_on_changes_its_lists():
    """The future has other items and users, returns of old purchases, and few repeats."""
    is_past = EVENTS["time"] <= END - 2 * WEEK
    past = EVENTS[is_past]
    later = pd.concat([EVENTS[~is_past]] * 8, ignore_index=True)
    later["user_id"] = "new" + later.index.astype(str)
    later["item_id"] = "i" + (120 + later.index % 30).astype(str)
    returns = past[::4].assign(quantity=-9, time=END - 1.9 * WEEK, order_id="back")
    lists, *decisions = first_periods_lists(EVENTS)
    other_lists, *other_decisions = first_periods_lists(pd.concat([past, later, returns]))
    pd.testing.assert_frame_equal(lists, other_lists, check_exact=True)
    assert decisions == other_decisions
    assert set(lists["user_id"]) == set(past["user_id"])
    assert set(lists["item_id"]) <= set(past["item_id"])


def test_a_period_is_what_fit_and_evaluate_give_and_is_shown(command):
    EVENTS.to_csv("events.csv", index=False)
    flags = ["--backtest=2", "--model=RP3beta", "--horizon=7d", "--output=run"]
    status, printed, _ = command("fit", "events.csv", *flags)
    tested = json.loads(Path("run/result.json").read_text())["backtest"]
    recbole_siurec.fit(EVENTS[EVENTS["time"] <= END - 2 * WEEK], output="past", **QUICK)
    week = EVENTS[EVENTS["time"].between(END - 2 * WEEK, END - WEEK, "right")]
    expected = recbole_siurec.evaluate("past", week)
    for key in ("events", "users", "test", "baselines", "comparison"):
        assert tested["periods"][0][key] == expected[key]
    assert status == 0
    assert tested["comparison"]["periods"] == 2
    for text in (printed, Path("run/report.html").read_text()):
        assert tested["comparison"]["sentence"] in text
        assert f"{expected['comparison']['difference']:+.4f}" in text
    assert not Path("run/backtest").exists()


def test_a_resumed_run_keeps_its_periods_and_passes_over_one_that_cannot_be_fitted():
    events = EVENTS.assign(time=(EVENTS["time"] - END) / WEEK + 20)  # plain numbers
    flags = {"model": "RP3beta", "horizon": "1", "output": "run"}
    with (
        patch.object(backtest, "score_future_events", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        recbole_siurec.fit(events, backtest=2, **flags)
    with pytest.raises(InputError, match="backtest was 2 and is now 3"):
        recbole_siurec.fit(output="run", resume=True, backtest=3)
    with patch.object(backtest._PeriodStages, "train", side_effect=InputError("Too thin.")):
        tested = recbole_siurec.fit(output="run", resume=True)["backtest"]
    assert [period.get("skipped") for period in tested["periods"]] == [None, "Too thin."]
    assert tested["comparison"]["periods"] == 1
    assert "was not tested. Too thin." in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("events", "n_periods", "cause"),
    [
        (EVENTS, 9, "The largest possible is --backtest=8"),
        (EVENTS, 10**9, "The largest possible is --backtest=8"),
        (EVENTS, 0, "at least 1"),
        (EVENTS.drop(columns="time"), 2, "has no times"),
    ],
)
def test_an_impossible_backtest_is_refused_before_any_work(events, n_periods, cause):
    with pytest.raises(InputError, match=cause):
        recbole_siurec.fit(events, backtest=n_periods, output="run", **QUICK)
    assert not Path("run").exists()


def summarise(leads):
    """Summarise periods whose own intervals reach 0.01 to each side, and one without users."""
    comparisons = [
        {"metric": "m", "model": lead, "baseline": 0, "difference": lead}
        | {"interval": [lead - 0.01, lead + 0.01]}
        for lead in leads
    ]
    return summarise_periods([{"users": 0}, *({"comparison": entry} for entry in comparisons)])


def test_the_overall_interval_is_over_the_periods_but_no_narrower_than_their_users_allow():
    leads = [0.03, -0.01, 0.05, 0.02]
    summary = summarise(leads)
    assert summary["interval"] == pytest.approx(stats.ttest_1samp(leads, 0).confidence_interval())
    assert "in 3 of 4 periods" in summary["sentence"]
    assert "may be chance" in summary["sentence"]
    assert summarise([0.0301, 0.0299] * 2)["interval"] == pytest.approx([0.025, 0.035])


def test_concentration_is_that_of_the_served_lists(fitted):
    events, items = planted_shop()
    run = recbole_siurec.load(fitted)
    concentration = run.result["concentration"]
    listed = run.recommend()["item_id"].value_counts() / len(run.user_ids)
    recent = events[events["time"] > events["time"].max() - WEEK]
    bought = recent.groupby("item_id")["user_id"].nunique() / recent["user_id"].nunique()
    shown = pd.DataFrame(concentration["items"]).set_index("item_id")
    assert shown["share_of_lists"].tolist() == pytest.approx(listed[:10].tolist())
    assert shown["share_of_lists"].tolist() == pytest.approx(listed[shown.index].tolist())
    expected = bought.reindex(shown.index, fill_value=0)
    assert shown["share_of_buyers"].tolist() == pytest.approx(expected.tolist())
    assert shown["title"].tolist() == items.set_index("item_id")["title"][shown.index].tolist()
    assert concentration["coverage"] == len(listed) / len(items)


@pytest.mark.parametrize(("model", "is_high"), [("Pop", True), ("RP3beta", False)])
def test_high_concentration_gets_a_line(command, model, is_high):
    is_weekly_hit = EVENTS["item_id"].str[1:].astype(int) % 9 == 0
    EVENTS[~is_weekly_hit].to_csv("events.csv", index=False)
    _, printed, _ = command("fit", "events.csv", f"--model={model}", "--output=run")
    for text in (printed, Path("run/report.html").read_text()):
        assert ("The lists are concentrated" in text) == is_high
