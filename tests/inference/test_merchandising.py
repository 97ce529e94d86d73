"""Boosts, pins, slots and `where_not`, against brute force on the whole list."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.inference.picking import pick_lists
from recbole_siurec.inference.rules import Boosts, Cap, Pin, Rules, Slots
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.histories import Pairs
from tests.inference.test_rules import CELLS, EVENTS, N_ITEMS, group_lists

WIDTH = 90


def order_under_boosts(items, factor_of):
    ranked = enumerate(items, 1)
    keys = [(rank / factor_of(item), -factor_of(item), rank, item) for rank, item in ranked]
    return [key[-1] for key in sorted(keys)]


def pick_by_brute_force(rules, scores, excluded, brands):
    allowed = [item for item in range(1, WIDTH) if not rules.blocked[item] and item not in excluded]
    by_score = sorted(allowed, key=lambda item: -scores[item])
    by_boost = order_under_boosts(by_score, rules.boosts.factors.__getitem__)
    taken = []

    def take_first(items):
        counts = Counter(brands[item] for item in taken)
        for item in items:
            if item in allowed and item not in taken and counts[brands[item]] < rules.caps[0][1]:
                taken.append(item)
                return item
        return None

    reserved = {}
    for item, rank in [*rules.pins, *((None, rank) for rank in rules.slots.ranks)]:
        while rank in reserved:
            rank += 1
        if rank <= rules.top and (item is None or take_first([item])):
            reserved[rank] = item
    new_items = [item for item in by_score if item in rules.slots.items]
    picks = []
    for rank in range(1, rules.top + 1):
        item = reserved.get(rank) or take_first(new_items if rank in reserved else [])
        picks.append(item or take_first(by_boost))
    return [item for item in picks if item]


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_lists_are_those_of_brute_force_and_diversity_keeps_the_rules(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(-60, 20, WIDTH).astype(np.float32)
    brands = [f"b{int(score) // 12}" for score in scores]  # so that caps rule out the best
    column = CatalogColumn.from_cells("brand", brands, None, is_text=False)
    rules = Rules(
        top=int(rng.integers(1, 14)),
        blocked=rng.random(WIDTH) < rng.random(),
        caps=(Cap(column, int(rng.integers(1, 6))),),
        boosts=Boosts(rng.choice([1, 1, 1, *rng.choice([0.2, 1, 2, 3, 50], 2)], WIDTH)),
        pins=tuple(Pin(*pin) for pin in rng.integers(1, [WIDTH, 9], (rng.integers(5), 2)).tolist()),
        slots=Slots(np.unique(rng.integers(1, WIDTH, 6)), (2, 5)),
    )
    excluded = rng.integers(1, WIDTH, 20)
    features = rng.standard_normal((WIDTH, 4)).astype(np.float32)

    def pick(rules):
        pairs = Pairs(np.zeros_like(excluded), excluded)
        (picked_scores,), (items,) = pick_lists(
            rules, scores[None].copy(), pairs, features.__getitem__
        )
        assert (picked_scores[items > 0] == scores[items[items > 0]]).all()
        return items[items > 0].tolist()

    expected = pick_by_brute_force(rules, scores, excluded, brands)
    assert pick(rules) == expected

    diverse = pick(Rules(rules.top, diversity=0.7, candidates=15).under(rules))
    assert len(set(diverse)) == len(diverse) == len(expected)
    assert not rules.blocked[diverse].any()
    assert not set(diverse) & set(excluded)
    assert max(Counter(brands[item] for item in diverse).values(), default=0) <= rules.caps[0][1]


@pytest.mark.parametrize("scorer", ["vectors", "dense", "Auto", "torch"])
def test_a_boost_divides_ranks_whatever_the_scores_scale(served, scorer):
    def factor_of(item):
        cells = CELLS[item]
        return (6 if cells["category"] == "hat" else 1) * (0.5 if cells["price"] < 2 else 1)

    run = recbole_siurec.load(served(scorer))
    boost = {"category": {"Hat": 6}, "price": {"[0,2)": 0.5}}
    users = ["u1", "u4", "nobody"]
    full = run.recommend(users, N_ITEMS, block=[])
    boosted = run.recommend(users, 8, boost=boost)
    lists = group_lists(boosted)
    for user, items in group_lists(full).items():
        assert lists[user] == order_under_boosts(items, factor_of)[:8]
    both = boosted.merge(full, on=["user_id", "item_id"])
    np.testing.assert_allclose(both["score_x"], both["score_y"], rtol=1e-5)
    assert both["rank_y"].max() > 8
    last = group_lists(full)["u1"][-1]
    assert run.top("u1", 1, boost={"item_id": {last: 1000}})[0] == [last]


def test_a_pin_gives_way_to_whatever_rules_its_item_out(fitted):
    run = recbole_siurec.load(fitted)
    plain, _ = run.top("u1", 5)
    pinned, _ = run.top("u1", 5, pin={"i126": 1, plain[0]: 4, "i127": 6})
    assert pinned == ["i126", plain[1], plain[2], plain[0], plain[3]]
    for rule in (
        {"block": ["i126"]},
        {"only": plain},
        {"where": {"category": "jam"}},
        {"where_not": {"category": ["hat", "pen"], "price": 99}},
    ):
        assert run.top("u1", 5, pin={"i126": 1}, **rule)[0] == run.top("u1", 5, **rule)[0]
    capped, _ = run.top("u1", pin={"i122": 2, "i126": 3}, max_per={"category": 1})
    assert [item for item in capped if CELLS[item]["category"] == "hat"] == [capped[1]] == ["i122"]

    bought = EVENTS.query("user_id == 'u1'")["item_id"].iloc[0]
    assert run.top("u1", 5, pin={bought: 1})[0] == plain
    assert run.top("u1", 5, pin={bought: 1}, exclude="none")[0][0] == bought
    assert "i5" not in set(run.complete(["i5"], pin={"i5": 1})["item_id"])
    similar = run.similar("i5", 3, pin={"i5": 1, "i126": 2})["item_id"].tolist()
    assert similar[1] == "i126"
    assert "i5" not in similar
    ranked = run.rank("u1", ["i9", "i126", "gone"], pin={"i126": 1, "i127": 2})
    assert ranked["item_id"].tolist() == ["i126", "i9", "gone"]


def test_where_not_rules_out_an_item_by_any_one_value(fitted):
    run = recbole_siurec.load(fitted)
    full, _ = run.top("u1", N_ITEMS)
    kept = [item for item in full if CELLS[item]["category"] != "jam" and CELLS[item]["price"] >= 3]
    assert run.top("u1", where_not=["category=jam", "price=[0,3)"])[0] == kept[:10]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"boost": {"i1": 2}}, "item_id names single items"),
        ({"boost": "category=tea"}, "such as brand=acme:2"),
        ({"boost": "category=tea:0"}, "where_not leaves them out"),
        ({"boost": "category=tea:nan"}, "expected a factor"),
        ({"boost": "categry=tea:2"}, "boost: the catalogue has no column"),
        ({"pin": {"i1": 0}}, "pin: expected a whole number"),
        ({"pin": ["i1"]}, "such as tea:1"),
        ({"pin": {"I1": 1}}, "but it has 'i1'"),
        ({"where_not": {"price": "cheap"}}, "where_not: price holds numbers"),
        ({"rules": {"block": ["i1"]}}, "the path of a YAML file"),
    ],
    ids=str,
)
def test_a_mistake_is_named(fitted, rules, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.load(fitted).recommend("u1", **rules)
