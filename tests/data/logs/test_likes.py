"""Which events are likes: ratings, kinds, statuses and returns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.data.logs.likes import Signal, standing_likes
from tests.helpers import load_log, planted_shop, read_rows, write_atomic

EVENTS = planted_shop(orders=300)[0]
START = pd.Timestamp("2024-02-01")


def likes_by_loop(rows):
    """Return a pair's likes, going back in time. A row is a signal, a time, an amount."""
    owed = 0
    is_disliked = False
    is_removed = False
    likes = set()
    looks = {}  # whether each was followed by a removal
    for n in sorted(range(len(rows)), key=lambda n: (-rows[n][1], -rows[n][0], rows[n][2])):
        signal, _, amount = rows[n]
        is_disliked |= signal == Signal.DISLIKE
        is_removed |= signal == Signal.REMOVAL
        if signal == Signal.RETURN:
            owed += amount
        elif signal == Signal.LIKE and not is_disliked:
            if owed < amount:
                likes.add(n)
            owed = max(0, owed - amount)
        elif signal == Signal.LOOK and not is_disliked:
            looks[n] = is_removed
    is_regretted = any(row[0] >= Signal.RETURN for row in rows)
    return likes | {n for n, removed in looks.items() if likes or not (removed or is_regretted)}


SIGNALS = st.sampled_from([signal for signal in Signal if signal != Signal.UNDONE])
ROW = st.tuples(st.integers(0, 2), SIGNALS, st.integers(1, 6), st.integers(1, 3))


@settings(max_examples=120)
@given(st.lists(ROW, min_size=1, max_size=14))
def test_standing_likes_are_those_of_a_plain_loop(rows):
    pairs, signals, times, amounts = map(np.array, zip(*rows, strict=True))
    stands = standing_likes(pairs, signals.astype(np.int8), times, amounts)
    for pair in set(pairs):
        pair_rows = [row[1:] for row in rows if row[0] == pair]
        assert set(np.flatnonzero(stands[pairs == pair])) == likes_by_loop(pair_rows)


