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
CELLS = ITEMS.to_dict("index")
N_ITEMS = len(ITEMS)
WHERE_RULES = [{"category": ["tea", "hat"]}, {"price": "[1,5)"}, {"category": "jam", "price": 0.5}]
MAX_PER_RULES = [{"category": 2}, {"category": 3, "price": 1}]
for_each_scorer = pytest.mark.parametrize(
    "scorer", ["vectors", "dense", "sparse", "blend", "Auto", "torch"]
)


def draw_rules(rng):
    """Return about half of the four rules, with random values."""
    rules = {
        "only": rng.choice(ITEMS.index, rng.integers(100), replace=False).tolist(),
        "block": rng.choice(ITEMS.index, rng.integers(60), replace=False).tolist(),
        "where": WHERE_RULES[rng.integers(len(WHERE_RULES))],
        "max_per": MAX_PER_RULES[rng.integers(len(MAX_PER_RULES))],
    }
    return {name: rule for name, rule in rules.items() if rng.random() < 0.5}


def has_value(item, column, wanted):
    value = CELLS[item][column]
    if wanted == "[1,5)":
        return 1 <= value < 5
    return value in wanted if isinstance(wanted, list) else value == wanted


def qualifies(item, rules):
    return (
        item in rules.get("only", CELLS)
        and item not in rules.get("block", ())
        and all(has_value(item, *condition) for condition in rules.get("where", {}).items())
    )


def pick_by_brute_force(ordered_items, top, rules):
    caps = rules.get("max_per", {})
    counts = Counter()
    picks = []
    for item in ordered_items:
        labels = [(column, CELLS[item][column]) for column in caps]
        is_under_caps = all(counts[column, value] < caps[column] for column, value in labels)
        if qualifies(item, rules) and is_under_caps:
            picks.append(item)
            counts.update(labels)
    return picks[:top]


def group_lists(frame, owner="user_id", item="item_id"):
    """Return the items of each list, by the user or item that it is for."""
    lists = {}
    for owner_id, item_id in zip(frame[owner], frame[item], strict=True):
        lists.setdefault(owner_id, []).append(item_id)
    return lists


@for_each_scorer
def test_lists_are_the_best_that_the_rules_allow(served, scorer):
    run = recbole_siurec.load(served(scorer))
    rng = np.random.default_rng(0)
    people = {"users": ["u1", "u2", "u7", "new", "nobody"], "history": {"new": ["i3", "i7"]}}
    # With any rule, even an empty one, equal scores always come in the same order.
    full_lists = group_lists(run.recommend(top=N_ITEMS, **people, block=[]))
    for _ in range(25):
        rules = {"block": []} | draw_rules(rng)
        top = int(rng.integers(1, 20))
        lists = group_lists(run.recommend(top=top, **people, **rules))
        for user, full_list in full_lists.items():
            assert lists.get(user, []) == pick_by_brute_force(full_list, top, rules), rules


@pytest.mark.parametrize("scorer", ["vectors", "dense", "Auto"])
def test_a_diverse_list_keeps_the_rules_and_is_full(served, scorer):
    run = recbole_siurec.load(served(scorer))
    rng = np.random.default_rng(1)
    full_list, _ = run.top("u5", N_ITEMS)
    n_changed = 0
    for _ in range(30):
        rules = draw_rules(rng)
        picks, _ = run.top("u5", 7, diversity=0.8, candidates=9, **rules)
        others = [item for item in full_list if item not in picks]
        assert pick_by_brute_force(picks, 7, rules) == picks
        assert pick_by_brute_force(picks + others, 7, rules) == picks
        assert picks[:1] == pick_by_brute_force(full_list, 1, rules)
        n_changed += picks != pick_by_brute_force(full_list, 7, rules)
    assert n_changed
    loosely_capped = run.top("u5", diversity=0.8, max_per={"category": 99})
    assert loosely_capped == run.top("u5", diversity=0.8)


