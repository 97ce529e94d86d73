"""`tune`: its files, its back ends, and its state."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.commands import train as quick_start
from recbole_siurec.commands import tune as tuning
from recbole_siurec.config.settings import resolve
from recbole_siurec.config.text import read_small_text
from recbole_siurec.search import trial
from recbole_siurec.search.space import fit_space, parse_space
from recbole_siurec.training.setup import TrainingSetup
from tests.helpers import PROGRAM, ROOT, SMALL, spawn, wait_for

# Two hopeless rates come last, when ASHA has better trials to compare them with.
GRID = "learning_rate choice [0.03, -1, 1e-6, 1e-7]\n"
QUICK = SMALL | {"epochs": 12, "train_batch_size": 256, "n_layers": 1}
FLAGS = [f"--{key}={value}" for key, value in QUICK.items()]


def search(dataset, space, **options):
    Path("my.test").write_text(space)
    return recbole_siurec.tune("LightGCN", dataset, params_file="my.test", **QUICK | options)


def column(result, key):
    return [each[key] for each in result["trials"]]


def test_a_search_writes_its_files_and_a_winner_that_trains_again(command, planted):
    Path("my.test").write_text(GRID)
    common = ["--model=LightGCN", "--dataset", planted]
    status, printed, _ = command("tune", *common, "--params_file=my.test", "--output=out", *FLAGS)
    result = json.loads(Path("out/result.json").read_text())
    assert status == 0
    assert "Best: trial 1, learning_rate=0.03" in printed
    assert column(result, "status") == ["finished", "failed", "finished", "finished"]
    assert pd.read_csv("out/trials.csv")["status"].tolist() == column(result, "status")
    assert Path("out/trials.png").read_bytes().startswith(b"\x89PNG")
    assert result["best"]["valid"] == result["trials"][0]["valid"]
    again = recbole_siurec.run(dataset=planted, config_files="out/best.yaml")
    assert again["test"] == result["best"]["test"]


def test_exhaustive_is_every_point_on_data_read_once_and_without_the_test_set(planted, monkeypatch):
    reads, test_rows = [], []

    def reading(*arguments):
        reads.append(1)
        return quick_start.read_splits(*arguments)

    def training(settings, parts):
        test_rows.append(len(parts.test))
        return TrainingSetup(settings, parts)

    monkeypatch.setattr(tuning, "read_parts", reading)
    monkeypatch.setattr(trial, "Assembly", training)
    space = "seed choice [1,2,3]\nn_layers quniform 1,4,1\nreg_weight choice [0,1e-4,1e-2]"
    result = search(planted, space, epochs=1, algo="exhaustive", max_evals=5)
    assert len({tuple(params.values()) for params in column(result, "params")}) == 36
    assert (reads, test_rows) == ([1], [0] * 36)
    best = max(valid["ndcg@10"] for valid in column(result, "valid"))
    assert result["best"]["valid"]["ndcg@10"] == best


@pytest.mark.parametrize("algo", ["random", "bayes"])
def test_draws_are_seeded_typed_and_in_range(planted, algo):
    space = "learning_rate loguniform -8,-2\nembedding_size quniform 16,20,16"
    first, second = (search(planted, space, algo=algo, max_evals=6, epochs=1) for _ in range(2))
    assert column(first, "params") == column(second, "params")
    assert column(first, "status") == ["finished"] * 6
    for params in column(first, "params"):
        assert -8 <= math.log(params["learning_rate"]) <= -2
        assert type(params["embedding_size"]) is int


@pytest.mark.parametrize(
    "text",
    [
        "n_layers\tchoice\t[1,2]\nlearner\tchoice\t['adam']\n",
        "\ufeffn_layers choice [1, 2]\r\n\r\nlearner choice [adam]",
        "# rates\n#epochs choice [1]\nn_layers choice [1,2]  # few\nlearner choice ['adam']\n",
    ],
)
def test_search_files_as_editors_save_them(text):
    Path("my.test").write_text(text)
    space = parse_space(read_small_text(Path("my.test")), "my.test")
    assert {each.key: each.points() for each in space} == {"n_layers": [1, 2], "learner": ["adam"]}


def test_the_shipped_file_is_siurecs_space():
    settings, _ = resolve("SIURec", "x")
    shipped, default = (
        {each.key: each.points() for each in fit_space(parse_space(text, "space"), settings)}
        for text in ((ROOT / "hyper.test").read_text(), settings.model.search_space())
    )
    assert shipped == default
    assert {"reg_weight", "alpha_factor"} <= set(shipped)


@pytest.mark.parametrize("as_recbole", [False, True])
@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("loguniform 1e-4,1e-2", "samples from 1.0001 to 1.01005. .* write -9.210,-4.605"),
        ("loguniform 0.01,10", "write -4.605,2.303"),
        ("loguniform 0.2,0.9", "write -1.609,-0.105"),
        ("loguniform 10,500", "too large. For 10 to 500, write 2.303,6.215"),
        ("choice[1,2]", "line 2: expected `key kind values`"),
        ("choice", "line 2: choice takes"),
    ],
)
def test_a_line_that_would_search_something_else_is_refused(line, told, as_recbole):
    with pytest.raises(recbole_siurec.InputError, match=told):
        parse_space(f"n_layers choice [1,2]\nreg_weight {line}", "my.test", as_recbole)


def test_positive_logarithms_are_taken_and_their_range_is_told(caplog):
    (dimension,) = parse_space("item_l2 loguniform 2,7", "my.test")
    assert dimension.extremes() == pytest.approx([7.389, 1096.63], rel=1e-4)
    assert "samples from 7.38906 to 1096.63" in caplog.text


@pytest.mark.parametrize(
    ("text", "told"),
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
def test_a_mistake_in_the_space_stops_before_any_trial(command, planted, text, told):
    Path("my.test").write_text(text)
    flags = ["--params_file=my.test", "--algo=exhaustive", "--output=out"]
    status, _, messages = command("tune", "--dataset", planted, *flags)
    assert status == 2
    assert told in messages
    assert not Path("out").exists()


@pytest.mark.parametrize("algo", [pytest.param("exhaustive", marks=pytest.mark.slow), "bayes"])
def test_a_killed_search_resumes_without_repeating_a_trial(planted, algo):
    space = "learning_rate quniform 0.001,0.008,0.001"
    options = {"algo": algo, "max_evals": 8}
    whole = search(planted, space, **options)
    flags = [f"--algo={algo}", "--max_evals=8", "--params_file=my.test", "--output=out", *FLAGS]
    process = spawn(*PROGRAM, "tune", "--model=LightGCN", "--dataset", planted, *flags)
    wait_for(Path("out/trials.json").exists, process)
    process.kill()
    process.wait()
    done = json.loads(Path("out/trials.json").read_text())["trials"]
    resumed = search(planted, space, output="out", resume=True, **options)
    assert 0 < len(done) < 8
    assert resumed["trials"][: len(done)] == done  # their times too
    assert column(resumed, "valid") == column(whole, "valid")
    assert resumed["best"] == whole["best"]


@pytest.mark.slow
def test_ray_prunes_and_agrees_with_hyperopt(planted, safe_ray):
    expected = search(planted, GRID)
    flags = ["--tool=Ray", "--prune_after=2", "--params_file=my.test", "--output=out", *FLAGS]
    assert spawn(*PROGRAM, "tune", "--model=LightGCN", "--dataset", planted, *flags).wait() == 0
    result = json.loads(Path("out/result.json").read_text())
    assert result["best"] == expected["best"]
    assert column(result, "status")[:2] == ["finished", "failed"]
    pruned = [each for each in result["trials"] if each["status"] == "pruned"]
    assert pruned
    assert all(each["epochs_run"] < QUICK["epochs"] for each in pruned)


@pytest.mark.slow
def test_ray_joins_a_cluster_whose_workers_have_no_data_file(planted, safe_ray):
    head = """
import sys, ray
cluster = ray.init("local", _node_ip_address="127.0.0.1", include_dashboard=False, num_cpus=1)
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", head],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    ) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        frame = pd.read_csv(planted / "planted.inter", sep="\t")
        result = search(frame, "n_layers choice [1,2]", tool="Ray", ray_address=address, epochs=2)
        assert cluster.poll() is None
    assert column(result, "status") == ["finished"] * 2