def story(column, usual, cells, **flags):
    """One user meets one item each day. Gives the days that count, and whether it is hidden."""
    days = np.arange(len(cells))
    added = {"user_id": "me", "item_id": "i1", "order_id": [f"x{day}" for day in days]}
    added = pd.DataFrame(added | {"quantity": 1, "time": START + pd.to_timedelta(days, "D")})
    log = pd.concat([EVENTS.assign(**{column: usual}), added.assign(**{column: cells})])
    log = log.drop(columns="quantity") if column == "price" else log
    data = load_log(log, **flags).interactions
    times = data.frame.query("user_id == 'me'")["timestamp"]
    return ((times - START.timestamp()) // 86400).tolist(), "me" in set(data.rejected["user"])


@pytest.mark.parametrize(
    ("column", "usual", "cells", "counted", "hidden"),
    [
        ("quantity", 1, [2, -2], [], True),
        ("quantity", 1, [12, -1], [0], False),
        ("quantity", 1, [1, 1, -1], [0], False),
        ("quantity", 1, [-1, 1], [1], False),
        ("quantity", "1", ["1", "(1)"], [], True),
        ("price", 9.5, [9.5, -9.5], [], True),
        ("price", 9.5, [9.5, -1], [0, 1], False),
        ("state", "closed", ["canceled"], [], True),
        ("feedback", 1, [-1], [], True),
        ("event", "purchase", ["view_item", "add_to_cart", "purchase", "refund", "view"], [], True),
        ("event", "purchase", ["view", "addToCart", "RemoveFromCart"], [], True),
        ("event", "purchase", ["cart", "purchase", "remove_from_cart"], [0, 1], False),
        ("event", "purchase", ["cart", "cart_remove", "cart"], [2], False),
        ("event", "purchase", ["like", "Thumbs Down"], [], True),
        ("event", "purchase", ["impression"], [], False),
        ("event", "purchase", ["scroll_down", "view_return_policy"], [0, 1], False),
        ("what", "buy", ["buy", "returned"], [], True),
        ("type", "Down jacket", ["Down jacket"], [0], False),
        ("Financial Status", "paid", ["refunded"], [], True),
        ("Financial Status", "paid", ["paid", "refunded"], [0], False),
        ("Financial Status", "paid", ["partially_refunded"], [0], False),
        ("status", "wc-completed", ["wc-failed"], [], False),
        ("Cancelled at", None, ["2024-02-03 10:00:00"], [], True),
        ("Quantity (- Refund)", 1, [0], [], True),
        ("is_returned", False, [True], [], True),
        ("voted_up", True, [False], [], True),
        ("is_like", 0, [0], [0], False),
        ("clicked", 1, [0], [], False),
        ("rating", 5, [2], [], True),
        ("rating", 5, [3], [0], False),
        ("rating", 5, [1, 4], [1], False),
        ("rating", 5, [4, 1], [], True),
        ("rating", "thumbs_up", ["thumbs_down"], [], True),
    ],
)
def test_what_a_users_story_leaves(column, usual, cells, counted, hidden):
    assert story(column, usual, cells) == (counted, hidden)


@pytest.mark.parametrize(
    ("column", "usual", "cell", "flags"),
    [
        ("rating", 5, 1, {"dislikes": "keep"}),
        ("rating", 5, 1, {"rating_column": "none"}),
        ("rating", 5, 1, {"val_interval": {"rating": "[1,5]"}}),
        ("event", "buy", "return", {"event_weights": "buy:2,return:1"}),
        ("event", "buy", "return", {"val_interval": {"event": ["buy", "return"]}}),
        ("event", "buy", "return", {"event_column": "none"}),
    ],
)
def test_the_users_own_choice_goes_first(column, usual, cell, flags):
    assert story(column, usual, [cell], **flags) == ([0], False)


def test_a_refund_undoes_a_purchase_under_filters_and_weights_too():
    for flags in ({"event_weights": "buy:2"}, {"val_interval": {"event": ["buy"]}}):
        assert story("event", "buy", ["buy", "refund"], **flags) == ([], True)


def test_a_filter_for_true_takes_any_spelling():
    log = EVENTS.assign(good=np.resize(["true", "TRUE", "false"], len(EVENTS)))
    events = load_log(log, val_interval={"good": [True]}).interactions.frame
    assert len(events) == (log["good"] != "false").sum()
    with pytest.raises(InputError, match="No row passes val_interval"):
        load_log(log, val_interval={"good": ["sure"]})


def test_loans_are_not_taken_for_complaints_in_silence():
    with pytest.raises(InputError, match="--dislikes=keep"):
        load_log(EVENTS.assign(status="returned"))


def test_train_leaves_out_returns_and_keeps_stars_and_atomic_files(tmp_path):
    rows = {"user_id": "a", "item_id": [*"xxyz"], "rating": [5, 5, 1, 5], "qty": [1, -1, 1, 1]}
    assert read_rows(pd.DataFrame(rows))[0]["item_id"].tolist() == ["y", "z"]
    write_atomic(tmp_path / "a.inter", pd.DataFrame(rows))
    frame, warnings = read_rows(tmp_path / "a.inter")
    assert frame["item_id"].tolist() == ["x", "y", "z"]
    assert "count as positives" in warnings[0]


@pytest.mark.parametrize(("copies", "repeats"), [(0, "never"), (1, "allow")])
def test_repeats_are_allowed_where_they_are_common(copies, repeats):
    once = EVENTS.drop_duplicates(["user_id", "item_id"])
    again = once[::3].assign(order_id="x", time=once["time"] - pd.Timedelta(hours=30))
    log = pd.concat([once, once[::2], *[again] * copies])  # a second line of an order is no repeat
    assert load_log(log, order_column="none").interactions.reading.repeats == repeats
    assert load_log(log, repeats="never").interactions.reading.repeats == "never"


def test_what_was_disliked_is_not_recommended_back_even_with_repeats():
    log = EVENTS.assign(rating=np.where(EVENTS.index % 5, 5, 1))
    recbole_siurec.fit(log, model="RP3beta", repeats="allow", output="run")
    last = log.groupby(["user_id", "item_id"])["rating"].last()
    disliked = last[last == 1].index.to_frame(index=False)
    run = recbole_siurec.load("run")
    lists = run.recommend(log["user_id"].unique().tolist(), top=120)
    assert lists.merge(disliked).empty
    assert not lists.merge(log.query("rating == 5")[["user_id", "item_id"]]).empty

    # The tested lists hide the dislikes that were known by then, and no later one.
    stored = run._run.arrays
    is_past = log["time"] < pd.Timestamp(stored.timeline.test_from, unit="s")
    known = log[is_past].groupby(["user_id", "item_id"])["rating"].last().loc[lambda x: x == 1]
    users = stored.user_ids[np.unique(stored.data.events["test"]["users"])]
    for lists in run._run.weights.value()["tested"]["lists"].values():
        tested = pd.MultiIndex.from_arrays([users.repeat(50), stored.item_ids[lists.ravel()]])
        assert not tested.isin(known.index).any()
        assert tested.isin(last[last == 1].index).any()

    history = pd.DataFrame({"user_id": "new", "item_id": ["i1", "i5"], "rating": [2, 3]})
    both = run.recommend(history=history, top=120)
    liked = run.recommend(history=history[1:], top=120)
    assert both["item_id"].tolist() == [item for item in liked["item_id"] if item != "i1"]
