"""Recent popularity counts the window that did best on validation and the periods before it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.data.events import Events
from recbole_siurec.data.splits.recent_window import choose_window
from recbole_siurec.data.splits.timeline import DAY, Timeline
from recbole_siurec.reports.baseline_table import baseline_table
from tests.helpers import QUICK_AUTO, prepare


def promotions():
    """Six weeks and a day. Half the events are of five offers, which change each week."""
    rng = np.random.default_rng(0)
    days = np.repeat(np.arange(43), 100)
    offers = 5 * (days // 7) + rng.integers(5, size=len(days))
    items = np.where(rng.random(len(days)) < 0.5, offers, rng.integers(40, 200, len(days)))
    return pd.DataFrame(
        {
            "user_id": [f"u{user}" for user in rng.integers(600, size=len(days))],
            "item_id": [f"i{item}" for item in items],
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D"),
        }
    )


LOG = promotions()
LATEST_OFFERS = {f"i{item}" for item in range(30, 35)}
WEEKLY = {"horizon": "7d", "repeats": "never"}


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_window_is_the_one_that_a_loop_over_the_users_finds(seed, repeats):
    rng = np.random.default_rng(seed)
    users = rng.integers(1, 30, 1800)
    items = rng.integers(1, 60, 1800)
    events = Events.from_arrays(users, items, rng.uniform(0, 9, 1800))
    train = events[events.times < 8]
    valid = events[events.times >= 8]
    gains = 1 / np.log2(np.arange(2, 7))

    def sum_ndcg(window, train, valid):
        recent = train.items[train.times > train.times.max() - window]
        order = sorted(
            range(1, 60), key=lambda item: (-(recent == item).sum(), -(train.items == item).sum())
        )
        total = 0
        for user in np.unique(valid.users):
            had = set() if repeats else set(train.items[train.users == user])
            if wanted := set(valid.items[valid.users == user]) - had:
                hits = [item in wanted for item in order if item not in had][:5]
                total += gains @ hits / gains[: len(wanted)].sum()
        return total

    window = choose_window(Timeline(False, 1, 8, 9), train, valid, repeats, "recall@5")
    ages = train.times.max() - train.times
    windows = [span for span in 2.0 ** np.arange(2, -8, -1) if (ages < span).sum() >= 10]
    cuts = [(train, valid)]
    for _ in range(3):
        past = cuts[-1][0]
        is_earlier = past.times <= past.times.max() - 1
        cuts.append((past[is_earlier], past[~is_earlier]))
    assert window == max(windows, key=lambda span: sum(sum_ndcg(span, *cut) for cut in cuts))


def test_a_window_of_a_few_events_cannot_win_by_luck():
    times = np.append(np.linspace(0, 20 * DAY, 100), 21 * DAY)
    train = Events.from_arrays(np.arange(1, 102), np.append(np.ones(100), 2), times)
    valid = Events.from_arrays([200], [2], [22 * DAY])
    timeline = Timeline(True, 7 * DAY, 21.5 * DAY, 30 * DAY)
    assert choose_window(timeline, train, valid, False, "ndcg@10") == 14 * DAY


def test_the_test_period_has_no_say():
    is_test = LOG["time"] > LOG["time"].max() - pd.Timedelta(days=7)
    changed = LOG.copy()
    changed.loc[is_test, "item_id"] = LOG["item_id"].shift(700)[is_test]
    for log in (LOG, changed):
        splits = prepare("Pop", log, split_dates="auto", **WEEKLY)[1]
        assert splits.train.timeline.window == DAY


def test_auto_does_not_lose_to_it_and_every_report_names_it():
    flags = QUICK_AUTO | {"sources": "item_item,trends"}
    result = recbole_siurec.fit(LOG, output="run", **WEEKLY, **flags)
    baseline = result["baselines"]["recent_popularity"]["ndcg@10"]
    assert result["recent_window"] == "1 day"
    assert baseline > 0.25  # last week's offers would hit next to nothing
    assert result["test"]["ndcg@10"] > 0.98 * baseline
    assert "recent popularity (1 day)" in baseline_table(recbole_siurec.evaluate("run"), [])[0]
    assert "recent popularity (1 day)" in Path("run/report.html").read_text()
    assert set(recbole_siurec.load("run").recommend(["nobody"], top=5)["item_id"]) == LATEST_OFFERS


def test_any_models_run_keeps_it_for_newcomers_through_an_update():
    earlier = LOG[LOG["time"] <= LOG["time"].max() - pd.Timedelta(days=7)]
    result = recbole_siurec.run("Cooccurrence", earlier, split_dates="auto", output="run", **WEEKLY)
    assert result["recent_window"] == "1 day"
    recbole_siurec.update("run", LOG[len(earlier) :], output="next")
    assert set(recbole_siurec.load("next").recommend(["nobody"], top=5)["item_id"]) == LATEST_OFFERS


def test_a_run_that_was_stored_without_one_keeps_its_window():
    stored = {"calendar": True, "period": 14 * DAY, "valid_from": 0, "test_from": 14 * DAY}
    assert Timeline(**stored).window == 7 * DAY
