"""A plain call goes straight to the scorer, and must get what the general way gives."""

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.errors import InputError
from recbole_siurec.inference import recommender
from recbole_siurec.inference.requests.plain import make_plain_list


def assert_same_both_ways(run, monkeypatch, caplog):
    users = run.user_ids
    items = run.item_ids
    histories = [None, items[:1], [items[7], items[3], f" {items[7]}"], [], ["gone", items[2]]]
    calls = [
        (user, top, history)
        for user in (*users[:: len(users) // 4], f" {users[1]} ", "nobody", 7)
        for top, history in zip((3, 500, 10, 1, 4), histories, strict=True)
    ]

    def ask():
        caplog.clear()
        lists = [run.top(user, top, history) for user, top, history in calls]
        frames = [
            run.recommend([user], top, None if history is None else {user: history})
            for user, top, history in calls
        ]
        frames.append(run.recommend(users[0]))
        frames.append(run.recommend(history={users[0]: items[:2]}))
        frames.append(run.recommend([users[1]], history={users[0]: items[:2]}))
        return lists, pd.concat(frames), caplog.messages

    assert sum(make_plain_list(run._run, *call) is not None for call in calls) > len(calls) / 3
    lists, frame, warnings = ask()
    monkeypatch.setattr(recommender, "sets_no_option", lambda arguments: False)
    expected_lists, expected_frame, expected_warnings = ask()
    assert lists == expected_lists
    pd.testing.assert_frame_equal(frame, expected_frame, check_exact=True)
    assert warnings == expected_warnings


@pytest.mark.parametrize("name", ["vectors", "dense", "sparse", "torch", "Auto"])
def test_a_plain_call_gets_the_general_answer(served, name, monkeypatch, caplog):
    assert_same_both_ways(recbole_siurec.load(served(name)), monkeypatch, caplog)


@pytest.mark.parametrize("repeats", ["never", "allow"])
def test_a_plain_call_keeps_to_dislikes_and_repeats(shop, repeats, monkeypatch, caplog):
    events = pd.read_csv(shop / "events.csv")
    events["event"] = ["dislike" if row % 5 == 0 else "purchase" for row in range(len(events))]
    recbole_siurec.fit(events, model="RP3beta", repeats=repeats, output="run")
    run = recbole_siurec.load("run")
    assert len(run._run.vocabulary.filtered_users) > 1
    assert_same_both_ways(run, monkeypatch, caplog)


@pytest.mark.parametrize("mistake", [{"top": 0}, {"top": True}, {"diversity": None}, {"tpo": 3}])
def test_a_mistake_in_a_plain_call_is_refused(fitted, mistake):
    run = recbole_siurec.load(fitted)
    for call in (run.top, run.recommend):
        with pytest.raises(InputError):
            call(run.user_ids[0], **mistake)
