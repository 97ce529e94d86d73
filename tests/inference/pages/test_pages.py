"""A product page, a cart and a campaign, from the runs that the commands store."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from tests.helpers import ROOT, planted_shop

START = pd.Timestamp("2024-01-01")


def make_orders(items, n_orders, users=None, first_day=0, quantity=1):
    """Return orders of the same `items`, a day apart. Without `users` they are guests'."""
    return pd.DataFrame(
        {
            "user_id": users[number % len(users)] if users else None,
            "item_id": item,
            "order_id": f"{'-'.join(items)}-{first_day + number}",
            "quantity": quantity,
            "time": START + pd.Timedelta(days=first_day + number, minutes=len(items[0])),
        }
        for number in range(n_orders)
        for item in items
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A run in which only guests buy a torch with cells, and its users' printers need ink later."""
    owners = [f"u{number}" for number in range(10)]
    events = [
        planted_shop(400)[0],
        make_orders(["torch", "cells"], 20),
        make_orders(["printer", "cable"], 10, owners),
        make_orders(["ink"], 60, owners, first_day=20),
        make_orders(["ink"], 1, ["returner"], first_day=81),
        make_orders(["i1", "i2", "i3"], 20, ["returner"], first_day=60),
        make_orders(["ink"], 1, ["returner"], first_day=82, quantity=-1),
    ]
    folder = tmp_path_factory.mktemp("store") / "run"
    recbole_siurec.fit(pd.concat(events), model="RP3beta", repeats="allow", output=folder)
    return folder


def item_ids(frame):
    return frame["item_id"].tolist()


def test_together_is_the_order_and_not_the_user(store):
    run = recbole_siurec.load(store)
    assert item_ids(run.similar("printer", by="together")) == ["cable"]
    assert item_ids(run.similar("torch", by="together")) == ["cells"]
    assert "ink" in item_ids(run.similar("printer"))


def test_a_cart_is_completed_from_orders_and_then_filled(store, caplog):
    run = recbole_siurec.load(store)
    picks = run.complete(["torch", "printer", "torch", "gone"], top=5, explain=True)
    assert list(picks) == ["item_id", "rank", "score", "because"]
    pairs = picks.set_index("item_id")["because"][:2].to_dict()
    assert pairs == {"cells": "torch", "cable": "printer"}
    assert len(picks) == 5
    assert "items: ignored 1 item that the run does not know: gone." in caplog.text
    assert item_ids(run.complete(["torch"], only=["torch", "i7"])) == ["i7"]
    assert item_ids(run.complete([])) == item_ids(run.recommend("nobody"))
    as_history = run.recommend(history={"new": ["ink"]}, exclude="train")
    assert item_ids(run.complete(["ink"])) == item_ids(as_history)  # it was always bought alone


def test_an_audience_has_no_guest_and_nobody_who_sent_the_item_back(store):
    run = recbole_siurec.load(store)
    everyone = run.audience("ink", top=10_000)
    assert list(everyone) == ["user_id", "rank", "score"]
    assert set(everyone["user_id"]) == set(run.recommend(top=1)["user_id"]) - {"returner"}
    assert set(everyone["user_id"][:10]) == {f"u{number}" for number in range(10)}
    assert everyone["score"].is_monotonic_decreasing
    pd.testing.assert_frame_equal(recbole_siurec.load(store).audience("ink", 7), everyone[:7])


def test_an_update_learns_new_orders_and_forgets_a_person(store):
    later = make_orders(["torch", "strap"], 3, first_day=84)
    recbole_siurec.update(store, later, forget=["u3"], output="next")
    run = recbole_siurec.load("next")
    assert set(item_ids(run.complete(["torch"], top=2))) == {"cells", "strap"}
    assert "u3" not in set(run.audience("ink", top=10_000)["user_id"])
    cable = run._run.vocabulary.items.index_of("cable")
    assert run._run.baskets.by_item[[cable]].nnz == 9


@pytest.mark.parametrize("kind", ["Auto", "vectors", "torch"])
def test_content_goes_by_the_catalogue_alone(served, kind):
    run = recbole_siurec.load(served(kind))
    # The same words and category, which the last item has without any sale.
    alike = {f"i{number}" for number in range(7, 128, 12)} - {"i7"}
    assert set(item_ids(run.similar("i7", by="content"))) == alike


@pytest.mark.parametrize("by", ["together", "content"])
def test_all_items_get_their_own_lists_under_the_rules(fitted, by, command):
    flags = ["--where=category=jam", "--max_per=price:1", "--pin=i1:2", "--diversity=0.2"]
    assert command("similar", fitted, "--all", f"--by={by}", *flags, "--output=all.csv")[0] == 0
    lists = pd.read_csv("all.csv").groupby("item_id")["similar_item_id"].agg(list)
    rules = {"where": {"category": "jam"}, "max_per": {"price": 1}, "pin": {"i1": 2}}
    one = recbole_siurec.load(fitted).similar("i5", by=by, diversity=0.2, with_="price", **rules)
    assert lists["i5"] == item_ids(one)
    assert lists["i5"][1] == "i1"
    assert one["price"].is_unique


@pytest.mark.parametrize("kind", ["Auto", "vectors"])
def test_without_repeats_an_audience_is_of_those_who_might_want_it(served, shop, kind, command):
    assert command("audience", served(kind), "i5", "--top=20", "--output=users.csv")[0] == 0
    users = pd.read_csv("users.csv")["user_id"]
    assert len(users) == 20
    events = pd.read_csv(shop / "events.csv")
    assert not users.isin(events["user_id"][events["item_id"] == "i5"]).any()
    assert (users.str[1:].astype(int) % 4 == 1).mean() >= 0.8


def test_an_item_that_was_never_sold_gets_the_buyers_of_its_like(fitted):
    users = recbole_siurec.load(fitted).audience("i126", top=20)["user_id"]
    assert (users.str[1:].astype(int) % 4 == 2).mean() >= 0.8


def test_mistakes_are_named(store):
    run = recbole_siurec.load(store)
    with pytest.raises(InputError, match=r"by: content .* has none .* --catalog=FILE"):
        run.similar("ink", by="content")
    with pytest.raises(InputError, match=r"by: expected together or content.* together\?"):
        run.similar("ink", by="togther")
    with pytest.raises(InputError, match=r"no item 'inc'\. Did you mean ink\?"):
        run.write_audience("users.csv", "inc")
    assert not Path("users.csv").exists()
    baskets = recbole_siurec.load(ROOT / "tests/stored/v3/baskets")
    with pytest.raises(InputError, match="audience lists users, and this run has only baskets"):
        baskets.audience(baskets.item_ids[0])


@pytest.mark.parametrize("name", ["v1/BPR", "v2/filtered", "shop-v2/updated", "v3/fit"])
def test_a_run_that_stored_no_orders_answers_from_its_events(name):
    run = recbole_siurec.load(shutil.copytree(ROOT / "tests/stored" / name, "run"))
    item = run.item_ids[0]
    for picks in (run.similar(item, by="together"), run.complete([item])):
        assert len(picks)
        assert item not in item_ids(picks)
    assert np.isclose(run.audience(item, top=10_000)["score"].sum(), 1)
