"""From a log to the lists of a session: `fit`, `recommend`, `evaluate`, `update` and HTTP."""

import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.data.ordered_events import Prefix
from recbole_siurec.errors import InputError
from recbole_siurec.models.auto.next_item.candidates import Candidates
from tests.helpers import python
from tests.models.auto.next_item.runs import EVENTS, IS_PAST
from tests.models.auto.next_item.walks import N_ITEMS, planted_visits
from tests.server.servers import serve_in_process


def items_of(lists):
    return lists["item_id"].tolist()


def test_one_run_has_both_lists_and_reports_each(both):
    result = json.loads((both / "result.json").read_text())
    assert result["predict"] == ["next_period", "next_item"]
    figures = result["next_item"]
    assert set(figures["baselines"]) == {"recent_popularity", "followed"}
    assert figures["test"]["hit@10"] > 0.9 > 2 * figures["baselines"]["recent_popularity"]["hit@10"]
    assert figures["compared"][figures["lists"]["model"]] == max(figures["compared"].values())
    page = (both / "report.html").read_text()
    assert figures["comparison"]["sentence"] in page
    assert result["comparison"]["sentence"] in page


def test_the_order_of_a_session_decides_its_list(both):
    run = recbole_siurec.load(both)
    lists = run.recommend(session={"a": ["i10", "i20", "i30"], "b": ["i30", "i20", "i10"]}, top=1)
    assert lists[["user_id", "item_id", "source"]].to_numpy().tolist() == [
        ["a", "i31", "session"],
        ["b", "i11", "session"],
    ]
    assert run.top("a", 1, session=["i10"])[0] == ["i11"]
    assert items_of(run.recommend(session=["i10"], top=1)) == ["i11"]
    assert items_of(run.rank("a", ["i50", "i11"], session=["i10"])) == ["i11", "i50"]


def test_users_without_a_session_keep_their_lists_and_their_order(both):
    run = recbole_siurec.load(both)
    lists = run.recommend(["u1", "u2", "u3"], session={"u2": ["i10"], "u3": []})
    assert lists.groupby("user_id", sort=False)["source"].first().to_dict() == {
        "u1": "model",
        "u2": "session",
        "u3": "model",
    }
    assert lists["user_id"].is_monotonic_increasing
    assert items_of(lists.query("user_id != 'u2'")) == items_of(run.recommend(["u1", "u3"]))


def test_rules_filter_the_whole_order_and_explain_names_the_sessions_item(both):
    run = recbole_siurec.load(both)
    session = {"a": ["i40", "i10"]}
    everything = run.recommend(session=session, top=N_ITEMS + 1, with_="category", explain=True)
    assert len(everything) == N_ITEMS + 1
    assert everything["score"].is_monotonic_decreasing
    assert items_of(run.recommend(session=session)) == items_of(everything)[:10]
    even = run.recommend(session=session, top=25, where={"category": "even"}, block=["i12"])
    assert (
        items_of(even) == items_of(everything.query("category == 'even' and item_id != 'i12'"))[:25]
    )
    capped = run.recommend(session=session, max_per={"category": 1})
    assert items_of(capped) == items_of(everything.drop_duplicates("category"))
    assert everything.set_index("item_id")["because"][["i11", "i41"]].tolist() == ["i10", "i40"]
    assert len(run.recommend(session=session, diversity=0.5)) == 10


def test_events_are_ordered_by_their_times_and_read_by_their_kinds(both):
    run = recbole_siurec.load(both)
    events = [
        {"item_id": "i10", "time": "2024-05-01T12:02:00+02:00", "event": "View"},
        {"item_id": "i30", "time": pd.Timestamp("2024-05-01 10:00")},
        {"item_id": "i11", "time": 1714557660, "event": "cart"},
        {"item_id": "i11", "time": 1714557780000, "event": "remove_from_cart"},
        {"item_id": "i50", "time": "2024-05-01 10:04", "event": "impression"},
    ]
    expected = run.recommend(session={"a": ["i30", "i10"]}, block=["i11"])
    pd.testing.assert_frame_equal(run.recommend(session={"a": events}), expected)


