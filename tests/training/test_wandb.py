"""`log_wandb`, with the real client, offline. The tests read the files that it would upload."""

import json
import os
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import recbole_siurec
from recbole_siurec import InputError
from tests.helpers import QUICK_AUTO

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
wandb = pytest.importorskip("wandb")
QUICK = {"epochs": 3, "embedding_size": 16, "learning_rate": 0.3, "log_wandb": True}
BLOCK_BYTES = 32768
HEADER_BYTES = 7  # of the file, and of each fragment


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    quiet = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}
    settings = wandb.Settings(mode="offline", console="off", silent=True, disable_git=True, **quiet)
    wandb.setup(settings)
    yield
    wandb.teardown()


@dataclass
class Logged:
    name: str = ""
    group: str = ""
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    rows: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)


def records(file):
    """The file has LevelDB's log format: checksummed fragments in blocks, after a header."""
    from wandb.proto.wandb_internal_pb2 import Record

    content = file.read_bytes()
    start = HEADER_BYTES
    pending = b""
    while start + HEADER_BYTES <= len(content):
        _checksum, length, fragment_type = struct.unpack_from("<IHB", content, start)
        start += HEADER_BYTES
        pending += content[start : start + length]
        start += length
        left_in_block = -start % BLOCK_BYTES
        if left_in_block < HEADER_BYTES:
            start += left_in_block
        if fragment_type in (1, 4):  # a whole record, or its last fragment
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def logged_runs():
    wandb.teardown()
    runs = {}
    for file in Path("wandb").glob("offline-run-*/*.wandb"):
        run = Logged()
        for record in records(file):
            if record.HasField("run"):
                run.name = record.run.display_name
                run.group = record.run.run_group
                run.config = values(record.run.config.update)
            elif record.HasField("history"):
                run.rows.append(values(record.history.item))
            elif record.HasField("summary"):
                run.summary |= values(record.summary.update)
            elif record.HasField("exit"):
                run.exit_code = record.exit.exit_code
        run.summary = public(run.summary)
        assert run.name not in runs
        runs[run.name] = run
    return runs


def public(summary):
    return {key: value for key, value in summary.items() if not key.startswith("_")}


def figures(result):
    valid = {f"valid/{name}": value for name, value in result["valid"].items()}
    test = {f"eval/{name}": value for name, value in result["test"].items()}
    return valid | test | {key: result[key] for key in ("best_epoch", "epochs_run")}


def test_a_run_has_its_own_figures_and_neither_the_baselines_nor_the_refits(planted):
    flags = QUICK | {"epochs": 30, "refit": "valid"}
    result = recbole_siurec.run("BPR", planted, output="run", **flags)
    assert result["best_epoch"] < result["epochs_run"]
    assert result["test"] != result["baselines"]["popularity"]
    assert wandb.run is None
    recbole_siurec.evaluate("run")
    (run,) = logged_runs().values()
    assert (run.name, run.exit_code, run.config["embedding_size"]) == ("BPR-planted", 0, 16)
    assert run.summary == figures(result)
    for key, group in (("train/loss", "loss"), ("valid/ndcg@10", "valid")):
        expected = [record[group][key.partition("/")[2]] for record in result["history"]]
        assert [row[key] for row in run.rows] == expected


def test_fit_is_one_run_whatever_it_trains_inside(shop):
    flags = QUICK_AUTO | {"sources": "item_item", "log_wandb": True}
    result = recbole_siurec.fit(shop / "events.csv", output="run", **flags)
    (run,) = logged_runs().values()
    assert run.summary == figures(result)


