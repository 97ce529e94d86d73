"""The routes of `serve`, in a real process on loopback, and who may ask them."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.server.serve import TOKEN_VARIABLE
from tests.server.servers import serve_in_process


@pytest.fixture(scope="module")
def server(fitted):
    with serve_in_process(fitted) as running:
        yield running


def test_health_describes_the_run(server):
    status, health = server.ask("/health")
    assert status == 200
    assert health.items() >= {"model": "Auto", "items": 128, "refused": None}.items()
    assert re.fullmatch(r"20\d\d-.*\+00:00", health["trained_at"])


def test_the_routes_give_pythons_answers(server, fitted):
    run = recbole_siurec.load(fitted)
    rules = {
        "block": ["i1"],
        "where": {"category": ["jam", "tea"]},
        "max_per": {"price": 1},
        "with": "title",
        "top": 4,
    }
    url_rules = "block=i1&where=category=jam&where=category=tea&max_per=price:1&with=title&top=4"
    people = {"users": ["u1", "new"], "history": {"new": ["i5"]}, "explain": True, "diversity": 0.2}
    for route, body, expected in (
        ("/recommend", people | rules, run.recommend(**people | rules)),
        ("/recommend", {"users": "u1"}, run.recommend("u1")),
        ("/recommend", {"users": "u1", "exclude": "none"}, run.recommend("u1", exclude="none")),
        ("/rank", {"user": "u1", "items": run.item_ids}, run.rank("u1", run.item_ids)),
        (f"/similar?item=i5&{url_rules}", None, run.similar("i5", **rules)),
        (f"/similar?item=i5&{url_rules}&max_per=price:3", None, run.similar("i5", **rules)),
        ("/similar", {"item": "i5"} | rules, run.similar("i5", **rules)),
        (
            f"/similar?item=i5&by=content&{url_rules}",
            None,
            run.similar("i5", by="content", **rules),
        ),
        ("/similar", {"item": "i5", "by": "together"}, run.similar("i5", by="together")),
        ("/complete", {"items": ["i5", "i9"]} | rules, run.complete(["i5", "i9"], **rules)),
    ):
        status, answer = server.ask(route, body)
        assert status == 200
        assert list(answer) == ["items"]
        assert len(expected) > 3
        pd.testing.assert_frame_equal(pd.DataFrame(answer["items"]), expected, rtol=1e-4)


def test_an_unknown_item_is_ranked_without_a_score(server):
    _, answer = server.ask("/rank", {"user": 7, "items": ["gone"]})
    assert answer["items"][0]["score"] is None
    assert "gone" in answer["warnings"][-1]


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("/recommend", {}, "users"),
        ("/recommend", "{", "body"),
        ("/recommend", [], "body"),
        ("/recommend", "[" * 5000, "body"),
        ("/recommend", '{"users": ["\\ud800"]}', "body"),
        ("/recommend", {"users": [None]}, "users"),
        ("/recommend", {"users": ["u"] * 1001}, "users"),
        ("/recommend", {"users": ["u"] * 1000, "top": 1000}, "top"),
        *(("/recommend", {"users": "u1", "top": top}, "top") for top in (0, 1001, "3", True)),
        ("/recommend", '{"users": "u1", "diversity": NaN}', "diversity"),
        ("/recommend", {"users": "u1", "diversity": 0.5, "top": 500}, "diversity"),
        ("/recommend", {"users": "u1", "candidates": ["i1"]}, "candidates"),
        ("/recommend", {"users": "u1", "where": {"size": 3}}, "where"),
        ("/recommend", {"users": "u1", "exclude": "all"}, "exclude"),
        ("/recommend", {"users": "u1", "encoding": "utf-8"}, "encoding"),
        ("/recommend", {"users": "u1", "reader": {"encoding": "utf-8"}}, "reader"),
        ("/recommend", {"history": "events.csv"}, "history"),
        ("/recommend", {"history": {"a": ["i1"] * 6000, "b": ["i1"] * 6000}}, "history"),
        ("/rank", {"user": "u1"}, "items"),
        ("/rank", {"user": "u1", "items": "i1", "users": "users.txt"}, "users"),
        ("/similar", None, "item"),
        ("/similar", {"item": "i1", "history": "events.csv"}, "history"),
        ("/similar?item=gone", None, "item"),
        ("/similar?item=i1&top=many", None, "top"),
        ("/similar?item=i1&max_per=price", None, "max_per"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_names_its_field(server, route, body, field):
    status, answer = server.ask(route, body)
    assert status == 422
    assert re.match(rf"{field}\b", answer["error"])


def test_a_mistake_that_python_can_make_too_gets_the_same_message(server, fitted):
    with pytest.raises(recbole_siurec.InputError) as refusal:
        recbole_siurec.load(fitted).recommend("u1", exclude="tran")
    _, answer = server.ask("/recommend", {"users": "u1", "exclude": "tran"})
    assert answer == {"error": str(refusal.value)}


def test_a_large_body_is_refused_whole_or_in_chunks(server):
    content = json.dumps({"users": "u1", "block": ["x" * 900] * 1200}).encode()
    assert server.ask("/recommend", content)[0] == 413
    assert server.ask("/recommend", iter([content]))[0] == 413


def test_head_is_answered_like_get(server):
    for route in ("/health", "/similar?item=i5", "/similar?item=gone"):
        status, length, _ = server.request("GET", route)
        assert server.request("HEAD", route) == (status, length, b"")


def test_no_field_is_taken_for_a_path(server):
    def column(name, route, body=None):
        _, answer = server.ask(route, body)
        return {row[name] for row in answer["items"]}

    Path("ids.txt").write_text("u1\ni1\n")
    path = str(Path("ids.txt").resolve())
    assert column("user_id", "/recommend", {"users": path}) == {path}
    assert column("item_id", "/recommend", {"users": "u1", "only": path}) == set()
    assert column("item_id", f"/similar?item=i5&only={path}") == set()
    assert column("item_id", "/rank", {"user": "u1", "items": path}) == {path}


def test_other_addresses_need_a_token_or_its_waiver(command, fitted, monkeypatch):
    def refuse(*_, **__):
        raise OSError("this test opens no socket")

    monkeypatch.setattr("socket.create_server", refuse)
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    for host in ("0.0.0.0", "", "::", "shop.example"):
        status, _, messages = command("serve", fitted, f"--host={host}")
        assert status == 2
        assert TOKEN_VARIABLE in messages
    assert "opens no socket" in command("serve", fitted, "--host=0.0.0.0", "--no_token")[2]
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    assert "opens no socket" in command("serve", fitted, "--host=0.0.0.0")[2]
