"""What a request names: labels of the catalogue, and ids in lists and files."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.inference.runs.catalog_index import CatalogColumn
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.io.spreadsheets import as_spreadsheet_text, from_spreadsheet_text
from tests.helpers import ROOT, planted_frame

ODD_ITEMS = {"i0": "@home", "i1": "=1+1", "i2": "'=1+1", "i3": "-a,b", "i4": "007"}
ODD_USERS = {"u0": "+4915", "u1": "'tis"}
CELLS = {
    "tags": ["new, sale", '["new", "gift"]', "['gift']", "eco; sale"],
    "path": ["Men > Tops", "Women > Tops, Men > Caps", "Women > Caps > Wool", "Home"],
    "brand": ["Smith, Jones & Co", "Acme, Inc.", "Bolt, Inc.", "Jones"],
    "description": ["Soft, warm", "Warm", "Hard, cold", "Cold"],
    "price": ["$5.00", "$9.50", "$20.00", "$1,200.00"],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run of 80 items, each of which has one of four rows of cells."""
    folder = tmp_path_factory.mktemp("requests")
    events = planted_frame().replace(ODD_ITEMS | ODD_USERS)
    items = pd.DataFrame({name: cells * 20 for name, cells in CELLS.items()})
    items["item_id"] = [ODD_ITEMS.get(f"i{n}", f"i{n}") for n in range(80)]
    items.to_csv(folder / "items.csv", index=False)
    recbole_siurec.run("Cooccurrence", events, catalog=folder / "items.csv", output=folder / "run")
    return recbole_siurec.load(folder / "run")


def list_all(run, **rules):
    """Return every item that the rules allow, in u5's order."""
    return run.recommend("u5", top=80, exclude="none", **rules)


@pytest.mark.parametrize(
    ("column", "value", "rows"),
    [
        ("tags", "Sale", [0, 3]),
        ("tags", "gift", [1, 2]),
        ("tags", "new, sale", [0]),
        ("path", "tops", [0, 1]),
        ("path", "Men > Tops", [0]),
        ("path", "women>caps", [2]),
        ("brand", "Smith, Jones & Co", [0]),
        ("brand", "Acme, Inc.", [1]),
        ("description", "warm", [1]),
        ("description", "Soft, warm", [0]),
        ("price", "[5,20)", [0, 1]),
        ("price", "$1,200.00", [3]),
    ],
)
def test_where_matches_labels_also_in_a_column_that_a_release_stored(run, column, value, rows):
    cells = list_all(run, where={column: value}, with_=column)[column]
    assert cells.value_counts().to_dict() == {CELLS[column][row]: 20 for row in rows}
    if column != "price":
        stored = CatalogColumn.make_stored(["", *CELLS[column] * 20], None, is_text=True)
        del stored["is_text"]
        assert set((CatalogColumn(column, stored).items_with(value) - 1) % 4) == set(rows)


def test_a_released_run_has_rules():
    run = recbole_siurec.load(shutil.copytree(ROOT / "tests/stored/v2-served/fit", "fit"))
    unfiltered = run.recommend("u1", top=99, with_="category")
    wanted = unfiltered["category"][0]
    filtered = run.recommend("u1", top=99, where={"category": f"{wanted}, {wanted}"})
    expected = unfiltered["item_id"][unfiltered["category"] == wanted]
    assert list(filtered["item_id"]) == list(expected)


def test_max_per_counts_each_label(run):
    tags = list_all(run, max_per={"tags": 3}, with_="tags")["tags"]
    assert max(tags.str.contains(tag).sum() for tag in ("new", "sale", "gift")) == 3
    assert len(list_all(run, max_per={"brand": 3})) == 12


def test_each_value_without_an_item_gets_a_warning(run, caplog):
    assert len(list_all(run, where={"tags": ["sael", "eco", "gone"]})) == 20
    assert caplog.messages == [
        "where: no item has tags = sael. Did you mean sale?",
        "where: no item has tags = gone.",
    ]


def test_an_interval_needs_numbers(run):
    with pytest.raises(InputError, match="brand is not read as numbers"):
        list_all(run, where={"brand": "[1,5)"})


