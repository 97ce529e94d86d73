"""The rules file: what it means, how it joins a request's rules, and how it is read."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.shop_rules import resolved
from recbole_siurec.inference.shop_rules.new_items import find_new_items
from recbole_siurec.inference.shop_rules.reading import parse_rules_file
from tests.inference.test_rules import CELLS, EVENTS, N_ITEMS

TEXT = """\
block: [i1, i5, gone]  # recalled
where:
  price: [1,inf)
where_not:
  category:
    - pen
max_per: {category: 4}
boost:
  category: {hat: 3}
pin:
  i124: 2
"""
RULES = {
    "block": ["i1", "i5", "gone"],
    "where": {"price": "[1,inf)"},
    "where_not": {"category": "pen"},
    "max_per": {"category": 4},
    "boost": {"category": {"hat": 3}},
    "pin": {"i124": 2},
}


@pytest.fixture
def run(fitted):
    return recbole_siurec.load(fitted)


def write_rules(text):
    Path("rules.yaml").write_text(text)
    return "rules.yaml"


def test_a_file_means_what_the_keywords_do(run, fitted, command):
    path = write_rules(TEXT)
    status, _, _ = command("recommend", fitted, f"--rules={path}", "--output=a.parquet")
    assert status == 0
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), run.recommend(**RULES))
    pd.testing.assert_frame_equal(run.similar("i9", rules=path), run.similar("i9", **RULES))
    pd.testing.assert_frame_equal(run.complete(["i9"], rules=path), run.complete(["i9"], **RULES))
    ranked = run.rank("u1", ["i1", "i9", "gone", "other"], rules=write_rules("block: [i1, gone]"))
    assert ranked["item_id"].tolist() == ["i9", "other"]


def test_a_request_never_lifts_the_files_rules(run):
    items, _ = run.top(
        "u1",
        N_ITEMS,
        rules=write_rules(TEXT),
        only=["i1", "i3", "i124", *(f"i{n}" for n in range(50, 120))],
        where={"price": "[0,6)"},
        max_per={"category": 50},
        boost={"category": {"pen": 1000}},
        pin={"i1": 1, "i3": 1, "i124": 5, "i106": 2},
    )
    assert items[1:3] == ["i124", "i106"]
    assert "i1" not in items
    assert sorted(CELLS[item]["category"] for item in items) == sorted(["tea", "jam", "hat"] * 4)
    assert all(1 <= CELLS[item]["price"] < 6 for item in items)


def test_a_file_is_looked_up_once_until_it_changes(run, caplog):
    best, _ = run.top("u1", 3)
    path = write_rules(f"where: {{price: [0,inf)}}\nblock: [{best[0]}, gone]")
    with patch.object(resolved, "resolve_rules", wraps=resolved.resolve_rules) as look_up:
        for _ in range(3):
            assert run.top("u1", 2, rules=path)[0] == best[1:]
    assert look_up.call_count == 2
    assert caplog.text.count("rules.yaml, line 2: block: ignored 1 item") == 1
    assert run.top("u1", 2, rules=write_rules(f"block: [{best[1]}]"))[0] == best[::2]
    assert run.top("u1", 3, rules=write_rules("{}"))[0] == best


@pytest.mark.parametrize("days", [None, 0, 83])
def test_slots_take_the_best_items_that_were_first_taken_lately(run, fitted, days):
    span = EVENTS["time"].max() - EVENTS["time"].min()
    since = EVENTS["time"].max() - (span / 10 if days is None else pd.Timedelta(days=days))
    new_items = set(CELLS) - set(EVENTS["item_id"][EVENTS["time"] <= since])
    full, _ = run.top("u1", N_ITEMS)
    expected = []
    for rank in range(1, 7):
        allowed = new_items if rank in (2, 5) else CELLS
        expected.append(next(item for item in full if item in allowed and item not in expected))
    text = "new_items:\n  ranks: [2, 5]\n" + ("" if days is None else f"  days: {days}")
    assert run.top("u1", 6, rules=write_rules(text))[0] == expected

    older = OpenRun(fitted)
    is_new = find_new_items(older, days)
    assert set(older.vocabulary.items.all_texts[is_new][1:]) == new_items
    older.vocabulary = replace(older.vocabulary, first_times=None)
    assert (find_new_items(older, days) == is_new).all()


def test_the_catalogue_may_say_what_is_new(run):
    path = write_rules("new_items: {ranks: 1, where: {category: pen}}")
    assert run.top("u1", 1, rules=path)[0] == run.top("u1", 1, where={"category": "pen"})[0]


def test_ids_and_values_stay_as_they_were_typed():
    text = "block: [00123, 1e5, no, 1_000, 12:30, 2024-01-01, null]\nwhere: {country: NO}\n"
    block, where, pin = parse_rules_file(Path("r"), text + "pin: {007: 1}").rules
    assert block.query.block == ["00123", "1e5", "no", "1_000", "12:30", "2024-01-01", "null"]
    assert where.query.where == {"country": ["NO"]}
    assert pin.query.pin == {"007": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", " is empty"),
        ("block: [i1]\nblock: [i2]", ", line 2: the key block is given twice"),
        ("\nblocks: [i1]", ", line 2: there is no key 'blocks'. Did you mean block?"),
        ("block:\npin: {i1: 1}", ", line 1: block has no value"),
        ("block: i1, i2", ", line 1: block: expected a list"),
        ("block:\n  - i1\n    - i2", ", line 2: block: a value runs into the next line"),
        ("block:\n  - i1\n  - #2", ", line 3: block: expected a value"),
        ("block:\n\t- i1", ", line 2: YAML is indented with spaces"),
        ("block: [i1, i2", ", line 1: expected ',' or ']'"),
        (
            f"block: {list(range(300))}\nonly: {[*range(300), 'I7']}",
            ", line 2: only: the run has no item 'I7'",
        ),
        ("where:\n  stock: 1", ", line 2: where: the catalogue has no column 'stock'"),
        ("where:\n  price: [1, 5]", ', line 2: price: write an interval in quotes, as "[1,5]"'),
        ("where_not:\n  price: no", ", line 2: where_not: price holds numbers"),
        ("boost:\n  category:\n    tea: 2\n    jam: -1", ", line 4: boost: expected a factor"),
        ("max_per:\n  category:2", ", line 2: max_per: expected `key: value`"),
        ("pin:\n  i1: first", ", line 2: pin: expected a whole number"),
        ("new_items:\n  days: 3", ", line 2: new_items: name its ranks"),
        ("new_items:\n  ranks: 3\n  days: 2w", ", line 3: days: expected a number of days"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_told_with_its_line(run, text, message):
    with pytest.raises(InputError) as refusal:
        run.top("u1", rules=write_rules(text))
    assert str(refusal.value).startswith("rules.yaml" + message)
