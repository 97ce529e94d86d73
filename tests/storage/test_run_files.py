"""A run folder's files belong together, need only NumPy, and carry their own settings."""

import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.stages import checkpoints
from recbole_siurec.config import registry
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage import archive
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.loop import LoopTrainer
from tests.helpers import ROOT, SMALL, planted_frame, planted_graph, prepare, python, write_atomic
from tests.manual.examples import read_examples

QUICK = SMALL | {"epochs": 2}
FILES = ("run.json", "result.json", "data.safetensors", "weights.safetensors")
DAMAGES = {
    "emptied": lambda file: file.write_bytes(b""),
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
    "a list": lambda file: file.write_bytes(b"[]"),
    "an empty object": lambda file: file.write_bytes(b"{}"),
    "deleted": Path.unlink,
}


@pytest.fixture(scope="module")
def runs(planted, tmp_path_factory):
    """Three runs whose arrays have the same shapes."""
    folder = tmp_path_factory.mktemp("runs")
    changes = {"run": {}, "seed": {"seed": 1, "split_seed": 2020}, "split": {"split_seed": 1}}
    for name, settings in changes.items():
        recbole_siurec.run("LightGCN", planted, output=folder / name, **QUICK, **settings)
    return folder


@pytest.fixture
def copied(runs):
    return shutil.copytree(runs / "run", Path("run"))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("other", ["seed", "split"])
def test_another_runs_file_is_refused(runs, copied, name, other):
    shutil.copy(runs / other / name, copied)
    if (name, other) == ("data.safetensors", "seed"):  # it is the same data
        assert len(recbole_siurec.load(copied).recommend(["u1"])) == 10
    else:
        with pytest.raises(InputError, match=f"{name}.*another run's"):
            recbole_siurec.load(copied)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_or_missing_file_is_named(copied, name, damage):
    file = copied / name
    DAMAGES[damage](file)
    with pytest.raises(InputError, match=f"{name}|not finished"):
        recbole_siurec.load(copied)


@pytest.mark.parametrize(
    "change",
    [
        lambda run: run["settings"].update(n_layers=1),
        lambda run: run["settings"].pop("refit"),
        lambda run: run.update(settings=[]),
        lambda run: run.update(model="SIURec"),
        lambda run: run.update(model="trap.py:Model"),
        lambda run: run.pop("fingerprint"),
    ],
)
def test_a_changed_manifest_is_refused(copied, change):
    edit_json(copied / "run.json", change)
    with pytest.raises(InputError, match=r"run\.json"):
        recbole_siurec.load(copied)


@pytest.mark.parametrize(
    ("name", "other", "message"),
    [
        ("data.safetensors", "CompGCN", "other data"),
        ("weights.safetensors", "NormEASE", "does not fit SIURec"),
        ("result.json", "BPR", "not of one run"),
    ],
)
def test_format_1_has_no_stamps_and_is_checked_by_its_contents(name, other, message):
    shutil.copytree(ROOT / "tests/stored/v1/SIURec", "run")
    shutil.copy(ROOT / "tests/stored/v1" / other / name, "run")
    with pytest.raises(InputError, match=message):
        recbole_siurec.load("run").recommend()


def test_a_device_that_cannot_be_used_is_refused_at_loading(copied):
    with pytest.raises(InputError, match="device: 'abacus' cannot be used"):
        recbole_siurec.load(copied, device="abacus")


def test_a_folder_never_has_its_model_imported():
    shutil.copytree(ROOT / "tests/stored/v1/SIURec", "run")
    Path("trap.py").write_text("open('sprung', 'w')")
    for name in ("run.json", "result.json"):
        edit_json(Path("run", name), lambda content: content.update(model="trap.py:Model"))
    with pytest.raises(InputError, match="unknown model"):
        recbole_siurec.load("run")
    with pytest.raises(InputError, match="unknown model"):
        recbole_siurec.run(output="run", resume=True)
    assert not Path("sprung").exists()


def test_the_docs_read_a_run_with_numpy_alone(copied):
    page = (ROOT / "docs/run-folders.md").read_text()
    *steps, last = (example.text for example in read_examples(page) if example.kind == "pycon")
    snippet = "\n".join([*steps, f"print({last})"]).replace('("vectors/', '("run/')
    blocked = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'recbole', 'recbole_siurec']))\n"
    )
    run = recbole_siurec.load(copied)
    expected = run.recommend(run.user_ids[:1], top=3, exclude="train")["item_id"].tolist()
    assert python(blocked + snippet).strip() == str(expected)


def test_opening_a_run_needs_no_torch(copied):
    code = """
import pathlib, sys
from recbole_siurec.inference.runs.open_run import OpenRun
for folder in sys.argv[1:]:
    run = OpenRun(pathlib.Path(folder), for_serving=False)
    users, items = run.arrays.vectors
    print(items.shape[1], run.arrays.pairs(("train",)).nnz == run.result["data"]["train"])
print({"torch", "recbole", "numba"} & set(sys.modules))
"""
    printed = python(code, copied, ROOT / "tests/stored/v1/CompGCN")
    assert printed.split() == ["16", "True", "3", "True", "set()"]


