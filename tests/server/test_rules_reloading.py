"""A rules file that changes, breaks, or meets a run that cannot satisfy it."""

from contextlib import closing
from pathlib import Path

import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.server import reloading, rules_reloading
from recbole_siurec.server.reloading import PathReloader
from recbole_siurec.server.workers import NoticeReloader, RunPublisher
from tests.server.servers import point_link, serve_in_thread, served_list, wait_until

RULES = Path("rules.yaml")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(rules_reloading, "SECONDS_TO_SETTLE", 0)
    monkeypatch.setattr(reloading, "_MAX_PAUSE_SECONDS", 0)
    monkeypatch.setattr(reloading, "_SECONDS_BETWEEN_POLLS", 0.02)


def poll(*reloaders):
    for reloader in reloaders * 2:  # a text counts once it has been seen twice
        reloader.poll()


@pytest.mark.usefixtures("temp_folder")
def test_every_worker_keeps_the_last_good_rules(fitted, monkeypatch):
    best, _ = recbole_siurec.load(fitted).top("u1", 12)
    good = f"block:\n  - {best[0]}\n  - {best[1]}\n"
    RULES.write_text(good)
    with closing(RunPublisher(fitted, rules=RULES)) as parent:
        worker = NoticeReloader(parent.notice_path)
        for text, cause in [
            (good[:-2], "line 3: the file breaks off"),
            ("", "is empty"),
            ("block: [", "line 1"),
            ("where: {stock: 1}", "no column 'stock'"),
            (None, "No such file"),
        ]:
            RULES.unlink() if text is None else RULES.write_text(text)
            poll(parent, worker)
            assert cause in worker.rules_refusal
            assert served_list(worker) == best[2:]
        assert served_list(NoticeReloader(parent.notice_path)) == best[2:]  # it was restarted

        RULES.write_text(good[: good.rindex("  -")])
        with monkeypatch.context() as patch:
            patch.setattr(rules_reloading, "SECONDS_TO_SETTLE", 60)  # it may be a first half
            poll(parent, worker)
        assert served_list(worker) == best[2:]
        poll(parent, worker)
        assert served_list(worker) == best[1:11]
        assert worker.rules_refusal is None


def test_a_run_that_cannot_satisfy_the_rules_is_not_served(served, shop):
    recbole_siurec.run("Cooccurrence", shop / "events.csv", output="bare")
    RULES.write_text("where_not: {category: jam}")
    with pytest.raises(InputError, match="line 1: where_not: this run has no catalogue"):
        PathReloader(Path("bare"), rules=RULES)
    point_link(served("counted"))
    reloader = PathReloader(Path("current"), rules=RULES)
    allowed = served_list(reloader)
    point_link("bare")
    poll(reloader)
    assert "no catalogue" in reloader.refusal
    assert served_list(reloader) == allowed

    RULES.write_text("block: [i1]")
    poll(reloader, reloader)
    assert reloader.served.run.folder.name == "bare"

    RULES.write_text("where_not: {category: jam}")  # it waits for a run that has the column
    poll(reloader)
    assert "no catalogue" in reloader.rules_refusal
    point_link(served("counted"))
    poll(reloader)
    assert (reloader.refusal, reloader.rules_refusal) == (None, None)
    assert served_list(reloader) == allowed


def test_every_route_follows_the_file_and_the_posted_cells(fitted):
    def items(route, body=None):
        return [row["item_id"] for row in server.ask(route, body)[1]["items"]]

    run = recbole_siurec.load(fitted)
    RULES.write_text("where_not: {price: 0}\npin: {i126: 1}\n")
    with serve_in_thread(PathReloader(fitted, rules=RULES)) as server:
        request = {
            "boost": {"category": {"pen": 9}},
            "pin": {"i125": 1},
            "where_not": {"price": 1.5},
        }
        expected, _ = run.top("u1", rules=RULES, **request)
        assert items("/recommend", request | {"users": ["u1"]}) == expected
        assert expected[:2] == ["i126", "i125"]
        similar = items("/similar?item=i5&pin=i2:2&boost=category=pen:9&where_not=price=1.5")
        assert similar == list(
            run.similar("i5", rules=RULES, **request | {"pin": "i2:2"})["item_id"]
        )
        assert server.ask("/recommend", {"users": ["u1"], "rules": "other.yaml"})[0] == 422

        server.ask("/items", {"items": [{"item_id": "i126", "price": 0}]})
        assert items("/rank", {"user": "u1", "items": ["i126", "i9"]}) == ["i9"]
        RULES.write_text("pins: {i126: 1}")
        wait_until(lambda: "Did you mean pin?" in str(server.ask("/health")[1]["rules_refused"]))
        assert "i126" not in items("/recommend", {"users": ["u1"], "pin": {"i126": 1}})
