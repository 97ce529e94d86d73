"""A catalogue as shops export it: its ids, variants, nested columns, prices and labels."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recbole_siurec import InputError
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.catalog.labels import parse_labels
from recbole_siurec.data.catalog.table import read_catalog
from recbole_siurec.data.catalog.tokens import column_tokens
from recbole_siurec.io.report import ReadReport
from tests.helpers import planted_shop

SETTINGS = resolve(None, "x")[0].data
ITEMS = planted_shop(orders=1)[1]


def read(source, known, adds=False):
    """Return the catalogue and the warnings. A text is the content of a CSV file."""
    if isinstance(source, str):
        Path("items.csv").write_text(source)
        source = Path("items.csv")
    report = ReadReport()
    catalog = read_catalog(source, np.array(known, object), SETTINGS, report, adds)
    return catalog, [warning for warning in report.warnings if "no column tells" not in warning]


def cells(catalog, name):
    return dict(zip(catalog.id_list, catalog.columns[name].to_pylist(), strict=True))


SHOPIFY = """Handle,Title,Vendor,Option1 Value,Variant SKU,Variant Compare At Price,Image Src
tee,Tee,Acme,S,'001,20,a.jpg
tee,,,M,'002,,
tee,,,,,,b.jpg
cap,Cap,,One,C-1,5,c.jpg
"""


def test_shopifys_variants_share_their_products_cells():
    catalog, warnings = read(SHOPIFY, ["001", "002"])
    assert cells(catalog, "Vendor") == {"001": "Acme", "002": "Acme", "C-1": ""}
    np.testing.assert_array_equal(catalog.numbers["Variant Compare At Price"], [20, np.nan, 5])
    assert not warnings


def test_events_may_name_the_product_instead():
    catalog, warnings = read(SHOPIFY, ["tee"])
    assert (cells(catalog, "Title"), warnings) == ({"tee": "Tee", "cap": "Cap"}, [])


def test_another_kind_of_handle_shares_nothing():
    catalog, _ = read("sku,handle,brand\na,wood,Acme\nb,wood,\n", ["a"])
    assert cells(catalog, "brand") == {"a": "Acme", "b": ""}


WOO = """ID,Type,SKU,Categories,Parent
11,variation,tee-s,,tee
10,variable,tee,Clothing > Tops,
12,variation,cap-s,,id:13
13,variable,,Hats,
"""


@pytest.mark.parametrize("known", [["11", "12"], ["tee-s", "cap-s"]], ids=["ID", "SKU"])
def test_woocommerces_variations_share_their_parents_cells(known):
    catalog, warnings = read(WOO, known)
    assert [cells(catalog, "Categories")[item] for item in known] == ["Clothing > Tops", "Hats"]
    assert not warnings


def test_an_update_of_new_items_finds_the_id_by_its_form():
    catalog, _ = read("ID,SKU,Type\n1,A-1,x\n2,A-2,y\n", ["A-1"])
    newer, _ = read("ID,SKU,Type\n3,A-3,x\n", ["A-1", "A-2"], adds=True)
    assert list(catalog.updated(newer).id_list) == ["A-1", "A-2", "A-3"]


@pytest.mark.parametrize(
    ("text", "known", "ids"),
    [
        ("asin,parent_asin\nB1,B1\nB2,B7\nB3,B8\n", ["B1", "B7", "B8"], ["B1", "B7", "B8"]),
        ("id,Variant SKU\n1,a\n2,b\n", ["a", "b"], ["a", "b"]),
        (",item_id,stock\n1,3,1\n2,8,2\n3,9,3\n", ["1", "2", "3"], ["3", "8", "9"]),
        ("sku,goes_with\na,b\nb,c\nx,d\n", ["a", "b", "c", "d"], ["a", "b", "x"]),
    ],
    ids=["parent_asin", "variant", "row numbers", "references"],
)
def test_the_id_column_is_found_by_its_contents(text, known, ids):
    assert list(read(text, known)[0].id_list) == ids


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item_id,brand_id,stock\na,11,11\nb,11,12\n", "no id in the catalogue"),
        ("item_id,brand\n7,x\n11,y\n", "lost its leading zeros"),
    ],
)
def test_ids_that_meet_only_in_part_or_by_chance_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, ["007", "11", "12"])


@pytest.mark.parametrize("name", [None, "item_id"])
@pytest.mark.parametrize("ids", [["a", "b"], [70, 90], [Decimal("7.00"), Decimal("9.00")]], ids=str)
def test_ids_in_the_index(ids, name):
    frame = pd.DataFrame({"brand": ["x", "y"]}, pd.Index(ids, name=name))
    frame.to_parquet("items.parquet")
    known = [str(item).removesuffix(".00") for item in ids]
    for source in (frame, Path("items.parquet")):
        assert cells(read(source, known)[0], "brand") == dict(zip(known, "xy", strict=True))


def test_a_folder_of_shards():
    pd.DataFrame({"sku": ["a", "b"], "shelf": ["07", "7"]}).to_parquet("x", partition_cols="shelf")
    assert cells(read(Path("x"), ["a"])[0], "shelf") == {"a": "07", "b": "7"}


def test_listed_variants_get_a_row_each():
    products = [{"id": 1, "vendor": "Acme", "variants": [{"sku": "a"}, {"sku": "b"}]}]
    Path("products.json").write_text(json.dumps({"products": products, "count": 1}))
    assert cells(read(Path("products.json"), ["a"])[0], "vendor") == {"a": "Acme", "b": "Acme"}


@pytest.mark.parametrize("container", ["jsonl", "frame", "struct", "map"])
def test_nested_columns_read_and_rare_keys_do_not_count(container):
    rows = [
        {
            "sku": f"i{n}",
            "details": {"Brand": f"b{n % 2}"} | {f"k{n}-{k}": "x" for k in range(30)},
            "genres": [{"id": n % 3, "name": f"g{n % 3}"}],
            "tags": [None, f"t{n % 2}", "all"],
        }
        for n in range(40)
    ]
    source = pd.DataFrame(rows) if container == "frame" else Path(f"items.{container}")
    if container == "jsonl":
        source.write_text("\n".join(map(json.dumps, rows)))
    elif container != "frame":
        table = pa.Table.from_pylist(rows)
        maps = pa.array([row["details"] for row in rows], pa.map_(pa.string(), pa.string()))
        pq.write_table(
            table.set_column(1, "details", maps) if container == "map" else table, source
        )
    catalog, warnings = read(source, ["i1"])
    assert catalog.column_types == dict.fromkeys(["details.Brand", "genres", "tags"], "category")
    labels = [
        parse_labels(cells(catalog, name)["i5"]) for name in ("details.Brand", "genres", "tags")
    ]
    assert (labels, warnings) == ([["b1"], ["g2"], ["t1", "all"]], [])
    newer = pd.DataFrame({"sku": ["new"], "genres": ["g1"], "tags": ["all"]})
    assert len(catalog.updated(read(newer, ["i1"], adds=True)[0]).ids) == 41


def test_too_many_plain_columns_are_refused():
    with pytest.raises(InputError, match="101 columns"):
        read(pd.DataFrame({f"c{n}": ["a"] for n in range(101)}), ["a"])


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        (["$9.50", "$1,250.00", ""], [9.5, 1250, np.nan]),
        (["9,50\xa0€", "1.250,00 €", "-3 €"], [9.5, 1250, -3]),
        (["$950", "$1,250", "-$3"], [950, 1250, -3]),
        (["9.50 USD", "12 USD", "3"], [9.5, 12, 3]),
        ([True, False, True], [1, 0, 1]),
    ],
    ids=str,
)
def test_prices_are_numbers(written, numbers):
    frame = pd.DataFrame({"sku": [*"abc"], "price": written})
    catalog, warnings = read(frame, ["a"])
    np.testing.assert_array_equal(catalog.numbers["price"], numbers)
    updated = catalog.updated(read(frame[1:], ["a", "b"], adds=True)[0])
    np.testing.assert_array_equal(updated.numbers["price"], numbers)
    assert not warnings


def test_two_currencies_are_not_compared():
    catalog, warnings = read("sku,price\na,$5\nb,5 €\n", ["a"])
    assert not catalog.numbers
    assert "mixes $ and €" in warnings[0]


def test_rows_of_one_id_pool_their_labels():
    catalog, warnings = read("sku,tag,price\na,new,\nb,new,2\na,sale,3\n", ["a"])
    assert cells(catalog, "tag") == {"a": "new|sale", "b": "new"}
    assert catalog.numbers["price"].tolist() == [3, 2]
    assert "line 4" in warnings[0]


def test_lists_are_told_from_prose_and_give_the_models_their_labels():
    uses = [", ".join(f"use {bit}" for bit in range(6) if n >> bit & 1) for n in range(1, 41)]
    blurbs = [f"Soft, warm and {['red', 'blue'][n % 2]}." for n in range(40)]
    frame = pd.DataFrame({"sku": [f"i{n}" for n in range(40)], "uses": uses, "blurb": blurbs})
    catalog, _ = read(frame, ["i1"])
    assert catalog.column_types == {"uses": "category", "blurb": "text"}
    assert list(column_tokens(catalog, "uses")[1]) == [f"use {bit}" for bit in range(6)]


def test_a_catalogues_columns_are_told_apart():
    links = "https://shop.example/" + ITEMS["item_id"]
    table = ITEMS.assign(image=links, brand_id=ITEMS.index % 5, ean=ITEMS.index, shop="ours")
    catalog, _ = read(table.rename(columns={"item_id": "ref"}), ITEMS["item_id"])
    assert catalog.column_types == {
        **{"title": "text", "category": "category", "price": "number", "brand_id": "category"},
        **dict.fromkeys(("image", "ean", "shop"), "unused"),
    }


def test_a_catalogue_as_a_spreadsheet_saves_it_reads_the_same():
    text = ITEMS[::-1].to_csv(sep=";", decimal=",", index=False)
    Path("items.csv").write_text(f"Our items;;;\n\n{text};;;\n", encoding="utf-16")
    saved, _ = read(Path("items.csv"), ITEMS["item_id"])
    clean, _ = read(ITEMS, ITEMS["item_id"])
    assert (saved.ids, saved.column_types) == (clean.ids, clean.column_types)
    np.testing.assert_array_equal(saved.numbers["price"], clean.numbers["price"])


def test_a_catalogues_totals_and_a_stray_cell_among_its_numbers_are_told():
    rows = [f"i{n},{n}.5" for n in range(9)]
    text = "\n".join(["item,price", *rows, "i9,#DIV/0!", "Total,40.5"])
    catalog, warnings = read(text, ["i1"])
    np.testing.assert_array_equal(catalog.numbers["price"], [*np.arange(9) + 0.5, np.nan])
    assert "of totals (line 12)" in warnings[0]
    assert "price has no number in 1 row, such as '#DIV/0!' (line 11)" in warnings[1]
