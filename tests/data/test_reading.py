"""The reader: each kind of file and each kind of fault, through `inspect` and through training."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import recbole_siurec
from recbole_siurec.io.files import MAX_LINE_BYTES
from tests.helpers import SMALL, prepare, read_rows

ROWS = [
    (str(user), str(101 + (2 * user + n) % 15), "4", str(1_700_000_000 + 10 * (6 * user - n)))
    for user in range(1, 9)
    for n in range(6)
]
HEADER = "user_id:token\titem_id:token\trating:float\ttimestamp:float"
PAIRS = {row[:2] for row in ROWS}


def text(rows=ROWS, separator="\t", header=HEADER):
    lines = [header.replace("\t", separator)] * bool(header)
    return "\n".join([*lines, *(separator.join(row) for row in rows)]) + "\n"


def with_cell(line, column, value):
    rows = [list(row) for row in ROWS]
    rows[line - 2][column] = value
    return text(rows)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def pairs_in(source, **flags):
    frame, _ = read_rows(source, **flags)
    return set(zip(frame["user_id"], frame["item_id"], strict=True))


def lists(separator=" ", with_user=True, rows=ROWS):
    users = dict.fromkeys(row[0] for row in rows)
    return "".join(
        separator.join([user] * with_user + [row[1] for row in rows if row[0] == user]) + "\n"
        for user in users
    )


SAME_ROWS = {
    "atomic.inter": (text(), ""),
    "marked.inter": ("\ufeff" + text().replace("\n", "\r\n").rstrip(), ""),
    "wide.tsv": (text().encode("utf-16"), ""),
    "ratings.csv": (text(ROWS, ",", "userId\tmovieId\trating\ttimestamp"), ""),
    "ratings.dat": (text(ROWS, "::", ""), ""),
    "packed.csv.gz": (gzip.compress(text(ROWS, ";").encode()), ""),
    "bare.txt": (text(ROWS, " ", ""), ""),
    "excel.csv": ("sep=;\n" + text(ROWS, ";"), ""),
    "reordered.csv": (text([row[::-1] for row in ROWS], ",", "Date\tStars\tSKU\tCustomer ID"), ""),
    "gaps.inter": ("\n" + text().replace("\n", "\t\n\n"), ""),
    "titled.csv": ("Sales export\n\n" + text(ROWS, ","), "skipped the text above line 3"),
    "joined.csv": (text(ROWS[:9], ",") + text(ROWS[9:], ","), "repeated header on line 11"),
    "unnamed.inter": (text(header="user_id\titem_id"), "the header names 2 columns"),
    "from_r.csv": (
        text([(str(900 - 7 * n), *row) for n, row in enumerate(ROWS)], ","),
        "numbers the rows",
    ),
    "spaced.inter": (text().replace("\t101\t", "\t 101 \t"), "stripped the spaces"),
    "twins.inter": (with_cell(2, 1, "103.0"), "103.0"),
    "twice.inter": (text(ROWS + ROWS[:24]), "24 rows as duplicates of an earlier pair (lines 50,"),
    "holed.inter": (text([*ROWS[:5], ("", "101", "4", "1"), *ROWS[5:]]), "an item (line 7)"),
    "unrated.inter": (with_cell(11, 2, ""), "no rating on line 11"),
    "train.txt": (lists(), ""),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_the_same_rows_in_another_form(name):
    content, warned = SAME_ROWS[name]
    frame, warnings = read_rows(write(name, content))
    assert sorted(zip(frame["user_id"], frame["item_id"], strict=True)) == sorted(PAIRS)
    assert not frame.isna().any(axis=None)
    assert [warned in warning for warning in warnings] == [True] * bool(warned)


def test_baskets_are_users_numbered_by_line():
    path = write("baskets.csv", lists(",", with_user=False) + "# 8 baskets\n")
    assert pairs_in(path, format="baskets") == PAIRS


def test_parquet_frames_and_matrices():
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating", "time"]).astype(int)
    frame.to_parquet("rows.parquet")
    matrix = sp.csr_array((frame["rating"], (frame["user"], frame["item"])))
    for source in ("rows.parquet", frame, frame.set_index("user"), frame.astype(float), matrix):
        assert pairs_in(source) == PAIRS


@pytest.mark.parametrize(
    "ids",
    [
        ["7", "007", "7e0", "1E5"],
        ["NA", "null", "None", "nan"],
        ['"open', 'in"side', 'end"', "it's"],
        ["=1+1", "@x", "+1", "-2"],
        ["José", "张伟", "Ωμέγα", "🙂"],
        ["1.0", "2.0", "3.50", "9007199254740993"],
    ],
    ids=lambda ids: ids[0],
)
def test_ids_are_text(ids):
    rows = [(ids[int(row[0]) % 4], *row[1:]) for row in ROWS[:24]]
    assert pairs_in(write("ids.inter", text(rows))) == {row[:2] for row in rows}


def test_an_assumed_encoding_is_told_and_can_be_named():
    frame, warnings = read_rows(write("old.csv", with_cell(2, 0, "José").encode("latin-1")))
    assert frame["user_id"][0] == "José"
    assert "cp1252 was assumed" in warnings[0]
    assert read_rows("old.csv", encoding="cp1251")[0]["user_id"][0] == "Josй"


REFUSED = {
    "empty.inter": ("", "is empty"),
    "header.inter": (HEADER, "header but no rows"),
    "pad.inter": (with_cell(5, 0, "[PAD]"), "line 5: the id [PAD] is reserved"),
    "dash.inter": (with_cell(11, 2, "-"), "line 11: column rating is not a number"),
    "long.inter": (with_cell(3, 1, "x" * 1001), "line 3: an id in column item_id has more"),
    "endless.csv": (b"x" * (MAX_LINE_BYTES + 1), "line 1: longer than"),
    "open.csv": ('user,item\n1,2\n"3,4\n5,6\n', "line 3: a cell starts with a quote"),
    "comma.csv": ("user,item\n1,2\n3,Hello, World\n5,6\n", "line 3: more cells"),
    "which.csv": ("a,b,c\n1,2,3\n", "--user_column and --item_column"),
    "words.csv": ("anna,tea\nben,jam\n", "--header=True"),
    "ragged.csv": ("1,2,3\n4,5\n6,7,8,9\n1\n", "--format=baskets"),
    "cut.csv.gz": (gzip.compress(text().encode())[:-20], "ended"),
    "book.xlsx": (b"PK\x03\x04....", "damaged or cut short"),
    "frame.pkl": (pickle.dumps(ROWS), "never opened"),
    "cut.parquet": (b"PAR1....", "not a readable Parquet"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_named_with_its_file(command, name):
    content, cause = REFUSED[name]
    write(name, content)
    for arguments in (["inspect", name], ["--dataset", name]):
        status, _, messages = command(*arguments)
        assert status == 2
        assert name in messages
        assert cause in messages


def test_the_named_flags_settle_what_was_ambiguous():
    path = write("which.csv", "a,b,c\n1,2,3\n")
    assert pairs_in(path, user_column="c", item_column=1) == {("3", "1")}
    assert len(pairs_in(write("words.csv", "anna,tea\nben,jam\n"), header=False)) == 2


@pytest.mark.parametrize(
    "written",
    [
        str,
        lambda seconds: str(1_700_000_000_000_000_000 + seconds % 1000),
        lambda seconds: pd.Timestamp(seconds, unit="s").isoformat(),
        lambda seconds: pd.Timestamp(seconds, unit="s").strftime("%d.%m.%Y %H:%M:%S"),
    ],
    ids=["seconds", "nanoseconds", "iso", "day first"],
)
def test_a_split_by_time_holds_out_each_users_latest(written):
    path = write("timed.inter", text([(*row[:3], written(int(row[3]))) for row in ROWS]))
    test = prepare("SIURec", path, eval_args={"order": "TO"})[1].test
    held_out = (test.id2token(field, test.inter_feat[field]) for field in ("user_id", "item_id"))
    assert set(zip(*held_out, strict=True)) == {row[:2] for row in ROWS[::6]}


def test_a_date_that_reads_both_ways_stops_only_a_split_by_time(command):
    write("dates.csv", text([(*row[:3], f"0{row[0]}/11/2023") for row in ROWS], ","))
    assert "times are left out" in command("inspect", "dates.csv")[1]
    by_time = ["inspect", "dates.csv", "--eval_args.order=TO"]
    assert "day or the month first" in command(*by_time)[2]
    assert command(*by_time, "--time_format=%d/%m/%Y")[0] == 0


def test_inspect_counts_what_training_gets(command):
    path = write("my.csv", text([*ROWS, ("9", "101", "4", "1")], ","))
    summary = json.loads(command("inspect", path, "--json")[1])
    counts = prepare("SIURec", path)[1].counts()
    assert {key: (summary | summary["split"])[key] for key in counts} == counts
    assert (summary["users"], summary["items"], summary["interactions"]) == (9, 15, 49)
    assert "1 of the users" in summary["warnings"][0]


def test_split_files_keep_their_split_without_a_leak(command):
    train = [row for place, row in enumerate(ROWS) if place % 6]
    write("given/given.train.inter", text(train))
    write("given/given.test.inter", text([*ROWS[::6], train[0], ("99", "999", "4", "1")]))
    write("pair/train.txt", lists(rows=train))
    write("pair/test.txt", lists(rows=ROWS[::6]))
    given, pair = (json.loads(command("inspect", name, "--json")[1]) for name in ("given", "pair"))
    assert given["split"] == {"train": 40, "valid": 0, "test": 9}
    assert pair["split"] == {"train": 40, "valid": 0, "test": 8}
    for warned, warning in zip(["also in train", "99", "999"], given["warnings"], strict=True):
        assert warned in warning
    result = recbole_siurec.run("SIURec", "given", epochs=2, **SMALL)
    assert (result["valid"], result["best_epoch"], bool(result["test"])) == ({}, 2, True)


@pytest.mark.parametrize("model", ["SIURec", "BPR"])
def test_a_user_with_every_item_does_not_stop_training(command, model):
    write("full.inter", text(ROWS + [("9", str(item), "4", "1") for item in range(101, 116)]))
    status, _, messages = command("--dataset=full.inter", "--model", model, "--epochs=1")
    assert status == 0
    assert "No negative item is left for 1" in messages


def test_data_with_nothing_to_hold_out_is_refused(command):
    write("single.inter", text([(str(n), *row[1:]) for n, row in enumerate(ROWS)]))
    status, _, messages = command("--dataset=single.inter")
    assert status == 2
    assert "valid and test empty" in messages


TRIPLES = [(f"e{item}", "genre", f"g{item % 3}") for item in range(101, 116)]
LINKS = [(str(item), f"e{item}") for item in range(101, 116)]


def write_graph(triples, links):
    write("graph/graph.inter", text())
    write("graph/graph.link", text(links, header="item_id:token\tentity_id:token"))
    if triples:
        write("graph/graph.kg", text(triples, header="head_id\trelation_id\ttail_id"))


@pytest.mark.parametrize(
    ("triples", "links", "kept", "warned"),
    [
        (TRIPLES, LINKS[5:], 15, "5 unlinked items, kept"),
        (TRIPLES + TRIPLES[:10], LINKS, 15, "10 triples as duplicates"),
        ([*TRIPLES, ("e101", "genre", "")], LINKS, 15, "blank cell (line 17)"),
        ([*TRIPLES, ("e101", "remake", "e101")], LINKS, 16, "1 self-loop"),
    ],
    ids=["unlinked", "duplicates", "blank", "loop"],
)
def test_a_flawed_graph_is_repaired(caplog, triples, links, kept, warned):
    write_graph(triples, links)
    result = recbole_siurec.run("CompGCN", "graph", epochs=1, **SMALL)
    assert warned in caplog.text
    assert result["data"]["interactions"] == 48
    assert np.isfinite(list(result["test"].values())).all()
    assert len(prepare("TransE", "graph")[1].train.kg_feat) == kept


@pytest.mark.parametrize(
    ("triples", "links", "cause"),
    [
        (TRIPLES, [*LINKS, ("101", "g0")], "graph.link, lines 2, 17: item 101 is linked twice"),
        (TRIPLES, [("101", "e102"), *LINKS[1:]], "items 101 and 102 share entity e102"),
        (TRIPLES, [("x", "e101")], "graph.link: no item id in it occurs"),
        (TRIPLES, [("101", "x")], "graph.link: no entity id in it occurs"),
        (None, LINKS, "graph.kg is missing"),
    ],
    ids=["twice", "shared", "no item", "no entity", "missing"],
)
def test_an_unusable_graph_is_refused(command, triples, links, cause):
    write_graph(triples, links)
    status, _, messages = command("--model=TransE", "--dataset=graph")
    assert status == 2
    assert cause in messages
