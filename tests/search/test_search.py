"""`tune`: its files, its algorithms, and its state."""

import json
import math
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import yaml

import recbole_siurec
from recbole_siurec.commands import tune as tune_module
from recbole_siurec.commands.train import read_splits
from recbole_siurec.search import trial as trial_module
from recbole_siurec.search.state import Search
from recbole_siurec.training.setup import TrainingSetup
from tests.forked import RUN_PROGRAM, Forked
from tests.helpers import SMALL, python, wait_for

QUICK = SMALL | {"epochs": 3, "train_batch_size": 256, "n_layers": 1}
FLAGS = [f"--{key}={value}" for key, value in QUICK.items()]
RATES = "learning_rate quniform 0.001,0.008,0.001"


def search(dataset, space, **options):
    Path("my.test").write_text(space)
    return recbole_siurec.tune("LightGCN", dataset, params_file="my.test", **QUICK | options)


def column(result, key):
    return [trial[key] for trial in result["trials"]]


def test_a_search_writes_its_files_and_a_winner_that_trains_again(command, planted):
    Path("my.test").write_text("learning_rate choice [0.03, -1, 1e-6]")
    common = ["--model=LightGCN", "--dataset", planted]
    status, printed, _ = command("tune", *common, "--params_file=my.test", "--output=out", *FLAGS)
    result = json.loads(Path("out/result.json").read_text())
    assert status == 0
    assert "Best: trial 1, learning_rate=0.03" in printed
    assert column(result, "status") == ["finished", "failed", "finished"]
    assert pd.read_csv("out/trials.csv")["status"].tolist() == column(result, "status")
    assert Path("out/trials.png").read_bytes().startswith(b"\x89PNG")
    assert result["best"]["valid"] == result["trials"][0]["valid"]
    best = yaml.safe_load(Path("out/best.yaml").read_text())
    assert best == {"model": "LightGCN", "learning_rate": 0.03} | QUICK
    again = recbole_siurec.run(dataset=planted, config_files="out/best.yaml")
    assert again["test"] == result["best"]["test"]


@pytest.mark.usefixtures("no_pictures")
def test_exhaustive_is_every_point_on_data_read_once_and_without_the_test_set(planted, monkeypatch):
    read = Mock(wraps=read_splits)
    set_up = Mock(wraps=TrainingSetup)
    monkeypatch.setattr(tune_module, "read_splits", read)
    monkeypatch.setattr(trial_module, "TrainingSetup", set_up)
    space = "seed choice [1,2]\nn_layers quniform 1,3,1\nreg_weight choice [0,1e-2]"
    result = search(planted, space, epochs=1, algo="exhaustive", max_evals=5)
    assert len({tuple(params.values()) for params in column(result, "params")}) == 12
    assert read.call_count == 1
    assert [len(call.args[1].test) for call in set_up.call_args_list] == [0] * 12
    best = max(valid["ndcg@10"] for valid in column(result, "valid"))
    assert result["best"]["valid"]["ndcg@10"] == best


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("algo", ["random", "bayes"])
def test_draws_are_seeded_typed_and_in_range(planted, algo):
    space = "learning_rate loguniform -8,-2\nembedding_size quniform 16,20,16"
    first, second = (search(planted, space, algo=algo, max_evals=5, epochs=1) for _ in range(2))
    assert column(first, "params") == column(second, "params")
    assert column(first, "status") == ["finished"] * 5
    for params in column(first, "params"):
        assert -8 <= math.log(params["learning_rate"]) <= -2
        assert type(params["embedding_size"]) is int


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "my.test: there is nothing to search"),
        ("\nlerning_rate choice [1]", "my.test, line 2: lerning_rate is not a setting"),
        ("n_layers choise [1]", "Did you mean choice"),
        ("n_layers choice list(range(3))", "line 1: choice takes"),
        ("learning_rate uniform 2,1", "low must be below high"),
        ("learning_rate uniform 0,1", "no finite set of points"),
        ("split_seed choice [1,2]", "share one split"),
    ],
)
def test_a_mistake_in_the_space_stops_before_any_trial(command, planted, text, message):
    Path("my.test").write_text(text)
    flags = ["--params_file=my.test", "--algo=exhaustive", "--output=out"]
    status, _, messages = command("tune", "--dataset", planted, *flags)
    assert status == 2
    assert message in messages
    assert not Path("out").exists()


def test_a_bad_flag_of_tune_or_benchmark_is_refused_without_torch():
    Path("taken").mkdir()
    Path("taken/file").touch()
    mistakes = {
        "tune --algo=x": "algo: 'x' is not one of",
        "tune --tool=x": "tool: 'x' is not one of",
        "tune --ray_address=127.0.0.1:1": "needs --tool=Ray",
        "tune --params_file=none.test": "none.test",
        "tune --dataset=none.csv": "No data set",
        "tune --output=taken": "holds other files",
        "benchmark --models=SIURec --max_evals=2 --tool=x": "tool: 'x' is not one of",
        "benchmark --models=SIURec --max_evals=2 --output=taken": "holds other files",
        "benchmark --models=SIURec,LightGCN:n_layers=x --max_evals=2": "n_layers cannot be",
    }
    code = """
import sys
from recbole_siurec.cli.main import main
sys.stderr = sys.stdout
for line in sys.argv[1:]:
    assert main(line.split()) == 2
    assert "torch" not in sys.modules, line
"""
    printed = python(code, *mistakes).splitlines()
    for line, message in zip(printed, mistakes.values(), strict=True):
        assert message in line


def check_resuming(planted, **options):
    """Finish the search in `out`, and compare it with one that was never stopped."""
    ended_trials = json.loads(Path("out/trials.json").read_text())["trials"]
    resumed = search(planted, RATES, output="out", resume=True, **options)
    unbroken = search(planted, RATES, **options)
    assert 0 < len(ended_trials) < len(unbroken["trials"])
    assert resumed["trials"][: len(ended_trials)] == ended_trials  # their times too
    assert column(resumed, "valid") == column(unbroken, "valid")
    assert resumed["best"] == unbroken["best"]


@pytest.mark.usefixtures("no_pictures")
def test_an_interrupted_grid_resumes_without_repeating_a_trial(planted, monkeypatch):
    tell = Search.tell

    def interrupt_the_third(self, number, outcome):
        if number == 3:
            raise KeyboardInterrupt
        tell(self, number, outcome)

    with monkeypatch.context() as patches:
        patches.setattr(Search, "tell", interrupt_the_third)
        with pytest.raises(KeyboardInterrupt):
            search(planted, RATES, output="out", epochs=1)
    check_resuming(planted, epochs=1)


@pytest.mark.usefixtures("no_pictures")
def test_a_killed_search_resumes_with_the_same_draws(planted):
    Path("my.test").write_text(RATES)
    flags = ["--algo=bayes", "--max_evals=8", "--params_file=my.test", "--output=out", *FLAGS]
    process = Forked(RUN_PROGRAM, "tune", "--model=LightGCN", "--dataset", planted, *flags)
    wait_for(Path("out/trials.json").exists, process)
    process.kill()
    process.wait()
    check_resuming(planted, algo="bayes", max_evals=8)
