"""Training in two processes, on this machine's loopback."""

import json
import signal
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import torch
import torch.distributed as dist

import recbole_siurec
from recbole_siurec import InputError, TrainingError
from recbole_siurec.training.distributed import watch
from recbole_siurec.training.loop import LoopTrainer
from tests.helpers import EXACT, PROGRAM, free_port, python, scores_of, spawn, wait_for

QUICK = EXACT | {"epochs": 3, "train_batch_size": 278, "use_gpu": False}  # batches of even size


def assert_same_model(first, second, **tolerance):
    scores = (scores_of(recbole_siurec.load(result["output"]).model) for result in (first, second))
    torch.testing.assert_close(*scores, **tolerance)


def test_two_ranks_train_the_model_of_one_across_a_lost_process(planted):
    """BPR and L2 split exactly over the ranks; uniformity, left out here, does not."""
    options = QUICK | {"variant": "FSI", "reg_form": "batch", "reg_weight": 1e-3, "refit": True}
    before = set(psutil.Process().children())

    def end_the_other_rank(*_):
        for process in set(psutil.Process().children()) - before:
            process.kill()

    with (
        patch.object(LoopTrainer, "_log", end_the_other_rank),
        pytest.raises(TrainingError, match="Lost"),
    ):
        recbole_siurec.run("SIURec", planted, nproc=2, output="two", **options)
    assert Path("two/checkpoint.safetensors").is_file()
    two = recbole_siurec.run("SIURec", planted, nproc=2, output="two", resume=True, **options)
    one = recbole_siurec.run("SIURec", planted, **options)
    assert two["history"][-1]["loss"] == pytest.approx(one["history"][-1]["loss"], rel=1e-4)
    assert_same_model(one, two, atol=2e-3, rtol=2e-3)
    assert set(psutil.Process().children()) == before


@pytest.mark.slow
def test_leaving_right_after_a_message_never_deadlocks():
    code = """
import faulthandler, torch, torch.distributed as dist
from recbole_siurec.training.distributed import ranks
for turn in range(1000):
    faulthandler.dump_traceback_later(60, exit=True)  # a deadlock fails the test, and ends it
    ranks.join(torch.device("cpu"), 0, 1, "localhost", store=dist.HashStore())
    dist.broadcast(torch.zeros(3), 0)
    ranks.leave()
print(dist.is_initialized())
"""
    assert python(code).split()[-1] == "False"


STALLING = """
import os, pathlib, signal, sys, time
import recbole_siurec

class Stalling(recbole_siurec.LightGCN):
    epochs_begun = 0

    def train(self, mode=True):
        self.epochs_begun += mode
        while self.epochs_begun == 3 and os.environ.get("STALL"):
            pathlib.Path(f"stalled-{os.getpid()}").touch()
            time.sleep(0.05)
        return super().train(mode)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
"""


@pytest.mark.parametrize(
    "fault",
    [
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("ctrl-c", "first killed")),
        "other killed",
    ],
)
def test_all_ranks_end_soon_after_one_does_and_the_run_resumes(planted, monkeypatch, fault):
    """Both ranks are busy, as in a long step, so no failed message tells either of the other."""
    Path("stalling.py").write_text(STALLING)
    options = QUICK | {"model": "stalling.py:Stalling", "dataset": planted, "output": "run"}
    with monkeypatch.context() as patched:
        patched.setenv("STALL", "1")
        first = spawn(*PROGRAM, "--nproc=2", *(f"--{key}={x}" for key, x in options.items()))
    try:
        wait_for(lambda: len(list(Path().glob("stalled-*"))) == 2, first)
        (other,) = psutil.Process(first.pid).children()
        victim = other if fault == "other killed" else first
        victim.send_signal(signal.SIGINT if fault == "ctrl-c" else signal.SIGKILL)
        assert first.wait(20) == {"ctrl-c": 130, "first killed": -9, "other killed": 1}[fault]
        deadline = time.monotonic() + 20
        with suppress(psutil.NoSuchProcess):
            while other.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)
    finally:
        first.kill()
    assert Path("run/checkpoint.safetensors").is_file()
    assert recbole_siurec.run(resume=True, **options)["epochs_run"] == 3


def test_machines_notice_one_that_gives_up_falls_silent_or_is_gone(monkeypatch):
    port = free_port()
    server = dist.TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False)
    first, second = (watch.Heartbeat(dist.TCPStore("127.0.0.1", port), n, 1, 2) for n in (0, 1))
    assert not second.is_broken()
    assert not first.is_broken()
    with monkeypatch.context() as patched:
        later = time.monotonic() + 61
        patched.setattr(watch.time, "monotonic", lambda: later)
        assert first.is_broken()
        second.is_broken()
        assert not first.is_broken()
    second.give_up()
    assert first.is_broken()
    server.delete_key("gave up")
    assert not second.is_broken()
    del server
    assert second.is_broken()


def test_another_machine_lends_its_process_to_a_stock_model(planted):
    meeting = {"world_size": 2, "ip": "127.0.0.1", "port": free_port()}
    helper = spawn(
        *PROGRAM, "--group_offset=1", "--use_gpu=False", *(f"--{k}={v}" for k, v in meeting.items())
    )
    try:
        two = recbole_siurec.run("BPR", planted, output="two", **QUICK, **meeting)
        assert helper.wait(120) == 0
    finally:
        helper.kill()
    assert [path.name for path in Path().iterdir()] == ["two"]
    assert_same_model(recbole_siurec.run("BPR", planted, **QUICK), two, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_recboles_own_nproc_agrees_on_the_weights_and_writes_once(planted):
    given = QUICK | {"data_path": str(planted.parent), "variant": "CW", "window_steps": 2}
    Path("script.py").write_text(
        f"""
import json, os, recbole_siurec
recbole_siurec.register()
from recbole.quick_start import run
from recbole_siurec.training import SIURecTrainer

step = SIURecTrainer._step
def noted(self, *arguments):
    values = step(self, *arguments)
    state = [self.model.summary(), self.model.table.sum().item()]
    print(json.dumps([state, values[0].item()]), file=open(f"{{os.getpid()}}.jsonl", "a"))
    return values
SIURecTrainer._step = noted

if __name__ == "__main__":
    meeting = dict(nproc=2, ip="127.0.0.1", port={free_port()})
    result = run("SIURec", "planted", config_dict={given}, **meeting)
    print(result["test_result"]["hit@10"])
"""
    )
    assert float(python("import runpy; runpy.run_path('script.py', run_name='__main__')")) > 0.5
    first, second = ([*map(json.loads, f.read_text().splitlines())] for f in Path().glob("*.jsonl"))
    assert len(first) == 15
    for (state, loss), (other_state, other_loss) in zip(first, second, strict=True):
        assert state == other_state
        assert loss != other_loss
    assert len(list(Path("saved").iterdir())) == 1


def test_settings_that_cannot_work_are_refused(planted):
    with pytest.raises(InputError, match="world_size"):
        recbole_siurec.run("SIURec", planted, nproc=2, world_size=3, group_offset=2)
    for entry in (recbole_siurec.tune, recbole_siurec.benchmark):
        with pytest.raises(InputError, match="Ray"):
            entry("SIURec", planted, nproc=2)