@pytest.mark.usefixtures("no_pictures")
def test_each_run_and_trial_of_a_benchmark_is_a_run_beside_the_callers(planted):
    callers_run = wandb.init(name="mine")
    Path("study.yaml").write_text(
        "tune: true\nmodels: {BPR: {space: {embedding_size: [4, 8]}}, Pop: ~}\n"
        "sweeps: {weight_decay: {model: BPR, values: [0.5], seeds: 1}}"
    )
    flags = {"seeds": 2, "epochs": 1, "log_wandb": True}
    result = recbole_siurec.benchmark(None, planted, study="study.yaml", output="paper", **flags)
    assert wandb.run is callers_run
    callers_run.log({"still open": 1})
    callers_run.finish()
    runs = logged_runs()
    assert runs.pop("mine").summary == {"still open": 1}
    assert {run.group for run in runs.values()} == {"paper"}
    for run in result["runs"]:
        assert runs.pop(f"{run['label']}-planted-seed-{run['seed']}").summary == figures(run)
    assert runs.pop("BPR-planted-seed-2020-weight_decay=0.5").config["weight_decay"] == 0.5
    assert sorted(runs) == ["BPR-planted-trial-1", "BPR-planted-trial-2"]


@pytest.mark.usefixtures("no_pictures")
def test_trials_have_no_test_figures_and_a_failed_one_is_marked(planted):
    Path("hyper.test").write_text("embedding_size choice [4, 0]")
    result = recbole_siurec.tune("BPR", planted, params_file="hyper.test", output="s", **QUICK)
    runs = logged_runs()
    good, bad, winner = (runs.pop(f"BPR-planted-{x}") for x in ("trial-1", "trial-2", "winner"))
    assert not runs
    valid = {f"valid/{name}": value for name, value in result["trials"][0]["valid"].items()}
    assert good.summary == valid | {"epochs_run": 3, "status": "finished"}
    assert (good.config["embedding_size"], len(good.rows), good.exit_code) == (4, 3, 0)
    assert (bad.config["embedding_size"], bad.exit_code) == (0, 1)
    assert winner.summary == figures(json.loads(Path("s/trial-1/result.json").read_text()))


def test_a_wandb_sweep_gets_the_figures_in_its_own_run(planted):
    callers_run = wandb.init(name="agent's", settings=wandb.Settings(sweep_id="abc"))
    result = recbole_siurec.run("BPR", planted, **QUICK)
    assert wandb.run is callers_run
    assert public(dict(callers_run.summary)) == figures(result)
    callers_run.finish()
    assert list(logged_runs()) == ["agent's"]


def test_each_trainer_of_a_recbole_script_gets_a_run(planted):
    recbole_siurec.register()
    from recbole.quick_start import objective_function

    config = QUICK | {"dataset": "planted", "data_path": str(planted.parent), "backend": "torch"}
    results = [objective_function(config | {"model": x}) for x in ("FastLightGCN", "BPR")]
    wandb.finish()
    callers_run = wandb.init(name="mine")
    objective_function(config | {"model": "BPR"})
    assert wandb.run is callers_run
    callers_run.finish()
    runs = logged_runs()
    assert len(runs) == 3
    for result in results:
        summary = runs[f"{result['model']}-planted"].summary
        assert summary["eval/ndcg@10"] == result["test_result"]["ndcg@10"]
    best = results[0]["best_valid_result"]["ndcg@10"]
    assert runs["FastLightGCN-planted"].summary["valid/ndcg@10"] == best


def test_a_missing_client_is_told_before_training(planted, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "wandb", None)
        with pytest.raises(InputError, match="pip install wandb"):
            recbole_siurec.run("BPR", planted, output="run", **QUICK)
    assert not Path("run").exists()


def test_a_password_on_the_command_line_is_hidden_from_the_client(planted, monkeypatch):
    arguments = ["siurec", "--catalog=postgresql://shop:top secret@127.0.0.1/shop"]
    monkeypatch.setattr(sys, "argv", arguments)
    init = wandb.init
    seen = []
    monkeypatch.setattr(wandb, "init", lambda **options: seen.extend(sys.argv) or init(**options))
    recbole_siurec.run("Pop", planted, log_wandb=True)
    assert seen == ["siurec", "--catalog=postgresql://shop:***@127.0.0.1/shop"]
    assert sys.argv is arguments
