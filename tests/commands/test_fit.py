"""`fit`, `update` and `evaluate`, from a log to the lists that are served."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.storage import archive
from tests.helpers import QUICK_AUTO, SMALL, planted_shop

EVENTS, ITEMS = planted_shop()
MARKED_UP_ITEMS = ITEMS.assign(title="<script>" + ITEMS["title"])
WEEK = pd.Timedelta(days=7)
IS_TEST = EVENTS["time"] > EVENTS["time"].max() - WEEK
SHORT_SEQUENCES = ["--MAX_ITEM_LIST_LENGTH=5", "--hidden_size=16"]
NEVER = {"repeats": "never"}
NO_GRAPH = QUICK_AUTO | {"sources": "item_item,trends,repeats,transitions,catalog"}


def result_of(folder):
    return json.loads(Path(folder, "result.json").read_text())


def untimed(result):
    return {
        key: value for key, value in result.items() if key not in ("seconds", "output", "dataset")
    }


def by_user(frame):
    return frame.groupby("user_id")["item_id"].agg(list).to_dict()


def ndcg(list_of, past, future):
    """Return the mean NDCG@10 of `list_of(user)` without repeats, and the number of users."""
    histories = by_user(past)
    discounts = 1 / np.log2(np.arange(2, 12))
    values = []
    for user, items in by_user(future).items():
        history = set(histories.get(user, ()))
        if truth := set(items) - history:
            listed = [item for item in list_of(user) if item not in history][:10]
            hits = [item in truth for item in listed]
            values.append(discounts[: len(hits)] @ hits / discounts[: len(truth)].sum())
    return pytest.approx(np.mean(values), abs=1e-4), len(values)


def test_it_beats_the_baselines_for_known_users_and_counts_the_new(fitted):
    result = result_of(fitted)
    known = result["known_users"]
    new = result["new_users"]
    assert set(result["baselines"]) == {"popularity", "recent_popularity", "buy_again"}
    best_baseline = max(metrics["ndcg@10"] for metrics in known["baselines"].values())
    assert known["test"]["ndcg@10"] > 1.3 * best_baseline
    assert new["users"] == len({*EVENTS["user_id"][IS_TEST]} - {*EVENTS["user_id"][~IS_TEST]}) > 0
    assert known["users"] + new["users"] == result["users"]
    assert result["comparison"]["interval"][0] > 0
    assert "better than" in result["comparison"]["sentence"]
    assert [period["part"] for period in result["periods"]][-3:] == ["train", "valid", "test"]
    assert result["horizon"] == "7 days"


def test_the_baselines_are_what_their_names_say(fitted):
    past = EVENTS[~IS_TEST]
    result = result_of(fitted)
    window = pd.Timedelta(result["recent_window"])
    recent = (past["time"] > past["time"].max() - window).groupby(past["item_id"])
    counts = recent.agg(["sum", "size"]).sort_index()
    for name, keys in (("popularity", ["size"]), ("recent_popularity", ["sum", "size"])):
        order = counts.sort_values(keys, ascending=False, kind="stable").index
        expected = ndcg(lambda _, order=order: order, past, EVENTS[IS_TEST])
        assert (result["baselines"][name]["ndcg@10"], result["users"]) == expected


def test_validation_is_never_below_a_source_or_a_baseline(fitted):
    result = result_of(fitted)
    valid = result["periods"][-2]
    alone = [source["alone"] or 0 for source in result["sources"].values()]
    assert valid["model"] >= max(*valid["baselines"].values(), *alone)


def test_the_test_period_decides_nothing(fitted, shop):
    changed = EVENTS.copy()
    changed.loc[IS_TEST, "item_id"] = "i" + (EVENTS.index[IS_TEST] % 120).astype(str)
    other = recbole_siurec.fit(changed, catalog=shop / "items.csv", **QUICK_AUTO, **NEVER)
    result = result_of(fitted)
    assert other["test"] != result["test"]
    for key in ("valid", "sources", "ranked_by"):
        assert other[key] == result[key]
    assert other["periods"][:-1] == result["periods"][:-1]


def test_the_order_of_rows_means_nothing(fitted):
    events = EVENTS.sample(frac=1, random_state=1)
    items = ITEMS.sample(frac=1, random_state=1)
    result = recbole_siurec.fit(events, catalog=items, output="run", **QUICK_AUTO, **NEVER)
    assert untimed(result) == untimed(result_of(fitted))
    assert recbole_siurec.load("run").recommend().equals(recbole_siurec.load(fitted).recommend())


def test_lists_hold_new_items_and_a_stranger_gets_what_sells_now(fitted):
    run = recbole_siurec.load(fitted)
    lists = run.recommend()
    assert (lists.groupby("user_id").size() == 10).all()
    assert lists.merge(EVENTS, on=["user_id", "item_id"]).empty
    stranger = run.recommend(["nobody"], top=2)
    assert "i99" in set(stranger["item_id"])  # the last week's hit
    assert set(stranger["source"]) == {"popular"}


def test_a_users_own_events_as_a_history_give_their_list(fitted):
    run = recbole_siurec.load(fitted)
    history = EVENTS[EVENTS["user_id"] == "u7"].assign(user_id="twin")
    as_stranger = run.recommend(history=history)[["item_id", "score"]]
    as_known_user = run.recommend(["u7"])[["item_id", "score"]]
    pd.testing.assert_frame_equal(as_stranger, as_known_user, atol=1e-4)


def test_an_item_without_events_is_listed_and_has_its_category_as_neighbours(fitted):
    run = recbole_siurec.load(fitted)
    categories = ITEMS.set_index("item_id")["category"]
    assert set(categories[run.similar("i125", top=5)["item_id"]]) == {categories["i125"]}
    jams = [f"i{n}" for n in range(1, 120, 4)]
    listed = run.recommend(history={"new": jams}, top=200)["item_id"]
    unsold = [item for item in listed if int(item[1:]) > 119]
    assert set(unsold[:2]) == {"i121", "i125"}


def test_common_repeats_are_listed(command):
    events = EVENTS.assign(item_id="i" + (EVENTS["item_id"].str[1:].astype(int) % 24).astype(str))
    events.to_csv("events.csv", index=False)
    assert "--repeats=allow" in command("inspect", "events.csv", "--fit")[1]
    flags = [f"--{key}={value}" for key, value in NO_GRAPH.items()]
    status, printed, _ = command("fit", "events.csv", "--output=run", *flags)
    assert status == 0
    assert "buy again" in printed
    assert "new users" in printed
    run = recbole_siurec.load("run")
    assert not run.recommend().merge(events, on=["user_id", "item_id"]).empty
    assert run.recommend(exclude="train,valid,test").merge(events, on=["user_id", "item_id"]).empty
    cart = ["i0", "i4", "i8"]
    assert set(cart) & set(run.recommend(history={"new": cart})["item_id"])
    assert not set(cart) & set(run.complete(cart, top=24)["item_id"])


def test_without_times_it_says_so_and_splits_at_random(caplog):
    result = recbole_siurec.fit(EVENTS.drop(columns="time"), output="run", **NO_GRAPH)
    assert "no times, so it is split at random" in caplog.text
    assert result["horizon"] is None
    assert result["test"]["ndcg@10"] > result["baselines"]["popularity"]["ndcg@10"]
    assert len(recbole_siurec.load("run").recommend(["u1"])) == 10


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("SIURecPlus", SMALL | {"epochs": 1, "graph_trials": 1, "item_trials": 2}),
        ("TransE", SMALL | {"epochs": 1}),
        ("NormEASE", {"item_trials": 2}),
        ("BPR", SMALL | {"epochs": 1}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_models_are_fitted_and_updated(model, flags):
    recbole_siurec.fit(EVENTS[~IS_TEST], catalog=ITEMS, model=model, output="run", **flags, **NEVER)
    result = recbole_siurec.update("run", EVENTS[IS_TEST], output="next")
    assert result["added"]["events"] == IS_TEST.sum()
    lists = recbole_siurec.load("next").recommend()
    assert set(lists["user_id"]) == set(EVENTS["user_id"])
    assert set(lists["source"]) == {"model"}
    assert lists.merge(EVENTS, on=["user_id", "item_id"]).empty


def test_a_fit_that_is_stopped_at_any_checkpoint_resumes_to_the_same_end(monkeypatch, shop):
    unbroken = recbole_siurec.fit(shop / "events.csv", output="unbroken", **NO_GRAPH)
    save = archive.save
    stops = []

    def save_and_stop(path, saved, *arguments):
        save(path, saved, *arguments)
        if path.name.startswith("checkpoint"):
            stage = saved["trainer"]["periods_done"], set(saved["result"] or ())
            if stage not in stops:
                stops.append(stage)
                raise KeyboardInterrupt

    monkeypatch.setattr(archive, "save", save_and_stop)
    arguments = NO_GRAPH | {"events": shop / "events.csv"}
    result = None
    while not result:
        try:
            result = recbole_siurec.fit(output="run", **arguments)
        except KeyboardInterrupt:
            arguments = {"resume": True}
    assert len(stops) == 5
    assert untimed(result) == untimed(unbroken)
    assert (
        recbole_siurec.load("run").recommend().equals(recbole_siurec.load("unbroken").recommend())
    )
    with pytest.raises(InputError, match="started by fit"):
        recbole_siurec.run(output="run", resume=True)


@pytest.mark.parametrize(
    ("events", "flags", "message"),
    [
        (EVENTS[:20], {}, "too short: 20 events"),
        (EVENTS, {"horizon": "5w"}, "too short: it covers 8.* days"),
        (EVENTS.assign(time=EVENTS["time"][0]), {}, "same time"),
        (EVENTS, {"catalog": ITEMS.assign(item_id="x" + ITEMS["item_id"])}, "no id in the catalog"),
        (EVENTS, {"catalog": "missing.csv"}, "no file missing.csv"),
        (EVENTS, {"horizon": "soon"}, "horizon.*14d"),
        (EVENTS, {"split_dates": "2024-03-01,2025-01-01"}, "no event is left for test"),
        (EVENTS, {"split_dates": "1/3/2024,2024-03-09"}, "not a date such as"),
        (EVENTS, {"weight_column": "amount"}, "amount"),
        (EVENTS, {"event_weights": "view:1"}, "--event_column"),
        (EVENTS, {"model": "FM"}, "FM is a context one"),
        (None, {}, "needs the file of events"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_work(events, flags, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.fit(events, output="run", **flags)
    assert not Path("run").exists()


def test_a_run_holds_no_pickle(fitted):
    suffixes = {path.suffix for path in fitted.iterdir()}
    assert suffixes == {"", ".safetensors", ".json", ".yaml", ".html"}


class TestLaterEvents:
    @pytest.fixture(scope="class")
    def earlier(self, tmp_path_factory):
        output = tmp_path_factory.mktemp("earlier") / "run"
        items = MARKED_UP_ITEMS[:126]
        recbole_siurec.fit(EVENTS[~IS_TEST], catalog=items, output=output, **NO_GRAPH, **NEVER)
        return output

    def test_the_report_shows_the_figures_and_keeps_titles_as_text(self, earlier):
        page = (earlier / "report.html").read_text()
        assert "<script>" not in page
        assert f"{result_of(earlier)['new_users']['test']['ndcg@10']:.4f}" in page
        best = recbole_siurec.load(earlier).recommend(["nobody"])["item_id"][0]
        title = ITEMS.set_index("item_id")["title"][best]
        assert f"&lt;script&gt;{title}" in page.split("Someone")[1]

    def test_evaluate_scores_the_lists_that_are_served(self, earlier, caplog):
        lists = by_user(recbole_siurec.load(earlier).recommend(EVENTS["user_id"].unique().tolist()))
        result = recbole_siurec.evaluate(earlier, EVENTS)
        assert f"Left out {(~IS_TEST).sum():,} rows that the run has" in caplog.text
        expected = ndcg(lists.get, EVENTS[~IS_TEST], EVENTS[IS_TEST])
        assert (result["test"]["ndcg@10"], result["users"]) == expected
        backdated = EVENTS[:3].assign(user_id="unseen")
        assert recbole_siurec.evaluate(earlier, pd.concat([backdated, EVENTS[IS_TEST]])) == result
        assert "Left out 3 events no later" in caplog.text
        with pytest.raises(InputError, match="none is later"):
            recbole_siurec.evaluate(earlier, EVENTS[:99])

    def test_evaluate_repeats_the_stored_test_and_takes_other_metrics(self, earlier, command):
        stored = result_of(earlier)
        again = json.loads(command("evaluate", earlier, "--json")[1])
        assert (again["test"], again["baselines"]) == (stored["test"], stored["baselines"])
        other = recbole_siurec.evaluate(earlier, topk=[3], metrics=["MAP"])
        assert list(other["test"]) == ["map@3"]

    def test_update_adds_events_users_and_items_once(self, earlier, command):
        before = {path.name: path.read_bytes() for path in earlier.iterdir()}
        EVENTS[len(EVENTS) // 2 :].to_csv("overlapping.csv", index=False)
        MARKED_UP_ITEMS[125:].to_csv("more.csv", index=False)
        flags = ["--events=overlapping.csv", "--catalog=more.csv", "--output=next"]
        assert command("update", earlier, *flags)[0] == 0
        assert before == {path.name: path.read_bytes() for path in earlier.iterdir()}
        new_users = {*EVENTS["user_id"]} - {*EVENTS["user_id"][~IS_TEST]}
        added = {"events": IS_TEST.sum(), "users": len(new_users), "items": 2}
        assert result_of("next")["added"] == added
        run = recbole_siurec.load("next")
        assert set(run.recommend(sorted(new_users))["source"]) == {"model"}
        assert "i99" in set(run.recommend(["nobody"], top=2)["item_id"])
        assert run.similar("i127", top=1)["item_id"][0] in {f"i{n}" for n in range(3, 128, 4)}

    def test_an_update_with_nothing_new_serves_the_same_lists(self, earlier):
        recbole_siurec.update(earlier, EVENTS[:99], output="next")
        recbole_siurec.update("next", catalog=MARKED_UP_ITEMS[:5], output="last")
        lists = (recbole_siurec.load(run).recommend() for run in (earlier, "last"))
        pd.testing.assert_frame_equal(*lists)

    def test_update_refuses_other_settings_and_its_own_folder(self, earlier):
        shutil.copytree(earlier, "run")
        with pytest.raises(InputError, match="keeps the run's settings"):
            recbole_siurec.update("run", EVENTS, output="next", repeats="allow")
        with pytest.raises(InputError, match="new folder"):
            recbole_siurec.update("run", EVENTS, output="run")
        with pytest.raises(InputError, match="has no times"):
            recbole_siurec.update("run", EVENTS.drop(columns="time"), output="next")


@pytest.mark.parametrize("model", ["LightGCN", "NormEASE", "Auto", "BPR", "ItemKNN"])
def test_a_split_by_date_stores_the_metrics_of_the_served_lists(model):
    flags = {"NormEASE": {"item_trials": 2}, "Auto": NO_GRAPH}.get(model, {"epochs": 1})
    result = recbole_siurec.run(
        model, EVENTS, split_dates="2024-03-11,2024-03-18", output="run", **flags, **NEVER
    )
    past = EVENTS["time"] < "2024-03-18"
    users = EVENTS["user_id"][~past].unique().tolist()
    lists = by_user(recbole_siurec.load("run").recommend(users, exclude="train,valid"))
    assert result["test"]["ndcg@10"] == ndcg(lists.get, EVENTS[past], EVENTS[~past])[0]
    assert recbole_siurec.evaluate("run")["test"] == result["test"]


def test_tune_benchmark_and_sequences_split_by_date_too(command, shop, monkeypatch):
    monkeypatch.setattr("recbole_siurec.reports.files.draw_charts", lambda result: [])
    data = ["--dataset", shop / "events.csv", "--split_dates=2024-03-11,2024-03-18"]
    for arguments in (
        ["tune", "--model=NormEASE", "--max_evals=1", "--algo=random"],
        ["benchmark", "--models=Cooccurrence,Pop"],
        ["train", "--model=GRU4Rec", "--epochs=1", *SHORT_SEQUENCES],
    ):
        status, printed, messages = command(*arguments, *data)
        assert status == 0, messages
        assert "recent popularity" in printed


def test_training_prints_popularity_and_warns_when_the_model_is_below_it(command, shop):
    flags = ["--model=BPR", "--epochs=1", "--learning_rate=1e-9", "--output=run"]
    status, printed, messages = command("--dataset", shop / "events.csv", *flags)
    assert status == 0
    assert "popularity" in printed
    assert "BPR is below popularity" in messages
    run = OpenRun(Path("run")).arrays
    item_counts = run.pairs(("train",)).sum(0)
    seen = run.pairs(("train", "valid")).toarray()
    test = run.pairs(("test",)).toarray()
    lists = np.argsort(np.where(seen, 1, -item_counts), axis=1, kind="stable")[:, :10]
    has_hit = np.take_along_axis(test, lists, axis=1).any(1)[test.any(1)]
    reported = result_of("run")["baselines"]["popularity"]["hit@10"]
    assert reported == pytest.approx(has_hit.mean(), abs=1e-4)