@given(st.text("'=+-@1.a", max_size=5))
def test_the_apostrophe_stops_a_formula_and_can_be_removed(text):
    written = as_spreadsheet_text(text)
    assert from_spreadsheet_text(written) == text
    assert not written.startswith(tuple("=+-@")) or float(written) <= 0


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.parquet", "a.jsonl"])
def test_written_ids_mean_the_same_when_given_back(run, name):
    users = [*ODD_USERS.values(), "+stranger"]
    items = list(ODD_ITEMS.values())
    run.write_recommendations(name, users, exclude="none", only=items)
    assert list(run.recommend(name)["user_id"].unique()) == users
    assert set(list_all(run, only=name)["item_id"]) == set(items)
    assert set(run.item_ids) - set(list_all(run, block=name)["item_id"]) == set(items)
    assert set(run.rank("u5", name)["item_id"]) == set(items)


def test_an_id_may_be_typed_with_its_apostrophe(run):
    assert run.top("'+4915") == run.top("+4915")
    assert list(list_all(run, only="'@home")["item_id"]) == ["@home"]
    assert set(run.rank("u5", ["'@home", "'=1+1"])["item_id"]) == {"@home", "'=1+1"}


def test_an_id_is_found_in_another_spelling():
    known = ["", "caf\u00e9", "the\u0301", "red mug", "anna@shop.example", "7", "a\xa0b", "a b"]
    index_of_spelling = {
        "cafe\u0301": 1,
        "th\u00e9": 2,
        "red\xa0mug\u200b": 3,
        "Anna@Shop.example": 4,
        "7.0": 5,
        "a\xa0b": 6,
        "Red mug": 0,
    }
    indices = IdMap.from_texts(known).indices_of(list(index_of_spelling))
    assert indices.tolist() == list(index_of_spelling.values())


def test_rank_applies_an_iterator_of_ids_to_unknown_items_too(run):
    items = ["i7", "i8", "gone"]
    assert list(run.rank("u5", items, block=iter(["i7", "gone"]))["item_id"]) == ["i8"]
    assert list(run.rank("u5", items, only=iter(["i7", "gone"]))["item_id"]) == ["i7", "gone"]


ID_FILES = {
    "a.csv": "Handle,Variant SKU,Left\ntee,i7,0\ntee,i8,0\n",
    "b.csv": '"id","sku"\n"1","i7"\n"2","i8"\n',
    "gaps.csv": "sku,note\ni7,\ni8,back in May\n",
    "c.txt": "Variant SKU\ni7\ni8\n",
    "d": {"part-0.csv": "sku\ni7\n", "part-1.csv": "", "part-2.csv": "sku\ni8\n", "_SUCCESS": ""},
}


@pytest.mark.parametrize("name", ID_FILES)
def test_ids_are_found_in_lists_tables_and_shards(run, name, caplog):
    content = ID_FILES[name]
    if isinstance(content, str):
        Path(name).write_text(content)
    else:
        Path(name).mkdir()
        for shard, text in content.items():
            Path(name, shard).write_text(text)
    assert set(list_all(run, only=name)["item_id"]) == {"i7", "i8"}
    assert not caplog.messages


def test_a_table_without_rows_blocks_nothing(run):
    pd.DataFrame({"sku": []}).to_parquet("none.parquet")
    assert len(list_all(run, block="none.parquet")) == 80


@pytest.mark.parametrize(
    ("text", "cause"), [("7", "'007'"), ("I9", "'i9'"), ("9.78E+12", "rounded")]
)
def test_a_damaged_id_is_refused_rather_than_left_unblocked(run, text, cause):
    Path("block.txt").write_text(f"i8\n{text}\n")
    for block in ("block.txt", ["i8", text]):
        with pytest.raises(InputError, match=cause):
            list_all(run, block=block)


def test_the_rows_of_a_table_are_not_taken_for_new_users(run):
    Path("users.csv").write_text("u5,Anna\nu6,Ben\n")
    with pytest.raises(InputError, match="one user a line"):
        run.recommend("users.csv")


def test_a_history_may_be_a_folder(run):
    history = pd.DataFrame({"user": "new", "item": ["i5", "i9"], "day": ["a", "b"]})
    history.to_parquet("history", partition_cols="day")
    pd.testing.assert_frame_equal(run.recommend(history="history"), run.recommend(history=history))
