import os
import signal
import threading
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from recbole_siurec.errors import InputError
from recbole_siurec.inference.writers import write_lists
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.databases.writing import replace_rows
from tests.forked import Forked
from tests.io.databases.helpers import execute, on_each_database
from tests.postgres import PASSWORD

OLD = [("anna", "tea", 1, 0.5)]
SCHEMA = pa.schema(
    {"user_id": pa.string(), "item_id": pa.string(), "rank": pa.int64(), "score": pa.float64()}
)
ODD_NAME = '"my 5% :lists"'


def frame(rows):
    return pd.DataFrame(rows, columns=SCHEMA.names)


def batch(rows):
    return pa.RecordBatch.from_pandas(frame(rows), SCHEMA)


def write(url, rows, table="lists"):
    return write_lists(DatabaseTable(url, table), [frame(rows[:1]), frame(rows[1:])])


def stored(url, table="lists"):
    return execute(url, f"SELECT * FROM {table} ORDER BY 1")


@on_each_database
def test_a_table_is_created_and_then_replaced_with_its_views_and_indexes(url):
    assert write(url, OLD, ODD_NAME) == 1
    execute(
        url,
        f"CREATE UNIQUE INDEX by_user ON {ODD_NAME} (user_id, rank)",
        f"CREATE VIEW best AS SELECT * FROM {ODD_NAME} WHERE rank = 1",
    )
    rows = [("'); DROP TABLE x; --", "a\tb\\N\n", 1, 0.25), ("=1+1", "", 1, None)]
    assert write(url, rows, ODD_NAME) == 2
    assert stored(url, "best") == rows
    with pytest.raises(InputError, match=r"(?i)unique") as caught:
        write(url, OLD + OLD, ODD_NAME)
    assert PASSWORD not in str(caught.value)
    assert stored(url, ODD_NAME) == rows


def test_postgres_keeps_a_tables_grants_and_types(postgres_url):
    execute(
        postgres_url,
        "CREATE SCHEMA web",
        "CREATE TABLE web.lists (score real, rank smallint, item_id numeric, user_id bigint)",
        "GRANT SELECT ON web.lists TO PUBLIC",
    )
    write(postgres_url, [("7", "12", 1, 0.5)], "web.lists")
    assert stored(postgres_url, "web.lists") == [(0.5, 1, 12, 7)]
    may_read = "SELECT has_table_privilege('public', 'web.lists', 'SELECT')"
    assert execute(postgres_url, may_read) == [(True,)]


@on_each_database
def test_only_a_table_of_such_lists_is_replaced(url):
    execute(
        url,
        "CREATE TABLE events (user_id text, item_id text)",
        "CREATE TABLE shown (user_id text, item_id text, rank int, score real, day int DEFAULT 1)",
        "CREATE VIEW recent AS SELECT user_id, item_id, rank, score FROM shown",
        "INSERT INTO events VALUES ('bob', 'jam')",
        "INSERT INTO shown VALUES ('bob', 'jam', 1, 0.5, 2)",
    )
    for table in ("events", "EVENTS", "shown", "recent", "RECENT"):
        with pytest.raises(InputError, match=r"may hold other data|view"):
            write(url, OLD, table)
    assert stored(url, "events") == [("bob", "jam")]
    assert stored(url, "shown") == [("bob", "jam", 1, 0.5, 2)]


@on_each_database
def test_readers_see_the_old_rows_until_the_new_ones_are_whole(url):
    write(url, OLD)
    seen = []

    def batches():
        yield batch([("b" * 1000, "jam", 1, 0.5)] * 3000)  # more than SQLite's cache holds
        seen.append(stored(url))

    replace_rows(DatabaseTable(url, "lists"), SCHEMA, batches())
    assert seen == [OLD]
    assert len(stored(url)) == 3000


@on_each_database
def test_of_two_writers_at_once_the_later_one_stays(url):
    write(url, OLD)
    later = threading.Thread(target=write, args=(url, [("cleo", "pot", 1, 0.5)]))

    def batches():
        yield batch([("bob", "jam", 1, 0.5)])
        later.start()
        later.join(0.3)

    replace_rows(DatabaseTable(url, "lists"), SCHEMA, batches())
    later.join()
    assert stored(url) == [("cleo", "pot", 1, 0.5)]


@on_each_database
def test_a_new_table_appears_whole_or_not_at_all(url):
    def batches():
        yield batch(OLD)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replace_rows(DatabaseTable(url, "lists"), SCHEMA, batches())
    execute(url, "CREATE TABLE lists (id int)")


KILLED_WRITER = """
import os, signal, sys
import pyarrow as pa
from recbole_siurec.io.databases.urls import DatabaseTable
from recbole_siurec.io.databases.writing import replace_rows
rows = pa.record_batch({"user_id": ["bob"], "item_id": ["jam"], "rank": [1], "score": [0.5]})
def batches():
    yield rows
    os.kill(os.getpid(), signal.SIGKILL)
replace_rows(DatabaseTable(sys.argv[1], "lists"), rows.schema, batches())
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs SIGKILL")
@on_each_database
def test_a_killed_writer_leaves_the_old_rows(url):
    write(url, OLD)
    assert Forked(KILLED_WRITER, url).wait() == -signal.SIGKILL
    assert stored(url) == OLD


def test_lists_that_fail_leave_no_sqlite_file():
    def blocks():
        yield frame(OLD)
        raise InputError("stopped")

    with pytest.raises(InputError, match="stopped"):
        write_lists(DatabaseTable("sqlite:///new.db", "lists"), blocks())
    assert not Path("new.db").exists()
    with pytest.raises(InputError, match="names no file"):
        write("sqlite://", OLD)
