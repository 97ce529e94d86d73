"""`serve`, as a real process on loopback."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.server.serve import TOKEN
from tests.helpers import ROOT, WITHOUT_TORCH, wait_for

PROGRAM = WITHOUT_TORCH + "from recbole_siurec.cli.main import main\nsys.exit(main())"


class Server:
    def __init__(self, process):
        self.process = process
        self.port = int(re.search(r"127.0.0.1:(\d+)", process.stderr.readline())[1])

    def __call__(self, route, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        content = json.dumps(body) if isinstance(body, dict | list) else body
        try:
            connection.request("GET" if body is None else "POST", route, content, headers)
            answer = connection.getresponse()
            return answer.status, json.loads(answer.read())
        finally:
            connection.close()


@contextmanager
def serving(run, *flags, **environment):
    words = [sys.executable, "-c", PROGRAM, "serve", str(run), "--port=0", *flags]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=60)[1]


@pytest.fixture(scope="module")
def server(fitted):
    with serving(fitted) as running:
        yield running


def test_the_routes_give_pythons_answers(server, fitted):
    run = recbole_siurec.load(fitted)
    assert server("/health")[1].items() >= {"model": "Auto", "items": 128, "refused": None}.items()
    assert re.fullmatch(r"20\d\d-.*\+00:00", server("/health")[1]["trained_at"])
    rules = {"block": ["i1"], "where": {"category": ["jam", "tea"]}, "max_per": {"price": 1}}
    rules |= {"with": "title", "top": 4}
    asked = {"users": ["u1", "new"], "history": {"new": ["i5"]}, "explain": True, "diversity": 0.2}
    query = "block=i1&where=category=jam&where=category=tea&max_per=price:1&with=title&top=4"
    for route, body, expected in (
        ("/recommend", asked | rules, run.recommend(**asked | rules)),
        ("/recommend", {"users": "u1"}, run.recommend("u1")),
        ("/rank", {"user": "u1", "items": run.item_ids}, run.rank("u1", run.item_ids)),
        (f"/similar?item=i5&{query}", None, run.similar("i5", **rules)),
        ("/similar", {"item": "i5"} | rules, run.similar("i5", **rules)),
    ):
        status, found = server(route, body)
        assert (status, list(found), len(expected) > 3) == (200, ["items"], True)
        pd.testing.assert_frame_equal(pd.DataFrame(found["items"]), expected, rtol=1e-4)
    found = server("/rank", {"user": 7, "items": ["gone"]})[1]
    assert (found["items"][0]["score"], "gone" in found["warnings"][-1]) == (None, True)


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
        ("/recommend", {"history": "events.csv"}, "history"),
        ("/recommend", {"history": {"a": ["i1"] * 6000, "b": ["i1"] * 6000}}, "history"),
        ("/rank", {"user": "u1"}, "items"),
        ("/similar", None, "item"),
        ("/similar?item=gone", None, "item"),
        ("/similar?item=i1&top=many", None, "top"),
        ("/similar?item=i1&max_per=price", None, "max_per"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_names_its_field(server, route, body, field):
    status, found = server(route, body)
    assert (status, re.match(r"\w+", found["error"])[0]) == (422, field)


def test_a_large_body_is_refused_however_it_is_sent(server):
    text = json.dumps({"users": "u1", "block": ["x" * 900] * 1200}).encode()
    assert server("/recommend", text)[0] == server("/recommend", iter([text]))[0] == 413


def test_no_field_is_taken_for_a_path(server):
    Path("ids.txt").write_text("u1\ni1\n")
    path = str(Path("ids.txt").resolve())
    assert {row["user_id"] for row in server("/recommend", {"users": path})[1]["items"]} == {path}
    assert server("/recommend", {"users": "u1", "only": path})[1]["items"] == []
    assert server(f"/similar?item=i5&only={path}")[1]["items"] == []
    assert [x["item_id"] for x in server("/rank", {"user": "u1", "items": path})[1]["items"]] == [
        path
    ]


def test_other_addresses_need_a_token_or_its_waiver(command, fitted, monkeypatch):
    def refuse(*_, **__):
        raise OSError("this test opens no socket")

    monkeypatch.setattr("socket.create_server", refuse)
    monkeypatch.delenv(TOKEN, raising=False)
    for host in ("0.0.0.0", "", "::", "shop.example"):
        status, _, messages = command("serve", fitted, f"--host={host}")
        assert (status, TOKEN in messages) == (2, True)
    assert "opens no socket" in command("serve", fitted, "--host=0.0.0.0", "--no_token")[2]
    monkeypatch.setenv(TOKEN, "secret")
    assert "opens no socket" in command("serve", fitted, "--host=0.0.0.0")[2]


def point(target):
    Path("link").symlink_to(target)
    Path("link").replace("current")


def test_workers_follow_a_link_without_dropping_a_request(served):
    damaged = shutil.copytree(served("vectors"), Path("damaged")) / "weights.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-9] + b"different")
    point(served("dense"))
    with serving("current", "--workers=2", **{TOKEN: "secret"}) as server:
        assert server("/health")[0] == server("/health", Authorization="Bearer secre")[0] == 401
        allowed, answers, done = {"Authorization": "Bearer secret"}, [], threading.Event()

        def ask():
            while not done.is_set():
                answers.append(None)  # it stays if the request fails
                answers[-1] = server("/recommend", {"users": "u1"}, **allowed)

        def all_say(model, refused):
            found = (server("/health", **allowed)[1] for _ in range(20))
            return all(
                (x["model"], "checksum" in str(x["refused"])) == (model, refused) for x in found
            )

        assert all("ready" in server.process.stderr.readline() for _ in range(2))
        (asking := threading.Thread(target=ask)).start()
        try:
            point("damaged")
            wait_for(lambda: all_say("NormEASE", True), server.process)
            point(served("Auto"))
            wait_for(lambda: all_say("Auto", False), server.process)
            count = len(answers)
            wait_for(lambda: len(answers) > count + 20, server.process)
        finally:
            done.set()
            asking.join()
    assert {answer and answer[0] for answer in answers} == {200}
    lists = {tuple(row["item_id"] for row in answer[1]["items"]) for answer in answers}
    assert lists == {tuple(recbole_siurec.load(served(x)).top("u1")[0]) for x in ("dense", "Auto")}
