"""The server under stalled clients, overwritten runs, lost processes and costly requests."""

import asyncio
import difflib
import errno
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import uvicorn

import recbole_siurec
from recbole_siurec.errors import InputError, suggestion
from recbole_siurec.inference.requests.handler import RequestHandler, joined
from recbole_siurec.inference.runs.id_map import IdMap, PackedStrings
from recbole_siurec.server import app, connections, reloading, run_copy, serve, served_run
from recbole_siurec.server.bodies import Recommend
from recbole_siurec.server.reloading import PathReloader
from recbole_siurec.server.replies import reply_with_lists
from recbole_siurec.server.workers import NoticeSwitch, Publisher
from tests.helpers import python, wait_for
from tests.server.test_http import point, serving

ALIVE = SimpleNamespace(poll=lambda: None)
HEAD = b"POST /recommend HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder in which the server keeps its copies."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def running(fitted, monkeypatch):
    """A server in a thread, whose time-outs are a twentieth of the real ones."""
    monkeypatch.setattr(connections, "SECONDS_BETWEEN_CHECKS", 0.05)
    monkeypatch.setattr("gc.freeze", lambda: None)
    following = PathReloader(fitted)
    with serve._listening("127.0.0.1", 0, fitted) as options:
        own = uvicorn.Server(uvicorn.Config(app.create_app(following), log_config=None, **options))
        (thread := threading.Thread(target=own.run)).start()
        wait_for(lambda: own.started, ALIVE, 30)
        port = own.servers[0].sockets[0].getsockname()[1]
        yield SimpleNamespace(port=port, own=own, thread=thread, switch=following)
        own.should_exit = True
        thread.join()


def connect(running):
    known = set(running.own.server_state.connections)
    client = socket.create_connection(("127.0.0.1", running.port), timeout=30)
    wait_for(lambda: running.own.server_state.connections - known, ALIVE, 30)
    return client


def ask(running, method, route, body=None):
    with closing(HTTPConnection("127.0.0.1", running.port, timeout=30)) as connection:
        connection.request(method, route, body and json.dumps(body))
        answer = connection.getresponse()
        return answer.status, answer.getheader("content-length"), answer.read()


def test_clients_that_stall_trickle_or_never_read_are_cut_off(running):
    body = json.dumps({"users": [f"{n:0900}" for n in range(200)], "top": 100}).encode()
    starts = [b"", b"GET /hea", HEAD % 50 + b'{"us', HEAD % len(body) + body, HEAD % 100_000]
    with ExitStack() as stack:
        for start in starts:
            client = stack.enter_context(connect(running))
            client.sendall(start)

        def trickle():
            with suppress(OSError):
                client.send(b" ")
            return not running.own.server_state.connections

        wait_for(trickle, ALIVE, 30)
    assert ask(running, "GET", "/health")[0] == 200


def test_a_steady_upload_and_a_slow_answer_outlast_the_time_out(running, monkeypatch):
    def slowly(*arguments):
        time.sleep(0.7)
        return reply_with_lists(*arguments)

    monkeypatch.setattr(app, "reply_with_lists", slowly)
    parts = [b'{"users": "u1"', *[b" " * 30_000] * 30, b"}"]
    with connect(running) as client:
        client.sendall(HEAD % sum(map(len, parts)))
        for part in parts:
            client.sendall(part)
            time.sleep(0.025)
        assert client.recv(100).startswith(b"HTTP/1.1 200")


def test_near_the_limit_of_descriptors_idle_clients_go_sooner(running, monkeypatch):
    monkeypatch.setattr(connections, "_PATIENCE", 10**6)
    monkeypatch.setattr(connections, "_most_connections", lambda: 1)
    with connect(running), connect(running):
        wait_for(lambda: len(running.own.server_state.connections) <= 1, ALIVE, 30)


