"""Lists that are made outside the server follow the cells that were posted to it."""

from contextlib import closing
from pathlib import Path

import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.live.location import STORE_VARIABLE
from recbole_siurec.live.store import EventStore

SOLD_OUT = {"price": -1}


@pytest.fixture
def best_items(fitted):
    """The first two items of u1, in the run that the link `current` leads to."""
    Path("current").symlink_to(fitted)
    return recbole_siurec.load("current").top("u1", 2)[0]


def sell_out(item, location):
    with closing(EventStore(location, creates=True)) as store:
        store.change_cells({(item, "price"): -1})


def first_item(run="current", **keywords):
    return recbole_siurec.load(run, **keywords).top("u1", 1, where_not=SOLD_OUT)[0][0]


def test_the_store_beside_the_path_needs_no_flag(best_items, fitted):
    assert not Path("current.events.sqlite").exists()
    sell_out(best_items[0], "current.events.sqlite")
    assert first_item() == best_items[1]
    assert first_item(fitted) == best_items[0]


def test_a_store_is_named_by_keyword_or_variable(best_items, monkeypatch):
    sell_out(best_items[0], "other.db")
    assert first_item(store="other.db") == best_items[1]
    monkeypatch.setenv(STORE_VARIABLE, "other.db")
    assert first_item() == best_items[1]


@pytest.mark.parametrize("verb", ["recommend", "rank", "similar"])
def test_the_commands_take_a_store(best_items, command, verb):
    sell_out(best_items[0], "other.db")
    words = {
        "recommend": ["--users=u1", "--output=-"],
        "rank": ["u1", *best_items],
        "similar": [best_items[1], "--top=1000"],
    }
    flags = ["--where=price=-1", "--store=other.db"]
    status, output, _ = command(verb, "current", *words[verb], *flags)
    assert status == 0
    assert best_items[0] in output.replace(",", " ").split()


def test_only_a_named_store_must_be_readable(best_items, caplog):
    Path("current.events.sqlite").write_text("This is no database.")
    assert first_item() == best_items[0]
    assert "The lists ignore the stock and prices" in caplog.text
    with pytest.raises(InputError, match="The store cannot be used"):
        first_item(store="current.events.sqlite")
