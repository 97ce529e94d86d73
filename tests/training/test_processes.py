"""Training in several processes, on this machine's loopback."""

import json
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock, patch

import psutil
import pytest
import torch
import torch.distributed as dist

import recbole_siurec
from recbole_siurec import InputError, TrainingError
from recbole_siurec.cli.main import main
from recbole_siurec.training.distributed import watch
from recbole_siurec.training.loop import LoopTrainer
from tests.forked import RUN_PROGRAM, RUN_SCRIPT, Forked
from tests.helpers import EXACT, free_port, scores_of, wait_for

# The batches have an even size. The portable backend spares each new process Numba's start.
QUICK = EXACT | {"epochs": 3, "train_batch_size": 278, "use_gpu": False, "backend": "torch"}
SECONDS_TO_END = 20

# Both ranks stay busy in their third epoch, as in a long step, so that no failed message tells
# either of the other.
STALLING_MODEL = """
import os, pathlib, time
import torch.distributed as dist
import recbole_siurec

class Stalling(recbole_siurec.LightGCN):
    epochs_begun = 0

    def train(self, mode=True):
        self.epochs_begun += mode
        while self.epochs_begun == 3 and dist.is_initialized():
            pathlib.Path(f"stalled-{dist.get_rank()}-{os.getpid()}").touch()
            time.sleep(0.05)
        return super().train(mode)
"""
STALLING_RUN = QUICK | {"model": "stalling.py:Stalling", "output": "run"}


def assert_same_model(first, second, **tolerance):
    scores = [scores_of(recbole_siurec.load(result["output"]).model) for result in (first, second)]
    torch.testing.assert_close(*scores, **tolerance)


def as_flags(options):
    return [f"--{key}={value}" for key, value in options.items()]


def descendants():
    return set(psutil.Process().children(recursive=True))


def assert_all_end(processes):
    deadline = time.monotonic() + SECONDS_TO_END
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)


def stalled_ranks():
    """Return the process id of each rank that has stalled, in the order of the ranks."""
    return [int(file.name.split("-")[2]) for file in sorted(Path().glob("stalled-*"))]


def assert_resumes_alone(planted):
    assert Path("run/checkpoint.safetensors").is_file()
    assert recbole_siurec.run(dataset=planted, resume=True, **STALLING_RUN)["epochs_run"] == 3


def test_two_ranks_train_the_model_of_one_across_a_lost_process(planted):
    """BPR and L2 split exactly over the ranks. Uniformity does not, and is left out here."""
    options = QUICK | {"variant": "FSI", "reg_form": "batch", "reg_weight": 1e-3, "refit": True}
    options["hide_batch"] = False  # A rank would hide only its own share of the batch.
    options["backend"] = "numba"  # It must leave Adam's step until the gradients are averaged.
    before = descendants()

    def kill_launcher_and_follower(*_):
        for process in descendants() - before:
            process.kill()

    with (
        patch.object(LoopTrainer, "_log", kill_launcher_and_follower),
        pytest.raises(TrainingError, match="Lost another process"),
    ):
        recbole_siurec.run("SIURec", planted, nproc=2, output="two", **options)
    assert Path("two/checkpoint.safetensors").is_file()
    two = recbole_siurec.run("SIURec", planted, nproc=2, output="two", resume=True, **options)
    alone = recbole_siurec.run("SIURec", planted, **options)
    assert two["history"][-1]["loss"] == pytest.approx(alone["history"][-1]["loss"], rel=1e-4)
    assert_same_model(alone, two, atol=2e-3, rtol=2e-3)
    assert descendants() == before


@pytest.mark.parametrize(("fault", "status"), [("ctrl-c", 130), ("follower killed", 1)])
def test_a_fault_ends_busy_ranks_quietly_and_the_run_resumes(planted, capfd, fault, status):
    Path("stalling.py").write_text(STALLING_MODEL)
    before = descendants()
    started = set()
    run_ended = threading.Event()

    def strike():
        while len(stalled_ranks()) < 2:
            if run_ended.wait(0.05):
                return
        started.update(descendants() - before)
        if fault == "ctrl-c":
            signal.raise_signal(signal.SIGINT)
        else:
            psutil.Process(stalled_ranks()[1]).kill()

    # A background job inherits SIGINT ignored.
    inherited_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=strike).start()
    try:
        assert main(as_flags(STALLING_RUN | {"dataset": planted, "nproc": 2})) == status
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        run_ended.set()
        signal.signal(signal.SIGINT, inherited_handler)
    assert len(started) == 2  # the launcher and the follower
    assert_all_end(started)
    messages = capfd.readouterr().err
    assert "Traceback" not in messages
    assert ("error: Lost another process" in messages) == (fault == "follower killed")
    assert_resumes_alone(planted)


