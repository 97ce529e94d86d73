from pathlib import Path

import pandas as pd
import pytest

from recbole_siurec.config.settings import resolve
from recbole_siurec.data.catalog.cells import text_cells
from recbole_siurec.data.interactions.reader import read_interactions
from recbole_siurec.errors import InputError
from recbole_siurec.io.databases import reading
from recbole_siurec.io.databases.urls import DatabaseTable, take_tables
from recbole_siurec.io.datasets.source import locate
from recbole_siurec.io.files import EmptyFileError
from tests.io.databases.helpers import execute, on_each_database
from tests.postgres import PASSWORD


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 2)


def cells(url, **name):
    table = DatabaseTable(url, **name).read()
    return {
        name: text_cells(table.column(index)).to_pylist() for index, name in enumerate(table.names)
    }


def test_postgres_types_give_the_cells_of_a_file(postgres_url):
    execute(
        postgres_url,
        """CREATE TABLE items (
            id bigint, code numeric(30, 4), key uuid, tags text[], details jsonb, until date)""",
        """INSERT INTO items VALUES
            (NULL, NULL, NULL, '{}', NULL, NULL),
            (NULL, 'NaN', NULL, NULL, NULL, NULL),
            (9007199254740993, 1200, 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '{tea,NULL,"a,b"}',
                '{"brand": "acme", "size": {"cm": 3}}', 'infinity'),
            (7, 0.25, NULL, '{jam}', '{"brand": "zed"}', '2024-03-01')""",
    )
    assert cells(postgres_url, table="items") == {
        "id": ["", "", "9007199254740993", "7"],
        "code": ["", "", "1200", "0.25"],
        "key": ["", "", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", ""],
        "tags": ["", "", "tea|a,b", "jam"],
        "details.brand": ["", "", "acme", "zed"],
        "details.size.cm": ["", "", "3", ""],
        "until": ["", "", "infinity", "2024-03-01"],
    }


@pytest.mark.parametrize("dtype", ["timestamp", "timestamptz"])
def test_times_are_the_same_in_any_zone_and_style_of_the_server(postgres_url, dtype):
    times = ["2024-03-30 23:30:00+00", "2024-03-31 01:30:00.25+00", "2024-04-01 00:00:00+00"]
    rows = ", ".join(f"(1, {item}, '{time}')" for item, time in enumerate(times))
    database = postgres_url.rpartition("/")[2]
    execute(
        postgres_url,
        f"CREATE TABLE events (user_id int, item_id int, time {dtype})",
        f"INSERT INTO events VALUES {rows}",
        f"ALTER DATABASE {database} SET TimeZone = 'Europe/Berlin'",
        f"ALTER DATABASE {database} SET DateStyle = 'SQL, DMY'",
    )
    settings = resolve(None, "log", flags={"split_dates": "auto"})[0]
    log = read_interactions(locate(DatabaseTable(postgres_url, "events"), ""), settings.data)
    expected = [pd.Timestamp(time).timestamp() for time in times]
    assert log.times == pytest.approx(expected, abs=1e-5)


def test_a_sqlite_column_may_change_its_type_between_rows(url):
    execute(
        url,
        "CREATE TABLE t (id, price, big)",
        "INSERT INTO t VALUES (1, 1, 9007199254740993), (2, 2, 1), ('a', 2.5, 0.5), (4, NULL, 2)",
    )
    assert cells(url, table="t") == {
        "id": ["1", "2", "a", "4"],
        "price": ["1", "2", "2.5", ""],
        "big": ["9007199254740993", "1", "0.5", "2"],
    }


@on_each_database
def test_names_and_queries_stay_as_they_are_typed(url):
    schema = "main" if url.startswith("sqlite") else "public"
    for name in ('"a ""b""; 5% :c"', '"v1.2"', "plain"):
        execute(url, f"CREATE TABLE {name} (id text)", f"INSERT INTO {name} VALUES ('5% :x')")
    for typed in ('a "b"; 5% :c', '"v1.2"', f'{schema}."v1.2"', "Plain", f"{schema}.plain"):
        assert cells(url, table=typed) == {"id": ["5% :x"]}
    assert cells(url, query="SELECT id FROM plain WHERE id LIKE '%% :x%';") == {"id": ["5% :x"]}
    with pytest.raises(InputError, match=r"no table plane\. Did you mean plain\? Its tables are"):
        cells(url, table="plane")
    with pytest.raises(EmptyFileError, match="no rows"):
        cells(url, query="SELECT id FROM plain WHERE 1 = 0")


def test_a_numbered_key_gives_the_order(postgres_url):
    execute(
        postgres_url,
        "CREATE SCHEMA sales",
        "CREATE TABLE sales.events (id serial PRIMARY KEY, item text)",
        "INSERT INTO sales.events (item) VALUES ('c'), ('a'), ('b')",
        "UPDATE sales.events SET item = item WHERE id = 1",
    )
    assert cells(postgres_url, table="sales.events")["item"] == ["c", "a", "b"]
    with pytest.raises(InputError, match=r"add --table=NAME .* are sales\.events\.") as caught:
        locate(postgres_url, "")
    assert PASSWORD not in str(caught.value)


@on_each_database
def test_a_query_cannot_write(url):
    execute(url, "CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)")
    queries = ["DELETE FROM t RETURNING id", "DROP TABLE t", "SELECT 1; COMMIT; DROP TABLE t"]
    if url.startswith("postgres"):
        execute(url, "CREATE SEQUENCE numbers")
        queries.append("SELECT nextval('numbers')")  # no rollback would undo it
    for query in queries:
        with pytest.raises(InputError):
            cells(url, query=query)
    assert execute(url, "SELECT id FROM t") == [(1,)]


def test_a_mistyped_sqlite_path_creates_no_file():
    with pytest.raises(InputError, match=r"there is no file .*shpo\.db"):
        cells("sqlite:///shpo.db", table="events")
    assert not Path("shpo.db").exists()


def test_rows_that_outgrow_the_memory_are_refused(url, monkeypatch):
    execute(url, "CREATE TABLE t (id int)", "INSERT INTO t VALUES (1), (2), (3)")
    monkeypatch.setattr("recbole_siurec.io.files.available_bytes", lambda: 64)
    with pytest.raises(InputError, match="free memory"):
        cells(url, table="t")


A, B = "sqlite:///a.db", "sqlite:///b.db"


@pytest.mark.parametrize(
    ("given", "keywords", "expected"),
    [
        ((A, "c.csv"), {"table": "t"}, [DatabaseTable(A, "t"), "c.csv"]),
        (("e.csv", B), {"query": "q"}, ["e.csv", DatabaseTable(B, query="q")]),
        ((None, B), {"table": "t"}, [None, DatabaseTable(B, "t")]),
        ((A, B), {"table": "t"}, [DatabaseTable(A, "t"), B]),
        ((A, B), {"catalog_query": "q"}, [A, DatabaseTable(B, query="q")]),
        ((A, None), {"catalog_table": "c"}, [A, DatabaseTable(A, "c")]),
        ((A, None), {"table": "t", "query": "q"}, "--table or --query, not both"),
        (("e.csv", None), {"table": "t"}, "table: no argument needs it"),
        ((A, "c.csv"), {"catalog_table": "c"}, "URL as --catalog"),
        ((A, None), {"query": " "}, "query is empty"),
    ],
)
def test_each_url_gets_its_table(given, keywords, expected):
    arguments = dict(zip(("events", "catalog"), given, strict=True))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            take_tables(arguments, keywords)
    else:
        assert take_tables(arguments, keywords) == expected
        assert not keywords