@for_each_scorer
def test_similar_takes_the_rules_for_one_item_and_for_all(served, scorer):
    def list_for_all(**options):
        return group_lists(run.similar(all=True, **options), "item_id", "similar_item_id")

    run = recbole_siurec.load(served(scorer))
    rng = np.random.default_rng(2)
    full_lists = list_for_all(top=N_ITEMS)
    assert all(item not in others for item, others in full_lists.items())
    assert set(ITEMS.loc[full_lists["i125"][:3], "category"]) == {"jam"}  # it was never sold
    full_list = run.similar("i5", N_ITEMS)["item_id"]
    for _ in range(4):
        rules = draw_rules(rng)
        lists = list_for_all(top=5, **rules)
        for item in sorted(full_lists)[::16]:
            assert lists.get(item, []) == pick_by_brute_force(full_lists[item], 5, rules)
        picks = run.similar("i5", 5, **rules)["item_id"].tolist()
        assert picks == pick_by_brute_force(full_list, 5, rules)


@for_each_scorer
def test_rank_orders_items_as_the_whole_list_does(served, scorer):
    run = recbole_siurec.load(served(scorer))
    bought = EVENTS.query("user_id == 'u1'")["item_id"].iloc[0]
    items = ["i2", "gone", bought, "i77", "i126", "i2"]
    ranked = run.rank("u1", items)
    full_list = run.recommend("u1", top=N_ITEMS, exclude="none", block=[])
    expected = full_list[full_list["item_id"].isin(items)]
    assert ranked["item_id"].tolist() == [*expected["item_id"], "gone"]
    np.testing.assert_allclose(ranked["score"], [*expected["score"], np.nan], rtol=1e-5)
    assert ranked["rank"].tolist() == [1, 2, 3, 4, 5]
    assert set(run.rank("u1", items, block=["i2", "gone"])["item_id"]) == {bought, "i77", "i126"}
    assert set(run.rank("new", ["i2", "i6"], {"new": ["i2"]})["item_id"]) == {"i2", "i6"}
    assert len(run.rank("u1", items, top=2)) == 2
    assert run.rank("u1", []).empty


@pytest.mark.parametrize("scorer", ["dense", "polynomial", "sparse", "counted"])
def test_explain_names_the_item_that_adds_most(served, scorer):
    run = recbole_siurec.load(served(scorer))
    history = ["i1", "i2", "i6", "i13", "i40"]
    explained = run.recommend(history={"new": history}, explain=True).query("score > 0")
    from_single_items = run.recommend(history={item: [item] for item in history}, top=N_ITEMS)
    shares = from_single_items.pivot(index="item_id", columns="user_id", values="score")[history]
    if scorer in ("dense", "polynomial"):  # these runs weigh an item by its age
        ages = np.arange(len(history))[::-1]
        shares *= 0.05 + 2 ** (-ages / 3)
    assert len(explained) > 5
    assert explained["because"].tolist() == shares.loc[explained["item_id"]].idxmax(axis=1).tolist()


@for_each_scorer
def test_a_reason_is_an_item_that_the_user_has(served, scorer):
    lists = recbole_siurec.load(served(scorer)).recommend(["u1", "u2", "nobody"], explain=True)
    assert set(lists.query("user_id == 'nobody'")["because"]) == {""}
    explained = lists.query("because != ''")
    assert len(explained) > 15
    purchases = set(zip(EVENTS["user_id"], EVENTS["item_id"], strict=True))
    assert set(zip(explained["user_id"], explained["because"], strict=True)) <= purchases


@for_each_scorer
def test_exclude_changes_what_is_listed_and_no_score(served, scorer):
    run = recbole_siurec.load(served(scorer))
    request = {"history": {"u1": ["i2"], "new": ["i2"]}, "top": N_ITEMS}
    usual = run.recommend(**request)
    for exclude in ("none", "train", "train,valid"):
        both = usual.merge(run.recommend(**request, exclude=exclude), on=["user_id", "item_id"])
        assert len(both) == len(usual)
        np.testing.assert_allclose(both["score_x"], both["score_y"], rtol=1e-5, atol=1e-7)
    lists = group_lists(usual)
    assert lists["u1"][:5] != lists["new"][:5]


@pytest.mark.parametrize("scorer", ["vectors", "dense", "blend", "torch"])
def test_a_history_of_items_without_interactions_gets_popular_items(served, scorer):
    run = recbole_siurec.load(served(scorer))
    lists = run.recommend(history={"new": ["i126", "i127"]})
    pd.testing.assert_frame_equal(lists, run.recommend("new"))
    assert set(lists["source"]) == {"popular"}


