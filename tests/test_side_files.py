"""Files of user and item features."""

from pathlib import Path

import pytest
from helpers import prepare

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
