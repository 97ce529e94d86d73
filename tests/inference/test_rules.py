"""A shop's rules, against brute force on the whole list."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.arrays.topk import top_k
from recbole_siurec.inference.runs.id_map import IdMap
from tests.helpers import planted_shop

EVENTS, ITEMS = planted_shop()
ITEMS = ITEMS.set_index("item_id")
each_kind = pytest.mark.parametrize(
    "kind", ["vectors", "dense", "sparse", "blend", "Auto", "torch"]
)


def drawn_rules(rng):
    rules = {
        "only": rng.choice(ITEMS.index, rng.integers(100), False).tolist(),
        "block": rng.choice(ITEMS.index, rng.integers(60), False).tolist(),
        "where": [
            {"category": ["tea", "hat"]},
            {"price": "[1,5)"},
            {"category": "jam", "price": 0.5},
        ],
        "max_per": [{"category": 2}, {"category": 3, "price": 1}],
    }
    rules |= {key: rules[key][rng.integers(len(rules[key]))] for key in ("where", "max_per")}
    return {key: rule for key, rule in rules.items() if rng.random() < 0.5}


def qualifies(item, only=ITEMS.index, block=(), where=None, **_):
    def has(column, wanted):
        value = ITEMS.loc[item, column]
        return 1 <= value < 5 if wanted == "[1,5)" else value in np.atleast_1d(wanted)

    return item in only and item not in block and all(has(*x) for x in (where or {}).items())


def by_brute_force(ordered, top, rules):
    kept, counts, caps = [], Counter(), rules.get("max_per", {})
    for item in ordered:
        values = [(column, ITEMS.loc[item, column]) for column in caps]
        if qualifies(item, **rules) and all(counts[x] < caps[x[0]] for x in values):
            kept.append(item)
            counts.update(values)
    return kept[:top]


def by_owner(lists, owner="user_id", item="item_id"):
    return lists.groupby(owner)[item].agg(list).to_dict()


@each_kind
def test_lists_are_the_best_that_the_rules_allow(served, kind):
    run, rng = recbole_siurec.load(served(kind)), np.random.default_rng(0)
    who = {"users": ["u1", "u2", "u7", "new", "nobody"], "history": {"new": ["i3", "i7"]}}
    whole = by_owner(run.recommend(top=128, **who, block=[]))  # equal scores in one order
    for _ in range(25):
        rules, top = {"block": []} | drawn_rules(rng), int(rng.integers(1, 20))
        found = by_owner(run.recommend(top=top, **who, **rules))
        for user, ordered in whole.items():
            assert found.get(user, []) == by_brute_force(ordered, top, rules), rules


@pytest.mark.parametrize("kind", ["vectors", "dense", "Auto"])
def test_a_varied_list_keeps_the_rules_and_is_full(served, kind):
    run, rng = recbole_siurec.load(served(kind)), np.random.default_rng(1)
    whole, differs = run.top("u5", 128)[0], 0
    for _ in range(30):
        rules = drawn_rules(rng)
        found = run.top("u5", 7, diversity=0.8, candidates=9, **rules)[0]
        assert by_brute_force(found, 7, rules) == found
        rest = [item for item in whole if item not in found]
        assert by_brute_force(found + rest, 7, rules) == found
        assert found[:1] == by_brute_force(whole, 1, rules)
        differs += found != by_brute_force(whole, 7, rules)
    assert differs
    loose = run.top("u5", diversity=0.8, max_per={"category": 99})
    assert loose == run.top("u5", diversity=0.8)


@each_kind
def test_similar_takes_the_rules_for_one_item_and_for_all(served, kind):
    run, rng = recbole_siurec.load(served(kind)), np.random.default_rng(2)
    names = "item_id", "similar_item_id"
    whole = by_owner(run.similar(all=True, top=128), *names)
    assert all(item not in others for item, others in whole.items())
    assert set(ITEMS.loc[whole["i125"][:3], "category"]) == {"jam"}  # it was never sold
    for _ in range(4):
        rules = drawn_rules(rng)
        found = by_owner(run.similar(all=True, top=5, **rules), *names)
        for item in list(whole)[::16]:
            assert found.get(item, []) == by_brute_force(whole[item], 5, rules)
        ordered = run.similar("i5", 128)["item_id"]
        assert run.similar("i5", 5, **rules)["item_id"].tolist() == by_brute_force(
            ordered, 5, rules
        )


@each_kind
def test_rank_orders_given_items_as_the_whole_list_does(served, kind):
    run, own = recbole_siurec.load(served(kind)), EVENTS.query("user_id == 'u1'")["item_id"].iloc[0]
    wanted = ["i2", "gone", own, "i77", "i126", "i2"]
    found = run.rank("u1", wanted)
    whole = run.recommend("u1", top=128, exclude="none", block=[]).query("item_id in @wanted")
    assert found["item_id"].tolist() == [*whole["item_id"], "gone"]
    np.testing.assert_allclose(found["score"], [*whole["score"], np.nan], rtol=1e-5)
    assert found["rank"].tolist() == [1, 2, 3, 4, 5]
    assert set(run.rank("u1", wanted, block=["i2", "gone"])["item_id"]) == {own, "i77", "i126"}
    assert set(run.rank("new", ["i2", "i6"], {"new": ["i2"]})["item_id"]) == {"i2", "i6"}
    assert len(run.rank("u1", wanted, top=2)) == 2
    assert run.rank("u1", []).empty


@pytest.mark.parametrize("kind", ["dense", "polynomial", "sparse", "counted"])
def test_explain_names_the_item_that_adds_most(served, kind):
    run, history = recbole_siurec.load(served(kind)), ["i1", "i2", "i6", "i13", "i40"]
    found = run.recommend(history={"new": history}, explain=True).query("score > 0")
    alone = run.recommend(history={item: [item] for item in history}, top=128)
    adds = alone.pivot(index="item_id", columns="user_id", values="score")[history]
    if kind in ("dense", "polynomial"):
        adds *= 0.05 + 2 ** (-np.arange(5)[::-1] / 3)
    assert len(found) > 5
    assert found["because"].tolist() == adds.loc[found["item_id"]].idxmax(axis=1).tolist()


@each_kind
def test_a_reason_is_one_of_the_users_own_items(served, kind):
    found = recbole_siurec.load(served(kind)).recommend(["u1", "u2", "nobody"], explain=True)
    assert set(found[20:]["because"]) == {""}
    given = found[:20].query("because != ''")
    assert len(given) > 15
    assert set(zip(given["user_id"], given["because"], strict=True)) <= set(
        zip(EVENTS["user_id"], EVENTS["item_id"], strict=True)
    )


@each_kind
def test_exclude_changes_what_is_hidden_and_no_score(served, kind):
    run = recbole_siurec.load(served(kind))
    asked = {"history": {"u1": ["i2"], "new": ["i2"]}, "top": 128}
    usual = run.recommend(**asked)
    for exclude in ("none", "train", "train,valid"):
        both = usual.merge(run.recommend(**asked, exclude=exclude), on=["user_id", "item_id"])
        assert len(both) == len(usual)
        np.testing.assert_allclose(both["score_x"], both["score_y"], rtol=1e-5, atol=1e-7)
    assert by_owner(usual)["u1"][:5] != by_owner(usual)["new"][:5]


@pytest.mark.parametrize("kind", ["vectors", "dense", "blend", "torch"])
def test_a_history_of_items_without_interactions_gets_popular_items(served, kind):
    run = recbole_siurec.load(served(kind))
    found = run.recommend(history={"new": ["i126", "i127"]})
    pd.testing.assert_frame_equal(found, run.recommend("new"))
    assert set(found["source"]) == {"popular"}


def test_the_command_line_has_the_same_rules(served, command):
    folder = served("Auto")
    Path("only.csv").write_text("Stock\n\nSKU;left\n" + "".join(f"i{n};3\n" for n in range(100)))
    Path("block.txt").write_text("\ufeffi1\r\ni5\r\n")
    flags = ["--only=only.csv", "--block=block.txt", "--where=Category=JAM", "--where=category=tea"]
    flags += ["--where=price=[1,6)", "--max-per=price:2", "--with=title,price"]
    rules = {"only": [f"i{n}" for n in range(100)], "block": ["i1", "i5"], "max_per": {"price": 2}}
    rules |= {"where": {"category": ["jam", "tea"], "price": "[1,6)"}, "with": ["title", "price"]}
    run = recbole_siurec.load(folder)
    assert (
        command("recommend", folder, "--users=u1", "--explain", "--output=a.parquet", *flags)[0]
        == 0
    )
    expected = run.recommend("u1", explain=True, **rules)
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), expected)
    assert expected["title"].tolist() == ITEMS.loc[expected["item_id"], "title"].tolist()
    assert command("similar", folder, "--all", "--output=b.parquet", *flags)[0] == 0
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), run.similar(all=True, **rules))
    said = command("rank", folder, "u1", "i9", "i8", "i5", "i2", *flags)[1]
    assert [word for word in said.split() if word in ITEMS.index] == list(
        run.rank("u1", ["i9", "i8"])["item_id"]
    )
    for text in ("", "sku,title\n"):
        Path("block.txt").write_text(text)
        assert run.top("u1", block="block.txt") == run.top("u1")


def test_cells_stay_text_and_labels_count_one_by_one():
    items = ITEMS.assign(tags="sale|" + ITEMS["category"], score="=1+1").reset_index()
    items.loc[:59, "tags"] = ""
    recbole_siurec.run(
        "Cooccurrence", EVENTS, catalog=items.to_csv("i.csv") or "i.csv", output="run"
    )
    run = recbole_siurec.load("run")
    found = run.recommend("u1", top=128, max_per={"tags": 2}, with_="tags", exclude="none")
    assert ((found["tags"] == "").sum(), len(found)) == (60, 62)
    for wanted, count in (("TEA", 17), ("tea|sale", 17), ("sale", 68), ("", 60)):
        assert len(run.top("u1", 128, where={"tags": wanted}, exclude="none")[0]) == count
    run.write_recommendations("lists.csv", "u1", with_="score")
    assert set(pd.read_csv("lists.csv")["catalog_score"]) == {"'=1+1"}


@pytest.mark.parametrize(
    ("rules", "told"),
    [
        ({"candidates": ["i1", "i2"]}, "use only or rank"),
        ({"where": {"categry": "tea"}}, "Did you mean category"),
        ({"where": {"price": "cheap"}}, "price holds numbers"),
        ({"where": "category"}, "such as category=bags"),
        ({"max_per": {"category": 0}}, "max_per: expected a whole number"),
        ({"with_": "name"}, "with: the catalogue has no column"),
        ({"block": "soldout"}, "neither a file nor an item"),
        ({"only": "absent.csv"}, "absent.csv"),
        ({"history": ["i1"]}, "history: expected"),
        ({"blocks": ["i1"]}, "Did you mean block"),
    ],
    ids=str,
)
def test_a_mistake_is_named(served, rules, told):
    with pytest.raises(InputError, match=told):
        recbole_siurec.load(served("dense")).recommend("u1", **rules)


def test_a_value_that_no_item_has_gives_an_empty_list_and_a_hint(served, caplog):
    assert recbole_siurec.load(served("dense")).recommend("u1", where={"category": "teas"}).empty
    assert "Did you mean tea?" in caplog.text


@given(st.integers(1, 4), st.integers(2, 3000), st.integers(1, 40), st.integers(0, 99))
def test_the_highest_scores_are_those_of_a_stable_sort(rows, width, count, seed):
    rng, count = np.random.default_rng(seed), min(count, width - 1)
    scores = rng.integers(rng.integers(1, 999), size=(rows, width)).astype(np.float32)
    scores[:, 0] = scores[rng.random(scores.shape) < rng.random() ** 0.1] = -np.inf
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    values, (found, items) = np.take_along_axis(scores, order, 1), top_k(scores, count)
    assert (found.tolist(), items.tolist()) == (values.tolist(), (order * (values >= 0)).tolist())


def test_ids_with_one_hash_stay_apart():
    ids = IdMap.of(["[PAD]", "plumless", "7.0", "buckeroo", "é", "12"])
    assert len(set(ids.hashes.tolist())) == 5
    asked = ["buckeroo", "plumless", "é", "7", "12.0", "[PAD]", "x", "\ud800"]
    assert ids.places(asked).tolist() == [3, 1, 4, 2, 5, 0, 0, 0]