def test_the_command_line_has_the_same_rules(served, command):
    folder = served("Auto")
    run = recbole_siurec.load(folder)
    in_stock = [f"i{n}" for n in range(100)]
    Path("only.csv").write_text("Stock\n\nSKU;left\n" + "".join(f"{item};3\n" for item in in_stock))
    Path("block.txt").write_text("\ufeffi1\r\ni5\r\n")
    flags = [
        "--only=only.csv",
        "--block=block.txt",
        "--where=Category=JAM",
        "--where=category=tea",
        "--where=price=[1,6)",
        "--max-per=price:2",
        "--with=title,price",
    ]
    rules = {
        "only": in_stock,
        "block": ["i1", "i5"],
        "where": {"category": ["jam", "tea"], "price": "[1,6)"},
        "max_per": {"price": 2},
        "with_": ["title", "price"],
    }

    status, _, _ = command(
        "recommend", folder, "--users=u1", "--explain", "--output=a.parquet", *flags
    )
    assert status == 0
    expected = run.recommend("u1", explain=True, **rules)
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), expected)
    assert expected["title"].tolist() == ITEMS.loc[expected["item_id"], "title"].tolist()

    status, _, _ = command("similar", folder, "--all", "--output=b.parquet", *flags)
    assert status == 0
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), run.similar(all=True, **rules))

    _, printed, _ = command("rank", folder, "u1", "i9", "i8", "i5", "i2", *flags)
    printed_items = [word for word in printed.split() if word in CELLS]
    assert printed_items == list(run.rank("u1", ["i9", "i8"])["item_id"])


@pytest.mark.parametrize("text", ["", "sku,title\n"])
def test_a_file_without_items_blocks_nothing(served, text):
    run = recbole_siurec.load(served("Auto"))
    Path("block.txt").write_text(text)
    assert run.top("u1", block="block.txt") == run.top("u1")


def test_cells_stay_text_and_labels_count_one_by_one():
    items = ITEMS.assign(tags="sale|" + ITEMS["category"], score="=1+1").reset_index()
    items.loc[:59, "tags"] = ""
    items.to_csv("items.csv")
    recbole_siurec.run("Cooccurrence", EVENTS, catalog="items.csv", output="run")
    run = recbole_siurec.load("run")
    capped = run.recommend("u1", top=N_ITEMS, max_per={"tags": 2}, with_="tags", exclude="none")
    assert (capped["tags"] == "").sum() == 60
    assert len(capped) == 62
    for wanted, count in (("TEA", 17), ("tea|sale", 17), ("sale", 68), ("", 60)):
        picks, _ = run.top("u1", N_ITEMS, where={"tags": wanted}, exclude="none")
        assert len(picks) == count
    run.write_recommendations("lists.csv", "u1", with_="score")
    assert set(pd.read_csv("lists.csv")["catalog_score"]) == {"'=1+1"}


@pytest.mark.parametrize(
    ("rules", "message"),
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
def test_a_mistake_is_named(served, rules, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.load(served("dense")).recommend("u1", **rules)


def test_a_value_that_no_item_has_gives_an_empty_list_and_a_hint(served, caplog):
    assert recbole_siurec.load(served("dense")).recommend("u1", where={"category": "teas"}).empty
    assert "Did you mean tea?" in caplog.text


@given(st.integers(1, 4), st.integers(2, 3000), st.integers(1, 40), st.integers(0, 99))
def test_the_highest_scores_are_those_of_a_stable_sort(n_rows, width, count, seed):
    rng = np.random.default_rng(seed)
    count = min(count, width - 1)
    scores = rng.integers(rng.integers(1, 999), size=(n_rows, width)).astype(np.float32)
    scores[rng.random(scores.shape) < rng.random() ** 0.1] = -np.inf
    scores[:, 0] = -np.inf
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    expected_scores = np.take_along_axis(scores, order, 1)
    top_scores, top_items = top_k(scores, count)
    assert top_scores.tolist() == expected_scores.tolist()
    assert top_items.tolist() == np.where(expected_scores >= 0, order, 0).tolist()


def test_ids_with_one_hash_stay_apart():
    id_map = IdMap.from_texts(["[PAD]", "plumless", "7.0", "buckeroo", "é", "12"])
    assert len(set(id_map.hashes.tolist())) == 5
    texts = ["buckeroo", "plumless", "é", "7", "12.0", "[PAD]", "x", "\ud800"]
    assert id_map.indices_of(texts).tolist() == [3, 1, 4, 2, 5, 0, 0, 0]
