"""Folders of shards, nested columns, stray quotes and lists after a colon."""

import datetime as dt
import gzip
import json
import shutil
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recbole_siurec import InputError
from recbole_siurec.io.arrow_types import as_text
from recbole_siurec.io.column_names import Role
from recbole_siurec.io.datasets.source import locate
from recbole_siurec.io.formats import open_file
from recbole_siurec.io.nested.line_items import expand_line_items
from recbole_siurec.io.report import ReadReport
from recbole_siurec.io.table import Dialect, Table
from tests.helpers import read_rows

ROLES = [Role("user", "user_id"), Role("item", "item_id")]
PAIRS = [["u1", "i1"], ["u2", "i2"], ["u3", "i3"]]
FIRST, SECOND = "user,item\nu1,i1\nu2,i2\n", "user,item\nu3,i3\n"


def write(files, folder="log"):
    """Write texts, bytes, and dictionaries of columns as Parquet."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def pairs_in(source, **flags):
    return read_rows(source, **flags)[0][["user_id", "item_id"]].to_numpy().tolist()


def cells_in(source):
    table = (
        source
        if isinstance(source, Table)
        else open_file(Path(source), ROLES, Dialect(), ReadReport())
    )
    return {name: as_text(table.column(at)).to_pylist() for at, name in enumerate(table.names)}


FOLDERS = {
    "spark": {
        "part-00000-9f3a-c000.snappy.parquet": {"user": ["u1", "u2"], "item": ["i1", "i2"]},
        "part-00001-9f3a-c000.snappy.parquet": {"item": ["i3"], "user": ["u3"]},
        "part-00002-9f3a-c000.snappy.parquet": {"user": [], "item": []},
        ".part-00000-9f3a-c000.snappy.parquet.crc": b"crc\0",
        "_SUCCESS": "",
        "_temporary/0/part-00003.parquet": b"PAR1",
    },
    "packed and empty": {
        "part-2.csv.gz": gzip.compress(FIRST.encode()),
        "part-10.csv.gz": gzip.compress(SECOND.encode()),
        "part-0.csv": "user,item\n",
        "part-1.csv.gz": gzip.compress(b""),
        "part-3.csv": "",
        "schema.json": '{"fields": []}',
    },
    "nested": {"2024/01/data.csv": FIRST, "2024/02/data.csv": "Item;User\ni3;u3\n"},
    "partly nested": {"day-1.csv": FIRST, "later/day-2.csv": SECOND},
    "regions": {"north.csv": FIRST, "south.csv": "user,item,note\nu3,i3,x\n", "README.txt": "Hi"},
    "named like the folder": {"log.csv": FIRST, "log_2.csv": SECOND},
    "no headers": {"000000_0": "u1\ti1\nu2\ti2\n", "000001_0": "u3\ti3\n"},
    "one header": {"x00.csv": FIRST, "x01.csv": "u3,i3\n"},
    "formats": {"p1.csv": FIRST, "p2.jsonl": '{"user": "u3", "item": "i3"}', "p3.json": "[]"},
    "ids in the path": {f"user={user}/0.csv": f"item,n\n{item},1\n" for user, item in PAIRS},
    "an appended Delta table": {"_delta_log/0.json": '{"add":{}}', "1.csv": FIRST, "2.csv": SECOND},
}


@pytest.mark.parametrize("name", FOLDERS)
def test_shards_are_one_table_in_a_folder_and_in_an_archive(name):
    assert pairs_in(write(FOLDERS[name])) == PAIRS
    assert pairs_in(shutil.make_archive("log", "zip", "log")) == PAIRS


def test_schemas_are_joined_and_partitions_stay_text():
    big, noon = 2**60 + 1, dt.datetime(2024, 1, 1, 12)
    files = {
        "store=007/a.parquet": {
            "user": [big],
            "item": [1],
            "at": pa.array([noon], pa.timestamp("ms")),
        },
        "store=7/a.parquet": {"item": [2.0], "user": [5.0], "at": [noon.date()], "n": [1.5]},
        "store=__HIVE_DEFAULT_PARTITION__/a.parquet": {"user": ["007"], "item": [3], "n": [None]},
        "store=a%2Fb/a.parquet": {"User": [8], "item": pa.array([4], pa.int8()), "n": [2]},
    }
    assert cells_in(write(files)) == {
        "user": [str(big), "5", "007", "8"],
        "item": ["1", "2", "3", "4"],
        "at": ["2024-01-01 12:00:00.000000", "2024-01-01 00:00:00.000000", "", ""],
        "n": ["", "1.5", "", "2"],
        "store": ["007", "7", "", "a/b"],
    }


ORDERS = "user,item,price\nu1,i1,2\n"
UNLIKE = {
    "products": {"orders.csv": ORDERS, "products.csv": "item,title\ni1,Tea\n"},
    "prices": {"orders.csv": ORDERS, "products.csv": "item,price\ni1,2\n"},
    "folders": {"orders/part-0.csv": ORDERS, "products/part-0.csv": "item,price\ni1,2\n"},
    "numbered": {"export_1.csv": ORDERS, "export_2.csv": "item,title\ni1,Tea\n"},
    "renamed": {"1.csv": ORDERS, "2.csv": ORDERS.replace("user", "customer")},
    "returns": {"sales.csv": FIRST, "returns.csv": SECOND},
    "a copy": {"sales.csv": FIRST, "sales (1).csv": FIRST},
    "half a split": {"train.csv": FIRST, "rest.csv": SECOND},
    "no headers": {"bath.csv": "1,2\n", "toys.csv": "3,4\n"},
}


@pytest.mark.parametrize("name", UNLIKE)
def test_unlike_tables_are_not_joined(name):
    with pytest.raises(InputError, match="several tables"):
        read_rows(write(UNLIKE[name]))


def test_a_delta_table_with_replaced_files_is_refused():
    with pytest.raises(InputError, match="Delta table"):
        read_rows(write({"_delta_log/1.json": '{"remove":{}}', "1.csv": FIRST, "2.csv": FIRST}))


@pytest.mark.parametrize("layout", ["{}/part-{}.csv", "split={}/{}.csv", "data/{}-0000{}.csv"])
def test_a_split_of_shards_stays_a_split(layout):
    files = {("train", 0): FIRST, ("train", 1): SECOND, ("test", 0): "user,item\nu1,i2\n"}
    write({layout.format(*key): text for key, text in files.items()})
    parts = locate("log", ".").splits
    assert list(parts) == ["train", "test"]
    assert cells_in(parts["train"])["user"] == ["u1", "u2", "u3"]
    assert len(read_rows("log")[0]) == 4


def test_a_fault_names_its_shard_and_line():
    rated = "user,item,rating\nu1,i1,4\n"
    write({"day=1/a.csv": rated, "day=2/a.csv": rated + "u2,i2,good\n"})
    with pytest.raises(InputError, match=r"line 3 of day=2/a\.csv: column rating"):
        read_rows("log")
    write({"day=2/a.csv": rated + '"u2,i2,1\n'})
    with pytest.raises(InputError, match=r"day=2/a\.csv, line 3: a cell starts with a quote"):
        read_rows("log")


def test_shards_of_baskets_are_numbered_through():
    write({"part-0.csv": "1,2\n3\n", "part-1.csv": "4,5,6\n"})
    assert [user for user, _ in pairs_in("log", format="baskets")] == [*"112333"]


def test_numeric_ids_lose_their_fraction():
    numbers = [Decimal(text) for text in ("120", "0", "9.50", str(10**25 + 1))]
    table = pa.table({"user": pa.array(numbers, pa.decimal128(38, 9))})
    for each in (Table.from_arrow("x", table), Table.from_frame(table.to_pandas())):
        assert cells_in(each) == {"user": ["120", "0", "9.5", str(10**25 + 1)]}


def test_ids_in_an_index_are_columns():
    frame = pd.DataFrame({"item": ["a", "b"]}, pd.RangeIndex(7, 9, name="user"))
    frame.to_parquet("ranged.parquet")
    both = frame.set_index("item", append=True, drop=False)
    for source in (frame, both, "ranged.parquet"):
        assert pairs_in(source) == [["7", "a"], ["8", "b"]]


EVENTS = [
    {"user": "u1", "geo": {"city": "Ulm"}, "items": [{"item_id": 7, "n": 2}, {"item_id": 8}]},
    {"user": "u2", "geo": None, "items": []},
    {"user": "u3", "geo": {"city": "Pau"}, "items": [{"item_id": 9, "n": 1}]},
]
LINE_ITEMS = {
    "user": ["u1", "u1", "u3"],
    "geo.city": ["Ulm", "Ulm", "Pau"],
    "items.item_id": ["7", "8", "9"],
    "items.n": ["2", "", "1"],
}


@pytest.mark.parametrize("kind", ["parquet", "jsonl", "frame", "parquet shards", "jsonl shards"])
def test_each_listed_item_gets_a_row(kind):
    groups = [[event] for event in EVENTS] if "shards" in kind else [EVENTS]
    for number, events in enumerate(groups):
        lines = "\n".join(map(json.dumps, events))
        content = pa.Table.from_pylist(events).to_pydict() if "parquet" in kind else lines
        write({f"{number}.{kind.split()[0]}": content})
    if kind == "frame":
        source = expand_line_items(Table.from_frame(pd.DataFrame(EVENTS)), ROLES, ReadReport())
    else:
        source = "log" if "shards" in kind else f"log/0.{kind}"
    assert cells_in(source).items() >= LINE_ITEMS.items()


def test_an_orders_line_items_keep_their_orders_line():
    orders = [{"customer": 1, "line_items": [{"sku": "a"}, {"sku": sku}]} for sku in ("b", "[PAD]")]
    Path("orders.jsonl").write_text("\n".join(map(json.dumps, orders)))
    with pytest.raises(InputError, match="line 2: the id"):
        read_rows("orders.jsonl", item_column="line_items.sku")


ROWS = "".join(f"u{n},i{n},{n},fine\n" for n in range(10, 20))
SWALLOWING = {
    "last cell": f'u1,i1,1,"Best\n{ROWS}u2,i2,2,32"\n',
    "next line": 'u1,i1,1,"Best\nu2,i2,2,32"\n',
    "other column": f'u1,"i1,1,fine\n{ROWS}u2,i2,2,32"\n',
    "short rows": 'u1,i1,1,"Best\nu3,i3,3\nu4,i4,4\nu2,i2,2,32"\nu5,i5,5\n',
    "among true cells": 'u1,i1,1,"Best\nu2,i2,2,32"\n' + 'u3,i3,3,"one\ntwo"\n' * 5,
}


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("name", SWALLOWING)
def test_rows_between_stray_quotes_are_refused(name, separator):
    Path("a.csv").write_text(f"user,item,n,note\n{SWALLOWING[name]}{ROWS}".replace(",", separator))
    with pytest.raises(InputError, match="line 2: a stray quote swallows"):
        read_rows("a.csv")


def test_a_stray_quote_does_not_put_quotes_into_all_ids():
    Path("a.tsv").write_text('"user"\t"item"\n"a"\t"tea"\n"b"\t"12" pan"\n')
    with pytest.raises(InputError, match="line 3: a cell starts with a quote"):
        read_rows("a.tsv")


def test_a_stray_quote_among_baskets_is_refused():
    Path("a.csv").write_text('tea,"jam\nhat\npen,ink,nib,12"\n')
    with pytest.raises(InputError, match="line 1: a stray quote"):
        read_rows("a.csv", format="baskets")


@pytest.mark.parametrize("note", ["Colours:\nred, green, blue, black", "a,b,c\nd", "Hi\n\nBye"])
def test_a_true_cell_of_several_lines_reads(note):
    Path("a.csv").write_text(f'user,item,n,note\nu1,i1,1,"{note}"\n{ROWS}')
    frame, warnings = read_rows("a.csv")
    assert (len(frame), warnings) == (11, [])


@pytest.mark.parametrize("flags", [{}, {"format": "adjacency"}], ids=["auto", "told"])
@pytest.mark.parametrize("title", ["", "user:items\n", "Bought in May\n"])
@pytest.mark.parametrize("lengths", [(3, 3, 3), (1, 4, 2), (1, 1, 1)], ids=str)
def test_lists_after_a_colon(lengths, title, flags):
    lists = {str(user): [str(10 * user + n) for n in range(k)] for user, k in enumerate(lengths, 1)}
    expected = [[user, item] for user, items in lists.items() for item in items]
    for colon, gap in ((":", " "), (": ", " "), (" : ", ", "), (":", ","), (":\t", " ")):
        lines = (f"{user}{colon}{gap.join(items)}\n" for user, items in lists.items())
        Path("a.txt").write_text(title + "".join(lines))
        try:
            assert pairs_in("a.txt", **flags) == expected
        except InputError:  # a title as wide as the lines could be a table's header
            assert (title, flags) == ("Bought in May\n", {})


@pytest.mark.parametrize("text", ["1: 5:4 6:2\n2: 7:1 8:3\n", "1:5 6\n1:7 8\n2:5 9\n"])
def test_colons_that_can_be_read_two_ways_are_refused(text):
    Path("a.txt").write_text(text)
    with pytest.raises(InputError, match="a user, a colon and items"):
        read_rows("a.txt")


@pytest.mark.parametrize("text", ["user,item\n1:5,a\n2:6,b\n", "web:1 5\nweb:2 6\n"])
def test_a_colon_may_be_part_of_an_id(text):
    Path("a.txt").write_text(text)
    assert all(":" in user for user, _ in pairs_in("a.txt"))


def test_utf8_with_one_bad_line_is_not_read_in_another_encoding():
    Path("a.csv").write_bytes("user,item\na,café\nb,thé\n".encode() + b"c,cr\xe8me\n")
    with pytest.raises(InputError, match="line 4: not utf-8"):
        read_rows("a.csv")