def test_a_killed_script_without_a_main_guard_leaves_no_orphan(planted):
    Path("stalling.py").write_text(STALLING_MODEL)
    options = STALLING_RUN | {"dataset": str(planted), "nproc": 2}
    Path("script.py").write_text(f"import recbole_siurec\nrecbole_siurec.run(**{options})")
    caller = Forked(RUN_SCRIPT)
    try:
        wait_for(lambda: len(stalled_ranks()) == 2, caller)
        started = psutil.Process(caller.pid).children(recursive=True)
    finally:
        caller.kill()
        caller.wait()
    assert len(started) == 2
    assert_all_end(started)
    assert_resumes_alone(planted)


def test_outside_the_main_thread_a_loss_only_releases_what_is_waited_for():
    released = threading.Event()
    outcomes = []

    def train():
        with watch.watching(is_lost=lambda: True, release=released.set):
            outcomes.append(released.wait(SECONDS_TO_END))

    with patch.object(watch, "_GRACE_SECONDS", 0):
        thread = threading.Thread(target=train)
        thread.start()
        thread.join()
    assert outcomes == [True]


def test_machines_notice_one_that_gives_up_falls_silent_or_is_gone(monkeypatch):
    server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    first = watch.Heartbeat(dist.TCPStore("127.0.0.1", server.port), range(1), world_size=2)
    second = watch.Heartbeat(dist.TCPStore("127.0.0.1", server.port), range(1, 2), world_size=2)
    assert second.exchange()
    assert first.exchange()
    with monkeypatch.context() as patched:
        later = time.monotonic() + watch.SILENCE_SECONDS + 1
        patched.setattr(watch, "time", Mock(monotonic=lambda: later))
        assert not first.exchange()
        second.exchange()
        assert first.exchange()
    second.give_up()
    assert not first.exchange()
    server.delete_key("gave up")
    assert second.exchange()
    del server
    assert not second.exchange()


def test_another_machine_lends_its_process_to_a_stock_model(planted):
    meeting = {"world_size": 2, "ip": "127.0.0.1", "port": free_port()}
    other_machine = Forked(RUN_PROGRAM, "--group_offset=1", "--use_gpu=False", *as_flags(meeting))
    try:
        two = recbole_siurec.run("BPR", planted, output="two", **QUICK, **meeting)
        assert other_machine.wait(120) == 0
    finally:
        other_machine.kill()
    assert [path.name for path in Path().iterdir()] == ["two"]
    assert_same_model(recbole_siurec.run("BPR", planted, **QUICK), two, atol=1e-4, rtol=1e-3)


def test_leaving_right_after_a_message_never_deadlocks():
    code = """
import faulthandler, torch, torch.distributed as dist
from recbole_siurec.training.distributed import ranks
for turn in range(400):
    faulthandler.dump_traceback_later(60, exit=True)  # A deadlock fails the test, and ends it.
    ranks.join(torch.device("cpu"), 0, 1, "127.0.0.1", store=dist.HashStore())
    dist.broadcast(torch.zeros(3), 0)
    ranks.leave()
print(dist.is_initialized())
"""
    assert Forked(code).output().split()[-1] == "False"


def test_recboles_nproc_agrees_on_the_weights_and_writes_once(planted):
    """Its ranks are forked, to start at once. `tests/plugin/test_register.py` has spawned ones."""
    config = QUICK | {"data_path": str(planted.parent), "variant": "CW", "window_steps": 2}
    Path("script.py").write_text(
        f"""
import functools, json, os, recbole_siurec, torch.multiprocessing as mp
recbole_siurec.register()
from recbole.quick_start import run
from recbole_siurec.training import GradientTrainer

step = GradientTrainer._step
def noted_step(self, *arguments):
    values = step(self, *arguments)
    state = [self.model.summary(), self.model.table.sum().item()]
    print(json.dumps([state, values[0].item()]), file=open(f"{{os.getpid()}}.jsonl", "a"))
    return values
GradientTrainer._step = noted_step

if __name__ == "__main__":
    mp.spawn = functools.partial(mp.start_processes, start_method="fork")
    meeting = dict(nproc=2, ip="127.0.0.1", port={free_port()})
    result = run("SIURec", "planted", config_dict={config}, **meeting)
    print(result["test_result"]["hit@10"])
"""
    )
    assert float(Forked(RUN_SCRIPT).output()) > 0.5
    first, second = (file.read_text().splitlines() for file in Path().glob("*.jsonl"))
    assert len(first) == 15
    for line, other_line in zip(first, second, strict=True):
        state, loss = json.loads(line)
        other_state, other_loss = json.loads(other_line)
        assert state == other_state
        assert loss != other_loss
    assert len(list(Path("saved").iterdir())) == 1


def test_settings_that_cannot_work_are_refused(planted):
    with pytest.raises(InputError, match="world_size"):
        recbole_siurec.run("SIURec", planted, nproc=2, world_size=3, group_offset=2)
    for command in (recbole_siurec.tune, recbole_siurec.benchmark):
        with pytest.raises(InputError, match="Ray"):
            command("SIURec", planted, nproc=2)