def test_shutdown_finishes_a_request_and_does_not_wait_for_a_stalled_one(running, monkeypatch):
    monkeypatch.setattr(connections, "_PATIENCE", 10**6)
    monkeypatch.setattr(connections, "_PATIENCE_AT_SHUTDOWN", 20)
    running.own.config.timeout_graceful_shutdown = None
    with connect(running) as stalled, connect(running) as late:
        for client in (stalled, late):
            client.sendall(HEAD % 15 + b'{"users"')
        wait_for(lambda: len(running.own.server_state.tasks) == 2, ALIVE, 30)
        running.own.should_exit = True
        wait_for(lambda: not running.own.servers[0].is_serving(), ALIVE, 30)
        late.sendall(b': "u1"}')
        assert late.recv(100).startswith(b"HTTP/1.1 200")
        running.thread.join(30)
        assert not running.thread.is_alive()


def test_a_lack_of_descriptors_is_one_line_in_the_log(caplog):
    async def fail_to_accept():
        connections.quieten_log()
        context = {"message": "accept", "exception": OSError(errno.EMFILE, "Too many open files")}
        for _ in range(100):
            asyncio.get_running_loop().call_exception_handler(context)

    with caplog.at_level(logging.WARNING):
        asyncio.run(fail_to_accept())
    assert [("descriptors" in x.message, x.exc_info) for x in caplog.records] == [(True, None)]


def test_a_burst_of_connections_waits_in_the_queue():
    async def connect_without_accepting():
        connections.accept_few_at_once()
        loop = asyncio.get_running_loop()
        own = await loop.create_server(asyncio.Protocol, "127.0.0.1", 0, backlog=100)
        with closing(own), ExitStack() as stack:
            for _ in range(60):
                stack.enter_context(socket.create_connection(own.sockets[0].getsockname(), 5))

    asyncio.run(connect_without_accepting())


def test_a_worker_imports_nothing_slow_before_it_can_say_that_it_is_alive():
    code = "import sys, recbole_siurec.server.connections; print('numpy' in sys.modules)"
    assert python(code).strip() == "False"


def test_head_is_answered_like_get(running):
    for route in ("/health", "/similar?item=i5", "/similar?item=gone"):
        status, length, _ = ask(running, "GET", route)
        assert ask(running, "HEAD", route) == (status, length, b"")


def test_only_cheap_requests_run_on_the_event_loop(running, monkeypatch):
    def on_loop(route, body, quick_history=1000):
        def noting(*arguments):
            threads.append(threading.current_thread())
            return reply_with_lists(*arguments)

        threads = []
        monkeypatch.setattr(app, "reply_with_lists", noting)
        running.switch.served = replace(running.switch.served, quick_history=quick_history)
        assert ask(running, "POST", route, body)[0] == 200
        return threads == [running.thread]

    assert on_loop("/recommend", {"users": "u1", "where": {"category": "jam"}, "with": "title"})
    assert on_loop("/rank", {"user": "u1", "items": ["i1", "i2"]})
    assert not on_loop("/similar", {"item": "i1"}, quick_history=0)
    assert not on_loop("/recommend", {"history": {"a": ["i1"] * 1001}})
    assert not on_loop("/rank", {"user": "u1", "items": ["i1"], "explain": True})
    assert not on_loop("/rank", {"user": "u1", "items": ["i1"] * 5000, "top": 1})
    assert not on_loop("/similar", {"item": "i1", "where": {"price": list(range(100))}})
    assert not on_loop(
        "/recommend", {"users": "u1"}, quick_history=1
    )  # the stored events count too


def test_a_run_is_timed_to_find_which_histories_are_cheap(fitted, monkeypatch):
    for seconds_per_event, expected in ((1e-6, 1000), (2e-4, 100), (1, 0)):
        monkeypatch.setattr(
            served_run, "_time_short_lists", lambda _, n, x=seconds_per_event: n * x
        )
        assert PathReloader(fitted).served.quick_history == expected


