"""`serve --workers`: several processes that follow their parent."""

import os
import shutil
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import uvicorn

import recbole_siurec
from recbole_siurec.server.serve import TOKEN_VARIABLE, serve
from recbole_siurec.server.workers import NoticeReloader, RunPublisher
from tests.helpers import python, wait_for
from tests.server.servers import point_link, serve_in_process, served_list

WITH_TOKEN = {"Authorization": "Bearer secret"}


@contextmanager
def asking_meanwhile(server):
    """Ask for u1's list again and again. Gives the answers, with None for a failed request."""

    def ask():
        while not done.wait(0.005):
            answers.append(None)
            answers[-1] = server.ask("/recommend", {"users": "u1"}, **WITH_TOKEN)

    answers = []
    done = threading.Event()
    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield answers
    finally:
        done.set()
        thread.join()


def wait_for_all_workers(server, model, refuses_damage):
    """Wait until so many requests in a row find this state that each worker has had one."""

    def is_in_state():
        _, health = server.ask("/health", **WITH_TOKEN)
        return health["model"] == model and ("checksum" in str(health["refused"])) == refuses_damage

    wait_for(lambda: all(is_in_state() for _ in range(20)), server.process)


def kill_parent_and_wait_for_workers(server):
    children = psutil.Process(server.process.pid).children()
    server.process.kill()
    try:
        # The pipe closes once every process that writes to it has ended.
        _, messages = server.process.communicate(timeout=60)
        assert "Traceback" not in messages
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()


def test_workers_follow_a_link_without_dropping_a_request_and_end_with_their_parent(
    served, temp_folder
):
    """One server goes through its whole life, since starting its processes is most of the cost."""
    weights = shutil.copytree(served("vectors"), Path("damaged")) / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9] + b"different")
    point_link(served("dense"))
    variables = {TOKEN_VARIABLE: "secret", "TMPDIR": str(temp_folder)}
    with serve_in_process("current", "--workers=2", **variables) as server:
        assert server.ask("/health")[0] == 401
        assert server.ask("/health", Authorization="Bearer secre")[0] == 401
        assert all("ready" in server.process.stderr.readline() for _ in range(2))

        with asking_meanwhile(server) as answers:
            point_link("damaged")
            wait_for_all_workers(server, "NormEASE", refuses_damage=True)
            point_link(served("Auto"))
            wait_for_all_workers(server, "Auto", refuses_damage=False)
            n_answers = len(answers)
            wait_for(lambda: len(answers) > n_answers + 20, server.process)

        assert list(temp_folder.iterdir())
        kill_parent_and_wait_for_workers(server)
        assert not list(temp_folder.iterdir())

    assert None not in answers
    assert {status for status, _ in answers} == {200}
    lists = {tuple(row["item_id"] for row in answer["items"]) for _, answer in answers}
    expected = {tuple(recbole_siurec.load(served(name)).top("u1")[0]) for name in ("dense", "Auto")}
    assert lists == expected


@pytest.mark.parametrize("workers", [1, 2])
def test_serve_starts_the_workers_asked_for_and_tidies_up_when_they_end(
    fitted, temp_folder, monkeypatch, workers
):
    def note_workers(*arguments, **options):
        counts.append(uvicorn.Config(*arguments, **options).workers)

    counts = []
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr(uvicorn, "run", note_workers)
    monkeypatch.setattr(uvicorn.Config, "configure_logging", lambda _: None)
    with patch.dict(os.environ, WEB_CONCURRENCY="3"):
        serve(fitted, port=0, workers=workers)
    assert counts == [workers]
    assert not list(temp_folder.iterdir())


def test_a_worker_can_start_while_the_path_holds_no_run(served, temp_folder):
    point_link(served("Auto"))
    with closing(RunPublisher(Path("current"))) as publisher:
        point_link("nowhere")
        publisher.poll()
        worker = NoticeReloader(publisher.notice_path)
        assert served_list(worker) == served_list(publisher)
        assert "nowhere" in worker.refusal

        point_link(served("sparse"))
        publisher.poll()
        worker.poll()
        assert worker.served.run.manifest.model == "NormEASE"
        assert worker.refusal is None
        assert len(list(temp_folder.iterdir())) == 2  # one copy, and the notice
    assert not list(temp_folder.iterdir())


def test_a_worker_imports_nothing_slow_before_it_can_say_that_it_is_alive():
    code = "import sys, recbole_siurec.server.connections; print('numpy' in sys.modules)"
    assert python(code).strip() == "False"
