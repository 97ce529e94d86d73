import sys
from pathlib import Path

import pytest
from sqlalchemy.exc import OperationalError

from recbole_siurec.database_urls import hide_password, is_database_url
from recbole_siurec.errors import InputError
from recbole_siurec.io.databases.engines import create_engine_for, describe_database_error
from tests.postgres import PASSWORD


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://anna:secret@db:5432/shop", "postgresql://anna:***@db:5432/shop"),
        ("postgresql://anna:se@c/r:e?t@db/shop", "postgresql://anna:***@db/shop"),
        ("postgresql://anna@corp:secret@db/shop", "postgresql://anna@corp:***@db/shop"),
        ("postgresql://anna:secret/shop", "postgresql://anna:***/shop"),
        ("postgresql:/anna:secret@db/shop", "postgresql:/anna:***@db/shop"),
        ("postgress://:secret@[::1]:5432/shop", "postgress://:***@[::1]:5432/shop"),
        ("jdbc:mysql://db:1/a?password=s@e&c&ssl=1", "jdbc:mysql://db:1/a?password=***&ssl=1"),
        ("postgresql://anna@[::1]:5432/shop", "postgresql://anna@[::1]:5432/shop"),
        ("postgresql://db:5432", "postgresql://db:5432"),
        ("sqlite:///C:/anna@home/shop.db", "sqlite:///C:/anna@home/shop.db"),
    ],
)
def test_passwords_are_hidden(url, shown):
    assert is_database_url(url)
    assert hide_password(url) == shown


@pytest.mark.parametrize("value", ["a.csv", "C://a.csv", "s3://a/b", "a:b.csv", Path("a"), None])
def test_a_path_is_no_url(value):
    assert not is_database_url(value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://anna:sec@ret@127.0.0.1/shop", "%40"),
        ("postgresql://anna@127.0.0.1:1/shop?password=sec@ret", "%40"),
        ("postgresql://anna:secret/shop", "not a database URL"),
        ("postgress://anna:secret@127.0.0.1/shop", "knows no database 'postgress'"),
        ("postgres://anna:secret@127.0.0.1/shop", r"install .\.\[postgres\]"),
        ("sqlite://anna:secret@shop.db", "Invalid SQLite URL"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=cause) as caught:
        create_engine_for(url)
    assert "sec" not in str(caught.value)
    assert "ret" not in str(caught.value)


def test_an_error_is_one_line_without_the_password(postgres_url, postgres_server):
    engine = create_engine_for(postgres_url)
    with postgres_server.stopped(), pytest.raises(OperationalError) as caught:
        engine.connect()
    message = describe_database_error(caught.value, postgres_url)
    assert "refused" in message
    assert "\n" not in message
    assert PASSWORD not in describe_database_error(ValueError(f"bad {PASSWORD}"), postgres_url)
    engine.connect().close()
    engine.dispose()
