"""Columns that only rules read, and `update --catalog` with some of the columns."""

import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.data.catalog.filter_only import choose_filter_only
from recbole_siurec.inference.runs.changed_cells import CellChange, apply_cells
from tests.helpers import QUICK_AUTO, planted_shop

EVENTS, ITEMS = planted_shop(orders=350)
EVENTS["session_id"] = EVENTS["user_id"] + EVENTS["time"].dt.strftime("%m")
MODELS = {
    "Auto": QUICK_AUTO
    | {
        "sources": "item_item,catalog,tastes",
        "predict": "next_period,next_item",
        "n_periods": 1,
        "n_candidates": 16,
    },
    "TransE": {"model": "TransE", "epochs": 1, "embedding_size": 8},
}


def make_catalog(seed):
    rng = np.random.default_rng(seed)
    changing = {"Stock": rng.integers(50, size=128), "shelf": rng.choice(list("abc"), 128)}
    return pd.concat([pd.DataFrame(changing), ITEMS], axis=1)


def all_answers(folder):
    run = recbole_siurec.load(folder)
    answers = [
        run.recommend(["u1", "u2", "nobody"], 128, explain=True),
        run.recommend(session={"now": ["i3", "i126"]}, top=128),
        run.recommend("u1", diversity=0.5),
        run.similar(all=True),
    ]
    return pd.concat(answers)


def cells_of(run, column):
    lists = run.recommend("nobody", 999, with_=column)
    return dict(zip(lists["item_id"], lists[column], strict=True))


@pytest.fixture(scope="module")
def fit_shop(tmp_path_factory):
    folders = {}

    def fit(model, seed=0):
        if (model, seed) not in folders:
            output = folders[model, seed] = tmp_path_factory.mktemp("stock") / "run"
            options = MODELS[model] | {"filter_only": ["Shelf"], "output": output}
            recbole_siurec.fit(EVENTS, catalog=make_catalog(seed), **options)
        return folders[model, seed]

    return fit


@pytest.mark.parametrize("model", MODELS)
def test_filter_only_cells_change_no_score(fit_shop, model):
    pd.testing.assert_frame_equal(
        all_answers(fit_shop(model)), all_answers(fit_shop(model, seed=1)), check_exact=True
    )
    run = recbole_siurec.load(fit_shop(model, seed=1))
    expected = make_catalog(1).query("Stock < 9 and shelf == 'a'")["item_id"]
    assert set(run.top("nobody", 128, where={"stock": "[0,9)", "shelf": "a"})[0]) == set(expected)


def test_names_of_stock_are_filter_only_unless_the_user_says_none():
    stock = ["In stock?", "Variant Inventory Qty", "qty", "isAvailable", "sold_out", "stock_berlin"]
    others = ["StockCode", "available_sizes", "Date First Available", "Stockholm", "pack quantity"]
    assert choose_filter_only(stock + others, "auto", "") == stock
    assert choose_filter_only(stock + others, "stockholm", "") == [*stock, "Stockholm"]
    assert choose_filter_only(stock + others, "none,QTY", "") == ["qty"]
    with pytest.raises(InputError, match="Did you mean qty"):
        choose_filter_only(stock, "qtty", "")


def test_the_run_says_which_columns_only_rules_read(command):
    EVENTS.to_csv("events.csv", index=False)
    ITEMS.assign(stock=5).to_csv("items.csv", index=False)
    _, printed, _ = command("inspect", "events.csv", "--catalog=items.csv", "--filter_only=price")
    assert "only rules read price, stock" in " ".join(printed.split())
    assert "stock = number" in " ".join(printed.split())  # although all its cells are alike


@pytest.mark.parametrize("model", MODELS)
def test_stock_and_prices_change_without_training(fit_shop, model, command, caplog):
    old = fit_shop(model)
    Path("feed.csv").write_text("sku;stock;Price;note\ni1;0;9,5;a\ni2;;0,25;b\nx9;3;1;c\n")
    with patch("recbole_siurec.commands.stages.run_folder.train_into", side_effect=AssertionError):
        status, printed, _ = command("update", old, "--catalog=feed.csv", "--output=new")
    assert status == 0
    assert "without training" in printed
    assert "ignored note" in caplog.text
    assert "does not describe them: x9" in caplog.text
    pd.testing.assert_frame_equal(all_answers("new"), all_answers(old), check_exact=True)

    before, after = recbole_siurec.load(old), recbole_siurec.load("new")
    assert cells_of(after, "Stock") == cells_of(before, "Stock") | {"i1": "0", "i2": ""}
    assert cells_of(after, "title") == cells_of(before, "title")
    assert after.top("nobody", where={"price": "(9,10)"})[0] == ["i1"]
    for name, weights in before.model.state_dict().items():
        assert weights.equal(after.model.state_dict()[name])


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (ITEMS[:9].assign(price=1.0), None),
        ({"item_id": ["i1"], "category": ["mug"]}, "the column category has changed"),
        ({"item_id": ["i900"], "title": ["big jam"]}, "the catalogue has 1 new item"),
    ],
)
def test_it_trains_for_new_items_and_other_words(fit_shop, rows, reason, caplog):
    caplog.set_level("INFO")
    result = recbole_siurec.update(fit_shop("TransE"), catalog=pd.DataFrame(rows))
    assert result["trained"] == bool(reason)
    assert not reason or reason in caplog.text
    stock = cells_of(recbole_siurec.load(result["output"]), "Stock")
    assert stock.pop("i900", "") == ""
    assert stock == cells_of(recbole_siurec.load(fit_shop("TransE")), "Stock")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"item_id": ["i1"], "stok": [1]}, "none of the run's columns.* Did you mean Stock"),
        ({"item_id": ["i1"], "stock": ["many"]}, "not a number"),
        ({"item_id": ["x1"], "stock": [1]}, "only 1 item that the run does not know"),
    ],
)
def test_a_feed_that_would_change_nothing_is_refused(fit_shop, rows, message):
    with pytest.raises(InputError, match=message):
        recbole_siurec.update(fit_shop("TransE"), catalog=pd.DataFrame(rows), output="new")
    assert not Path("new").exists()


def test_a_posted_cell_yields_only_to_a_catalogue_that_was_read_later(fit_shop):
    def stock_after_posts(folder):
        run = recbole_siurec.load(folder)
        apply_cells(run._run, posts)
        return [cells_of(run, "Stock")[item] for item in ("i1", "i2", "i3")]

    old = fit_shop("TransE")
    now = time.time()
    posts = [CellChange(item, "stock", 77, now) for item in ("i1", "i2")]
    posts.append(CellChange("i3", "stock", 77, now - 86_400))
    stored = [str(count) for count in make_catalog(0)["Stock"][1:4]]
    assert stock_after_posts(old) == ["77", "77", stored[2]]
    feed = pd.DataFrame({"item_id": ["i1"], "stock": [stored[0]]})
    recbole_siurec.update(old, catalog=feed, output="a")
    recbole_siurec.update("a", catalog=ITEMS[["item_id", "price"]], output="b")
    recbole_siurec.update("b", EVENTS[-1:].assign(item_id="i2"), output="c")
    assert stock_after_posts("b") == stock_after_posts("c") == [stored[0], "77", stored[2]]
