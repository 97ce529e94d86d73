# ruff: noqa: E402
import gc
import os
import shutil

# Ray reads these when imported; with its defaults it would reach outside this machine.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Torch's TCP store looks up the name of 127.0.0.1 for its log. This keeps glibc from asking DNS.
os.environ["RES_OPTIONS"] = "attempts:0"
# Without a GPU, Triton's kernels run in its interpreter. It reads this when imported.
os.environ.setdefault("TRITON_INTERPRET", "0" if shutil.which("nvidia-smi") else "1")
# Test processes run side by side, and spinning threads would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# At its default of 700, the garbage collector takes a fifth of the time of torch's import.
gc.set_threshold(100_000)

from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

import recbole_siurec
from recbole_siurec.cli.main import main
from recbole_siurec.io.datasets import download
from recbole_siurec.recbole_adapter import import_quietly
from recbole_siurec.reports import curve
from tests.helpers import QUICK_AUTO, planted_shop, write_planted
from tests.models.auto.next_item.runs import both, by_position  # noqa: F401
from tests.postgres import postgres_server, postgres_url  # noqa: F401

# A test that scans RecBole's models would turn on anomaly checks for all that follow it.
import_quietly("recbole.model.sequential_recommender")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the garbage collector the millions of objects that the imports have made."""
    gc.freeze()


def pytest_sessionfinish():
    """Let them go again, or Triton reports them as leaks."""
    gc.unfreeze()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["pytest"])


@pytest.fixture(autouse=True)
def urls(monkeypatch):
    """RecBole's links. Nothing can be downloaded, unless a test adds a loopback address."""
    known = {}
    monkeypatch.setattr(download, "recbole_urls", lambda: known)
    monkeypatch.setattr(download, "dataset_descriptions", dict)
    return known


@pytest.fixture(scope="session", autouse=True)
def no_wait_for_cpu_usage():
    """After each run, RecBole measures the CPU's usage for a second, only to log it."""
    with patch("psutil.cpu_percent", return_value=0.0):
        yield


@pytest.fixture(scope="session", autouse=True)
def blank_curves():
    """Drawing a curve takes longer than a tiny training. Gives the function that does draw one."""
    draw = curve.draw_curve
    with patch.object(curve, "draw_curve", lambda path, *_: path.touch()):
        yield draw


@pytest.fixture
def real_curves(blank_curves, monkeypatch):
    monkeypatch.setattr(curve, "draw_curve", blank_curves)


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """A folder of atomic files in which users keep to one of four clusters of items."""
    return write_planted(tmp_path_factory.mktemp("data") / "planted")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder with events.csv and items.csv."""
    folder = tmp_path_factory.mktemp("shop")
    for name, table in zip(("events", "items"), planted_shop(), strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def fitted(shop):
    """The folder of `fit` on the shop."""
    events, items, output = (shop / name for name in ("events.csv", "items.csv", "run"))
    recbole_siurec.fit(events, catalog=items, output=output, repeats="never", **QUICK_AUTO)
    return output


@pytest.fixture(scope="session")
def served(shop, fitted):
    """Runs on the shop, one for each way of scoring, by name. Each is trained when asked for."""
    kinds = {
        "vectors": {"model": "LightGCN", "epochs": 3, "embedding_size": 16},
        "stock vectors": {"model": "BPR", "epochs": 3},
        "dense": {"item_solver": "dense", "half_life": 3},
        "polynomial": {"item_solver": "iterative", "half_life": 3},
        "sparse": {"item_neighbours": 20},
        "counted": {"model": "Cooccurrence"},
        "blend": {"model": "SIURecPlus", "blend": 0.6, "epochs": 2, "embedding_size": 16},
        "torch": {"model": "ItemKNN"},
    }
    kinds["blend"] |= {"graph_trials": 0, "item_trials": 0, "window_steps": 2}

    @cache
    def folder(kind):
        if kind == "Auto":
            return fitted
        own = kinds[kind] if "model" in kinds[kind] else kinds[kind] | {"item_trials": 0}
        own = {"model": "NormEASE", "catalog": shop / "items.csv", "output": shop / kind} | own
        return Path(recbole_siurec.run(dataset=shop / "events.csv", **own)["output"])

    return folder


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing a benchmark's charts or a search's trials takes longer than its tiny trainings."""
    monkeypatch.setattr("recbole_siurec.reports.files.draw_charts", lambda result: [])
    monkeypatch.setattr("recbole_siurec.reports.trials.draw_trials", lambda *_: None)


@pytest.fixture
def unrendered(monkeypatch):
    """Charts are still made from the results, but not rendered, which takes far longer."""

    def save_nothing(figure, target, **options):
        if isinstance(target, Path):
            target.touch()

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_nothing)


@pytest.fixture
def command(capsys):
    """Run the program in this process; gives its status, output and messages."""

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call
