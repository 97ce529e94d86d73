"""`update --publish` and `publish`: the checks, the link, and updates that race."""

import shutil
import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import HeldBackError, InputError
from recbole_siurec.commands import publish
from recbole_siurec.storage.atomic import read_json, write_json
from tests.helpers import planted_shop

DAY = pd.Timedelta(days=1)
EVENTS, ITEMS = planted_shop(orders=900)
END = EVENTS["time"].max()
PAST = EVENTS[EVENTS["time"] <= END - 14 * DAY]
LATER = EVENTS[EVENTS["time"] > END - 14 * DAY]
MONDAY = LATER[: len(LATER) // 2]
TUESDAY = LATER[len(LATER) // 2 :]
CURRENT = Path("current")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publish") / "first"
    flags = {"model": "RP3beta", "repeats": "allow", "catalog": ITEMS}
    with patch("recbole_siurec.commands.stages.fit.FitStages.write_report"):
        recbole_siurec.fit(PAST, output=folder, **flags)
    return folder


@pytest.fixture(autouse=True)
def served(first, in_own_folder):
    shutil.copytree(first, "first")
    CURRENT.symlink_to("first")


def update(events=None, run=CURRENT, **flags):
    return recbole_siurec.update(run, events, publish=CURRENT, **flags)


def flood(items, n_accounts=1000):
    """Return orders of the same items by new accounts."""
    accounts = [f"u{9000 + n}" for n in range(n_accounts)]
    orders = LATER.sample(n_accounts, replace=True, random_state=0)
    orders = orders.assign(user_id=accounts, order_id=accounts)
    return pd.concat([LATER, *(orders.assign(item_id=item) for item in items)])


def failed_checks(**arguments):
    with pytest.raises(HeldBackError) as held:
        update(output="next", **arguments)
    assert CURRENT.readlink() == Path("first")
    return {
        check["name"] for check in held.value.result["publish"]["checks"] if not check["passed"]
    }


def test_ordinary_nights_move_the_link_and_record_their_checks(command):
    MONDAY.to_csv("monday.csv", index=False)
    status, printed, _ = command(
        "update", "current", "--events=monday.csv", "--output=runs/monday", "--publish=current"
    )
    assert (status, CURRENT.readlink()) == (0, Path("runs/monday"))
    assert "current now serves runs/monday" in printed
    record = read_json(CURRENT / "result.json")["publish"]
    assert (record["passed"], record["compared_with"]) == (True, str(Path("first").resolve()))

    before, after = (recbole_siurec.load(run) for run in ("first", CURRENT))
    old, new = (run.recommend(before.user_ids)[["user_id", "item_id"]] for run in (before, after))
    figures = {check["name"]: check["value"] for check in record["checks"]}
    assert figures["change"] == pytest.approx(1 - len(old.merge(new)) / len(new))
    assert figures["coverage"] == new["item_id"].nunique() / old["item_id"].nunique()

    prices = update(catalog=ITEMS[["item_id"]].assign(price=3.5))
    assert not prices["trained"]
    assert CURRENT.resolve() == Path(prices["output"]).resolve()
    assert "publish" not in recbole_siurec.update(CURRENT, TUESDAY)


def test_a_flood_is_held_back_until_the_user_says_so(command):
    flood(["i1", "i2", "i3"]).to_csv("bots.csv", index=False)
    status, printed, message = command(
        "update", "current", "--events=bots.csv", "--output=next", "--publish=current"
    )
    assert (status, CURRENT.readlink()) == (3, Path("first"))
    assert "FAILED" in printed
    assert "The check flood gave" in message
    assert "recbole-siurec publish next current --force" in message
    assert command("publish", "next", "current")[0] == 3
    assert command("publish", "next", "current", "--force")[0] == 0
    assert CURRENT.readlink() == Path("next")
    assert recbole_siurec.load(CURRENT).result["publish"]["forced"]


def test_shuffled_ids_are_held_back_and_pass_under_other_limits():
    shuffled = LATER.assign(item_id=np.random.default_rng(0).permutation(LATER["item_id"]))
    assert failed_checks(events=shuffled) == {"ids"}
    assert update(shuffled, output="next", resume=True, limits="ids:0")["publish"]["passed"]
    assert CURRENT.readlink() == Path("next")
    with pytest.raises(InputError, match="nothing to resume"):
        update(shuffled, output="next", resume=True)


def test_a_catalogue_that_lost_its_cells_is_held_back():
    prices = ITEMS[["item_id"]].assign(price=ITEMS["price"].mask(ITEMS["price"] > 1))
    assert failed_checks(catalog=prices) == {"catalog"}


def test_lists_that_collapse_on_a_few_items_are_held_back():
    recbole_siurec.run("Pop", PAST, output="popular", epochs=1)
    with pytest.raises(HeldBackError) as held:
        recbole_siurec.publish("popular", CURRENT)
    for name in ("change", "concentration", "coverage", "catalog"):
        assert f"The check {name} gave" in str(held.value)

    # The same lists pass if validation has chosen them over the ranker.
    for run, choice in (("first", "ranker"), ("popular", "popularity")):
        path = Path(run, "result.json")
        write_json(path, read_json(path) | {"ranked_by": {"known_users": choice}})
    checks = recbole_siurec.publish("popular", CURRENT, limits="catalog:0")["publish"]["checks"]
    assert "validation chose popularity in place of ranker" in checks[0]["finding"]


def test_a_missing_link_is_made_after_checks_against_the_updated_run():
    CURRENT.unlink()
    assert update(MONDAY, "first", output="next")["publish"]["checks"]
    assert CURRENT.readlink() == Path("next")


def test_force_replaces_a_damaged_run(first):
    Path("first/weights.safetensors").write_text("lost")
    shutil.copytree(first, "good")
    with pytest.raises(InputError, match="cannot be compared"):
        recbole_siurec.publish("good", CURRENT)
    recbole_siurec.publish("good", CURRENT, force=True)
    assert CURRENT.readlink() == Path("good")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"publish": "first"}, "is a folder"),
        ({"publish": "first/run.json"}, "is a file"),
        ({"publish": "nowhere/current"}, "cannot write"),
        ({"publish": "elsewhere"}, "is no run"),
        ({"publish": "next"}, "choose a new folder"),
        ({"publish": CURRENT, "limits": "chnge:0.5"}, "Did you mean change"),
        ({"publish": CURRENT, "limits": "change:50"}, "from 0 to 1"),
        ({"publish": CURRENT, "limits": {"flood": float("nan")}}, "from 0 to 1"),
        ({"limits": "change:0.5"}, "--publish"),
    ],
)
def test_a_mistake_is_refused_before_any_work(flags, cause):
    Path("elsewhere").symlink_to(".")
    with pytest.raises(InputError, match=cause):
        recbole_siurec.update(CURRENT, MONDAY, output="next", **flags)
    assert not Path("next").exists()


def test_the_second_of_two_updates_waits_and_builds_on_the_first():
    is_waiting = threading.Event()
    second = threading.Thread(target=update, args=[TUESDAY], kwargs={"output": "tuesday"})
    compare_runs = publish.compare_runs

    def start_the_second(*arguments):
        if not second.ident:
            second.start()
            assert is_waiting.wait(60)
        return compare_runs(*arguments)

    with (
        patch.object(publish, "compare_runs", start_the_second),
        patch("recbole_siurec.commands.publishing.link.logger.info", lambda *_: is_waiting.set()),
    ):
        update(MONDAY, output="monday")
        second.join()
    result = recbole_siurec.load(CURRENT).result
    assert (CURRENT.readlink(), result["updates"]) == (Path("tuesday"), 2)


def test_a_link_that_was_moved_meanwhile_stays(first):
    def move_the_link(*_):
        CURRENT.unlink()
        CURRENT.symlink_to(first)
        return []

    with (
        patch.object(publish, "compare_runs", move_the_link),
        pytest.raises(HeldBackError, match="was moved"),
    ):
        update(MONDAY)
    assert CURRENT.readlink() == first
