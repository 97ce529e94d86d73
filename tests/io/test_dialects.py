"""Random tables, written in random dialects and read back."""

import csv
import gzip
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import python, read_rows

ID = st.one_of(
    st.integers(0, 10**20).map(str),
    st.sampled_from(["Nan", "Nil", "007", "1e5", "=A1", "#1", "True"]),
    st.text("abZ09 ,;|'\"éß张-_/:", min_size=1, max_size=8)
    .map(str.strip)
    .filter(lambda text: text not in ("", "-", "--")),
)
ROW = st.tuples(ID, ID, st.integers(1, 10).map(lambda n: n / 2), st.integers(10**9, 2 * 10**9))
TABLE = st.lists(ROW, min_size=1, max_size=12, unique_by=lambda row: row[:2])
NAMES = st.tuples(
    st.sampled_from(["user_id:token", "userId", "Customer ID", "USER"]),
    st.sampled_from(["item_id:token", "movieId", "product", "SKU"]),
    st.sampled_from(["rating:float", "Rating", "stars"]),
    st.sampled_from(["timestamp:float", "Time", "created_at"]),
)
DIALECT = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    }
)
ENCODING = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])


@settings(max_examples=300)
@given(TABLE, NAMES, st.permutations(range(4)), DIALECT, ENCODING, st.booleans(), st.booleans())
def test_a_table_with_a_header_reads_back(rows, names, order, dialect, encoding, dates, packed):
    shown = [(*row[:3], pd.Timestamp(row[3], unit="s") if dates else row[3]) for row in rows]
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([row[at] for at in order] for row in [names, *shown])
    content = text.getvalue().encode(encoding)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv.gz" if packed else "table.csv")
        path.write_bytes(gzip.compress(content) if packed else content)
        frame, warnings = read_rows(path)
    assert list(frame.itertuples(index=False, name=None)) == rows
    assert not warnings


@given(
    st.dictionaries(
        st.integers(0, 99), st.sets(st.integers(0, 99), min_size=1), min_size=1, max_size=8
    ),
    st.sampled_from(" \t"),
    st.sampled_from(["\n", " \n", "\r\n"]),
)
def test_adjacency_lists_read_back(lists, separator, end):
    lines = (separator.join(map(str, [user, *items])) + end for user, items in lists.items())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_bytes("".join(lines).encode())
        frame, _ = read_rows(path)
    assert frame.astype(int).groupby("user_id")["item_id"].agg(set).to_dict() == lists


def test_rows_keep_their_lines_past_breaks_in_cells_and_short_rows():
    lines = ["user,item,note", 'a, "x, y" ,"two', 'lines"', "", "b,y", ",z,none", "c,z,", " ", "d"]
    Path("odd.csv").write_text("\n".join(lines))
    frame, warnings = read_rows("odd.csv")
    assert frame.to_numpy().tolist() == [["a", "x, y"], ["b", "y"], ["c", "z"]]
    assert warnings == ["odd.csv: dropped 2 rows without a user or an item (lines 6, 9)."]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("a°™", "utf-8"), ("بات", "utf-8"), ("Größe", "cp1252"), ("Пётр Ильич Чайковский", "cp1251")],
)
def test_short_ids_keep_their_letters(name, encoding):
    Path("few.csv").write_bytes(f"user,item,rating\n{name},101,4\n".encode(encoding))
    assert read_rows("few.csv")[0]["user_id"][0] == name


def test_short_rows_stay_in_their_places_in_a_long_file():
    users = [f"{n:020}" for n in range(120_000)]
    rows = (f"{user},x\n" if n % 50_000 < 2 else f"{user},x,\n" for n, user in enumerate(users))
    Path("long.csv").write_text("user,item,note\n" + "".join(rows))
    assert read_rows("long.csv")[0]["user_id"].tolist() == users


def test_numbers_as_a_country_writes_them():
    Path("de.csv").write_text("user;item;rating\na;1;4,5\na;2;1.000,25\na;3;4,5\n")
    assert read_rows("de.csv")[0]["rating"].tolist() == [4.5, 1000.25, 4.5]
    Path("de.csv").write_text("user;item;rating\na;1;4\na;2;4\na;3;1,250\n")
    with pytest.raises(ValueError, match="line 4: '1,250' in column rating could hold a decimal"):
        read_rows("de.csv")


PEAK = """
import re, sys
from recbole_siurec.config.settings import resolve
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.io.datasets.source import locate
def peak_after(path):
    read_interactions(locate(path, "."), resolve(None, path)[0].data)
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(-peak_after("few.csv") + peak_after("many.csv"))
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux's peak memory")
def test_reading_takes_at_most_five_times_the_files_size():
    ids = np.random.default_rng(0).integers(10**4, 3 * 10**4, (10**6, 2)).tolist()
    rows = [f'"{user}","{item}",4.5,1700000000\n' for user, item in ids]
    Path("few.csv").write_text("".join(rows[:9]))
    Path("many.csv").write_text("".join([*rows, "🙂,1,4.5,1\n\nTotal\n"]))
    assert int(python(PEAK)) < 5 * Path("many.csv").stat().st_size
