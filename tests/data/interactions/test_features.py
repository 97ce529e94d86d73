"""Files of user and item features."""

import gzip
from pathlib import Path

import pytest

from recbole_siurec import InputError
from tests.helpers import prepare

ITEMS = "item_id:token\tprice:float\ttags:token_seq\tbrand:token\n" + "".join(
    f"i{n}\t{n}.5\tt{n % 2} all\tb{n % 3}\n" for n in range(10)
)
LOADED = {"inter": ["user_id", "item_id"], "item": ["item_id", "price", "tags", "brand"]}


def shop(items=ITEMS, name="shop.item"):
    Path("shop").mkdir(exist_ok=True)
    rows = "".join(f"u{user}\ti{(user + n) % 10}\n" for user in range(10) for n in range(5))
    Path("shop/shop.inter").write_text("user_id:token\titem_id:token\n" + rows)
    Path("shop", name).write_bytes(items if isinstance(items, bytes) else items.encode())
    return "./shop"


def features(dataset, item):
    row = dataset.item_feat[int(dataset.token2id("item_id", item))]
    tags = dataset.id2token("tags", row["tags"]).tolist()
    return float(row["price"]), tags, dataset.id2token("brand", int(row["brand"]))


def test_an_item_file_gives_each_item_its_features():
    train = prepare("BPR", shop(), load_col=LOADED)[1].train
    assert features(train, "i7") == (7.5, ["t1", "all"], "b1")


@pytest.mark.parametrize(("wanted", "items"), [({"price": "[2,9)"}, 7), ({"brand": ["b0"]}, 4)])
def test_a_filter_on_a_feature_drops_items_with_their_rows(wanted, items):
    counts = prepare("BPR", shop(), load_col=LOADED, val_interval=wanted)[1].counts()
    assert (counts["items"], counts["interactions"]) == (items, 5 * items)


@pytest.mark.parametrize(
    ("name", "items"),
    [
        ("shop.item", "Catalogue\n\n" + ITEMS.replace("\t", ";").replace(".5", ",5")),
        ("shop.item", ITEMS.replace("item_id:token", "SKU").replace("brand:token", "Brand")),
        ("shop.item", ITEMS.replace("price:float", "Price:Float")),
        ("shop.item", ITEMS.rstrip().encode("utf-16")),
        ("shop.item", ITEMS + "i7\t1\tnew\tb9\textra\n\t1\tnew\tb9\n"),
        ("shop.item.gz", gzip.compress(ITEMS.encode())),
    ],
    ids=["spreadsheet", "untyped", "capitals", "wide", "repeated", "packed"],
)
def test_the_same_features_in_another_form(name, items):
    train = prepare("BPR", shop(items, name), load_col=LOADED)[1].train
    assert features(train, "i7") == (7.5, ["t1", "all"], "b1")


@pytest.mark.parametrize(
    ("items", "settings", "cause"),
    [
        (
            ITEMS.replace("3.5", "free"),
            {},
            "shop.item, line 5: column price is not a number: 'free'",
        ),
        (ITEMS.replace("\ni", "\nx"), {}, "shop.item: no id in it occurs"),
        (ITEMS, {"additional_feat_suffix": ["net"], "load_col": {"net": "*"}}, "net is missing"),
        (ITEMS, {"val_interval": {"price": "[50,inf)"}}, "No interaction is left"),
    ],
    ids=["number", "ids", "missing", "emptied"],
)
def test_a_fault_in_a_side_file_is_named(items, settings, cause):
    with pytest.raises(InputError, match=cause):
        prepare("BPR", shop(items), **{"load_col": LOADED} | settings)


def test_inspect_reads_the_side_files_that_are_asked_for(command):
    _, output, _ = command("inspect", shop(), "--load_col.item=[item_id,prize]")
    assert "shop.item has no column prize, which load_col lists. Did you mean price?" in output
