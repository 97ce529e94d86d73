"""`tune` and `benchmark` on Ray. It is slow to start, so these tests share one cluster."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

import recbole_siurec
from tests.helpers import ROOT, SMALL, planted_frame
from tests.studies.helpers import read_json, read_scalars

pytestmark = pytest.mark.usefixtures("no_pictures")

# The backend spares each worker the import of Numba.
QUICK = SMALL | {"learning_rate": 0.03, "train_batch_size": 512, "backend": "torch"}
PLAIN_MODEL = """
from recbole.model.general_recommender import BPR
from scaling import scale

class Scaled(BPR):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        scale(self.user_embedding, config["gain"])
"""
START_RAY = """
import sys
from recbole_siurec.search.workers import connect_to_ray, prepare_ray

with connect_to_ray(*prepare_ray("ray", None, 1), use_gpu=False):
    import ray

    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def on_ray(tmp_path_factory):
    """The options that join a cluster, which another process has started as `--tool=Ray` does.

    It has one core, so that one worker runs the trials in their order. It has a working folder of
    its own, so that its workers can read none of the tests' files.
    """
    if not find_spec("ray"):
        pytest.skip("needs Ray, which has no wheel for Python 3.14")
    # Other versions reach outside the machine when they start, whatever their settings.
    assert version("ray") == "2.47.1", "install the locked Ray: these tests start no other"
    python_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, "-c", START_RAY],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=tmp_path_factory.mktemp("ray"),
        env=os.environ | {"PYTHONPATH": python_path, "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'},
    ) as head:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield {"tool": "Ray", "ray_address": address}
        assert head.poll() is None, "a command that joins a cluster must leave it running"


def test_a_search_prunes_and_finds_the_winner_that_hyperopt_finds(on_ray):
    # The hopeless rate comes last, when ASHA has a better trial to compare it with.
    Path("my.test").write_text("learning_rate choice [0.03, -1, 1e-7]")
    options = QUICK | {"params_file": "my.test", "epochs": 4, "n_layers": 1}
    expected = recbole_siurec.tune("LightGCN", planted_frame(), **options)
    result = recbole_siurec.tune("LightGCN", planted_frame(), prune_after=2, **options, **on_ray)
    assert result["best"] == expected["best"]
    assert [trial["status"] for trial in result["trials"]] == ["finished", "failed", "pruned"]
    assert result["trials"][2]["epochs_run"] == 2


def test_a_study_tunes_sweeps_and_logs(on_ray, command):
    planted_frame().to_csv("data.csv", index=False)
    settings = QUICK | {"epochs": 2}
    study = {
        "dataset": "data.csv",
        "tune": True,
        "settings": settings,
        "models": {
            "LightGCN": {"space": {"n_layers": [1, 2]}},
            "Pop": {"tune": False},
            "broken": {"model": "LightGCN", "learning_rate": 1e30, "learner": "sgd", "tune": False},
        },
        "sweeps": {"train_fraction": {"model": "LightGCN", "values": [0.5]}},
    }
    Path("study.yaml").write_text(json.dumps(study))
    flags = [f"--{key}={value}" for key, value in on_ray.items()]
    status, _, messages = command(
        "benchmark", "--study=study.yaml", "--output=out", "--tensorboard=boards", *flags
    )
    assert status == 0, messages
    result = read_json("out/result.json")
    assert "not finite" in result["failures"][0]["error"]

    (stock_run,) = [run for run in result["runs"] if run["label"] == "Pop"]
    stock_settings = {key: value for key, value in settings.items() if key not in SMALL}
    assert stock_run["test"] == recbole_siurec.run("Pop", "data.csv", **stock_settings)["test"]

    (swept_run,) = result["sweeps"]["train_fraction"][0]["runs"]
    settings |= result["models"]["LightGCN"]["chosen"]
    alone = recbole_siurec.run("LightGCN", "data.csv", train_fraction=0.5, **settings)
    assert read_json("out", swept_run, "result.json")["test"] == alone["test"]
    for folder in (swept_run, "tuning/lightgcn/trial-2"):
        assert len(read_scalars(Path("boards/out", folder))["loss/bpr"]) == 2


def test_workers_get_the_code_of_a_users_classes(on_ray, planted, monkeypatch):
    class Local(recbole_siurec.LightGCN):
        class Settings(recbole_siurec.LightGCN.Settings):
            gain: float = 1.0

        search_space = "gain choice [0.5, 2]"

        def loss_terms(self, interaction):
            return {"bpr": self.settings.gain * super().loss_terms(interaction)["bpr"]}

    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("plain.py").write_text(PLAIN_MODEL)
    Path("scaling.py").write_text("def scale(table, gain):\n    table.weight.data *= gain\n")

    def outcomes(**tool):
        options = QUICK | {"epochs": 2} | tool
        search = recbole_siurec.tune(Local, planted, **options)
        models = ["plain.py:Scaled:gain=8", f"{ROOT}/examples/new_loss.py:Pulled"]
        study = recbole_siurec.benchmark(models, planted, **options)
        return [result["valid"] for result in (*search["trials"], *study["runs"])]

    from_workers = outcomes(**on_ray)
    assert len(from_workers) == 4
    assert from_workers == outcomes()
