"""The reader: each kind of file and each kind of fault, through `inspect` and through training."""

import gzip
import json
import pickle

import pandas as pd
import pytest
import scipy.sparse as sp

import recbole_siurec
from recbole_siurec.io.files import MAX_LINE_BYTES
from tests.data.interactions.samples import HEADER, PAIRS, ROWS, as_text, write_file
from tests.helpers import SMALL, prepare, read_rows


def with_cell(line, column, value):
    rows = [list(row) for row in ROWS]
    rows[line - 2][column] = value
    return as_text(rows)


def pairs_in(source, **flags):
    frame, _ = read_rows(source, **flags)
    return set(zip(frame["user_id"], frame["item_id"], strict=True))


def as_lists(separator=" ", with_user=True, rows=ROWS):
    """Return a line for each user, with all of their items."""
    cells_of_user = {}
    for user, item, *_ in rows:
        cells_of_user.setdefault(user, [user] if with_user else []).append(item)
    return "".join(separator.join(cells) + "\n" for cells in cells_of_user.values())


SAME_ROWS = {
    "atomic.inter": (as_text(), ""),
    "marked.inter": ("\ufeff" + as_text().replace("\n", "\r\n").rstrip(), ""),
    "wide.tsv": (as_text().encode("utf-16"), ""),
    "ratings.csv": (as_text(ROWS, ",", "userId\tmovieId\trating\ttimestamp"), ""),
    "ratings.dat": (as_text(ROWS, "::", ""), ""),
    "packed.csv.gz": (gzip.compress(as_text(ROWS, ";").encode()), ""),
    "bare.txt": (as_text(ROWS, " ", ""), ""),
    "excel.csv": ("sep=;\n" + as_text(ROWS, ";"), ""),
    "reordered.csv": (
        as_text([row[::-1] for row in ROWS], ",", "Date\tStars\tSKU\tCustomer ID"),
        "",
    ),
    "gaps.inter": ("\n" + as_text().replace("\n", "\t\n\n"), ""),
    "titled.csv": ("Sales export\n\n" + as_text(ROWS, ","), "skipped the text above line 3"),
    "joined.csv": (as_text(ROWS[:9], ",") + as_text(ROWS[9:], ","), "repeated header on line 11"),
    "unnamed.inter": (as_text(header="user_id\titem_id"), "the header names 2 columns"),
    "from_r.csv": (
        as_text([(str(900 - 7 * n), *row) for n, row in enumerate(ROWS)], ","),
        "numbers the rows",
    ),
    "spaced.inter": (as_text().replace("\t101\t", "\t 101 \t"), "stripped the spaces"),
    "twins.inter": (with_cell(2, 1, "103.0"), "103.0"),
    "twice.inter": (
        as_text(ROWS + ROWS[:24]),
        "24 rows as duplicates of an earlier pair (lines 50,",
    ),
    "holed.inter": (as_text([*ROWS[:5], ("", "101", "4", "1"), *ROWS[5:]]), "an item (line 7)"),
    "unrated.inter": (with_cell(11, 2, ""), "no rating on line 11"),
    "train.txt": (as_lists(), ""),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_the_same_rows_in_another_form(name):
    content, warned = SAME_ROWS[name]
    frame, warnings = read_rows(write_file(name, content))
    assert sorted(zip(frame["user_id"], frame["item_id"], strict=True)) == sorted(PAIRS)
    assert not frame.isna().any(axis=None)
    assert [warned in warning for warning in warnings] == ([True] if warned else [])


def test_baskets_are_users_numbered_by_line():
    path = write_file("baskets.csv", as_lists(",", with_user=False) + "# 8 baskets\n")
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
    assert pairs_in(write_file("ids.inter", as_text(rows))) == {row[:2] for row in rows}


def test_an_assumed_encoding_is_told_and_can_be_named():
    frame, warnings = read_rows(write_file("old.csv", with_cell(2, 0, "José").encode("latin-1")))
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
    "cut.csv.gz": (gzip.compress(as_text().encode())[:-20], "ended"),
    "book.xlsx": (b"PK\x03\x04....", "damaged or cut short"),
    "frame.pkl": (pickle.dumps(ROWS), "never opened"),
    "cut.parquet": (b"PAR1....", "not a readable Parquet"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_named_with_its_file(command, name):
    content, cause = REFUSED[name]
    write_file(name, content)
    for arguments in (["inspect", name], ["--dataset", name]):
        status, _, messages = command(*arguments)
        assert status == 2
        assert name in messages
        assert cause in messages


def test_the_named_flags_settle_what_was_ambiguous():
    path = write_file("which.csv", "a,b,c\n1,2,3\n")
    assert pairs_in(path, user_column="c", item_column=1) == {("3", "1")}
    assert len(pairs_in(write_file("words.csv", "anna,tea\nben,jam\n"), header=False)) == 2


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
    path = write_file("timed.inter", as_text([(*row[:3], written(int(row[3]))) for row in ROWS]))
    test = prepare("SIURec", path, eval_args={"order": "TO"})[1].test
    held_out = (test.id2token(field, test.inter_feat[field]) for field in ("user_id", "item_id"))
    assert set(zip(*held_out, strict=True)) == {row[:2] for row in ROWS[::6]}


def test_a_date_that_reads_both_ways_stops_only_a_split_by_time(command):
    write_file("dates.csv", as_text([(*row[:3], f"0{row[0]}/11/2023") for row in ROWS], ","))
    assert "times are left out" in command("inspect", "dates.csv")[1]
    by_time = ["inspect", "dates.csv", "--eval_args.order=TO"]
    assert "day or the month first" in command(*by_time)[2]
    assert command(*by_time, "--time_format=%d/%m/%Y")[0] == 0


def test_split_files_keep_their_split_without_a_leak(command):
    train = [row for index, row in enumerate(ROWS) if index % 6]
    write_file("given/given.train.inter", as_text(train))
    write_file("given/given.test.inter", as_text([*ROWS[::6], train[0], ("99", "999", "4", "1")]))
    write_file("pair/train.txt", as_lists(rows=train))
    write_file("pair/test.txt", as_lists(rows=ROWS[::6]))
    atomic = json.loads(command("inspect", "given", "--json")[1])
    adjacency = json.loads(command("inspect", "pair", "--json")[1])
    assert atomic["split"] == {"train": 40, "valid": 0, "test": 9}
    assert adjacency["split"] == {"train": 40, "valid": 0, "test": 8}
    for warned, warning in zip(["also in train", "99", "999"], atomic["warnings"], strict=True):
        assert warned in warning
    result = recbole_siurec.run("SIURec", "given", epochs=2, **SMALL)
    assert (result["valid"], result["best_epoch"], bool(result["test"])) == ({}, 2, True)


@pytest.mark.parametrize("model", ["SIURec", "BPR"])
def test_a_user_with_every_item_does_not_stop_training(command, model):
    write_file(
        "full.inter", as_text(ROWS + [("9", str(item), "4", "1") for item in range(101, 116)])
    )
    status, _, messages = command(
        "--dataset=full.inter", "--model", model, "--epochs=1", "--embedding_size=16"
    )
    assert status == 0
    assert "No negative item is left for 1" in messages


def test_data_with_nothing_to_hold_out_is_refused(command):
    write_file("single.inter", as_text([(str(n), *row[1:]) for n, row in enumerate(ROWS)]))
    status, _, messages = command("--dataset=single.inter")
    assert status == 2
    assert "valid and test empty" in messages