def test_a_streamed_answer_is_the_whole_one(running, fitted, monkeypatch):
    asked = {"users": ["u1", "new", "u2"], "with": "title,price", "explain": True}
    ranked = {"user": "u1", "items": ["gone", "i1", "i2", "i3"], "with": "title"}
    requests = [("/recommend", asked), ("/rank", ranked)]
    whole = [ask(running, "POST", *request) for request in requests]
    monkeypatch.setattr("recbole_siurec.inference.requests.handler._CELL_BYTES_PER_BLOCK", 70)
    monkeypatch.setattr("recbole_siurec.server.replies._MOST_BYTES_HELD", 100)
    for request, (_, length, content) in zip(requests, whole, strict=True):
        assert (int(length), list(json.loads(content))) == (len(content), ["items", "warnings"])
        assert ask(running, "POST", *request) == (200, None, content)


def test_long_cells_are_never_all_held(fitted):
    run = recbole_siurec.load(fitted)._run
    run.names.shelf.column("title", "with").cells = PackedStrings(
        **PackedStrings.arrays(["x" * 70_000] * 129)
    )
    answers = RequestHandler(run, print, {"top": 100, "with": "title"})
    tracemalloc.start()
    try:
        blocks = answers.recommend([f"u{n}" for n in range(10)], None, "none")
        size = sum(len(cell) for block in blocks for cell in block["title"])
        assert (size, tracemalloc.get_traced_memory()[1] < size / 5) == (70_000_000, True)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["vectors", "dense", "sparse", "counted", "Auto"])
def test_small_blocks_give_the_same_lists_and_reasons(served, kind, monkeypatch):
    run = recbole_siurec.load(served(kind))
    history = {"new": run.item_ids[::3]}

    def explained(top):
        lists = run.recommend(["u1", "u2", "new"], top, history, explain=True)
        return lists[lists["rank"] <= 5].drop(columns="score").to_numpy().tolist()

    expected = explained(5)
    assert any(row[-1] for row in expected)
    monkeypatch.setattr("recbole_siurec.inference.scorers.reasons._CREDITS_PER_BLOCK", 30)
    monkeypatch.setattr("recbole_siurec.inference.batch_recommender._EVENTS_PER_GROUP", 1)
    assert explained(5) == explained(60) == expected


def test_a_body_of_very_many_parts_is_refused_unless_they_are_text():
    for parts in ([[]] * 2001, [0] * 60_002, [""] * 200_000):
        with pytest.raises(InputError, match="body: it may hold at most"):
            Recommend.from_json(json.dumps({"users": "u1", "block": parts}).encode())
    ids = ['[{",' * 200 + "\\"] * 400
    assert Recommend.from_json(json.dumps({"users": ids}).encode()).users == ids


def test_a_suggestion_among_many_names_compares_only_a_few(monkeypatch):
    def counting(word, names, **options):
        compared.extend(names)
        return closest(word, names, **options)

    names = [np.random.default_rng(n).bytes(16).hex() for n in range(2000)]
    compared, closest = [], difflib.get_close_matches
    monkeypatch.setattr(difflib, "get_close_matches", counting)
    assert names[1234] in suggestion(names[1234][:9] + names[1234][10:], names)
    assert len(compared) < 50


def test_a_request_finds_an_id_in_another_spelling():
    known = ["", "caf\u00e9", "the\u0301", "red mug", "anna@shop.example", "7", "a\xa0b", "a b"]
    asked = ["cafe\u0301", "th\u00e9", "red\xa0mug\u200b", "Anna@Shop.example", "7.0", "a\xa0b"]
    assert IdMap.of(known).places([*asked, "Red mug"]).tolist() == [
        1,
        2,
        3,
        4,
        5,
        6,
        0,
    ]


def list_of(following):
    answers = RequestHandler(following.served.run, print, {})
    return joined(answers.recommend(["u1"], None, None))["item_id"].tolist()


@pytest.fixture
def all_mapped(monkeypatch):
    monkeypatch.setattr("recbole_siurec.storage.archive._SHARED_FROM", 0)


