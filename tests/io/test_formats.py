"""The same rows in every format, archive and type of column."""

import bz2
import datetime as dt
import decimal
import gzip
import io
import json
import lzma
import os
import tarfile
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recbole_siurec import InputError
from recbole_siurec.io.datasets.source import locate
from tests.helpers import read_rows

NAMES = ["user", "item", "rating", "date"]
ROWS = [[f"née {n // 3}", 100 + n % 5, 1 + n % 4 / 2, f"2024-03-{n + 1:02}"] for n in range(12)]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
CSV = FRAME.to_csv(index=False).encode()
RECORDS = FRAME.to_dict("records")
EXPECTED = [[*row[:1], str(row[1]), row[2], pd.Timestamp(row[3]).timestamp()] for row in ROWS]


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def workbook(**sheets):
    def cell(value):
        if isinstance(value, dt.date):
            return f'<c s="1"><v>{(value - dt.date(1899, 12, 30)).days}</v></c>'
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="{{0}}" Type="{office}/{{1}}" Target="{{2}}"/>'.format
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(link(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
    main = link("main", "officeDocument", "xl/workbook.xml")
    files = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": f"<Relationships>{main}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{office}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.xml": '<styleSheet><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>',
    }
    for name, rows in sheets.items():
        data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        files[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    return zipped(files)


def saved(method):
    content = io.BytesIO()
    method(content)
    return content.getvalue()


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


DATED = [NAMES, *([*row[:3], dt.date.fromisoformat(row[3])] for row in ROWS)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
NESTED = [{"user": {"id": row["user"]}} | {key: row[key] for key in NAMES[1:]} for row in RECORDS]
FILES = {
    "a.csv.bz2": bz2.compress(CSV),
    "a.csv.xz": lzma.compress(CSV),
    "a.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "a.csv.lz4": pa.compress(CSV, "lz4", asbytes=True),
    "mac.zip": zipped({"x/log.csv": CSV, "__MACOSX/x/._log.csv": "?", "x/README.txt": "Hello"}),
    "lens.zip": zipped({"ml/ratings.csv": CSV, "ml/movies.csv": "movie,title\n1,Up\n"}),
    "a.tar.gz": tarred({"./deep/log.csv.gz": gzip.compress(CSV)}),
    "a.xlsx": workbook(Notes=[["Exported in March"]], Log=DATED, Empty=[]),
    "book.zip": zipped({"a.xlsx": workbook(Log=DATED)}),
    "a.feather": saved(FRAME.to_feather),
    "a.parquet.gz": gzip.compress(FRAME.to_parquet()),
    "a.jsonl": LINES,
    "pasted.txt": f"```json\n{LINES}```\n",
    "wide.jsonl": LINES.encode("utf-16"),
    "mixed.ndjson.gz": gzip.compress(LINES.replace(": 101,", ': "101",', 1).encode()),
    "wrapped.json": json.dumps({"count": 12, "result": {"events": NESTED}}, indent=2),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{
        f"{orient}.json": FRAME.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table", "values")
    },
}


@pytest.mark.parametrize("name", FILES)
def test_the_same_rows_in_another_format(name):
    frame, warnings = read_rows(write(name, FILES[name]))
    assert frame.to_numpy().tolist() == EXPECTED
    assert not warnings


REFUSED = {
    "two.zip": (zipped({"a.csv": CSV, "b.csv": "item,title\n1,Up\n"}), "as in two.zip/a.csv"),
    "none.zip": (zipped({"a.png": "", "b.png": ""}), "no other table"),
    "cut.csv.xz": (lzma.compress(CSV)[:-30], "damaged or cut short"),
    "cut.csv.zst": (FILES["a.csv.zst"][:-9], "damaged or cut short"),
    "two.xlsx": (workbook(May=DATED, June=DATED), "May, June.*--sheet"),
    "word.docx": (zipped({"[Content_Types].xml": ""}), "not a readable workbook"),
    "dash.xlsx": (workbook(Log=[[], ["Sales"], *DATED, ["x", 1, "-"]]), "line 16: column rating"),
    "cut.jsonl": (LINES[:-9], "line 12: not JSON"),
    "cut.json": (json.dumps(RECORDS)[:-1], "no closing bracket"),
    "stray.jsonl": (LINES + "7\n", "line 13: not an object"),
    "deep.json": ("[" * 10**5, "nested too deeply"),
    "none.json": ("[]", "is empty"),
    "map.json": ('{"anna": ["tea"], "ben": ["jam"]}', "no table in this JSON object"),
    "carts.jsonl": ('{"user": 1, "items": [2, 3]}', "column items holds lists"),
    "page.xls": ("<html><table>", "a web page"),
    "a.7z": (b"7z\xbc\xaf\x27\x1c", "7z"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_named_with_its_file(name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_rows(write(name, content))


def test_a_sheet_and_a_file_in_an_archive_can_be_named():
    write("two.xlsx", workbook(May=DATED[:3], June=DATED))
    assert [len(read_rows("two.xlsx", sheet=sheet)[0]) for sheet in ("may", 2)] == [2, 12]
    write("two.zip", zipped({"a.csv": "user,item\n1,2\n", "b.csv": CSV}))
    assert len(read_rows("two.zip/b.csv")[0]) == 12
    with pytest.raises(InputError, match="no sheet 'July', only May, June"):
        read_rows("two.xlsx", sheet="July")


KEYS = [uuid.UUID(int=2**127 + n) for n in (1, 2)]


@pytest.mark.parametrize(
    ("column", "ids"),
    [
        (pa.array([key.bytes for key in KEYS], pa.uuid()), list(map(str, KEYS))),
        (pa.array([key.bytes for key in KEYS], pa.binary(16)), list(map(str, KEYS))),
        (pa.array([b"\xff\x01", b"\xff\x02"]), ["ff01", "ff02"]),
        (pa.array([b"a", b"b"], pa.large_binary()), ["a", "b"]),
        pytest.param(
            pa.array(["a", "b"], pa.string_view()),
            ["a", "b"],
            marks=pytest.mark.skipif(
                int(pa.__version__.split(".")[0]) < 21, reason="pyarrow 21 is the first to write it"
            ),
        ),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
        (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), [str(2**64 - 1), str(2**64 - 2)]),
        (pa.array([decimal.Decimal(10**25 + n) for n in (1, 2)]), [f"1{n:025}" for n in (1, 2)]),
        (pa.array(np.array([1, 2], np.float16)), ["1", "2"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_each_of_parquets_types_of_id(column, ids):
    pq.write_table(pa.table({"user": column, "item": ["x", "y"]}), "a.parquet")
    frame, warnings = read_rows("a.parquet")
    assert (frame["user_id"].tolist(), warnings) == (ids, [])


@pytest.mark.parametrize(("kind", "first"), [(np.float64, 2**64), (np.float32, 2**25)])
def test_ids_that_a_float_has_rounded_are_refused(kind, first):
    with pytest.raises(InputError, match="too large for a float"):
        read_rows(pd.DataFrame({"user": kind([first, 2 * first]), "item": [1, 2]}))


DAYS = [dt.datetime(2024, 3, 1), dt.datetime(9999, 12, 31)]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"date": pa.array([day.date() for day in DAYS])}, {}),
        ({"date": pa.array(DAYS, pa.timestamp("ms", "Asia/Tokyo"))}, {}),
        ({"date": pa.array(DAYS).dictionary_encode()}, {}),
        ({"date": pa.array(DAYS)}, {"use_deprecated_int96_timestamps": True}),
        ({"day": pa.array([day.date() for day in DAYS]), "time": pa.array([dt.time()] * 2)}, {}),
        ({"at": pa.array(DAYS), "time": pa.array([9, 1], pa.duration("s"))}, {}),
    ],
    ids=["date", "zoned", "coded", "int96", "clock", "duration"],
)
def test_each_of_parquets_types_of_date(columns, options):
    pq.write_table(pa.table({"user": [1, 2], "item": [3, 4]} | columns), "a.parquet", **options)
    seconds = [day.replace(tzinfo=dt.UTC).timestamp() for day in DAYS]
    assert read_rows("a.parquet")[0]["timestamp"].tolist() == seconds


@pytest.mark.parametrize(
    "names",
    [
        ["log_train.csv", "log_val.csv", "log_test.csv"],
        ["training.csv", "validate.csv", "testing.csv"],
        ["TrainSet.csv", "DevSet.csv", "TestSet.csv"],
        ["train-2024.csv.gz", "valid-2024.jsonl", "test-2024.csv"],
        ["log.train", "log.valid", "log.test"],
        ["test_shop.train.csv", "test_shop.valid.csv", "test_shop.test.csv"],
    ],
    ids=lambda names: names[0],
)
def test_the_parts_of_a_split_are_known_by_their_names(names):
    for name in names:
        write(f"parts/{name}", CSV)
    write("parts.zip", zipped(dict.fromkeys(names, CSV)))
    for place in ("parts", "parts.zip"):
        source = locate(place, ".")
        assert [path.name for path in source.splits.values()] == names
        assert (list(source.splits), source.warnings) == (["train", "valid", "test"], ())


def test_no_table_beside_a_split_is_left_out_in_silence():
    for name in ("train.csv", "test.csv", "holdout.csv"):
        write(f"parts/{name}", CSV)
    assert "and not holdout.csv" in read_rows("parts")[1][0]
    source = locate("parts", ".", ["train", "holdout"])
    assert source.splits == {"train": Path("parts/train.csv"), "test": Path("parts/holdout.csv")}


def test_a_name_that_is_not_utf8_is_refused(command):
    status, _, messages = command("--dataset", write(os.fsdecode(b"caf\xe9.csv"), CSV))
    assert status == 2
    assert "caf?.csv: the name is not UTF-8" in messages
