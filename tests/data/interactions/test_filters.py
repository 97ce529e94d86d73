"""Intervals, filters, repeats and the split by time, in their order."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.interactions.filters import passes_filters
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.data.summary import summarise
from recbole_siurec.io.datasets.source import locate
from tests.helpers import SMALL, planted_frame, prepare

# Each of 6 users rates items 0 to 14, three of them with each of 1 to 5 stars.
RATED = pd.DataFrame(
    [(f"u{u}", f"i{i}", 1 + (u + i) % 5, 100 + i) for u in range(6) for i in range(15)],
    columns=["user_id", "item_id", "rating", "timestamp"],
)
LIKED = {"rating": "[4,inf)"}


def rows_of(splits, *fields):
    train = splits.merge_into_train().train
    ids = [train.id2token(name, train.inter_feat[name]) for name in ("user_id", "item_id")]
    return set(zip(*ids, *(train.inter_feat[name].tolist() for name in fields), strict=True))


def pairs_of(frame):
    return set(zip(frame["user_id"], frame["item_id"], strict=True))


@pytest.mark.parametrize(
    ("flag", "stars"),
    [
        ("--val_interval.rating=(3,5)", {4}),
        ("--val_interval.rating=(3, 5]", {4, 5}),
        ("--val_interval.rating=[3,5]", {3, 4, 5}),
        ("--val_interval.rating=[4,inf]", {4, 5}),
        ("--val_interval.rating=[1,2);(4,5]", {1, 5}),
        ("--val_interval={rating:(3,5]}", {4, 5}),
        ("--val_interval={rating:[3,5]}", {3, 4, 5}),
        ("--val_interval={rating: (2.5,4), timestamp: [0,inf)}", {3}),
        ("--val_interval={'rating':(3,5)}", {4}),
        ("--val_interval={'rating':'(3,5)'}", {4}),
    ],
)
def test_an_interval_keeps_its_brackets(flag, stars):
    splits = prepare("BPR", RATED, **parse_flags([flag]))[1]
    assert rows_of(splits) == pairs_of(RATED[RATED["rating"].isin(stars)])


@pytest.mark.parametrize(
    ("written", "read"),
    [("[8, 100]", "[8,100]"), ("(8, 100)", "(8, 100)"), ("[8,inf)", "[8,inf)")],
)
def test_an_interval_in_a_file_needs_no_quotes(written, read):
    Path("my.yaml").write_text(f"item_inter_num_interval: {written}  # at least 8\n")
    assert resolve(None, "data", None, "my.yaml")[0]["item_inter_num_interval"] == read


def test_round_brackets_still_make_other_lists():
    assert yaml.safe_dump(parse_flags(["--sizes=(8,4)"])) == "sizes:\n- 8\n- 4\n"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"val_interval": {"rating": [3, 4, 5]}}, "takes an interval"),
        ({"val_interval": {"item_id": "[1,9]"}}, "item_id holds text"),
        ({"val_interval": {"rating": "[5,3]"}}, "lower end comes first"),
        ({"val_interval": {"price": "[1,9]"}, "load_col": None}, "no loaded column is named price"),
        ({"eval_args": {"mode": "labeled"}}, "needs labels.*--threshold"),
    ],
)
def test_a_setting_that_the_data_cannot_meet_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        prepare("BPR", RATED, **settings)


@pytest.mark.parametrize("repeatable", [False, True])
def test_the_filter_goes_before_repeats_are_dropped(repeatable):
    viewed = pd.concat([RATED.assign(rating=1, timestamp=0), RATED])
    splits = prepare("BPR", viewed, val_interval=LIKED, repeatable=repeatable)[1]
    assert rows_of(splits) == pairs_of(RATED[RATED["rating"] >= 4])
    assert sorted(zip(*splits.train.rejected, strict=True)) == sorted(
        pairs_of(RATED[RATED["rating"] < 4])
    )


def test_without_a_filter_nothing_is_rejected():
    assert list(map(len, prepare("BPR", RATED)[1].train.rejected)) == [0, 0]


@pytest.mark.parametrize(("keep", "stars"), [("first", 1), ("last", 5)])
@pytest.mark.parametrize("loaded", [["rating"], ["rating", "timestamp"]])
def test_first_and_last_go_by_time_whatever_is_loaded(keep, stars, loaded):
    newest_first = pd.concat([RATED.assign(rating=5), RATED.assign(rating=1, timestamp=0)])
    splits = prepare("BPR", newest_first, rm_dup_inter=keep, load_col={"inter": loaded})[1]
    assert rows_of(splits, "rating") == {(*pair, stars) for pair in pairs_of(RATED)}


@pytest.mark.parametrize("keep", [None, "first", "last"])
def test_kept_rows_are_those_that_training_gets(keep, caplog):
    twice = pd.concat([RATED, RATED.assign(rating=6 - RATED["rating"], timestamp=0)])
    settings, splits = prepare("BPR", twice, val_interval=LIKED, rm_dup_inter=keep)
    frame = read_interactions(locate(twice, "."), settings.data).frame
    assert pairs_of(frame[passes_filters(frame, settings.data)]) == rows_of(splits)
    assert ("loses 36 pairs" in caplog.text) == bool(keep)


def test_a_history_may_lack_the_filters_column():
    settings = resolve(None, "data", flags={"val_interval": LIKED})[0].data
    data = read_interactions(locate(RATED.iloc[:, :2], "."), settings, require_fields=False)
    assert passes_filters(data.frame, settings).sum() == len(RATED)
    assert "no column rating" in data.report.warnings[0]


@pytest.mark.parametrize(
    ("step", "told"), [(1, None), (5, "12 of 12 held-out rows"), (999, "All times are equal")]
)
def test_a_split_through_equal_times_is_told(caplog, step, told):
    coarse = RATED.assign(timestamp=RATED["timestamp"] // step)
    settings, _ = prepare("BPR", coarse, eval_args={"order": "TO"})
    inspected = " ".join(summarise(locate(coarse, "."), settings.data)["warnings"])
    for messages in (caplog.text, inspected):
        assert told in messages if told else "equal" not in messages


def test_the_split_ts_never_trains_on_the_future():
    frame = planted_frame()
    splitting = {"split": {"TS": [0.8, 0.1, 0.1]}}
    settings, splits = prepare("BPR", frame, eval_args=splitting)
    train, valid, test = (
        pd.DataFrame(split.inter_feat.numpy()) for split in splits.by_name().values()
    )
    assert max(train["timestamp"].max(), valid["timestamp"].max()) < test["timestamp"].min()
    latest = train.groupby("user_id")["timestamp"].max()
    assert (valid["timestamp"].to_numpy() > latest[valid["user_id"]].to_numpy()).all()
    inspected = summarise(locate(frame, "."), settings.data)["split"]
    assert inspected == {name: len(split) for name, split in splits.by_name().items()}


@pytest.mark.parametrize(
    ("model", "brief"), [("LightGCN", SMALL | {"epochs": 2}), ("NormEASE", {"item_trials": 0})]
)
def test_what_a_user_rated_low_is_neither_taste_nor_recommended(model, brief):
    frame = planted_frame()
    recbole_siurec.run(model, frame, val_interval=LIKED, output="run", **brief)
    run = recbole_siurec.load("run")
    assert not pairs_of(run.recommend(top=80)) & pairs_of(frame)
    assert pairs_of(run.recommend(top=80, exclude="none")) & pairs_of(frame.query("rating < 4"))

    history = frame.query("user_id == 'u1'").assign(user_id="new")
    unfiltered, liked = (
        run.recommend(history=rows, top=80).set_index("item_id")["score"]
        for rows in (history, history.query("rating >= 4"))
    )
    assert set(liked.index) - set(unfiltered.index) == set(history.query("rating < 4")["item_id"])
    pd.testing.assert_series_equal(unfiltered, liked[unfiltered.index])
