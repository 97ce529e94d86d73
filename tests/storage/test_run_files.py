"""A run folder's files belong together, need only NumPy, and carry their own settings."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.stages import train
from recbole_siurec.config import registry
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage import archive
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.loop import LoopTrainer
from tests.helpers import ROOT, SMALL, planted_frame, planted_graph, prepare, python, write_atomic

QUICK = SMALL | {"epochs": 2}
FILES = ("run.json", "result.json", "data.safetensors", "weights.safetensors")


@pytest.fixture(scope="module")
def runs(planted, tmp_path_factory):
    """Three runs whose arrays have the same shapes."""
    folder = tmp_path_factory.mktemp("runs")
    changes = {"run": {}, "seed": {"seed": 1, "split_seed": 2020}, "split": {"split_seed": 1}}
    for name, own in changes.items():
        recbole_siurec.run("LightGCN", planted, output=folder / name, **QUICK, **own)
    return folder


@pytest.fixture
def copied(runs):
    return shutil.copytree(runs / "run", Path("run"))


def edit(path, change):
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
@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: b"[]", lambda old: b"{}", None],
)
def test_a_damaged_or_missing_file_is_named(copied, name, damage):
    file = copied / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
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
    edit(copied / "run.json", change)
    with pytest.raises(InputError, match=r"run\.json"):
        recbole_siurec.load(copied)


@pytest.mark.parametrize(
    ("name", "other", "told"),
    [
        ("data.safetensors", "CompGCN", "other data"),
        ("weights.safetensors", "NormEASE", "does not fit SIURec"),
        ("result.json", "BPR", "not of one run"),
    ],
)
def test_format_1_has_no_stamps_and_is_checked_by_its_contents(name, other, told):
    shutil.copytree(ROOT / "tests/stored/v1/SIURec", "run")
    shutil.copy(ROOT / "tests/stored/v1" / other / name, "run")
    with pytest.raises(InputError, match=told):
        recbole_siurec.load("run").recommend()


def test_a_folder_never_has_its_model_imported():
    shutil.copytree(ROOT / "tests/stored/v1/SIURec", "run")
    Path("trap.py").write_text("open('sprung', 'w')")
    for name in ("run.json", "result.json"):
        edit(Path("run", name), lambda content: content.update(model="trap.py:Model"))
    for opening in (
        lambda: recbole_siurec.load("run"),
        lambda: recbole_siurec.run(output="run", resume=True),
    ):
        with pytest.raises(InputError, match="unknown model"):
            opening()
    assert not Path("sprung").exists()


def test_the_docs_read_a_run_with_numpy_alone(copied):
    page = (ROOT / "docs/run-folders.md").read_text()
    snippet = page[page.index("```python\n") + 10 :].partition("```")[0]
    blocked = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'recbole', 'recbole_siurec']))\n"
    )
    run = recbole_siurec.load(copied)
    expected = run.recommend(run.user_ids[:1], top=3, exclude="train")["item_id"].tolist()
    assert python(blocked + snippet).strip() == str(expected)


def test_opening_a_run_needs_no_torch(copied):
    code = """
import pathlib, sys
from recbole_siurec.inference.runs.run_files import RunFiles
for folder in sys.argv[1:]:
    run = RunFiles(pathlib.Path(folder))
    print(run.vectors[1].shape[1], run.pairs(("train",)).nnz == run.result["data"]["train"])