@pytest.mark.usefixtures("all_mapped")
def test_files_copied_over_a_run_are_served_only_once_all_are_there(served, temporary):
    old, new = (recbole_siurec.load(served(x)).top("u1")[0] for x in ("Auto", "sparse"))
    following = PathReloader(shutil.copytree(served("Auto"), Path("run").absolute()))
    for name in ("weights.safetensors", "data.safetensors", "run.json", "result.json"):
        content = (served("sparse") / name).read_bytes()
        for part in (b"", content[: len(content) // 2], content):
            assert list_of(following) == old != new
            Path("run", name).write_bytes(part)
            following.look(), following.look()
            assert str(temporary) not in str(following.refused)
    assert (list_of(following), following.refused, list(temporary.iterdir())) == (new, None, [])


def test_a_failed_reload_is_tried_again_after_a_pause(served, monkeypatch, caplog):
    def failing(*paths):
        attempts.append(paths)
        raise OSError(errno.EMFILE, "Too many open files")

    point(served("Auto"))
    following, attempts, clock = PathReloader(Path("current")), [], SimpleNamespace(now=0)
    monkeypatch.setattr(reloading, "time", SimpleNamespace(monotonic=lambda: clock.now))
    point(served("sparse"))
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(shutil, "copyfile", failing)
        for clock.now in (0, 0.25, 0.5, 1.25, 1.5):
            following.look()
    assert (len(attempts), caplog.text.count("Still serving")) == (2, 1)
    assert "Too many open files" in following.refused
    clock.now = 3
    following.look()
    assert (following.served.run.manifest.model, following.refused) == ("NormEASE", None)


def test_a_worker_can_start_while_the_path_holds_no_run(served, temporary):
    point(served("Auto"))
    with closing(Publisher(Path("current"))) as publisher:
        point("nowhere")
        publisher.look()
        worker = NoticeSwitch(publisher.notice_path)
        assert (list_of(worker), "nowhere" in worker.refused) == (list_of(publisher), True)
        point(served("sparse"))
        publisher.look(), worker.look()
        assert (worker.served.run.manifest.model, worker.refused) == ("NormEASE", None)
        assert len(list(temporary.iterdir())) == 2  # one copy, and the notice
    assert not list(temporary.iterdir())


def test_only_the_copies_of_dead_servers_are_cleared(temporary):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    dead, living = (temporary / f"{run_copy._prefix()}{x}-abc" for x in (ended.pid, os.getppid()))
    for folder in (dead, living, temporary / "other"):
        folder.mkdir()
    run_copy.remove_abandoned_folders()
    assert set(temporary.iterdir()) == {living, temporary / "other"}


def test_a_loaded_small_run_outlives_its_files(served):
    run = recbole_siurec.load(shutil.copytree(served("Auto"), "run"))
    before = run.top("u1")
    shutil.copytree(served("sparse"), "run", dirs_exist_ok=True)
    assert run.top("u1") == before


@pytest.mark.usefixtures("all_mapped")
def test_a_loaded_large_run_says_that_it_was_overwritten(served):
    run = recbole_siurec.load(shutil.copytree(served("Auto"), "run"))
    weights = Path("run/weights.safetensors")
    content, before = weights.read_bytes(), run.top("u1")
    weights.touch()
    assert run.top("u1") == before
    for other in (b"", (served("sparse") / weights.name).read_bytes().ljust(len(content))):
        weights.write_bytes(other[: len(content)])
        with pytest.raises(InputError, match="was overwritten"):
            run.top("u1")


def test_web_concurrency_does_not_set_the_number_of_workers(fitted, monkeypatch):
    counts = []
    monkeypatch.setenv("WEB_CONCURRENCY", "3")
    monkeypatch.setattr(uvicorn, "run", lambda *x, **y: counts.append(uvicorn.Config(*x, **y)))
    monkeypatch.setattr(uvicorn.Config, "configure_logging", lambda _: None)
    serve.serve(fitted, port=0)
    assert [config.workers for config in counts] == [1]


@pytest.mark.slow
def test_workers_end_and_tidy_up_when_their_parent_is_killed(fitted, temporary):
    with serving(fitted, "--workers=2", TMPDIR=str(temporary)) as own:
        assert all("ready" in own.process.stderr.readline() for _ in range(2))
        children = psutil.Process(own.process.pid).children()
        assert list(temporary.iterdir())
        own.process.kill()
        try:
            own.process.communicate(timeout=60)  # the pipe closes when its last writer has ended
        finally:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    assert not list(temporary.iterdir())