@pytest.mark.parametrize("model", ["CKE", "FM", "DIN"])
def test_the_schema_gives_back_recboles_data_set(planted, model):
    data = shutil.copytree(planted, Path("planted"))
    items = planted_frame()[["item_id"]].drop_duplicates()
    write_atomic(data / "planted.item", items.assign(shelf="é" + items["item_id"].str[-1]))
    columns = {
        "inter": ["user_id", "item_id", "rating", "timestamp"],
        "item": "*",
        "kg": "*",
        "link": "*",
    }
    _, splits = prepare(model, data, load_col=columns, threshold={"rating": 3})
    archive.save(Path("data"), splits.to_run_data().to_stored())
    rebuilt = Splits.from_run_data(
        splits.train.config, RunData.from_archive(archive.read(Path("data")))
    )
    assert rebuilt.fingerprint() == splits.fingerprint()
    for name, value in vars(splits.train).items():
        if name.endswith("_field") or name in (
            "field2type",
            "field2source",
            "field2token_id",
            "item2entity",
            "feat_name_list",
        ):
            assert getattr(rebuilt.train, name) == value, name


@pytest.fixture
def new_defaults(monkeypatch):
    """Call it to change the models' defaults, as an upgrade might."""
    read = registry.read_yaml
    changed = {"n_layers": 1, "learning_rate": 0.2, "epochs": 7, "topk": [3], "seed": 5}
    for entry in registry.builtin_models().values():
        assert entry.setting_keys  # They are cached, and must not be first read from changed files.
    return lambda: monkeypatch.setattr(registry, "read_yaml", lambda path: read(path) | changed)


def interrupt(job, *arguments, after=1, **options):
    """Start a command in the folder `job`, and stop it as Ctrl-C would after so many epochs."""
    stops = [None] * (after - 1) + [KeyboardInterrupt]
    with patch.object(LoopTrainer, "_log", side_effect=stops), pytest.raises(KeyboardInterrupt):
        job(*arguments, output="job", **options)


def test_a_run_resumes_with_its_own_settings_and_data(planted, new_defaults):
    unbroken = recbole_siurec.run("LightGCN", planted, **QUICK)
    interrupt(recbole_siurec.run, "LightGCN", planted, **QUICK)
    shutil.copytree("job", "again")
    new_defaults()
    repeated = recbole_siurec.run("LightGCN", planted, output="job", resume=True, **QUICK)
    bare = recbole_siurec.run(output="again", resume=True)
    assert repeated["test"] == bare["test"] == unbroken["test"]


def test_another_runs_checkpoint_is_refused(planted, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MAX_TIME_SHARE", 1e9)
    interrupt(recbole_siurec.run, "LightGCN", planted, n_layers=1, **QUICK)
    Path("job").rename("other")
    interrupt(recbole_siurec.run, "LightGCN", planted, **QUICK)
    shutil.copy("other/checkpoint.safetensors", "job")
    with pytest.raises(InputError, match=r"checkpoint\.safetensors was made with"):
        recbole_siurec.run(output="job", resume=True)


def test_a_search_resumes_with_its_own_settings_and_space(planted, new_defaults):
    Path("space.test").write_text("reg_weight uniform 0,1")
    options = QUICK | {"params_file": "space.test", "algo": "random", "max_evals": 2}
    unbroken = recbole_siurec.tune("LightGCN", planted, **options)
    interrupt(recbole_siurec.tune, "LightGCN", planted, after=3, **options)
    new_defaults()
    resumed = recbole_siurec.tune(dataset=planted, output="job", resume=True)
    assert [trial["valid"] for trial in resumed["trials"]] == [
        trial["valid"] for trial in unbroken["trials"]
    ]


@pytest.mark.usefixtures("no_pictures")
def test_a_benchmark_resumes_with_the_settings_of_runs_not_yet_begun(planted, new_defaults):
    unbroken = recbole_siurec.benchmark("LightGCN,DirectAU", planted, seeds=2, **QUICK)
    interrupt(recbole_siurec.benchmark, "LightGCN,DirectAU", planted, seeds=2, **QUICK)
    new_defaults()
    resumed = recbole_siurec.benchmark(
        "LightGCN,DirectAU,GraphAU", planted, seeds=2, output="job", resume=True, **QUICK
    )
    assert unbroken["summary"].items() <= resumed["summary"].items()
    assert resumed["summary"]["GraphAU"].keys() == unbroken["summary"]["LightGCN"].keys()


def test_an_architecture_search_resumes_with_its_own_settings():
    np.savez("graph.npz", **planted_graph(24))
    unbroken = recbole_siurec.nas("graph.npz", output="job", search_steps=2, width=16, epochs=2)
    Path("job/result.json").unlink()
    resumed = recbole_siurec.nas("graph.npz", output="job", resume=True)
    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}