print({"torch", "recbole", "numba"} & set(sys.modules))
"""
    printed = python(code, copied, ROOT / "tests/stored/v1/CompGCN")
    assert printed.split() == ["16", "True", "3", "True", "set()"]


@pytest.mark.parametrize("model", ["CKE", "FM", "DIN"])
def test_the_schema_gives_back_recboles_data_set(planted, model):
    data = shutil.copytree(planted, Path("planted"))
    items = (
        planted_frame()
        .drop_duplicates("item_id")
        .assign(shelf=lambda x: "é" + x["item_id"].str[-1])
    )
    write_atomic(data / "planted.item", items[["item_id", "shelf"]])
    columns = {
        "inter": ["user_id", "item_id", "rating", "timestamp"],
        "item": "*",
        "kg": "*",
        "link": "*",
    }
    _, parts = prepare(model, data, load_col=columns, threshold={"rating": 3})
    archive.save(Path("data"), vars(parts.to_values()))
    rebuilt = Splits.from_values(parts.train.config, RunData.of(archive.read(Path("data"))))
    assert rebuilt.fingerprint() == parts.fingerprint()
    for name, value in vars(parts.train).items():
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
    return lambda: monkeypatch.setattr(registry, "read_yaml", lambda path: read(path) | changed)


def interrupted(job, *arguments, after=1, **options):
    stops = [None] * (after - 1) + [KeyboardInterrupt]
    with patch.object(LoopTrainer, "_log", side_effect=stops), pytest.raises(KeyboardInterrupt):
        job(*arguments, output="job", **options)


def test_a_run_resumes_with_its_own_settings_and_data(planted, new_defaults):
    whole = recbole_siurec.run("LightGCN", planted, **QUICK)
    interrupted(recbole_siurec.run, "LightGCN", planted, **QUICK)
    shutil.copytree("job", "again")
    new_defaults()
    repeated = recbole_siurec.run("LightGCN", planted, output="job", resume=True, **QUICK)
    bare = recbole_siurec.run(output="again", resume=True)
    assert repeated["test"] == bare["test"] == whole["test"]


def test_another_runs_checkpoint_is_refused(planted, monkeypatch):
    monkeypatch.setattr(train, "_MOST_TIME_ON_CHECKPOINTS", 1e9)
    interrupted(recbole_siurec.run, "LightGCN", planted, n_layers=1, **QUICK)
    Path("job").rename("other")
    interrupted(recbole_siurec.run, "LightGCN", planted, **QUICK)
    shutil.copy("other/checkpoint.safetensors", "job")
    with pytest.raises(InputError, match=r"checkpoint\.safetensors was made with"):
        recbole_siurec.run(output="job", resume=True)


def test_a_search_resumes_with_its_own_settings_and_space(planted, new_defaults):
    Path("space.test").write_text("reg_weight uniform 0,1")
    options = QUICK | {"params_file": "space.test", "algo": "random", "max_evals": 2}
    whole = recbole_siurec.tune("LightGCN", planted, **options)
    interrupted(recbole_siurec.tune, "LightGCN", planted, after=3, **options)
    new_defaults()
    resumed = recbole_siurec.tune(dataset=planted, output="job", resume=True)
    assert [t["valid"] for t in resumed["trials"]] == [t["valid"] for t in whole["trials"]]


def test_a_benchmark_resumes_with_the_settings_of_runs_not_yet_begun(planted, new_defaults):
    whole = recbole_siurec.benchmark("LightGCN,DirectAU", planted, seeds=2, **QUICK)
    interrupted(recbole_siurec.benchmark, "LightGCN,DirectAU", planted, seeds=2, **QUICK)
    new_defaults()
    resumed = recbole_siurec.benchmark(
        "LightGCN,DirectAU,GraphAU", planted, seeds=2, output="job", resume=True, **QUICK
    )
    assert all(resumed["summary"][x] == whole["summary"][x] for x in whole["summary"])
    assert resumed["summary"]["GraphAU"].keys() == whole["summary"]["LightGCN"].keys()


def test_an_architecture_search_resumes_with_its_own_settings():
    np.savez("graph.npz", **planted_graph(24))
    whole = recbole_siurec.nas("graph.npz", output="job", search_steps=2, width=16, epochs=2)
    Path("job/result.json").unlink()
    resumed = recbole_siurec.nas("graph.npz", output="job", resume=True)
    assert resumed | {"seconds": 0} == whole | {"seconds": 0}