def test_a_file_of_sessions_is_read_as_a_log_is(both, command):
    Path("now.csv").write_text(
        "Session ID;Item ID;Time\n"
        "u1;i10;2024-05-01 10:02\nu1;i30;2024-05-01 10:00\nb;i5;2024-05-01\n"
    )
    assert command("recommend", both, "--session=now.csv", "--output=lists.csv")[0] == 0
    lists = pd.read_csv("lists.csv")
    # The visit u1 is not the user u1.
    expected = recbole_siurec.load(both).recommend(session={"a": ["i30", "i10"], "b": ["i5"]})
    assert lists["user_id"].unique().tolist() == ["u1", "b"]
    assert items_of(lists) == items_of(expected)
    assert lists["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-3)


def test_a_table_of_sessions_may_mix_users_and_guests_and_take_items_back(both):
    rows = [
        ("u1", "a", "i10", "purchase"),
        (None, "u2", "i20", "view"),
        (None, "u2", "i21", "dislike"),
    ]
    table = pd.DataFrame(rows, columns=["user_id", "session_id", "item_id", "event"])
    run = recbole_siurec.load(both)
    lists = run.recommend(session=table)
    known = run.recommend(session={"u1": [{"item_id": "i10", "event": "purchase"}]})
    guest = run.recommend(session=["i20"], block=["i21"]).assign(user_id="u2")
    pd.testing.assert_frame_equal(lists, pd.concat([known, guest], ignore_index=True))


@pytest.mark.parametrize(
    ("session", "message"),
    [
        ({"a": [{"item": "i1"}]}, "has the key 'item'"),
        ({"a": [{"time": 5}]}, "has no item_id"),
        ({"a": [["i1", "i2"]]}, "has no item_id"),
        ({"a": [{"item_id": "i1", "time": "noon"}]}, "'noon' is no time"),
        (["i1"], "with several users"),
    ],
)
def test_a_malformed_session_is_refused(both, session, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.load(both).recommend(["a", "b"], session=session)


def test_a_session_of_unknown_items_gets_popular_ones_and_a_warning(both, caplog):
    with caplog.at_level(logging.WARNING):
        lists = recbole_siurec.load(both).recommend(session={"a": ["gone"]})
    assert lists["source"].tolist() == ["popular"] * 10
    assert "session: ignored 1 item that the run does not know" in caplog.text


def test_sessions_are_served_over_http_and_without_torch(both):
    session = {"a": ["i3", {"item_id": "i10", "event": "view"}]}
    expected = recbole_siurec.load(both).recommend(session=session, explain=True)
    with serve_in_process(both) as server:
        status, answer = server.ask("/recommend", {"session": session, "explain": True})
        assert server.ask("/recommend", {"session": "events.csv"})[0] >= 400
    assert status == 200
    pd.testing.assert_frame_equal(pd.DataFrame(answer["items"]), expected, rtol=1e-4)
    code = (
        "import sys, recbole_siurec\n"
        "print(recbole_siurec.load(sys.argv[1]).top('a', 1, session=['i10'])[0])\n"
        "assert not {'torch', 'recbole', 'pandas'} & set(sys.modules)"
    )
    assert python(code, both).strip() == "['i11']"


def test_evaluate_scores_the_served_lists_of_later_visits(both):
    run = recbole_siurec.load(both)
    stored = recbole_siurec.evaluate(both)["next_item"]
    assert stored["test"] == run.result["next_item"]["test"]

    later = EVENTS[~IS_PAST].drop_duplicates("user_id")["session_id"]
    later = EVENTS[EVENTS["session_id"].isin(later)].assign(event="view")
    hits = [
        run.top(user, 1, session=items[:step])[0] == [items[step]]
        for user, items in later.groupby("user_id")["item_id"].agg(list).items()
        for step in range(1, len(items))
    ]
    figures = recbole_siurec.evaluate(both, later, topk=[1], valid_metric="hit@1")["next_item"]
    assert figures["users"] == len(hits)
    assert figures["test"]["hit@1"] == pytest.approx(sum(hits) / len(hits), abs=1e-4)


def test_update_counts_the_new_visits(both):
    steps = [(f"new{n}", item, n, step) for n in range(30) for step, item in enumerate(["x", "y"])]
    later = pd.DataFrame(steps, columns=["user_id", "item_id", "session_id", "step"])
    later = pd.concat([EVENTS[~IS_PAST], later.drop(columns="step")])
    later["time"] = pd.date_range("2024-04-28 01:00", periods=len(later), freq="min")
    result = recbole_siurec.update(both, later, output="next")
    assert not result["fitted_again"]
    assert recbole_siurec.load("next").top("a", 1, session=["x"])[0] == ["y"]


def test_a_run_of_the_next_item_alone_continues_each_stored_sequence(by_position, command):
    run = recbole_siurec.load(by_position)
    assert run.result["predict"] == ["next_item"]
    assert run.result["next_item"]["held_out"] == "last_of_each_user"
    assert run.result["comparison"] == run.result["next_item"]["comparison"]
    own = planted_visits(300).query("session_id == 's7'")["item_id"].tolist()
    expected = run.top("anyone", session=own)
    assert not set(own) & set(expected[0])
    assert run.top("s7") == expected
    assert run.top("anyone", history=own) == expected
    assert run.top("s7", session=own[-2:]) == expected  # what is stored already counts once
    assert set(items_of(run.similar("i10", top=2))) <= {"i8", "i9", "i11", "i12"}
    status, output, _ = command("evaluate", by_position)
    assert status == 0
    assert run.result["comparison"]["sentence"] in output


def test_a_later_file_of_positions_follows_the_earlier_one(by_position):
    later = pd.DataFrame({"user_id": "s7", "item_id": ["i21", "i20"], "position": [1, 0]})
    recbole_siurec.update(by_position, later, output="next")
    lists = recbole_siurec.load("next").recommend("s7", top=1, explain=True)
    assert lists[["item_id", "because"]].to_numpy().tolist() == [["i22", "i21"]]


def test_a_grown_log_is_fitted_again(by_position):
    later = planted_visits(300, seed=1).drop(columns=["user_id", "time"])
    later = later.assign(user_id=lambda rows: rows.pop("session_id") + "000")
    result = recbole_siurec.update(by_position, later, output="next")
    assert result["fitted_again"]
    assert result["next_item"]["users"] > 1.5 * recbole_siurec.load(by_position).result["users"]


def test_a_new_session_is_not_taken_for_a_stored_one_of_the_same_id(caplog):
    events = planted_visits(80).drop(columns=["user_id", "time"]).assign(event="view")
    settings = {"predict": "next_item", "n_candidates": 8, "event_weights": "view:1"}
    recbole_siurec.fit(events, output="run", **settings)
    run = recbole_siurec.load("run")
    assert run.result["next_item"]["held_out"] == "random_sessions"
    fresh = run.recommend(session={"new": ["i10"]})["score"].tolist()
    assert run.recommend(session={"s3": ["i10"]})["score"].tolist() == fresh
    assert run.recommend("s3", session={"s3": ["i10"]})["score"].tolist() != fresh
    misspelt = run.recommend(session=["i10", {"item_id": "i20", "event": "veiw"}])
    assert misspelt["score"].tolist() == fresh
    assert "veiw is not in the run's event_weights" in caplog.text


def test_fastsasrec_can_be_a_source():
    events = planted_visits(60)
    recbole_siurec.fit(events, predict="next_item", sasrec_epochs=1, n_candidates=8, output="run")
    run = recbole_siurec.load("run")
    predictor = run._run.scorer.predictor
    assert predictor.ranker.linear[predictor.ranker.names.index("sasrec.cosine")]
    prefix = Prefix.from_items(np.array([3, 0, 9], np.int32))
    candidates = Candidates(predictor.state, prefix)
    names, features = candidates.features()
    encoder = predictor.state.encoder
    expected = encoder.item_vectors[candidates.items] @ encoder.encode([3, 9])
    np.testing.assert_allclose(features[:, names.index("sasrec.cosine")], expected)
    assert len(run.recommend(session=["gone"])) == 10


def test_any_other_run_takes_a_session_as_the_end_of_a_history(fitted):
    run = recbole_siurec.load(fitted)
    assert "next_item" not in run.result
    expected = run.recommend(["u1", "a"], history={"u1": ["i3"], "a": ["i5", "i9"]})
    lists = run.recommend(["u1", "a"], history={"a": ["i5"]}, session={"u1": "i3", "a": ["i9"]})
    pd.testing.assert_frame_equal(lists, expected.assign(source="session"))
