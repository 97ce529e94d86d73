"""Nothing is lost: killed processes, full disks, damaged files and busy folders."""

import json
import shutil
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.stages import checkpoints
from recbole_siurec.storage import archive
from recbole_siurec.storage.folder import create_dated_folder
from recbole_siurec.training.loop import LoopTrainer
from tests.forked import RUN_PROGRAM, Forked
from tests.helpers import BRIEF, SMALL, known_to, wait_for

SETTINGS = SMALL | {"epochs": 40, "stopping_step": 100, "train_batch_size": 256}
SETTINGS |= {"graph_trials": 2, "probe_epochs": 1}
FLAGS = [f"--{key}={value}" for key, value in SETTINGS.items()]


def outcome(folder):
    """Return all of a finished run that does not depend on the clock."""
    result = json.loads(Path(folder, "result.json").read_text())
    for record in (result, *result["history"]):
        for key in ("seconds", "validation_seconds", "search_seconds"):
            record.pop(key, None)
    weights = archive.read(Path(folder, "weights.safetensors")).value(key="state_dict")
    return result, {name: torch.as_tensor(value).tolist() for name, value in weights.items()}


@pytest.fixture(scope="module")
def unbroken(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    recbole_siurec.run("SIURec", planted, output=folder, **SETTINGS)
    return outcome(folder)


@pytest.fixture
def interrupt(monkeypatch):
    """A function that trains into `run` until so many epochs are saved, and then acts as Ctrl-C."""

    def until(epochs, model, dataset, /, **settings):
        stop = Mock(side_effect=[None] * (epochs - 1) + [KeyboardInterrupt])
        with monkeypatch.context() as patched:
            patched.setattr(checkpoints, "_MAX_TIME_SHARE", 1e9)  # save after every epoch
            patched.setattr(LoopTrainer, "_log", stop)
            with pytest.raises(KeyboardInterrupt):
                recbole_siurec.run(model, dataset, output="run", **settings)

    return until


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(command, planted, unbroken):
    arguments = ["--dataset", planted, "--output=run", "--resume", *FLAGS]
    checkpoint = Path("run/checkpoint.safetensors")

    def written():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0

    for stop in (signal.SIGKILL, signal.SIGINT):
        before = written()
        process = Forked(RUN_PROGRAM, *arguments)
        wait_for(lambda before=before: written() > before, process)
        process.send_signal(signal.SIGSTOP)
        assert "in use by another process" in command(*arguments)[2]
        process.send_signal(stop)
        process.send_signal(signal.SIGCONT)
        assert process.wait() != 0
        assert "Traceback" not in process.read("stderr")
        assert "--resume" in command("recommend", "run", "--output=lists.csv")[2]
    status, _, messages = command(*arguments)
    assert status == 0
    assert "Resuming after epoch" in messages
    assert outcome("run") == unbroken


@pytest.mark.parametrize("file", ["checkpoint", "run.json", "result.json"])
def test_a_kill_in_the_middle_of_a_write(command, planted, unbroken, file):
    code = f"""
import os, pathlib, signal
from recbole_siurec.cli.main import main
rename = pathlib.Path.replace
def half_written(path, target):
    if target.name.startswith({file!r}) and (target.exists() or "checkpoint" not in target.name):
        os.truncate(path, path.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(path, target)
pathlib.Path.replace = half_written
from recbole_siurec.commands.stages import checkpoints
checkpoints._MAX_TIME_SHARE = 1e9
main()
"""
    arguments = ["--dataset", planted, "--output=run", "--resume", *FLAGS]
    assert Forked(code, *arguments).wait() == -signal.SIGKILL
    assert command(*arguments)[0] == 0
    assert outcome("run") == unbroken
    assert not list(Path("run").glob("*.partial"))


def test_a_full_disk_leaves_the_last_good_state(command, planted, unbroken, interrupt):
    interrupt(3, "SIURec", planted, **SETTINGS)
    before = Path("run/checkpoint.safetensors").read_bytes()
    arguments = ["--dataset", planted, "--output=run", "--resume", *FLAGS]
    limit = len(before) - 1
    fill_disk = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    process = Forked(f"{fill_disk}; {RUN_PROGRAM}", *arguments)
    assert process.wait() == 1
    messages = process.read("stderr")
    assert "checkpoint.safetensors" in messages.splitlines()[-1]
    assert "Traceback" not in messages
    assert Path("run/checkpoint.safetensors").read_bytes() == before
    assert command(*arguments)[0] == 0
    assert outcome("run") == unbroken


# `check_model` proves for every model that its trainer's state resumes exactly. These go through
# the run folder, with one model for each kind of trainer and each stage that a run can stop in.
# Each has the model, its settings, and after how many epochs of all trainings it is stopped.
INTERRUPTIONS = {
    "after the last epoch": ("DirectAU", {}, 5),
    "with sampled validation": ("TransE", {"eval_args": {"mode": "uni5"}}, 2),
    "before stopping early": ("SIURec", {"stopping_step": 3, "min_steps": 0, "epochs": 50}, 4),
    "in a refit": ("SIURec", {"refit": True, "eval_step": 0}, 7),
    "with alternating optimisers": ("AdaGCL", {}, 2),
    "on sets": ("DPP", {}, 2),
    "after an architecture search": ("NAC", {"search_rank": 16, "search_steps": 3}, 2),
    "before blending": ("SIURecPlus", {"probe_epochs": 1}, 2),
    "in a blend's refit": ("SIURecPlus", {"probe_epochs": 1, "refit": "valid", "eval_step": 0}, 7),
    "with a graph part that gains too little": (
        "SIURecPlus",
        {"probe_epochs": 2, "least_graph_gain": 0.9, "refit": "valid"},
        2,
    ),
    "under RecBole's trainer": ("BPR", {}, 2),
    "under RecBole's trainer for knowledge graphs": ("CKE", {}, 2),
}


@pytest.mark.parametrize("case", INTERRUPTIONS)
def test_every_kind_of_training_resumes_exactly(planted, interrupt, case):
    model, settings, epochs = INTERRUPTIONS[case]
    settings = known_to(model, SMALL | BRIEF) | {"epochs": 5, "train_batch_size": 256} | settings
    recbole_siurec.run(model, planted, output="unbroken", **settings)
    interrupt(epochs, model, planted, **settings)
    recbole_siurec.run(model, planted, output="run", resume=True, **settings)
    assert outcome("run") == outcome("unbroken")


def test_what_cannot_be_resumed_is_refused_with_the_reason(command, planted, interrupt):
    data = shutil.copytree(planted, "planted")
    interrupt(2, "SIURec", data, **SETTINGS)
    checkpoint = Path("run/checkpoint.safetensors")
    rows = Path("planted/planted.inter")
    good = checkpoint.read_bytes()

    def refusal(*more):
        before = {path: path.read_bytes() for path in Path("run").iterdir()}
        status, _, messages = command("--dataset=planted", "--output=run", *more)
        assert status == 2
        assert {path: path.read_bytes() for path in Path("run").iterdir()} == before
        return messages

    assert "already holds a run" in refusal()
    assert "seed was 2020 and is now 1" in refusal("--resume", "--seed=1")
    assert "model was 'SIURec'" in refusal("--resume", "--model=LightGCN")
    one_bit_flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    for damaged in (good[:-100], one_bit_flipped, b""):
        checkpoint.write_bytes(damaged)
        assert "checkpoint.safetensors is truncated or damaged" in refusal("--resume")
    checkpoint.write_bytes(good)
    header, *lines = rows.read_text().splitlines(keepends=True)
    rows.write_text("".join([header, *sorted(lines)]))
    assert "the data changed" in refusal("--resume")


def test_a_folder_of_other_files_is_left_alone(planted):
    Path("notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        recbole_siurec.run("Pop", planted, output=".", resume=True)


def test_runs_in_the_same_second_get_folders_of_their_own():
    assert len({create_dated_folder(Path("saved"), "run") for _ in range(5)}) == 5
