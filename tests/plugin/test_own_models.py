"""A user's own model, in every command. `examples/` holds the ones that the docs show."""

import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
import torch
from pydantic import BaseModel, Field, field_validator
from recbole.model.general_recommender import BPR
from recbole.utils import get_model

import recbole_siurec
from recbole_siurec import InputError, LightGCN, NormEASE, SIURec, check_model, load, run
from recbole_siurec.config.registry import find_model
from recbole_siurec.config.settings import resolve
from recbole_siurec.models.normease import solver as solvers
from recbole_siurec.plugin import register
from recbole_siurec.training.loop import LoopTrainer
from tests.helpers import ROOT, SMALL, known_to, scores_of

EXAMPLES = {
    name: f"{ROOT}/examples/{file}.py:{name}"
    for name, file in (
        ("Pulled", "new_loss"),
        ("Restarting", "new_encoder"),
        ("Cosine", "nothing_to_train"),
    )
}
QUICK = SMALL | {"epochs": 2, "train_batch_size": 278}
FLAGS = [f"--{key}={value}" for key, value in QUICK.items()]
PLAIN = """
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from shrinking import shrunk

open("imported", "a").write("x")


class Plain(GeneralRecommender):
    input_type = InputType.PAIRWISE

    def __init__(self, cfg, dataset):
        super().__init__(cfg, dataset)
        self.people = torch.nn.Embedding(self.n_users, cfg["width"])
        self.things = torch.nn.Embedding(self.n_items, cfg["width"])
        shrunk(self)

    def calculate_loss(self, batch):
        gap = self.things(batch[self.NEG_ITEM_ID]) - self.things(batch[self.ITEM_ID])
        return torch.nn.functional.softplus((self.people(batch[self.USER_ID]) * gap).sum(1)).mean()

    def predict(self, batch):
        return (self.people(batch[self.USER_ID]) * self.things(batch[self.ITEM_ID])).sum(1)
"""


@pytest.fixture
def plain(monkeypatch):
    """A plain RecBole model in a file that imports its neighbour, and notes each import."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine").mkdir()
    Path("mine/plain.py").write_text(PLAIN)
    Path("mine/shrinking.py").write_text(
        "def shrunk(model):\n    for table in model.parameters():\n        table.data /= 10\n"
    )
    return "mine/plain.py:Plain"


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_keep_the_contract(name):
    assert (
        check_model(EXAMPLES[name], **known_to(EXAMPLES[name], SMALL | {"epochs": 10}))["test"][
            "recall@10"
        ]
        > 0.6
    )


def test_a_new_setting_is_typed_and_has_its_effect(planted, command):
    model_cls = find_model(EXAMPLES["Pulled"]).model_cls
    without = run(model_cls, planted, pull=0, **QUICK)
    parent = run(SIURec, planted, **QUICK)
    assert (without["model"], without["test"]) == ("Pulled", parent["test"])
    assert run(model_cls, planted, pull=5, **QUICK)["history"][0]["loss"]["pull"] > 0
    for flag, told in (("--pull=-1", "pull cannot be"), ("--pul=1", "Did you mean pull")):
        status, _, messages = command("--model", EXAMPLES["Pulled"], flag)
        assert (status, told in messages) == (2, True)


def test_defaults_apply_from_the_base_class_outward():
    class Deep(LightGCN):
        class Settings(LightGCN.Settings):
            n_layers: int = 5
            shape: tuple[int, int] = (1, 2)
            needed: str

            @field_validator("needed", mode="before")
            @classmethod
            def as_text(cls, value):
                return value and str(value)

        defaults = {"learning_rate": 0.5}  # noqa: RUF012

    class Deeper(Deep):
        defaults = {"n_layers": 6}  # noqa: RUF012

    settings = resolve(Deeper, "x", flags={"needed": 7})[0].complete()
    keys = ("n_layers", "learning_rate", "stopping_step", "shape", "needed")
    assert [settings[key] for key in keys] == [6, 0.5, 20, [1, 2], "7"]
    assert resolve(Deep, "x")[0]["n_layers"] == 5
    with pytest.raises(InputError, match="needed: Deep needs a value"):
        resolve(Deep, "x")[0].complete()


def test_a_plain_class_serves_without_its_code(planted, plain, command, monkeypatch):
    flags = ["--dataset", planted, "--model", plain, "--epochs=2"]
    assert command(*flags, "--width=8", "--output=run")[0] == 0
    assert "--model" in command("--config_files=run/settings.yaml")[2]

    monkeypatch.delitem(sys.modules, find_model(plain).model_cls.__module__)
    Path("imported").unlink()
    served = load("run")
    served.write_recommendations("lists.csv", history={"new": ["i1"]}, users=["u1", "new"])
    served.similar("i1")
    served.export("vectors")
    with pytest.raises(InputError, match=r"--model=FILE\.py:Plain"):
        served.model  # noqa: B018
    assert not Path("imported").exists()

    model = load("run", model=plain).model
    lists = pd.read_csv("lists.csv")
    user = model.people.weight[1 + served.user_ids.index("u1")]
    first = model.things.weight[1 + served.item_ids.index(lists["item_id"][0])]
    assert lists["score"][0] == pytest.approx((user @ first).item(), rel=1e-5)
    with pytest.raises(InputError, match="not of"):
        load("run", model=LightGCN)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ([], "Plain reads width"),
        (["--widht=8"], "unknown key widht. Did you mean width"),
        (["--width=8", "--lerning_rate=1"], "Did you mean learning_rate"),
        (["--width=8", "--zzz=1"], "unknown key zzz"),
        (["--width=8", "--n_layers=1"], "n_layers is not a setting of Plain"),
        (["--width=8", "--device=cpu"], "Did you mean use_gpu"),
    ],
)
def test_a_key_that_a_plain_class_does_not_read_is_refused(planted, plain, command, flags, told):
    status, _, messages = command("--dataset", planted, "--model", plain, "--output=run", *flags)
    assert status == 2
    assert told in messages
    assert not Path("run").exists()


def test_a_file_may_give_a_plain_class_other_models_keys(planted, plain, caplog):
    Path("all.yaml").write_text("width: 8\nn_layers: 2\n")
    run(plain, planted, config_files="all.yaml", epochs=1, refit=True)
    assert caplog.text.count("n_layers is not a setting of Plain. It is left out.") == 1


class ReadsLate(BPR):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.config = config

    def calculate_loss(self, interaction):
        return (self.config["loss_scale"] or 1) * super().calculate_loss(interaction)


def test_a_class_that_keeps_its_config_may_read_a_key_in_training(planted, caplog):
    def first_loss(**settings):
        return run(ReadsLate, planted, epochs=1, **settings)["history"][0]["loss"]["loss"]

    assert first_loss(loss_scale=3) == pytest.approx(3 * first_loss(), rel=1e-3)
    assert "did not read loss_scale when it was built" in caplog.text
    with pytest.raises(InputError, match="Did you mean loss_scale"):
        first_loss(los_scale=3)
    with pytest.raises(InputError, match="Did you mean learning_rate"):
        first_loss(lerning_rate=3)


def test_a_key_that_a_plain_class_reads_can_be_searched(planted, plain):
    Path("hyper.test").write_text("width choice [4, 8]\n")
    result = recbole_siurec.tune(plain, planted, params_file="hyper.test", epochs=1)
    assert [trial["params"]["width"] for trial in result["trials"]] == [4, 8]


@pytest.mark.parametrize("name", ["tune", "benchmark"])
def test_other_commands_tell_a_plain_classes_misspelt_key(planted, plain, command, name):
    Path("hyper.test").write_text("learning_rate choice [0.1, 0.2]\n")
    flags = ["--params_file=hyper.test"] if name == "tune" else []
    status, _, messages = command(name, "-m", plain, "-d", planted, "--widht=8", *flags)
    assert status == 2
    assert "Did you mean width" in messages


def test_a_subclass_of_a_stock_model_keeps_its_defaults_and_name(planted):
    class Settings(BaseModel):
        scale: float = Field(1, gt=0)

    def calculate_loss(self, interaction):
        return BPR.calculate_loss(self, interaction)

    model_cls = type("SIURec", (BPR,), {"Settings": Settings, "calculate_loss": calculate_loss})
    result = run(model_cls, planted, epochs=2, scale=2, output="run")
    assert result["test"] == run(BPR, planted, epochs=2)["test"]
    assert isinstance(load("run", model=model_cls).model, BPR)
    with pytest.raises(InputError, match="needs the code"):
        load("run").model  # noqa: B018


def test_methods_written_recboles_way_are_used(planted):
    class Doubled(LightGCN):
        def calculate_loss(self, interaction):
            return 2 * super().calculate_loss(interaction)

        def full_sort_predict(self, interaction):
            return -super().full_sort_predict(interaction)

    options = SMALL | {"epochs": 1, "learning_rate": 0.05, "train_batch_size": 4096}
    doubled, parent = (run(model_cls, planted, **options) for model_cls in (Doubled, LightGCN))
    assert doubled["history"][0]["loss"]["loss"] == pytest.approx(
        2 * sum(parent["history"][0]["loss"].values())
    )
    assert doubled["test"]["recall@10"] < parent["test"]["recall@10"] / 2


def test_a_fitted_model_runs_no_epoch_and_is_not_fitted_again(planted, command):
    result = run(EXAMPLES["Cosine"], planted, output="run", refit=True)
    assert (result["epochs_run"], result["best_epoch"], result["history"]) == (0, 0, [])
    assert "--model=FILE.py:Cosine" in command("recommend", "run", "--output=lists.csv")[2]
    with patch.object(find_model(EXAMPLES["Cosine"]).model_cls, "fit", side_effect=AssertionError):
        flags = ["--model", EXAMPLES["Cosine"]]
        assert command("recommend", "run", "--output=lists.csv", *flags)[0] == 0
        assert command("similar", "run", "i1", *flags)[0] == 0


@pytest.mark.parametrize("solver", ["dense", "iterative"])
@pytest.mark.parametrize("name", ["NormEASE", "SIURecPlus"])
def test_the_item_item_model_is_not_fitted_again(planted, name, solver):
    has_vectors = find_model(name).abilities.has_vectors
    settings = QUICK | {"blend": 0.5, "graph_trials": 0} if has_vectors else {}
    run(name, planted, output="run", item_solver=solver, item_trials=2, **settings)
    with (
        patch.object(solvers._DenseInverse, "_invert", side_effect=AssertionError),
        patch.object(solvers._PolynomialInverse, "_estimate_diagonal", side_effect=AssertionError),
    ):
        assert len(load("run").recommend(["u1", "new"], history={"new": ["i1"]})) == 20
    assert bool(list(load("run").model.parameters())) == has_vectors


def test_it_resumes_only_with_its_code(planted):
    with patch.object(LoopTrainer, "_log", side_effect=KeyboardInterrupt):  # noqa: SIM117
        with pytest.raises(KeyboardInterrupt):
            run(EXAMPLES["Pulled"], planted, output="run", pull=2, **QUICK)
    with pytest.raises(InputError, match="needs the code"):
        run(output="run", resume=True)
    resumed = run(EXAMPLES["Pulled"], output="run", resume=True)
    assert resumed["test"] == run(EXAMPLES["Pulled"], planted, pull=2, **QUICK)["test"]


@pytest.mark.usefixtures("no_pictures")
def test_tuning_and_comparing(planted, plain, command):
    result = recbole_siurec.tune(EXAMPLES["Cosine"], planted)
    assert [trial["params"]["damping"] for trial in result["trials"]] == [0.25, 0.5, 0.75]
    models = f"--models={plain}:width=8,{EXAMPLES['Pulled']},{EXAMPLES['Cosine']}:damping=1,BPR"
    assert command("benchmark", models, "--dataset", planted, *FLAGS, "--output=all")[0] == 0
    result = json.loads(Path("all/result.json").read_text())
    assert list(result["summary"]) == ["Plain:width=8", "Pulled", "Cosine:damping=1", "BPR"]
    model_cls = find_model(EXAMPLES["Cosine"]).model_cls
    for models in ([model_cls, NormEASE], {"Cosine": {"model": model_cls}, "NormEASE": NormEASE}):
        assert list(recbole_siurec.benchmark(models, planted)["summary"]) == ["Cosine", "NormEASE"]


def test_other_ranks_get_the_code(planted):
    shutil.copy(ROOT / "examples/new_encoder.py", "mine.py")
    model = "mine.py:Restarting"

    def scores(nproc):
        result = run(model, planted, nproc=nproc, use_gpu=False, **QUICK)
        return scores_of(load(result["output"], model=model).model)

    torch.testing.assert_close(scores(nproc=1), scores(nproc=2), atol=2e-3, rtol=2e-3)


@pytest.fixture
def installed_package(monkeypatch):
    """Another package on the import path, with a working entry point and a broken one."""
    Path("site/lab-1.dist-info").mkdir(parents=True)
    Path("site/lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("site/lab-1.dist-info/entry_points.txt").write_text(
        "[recbole_siurec.models]\nLabRec = lab:Cosine\nBroken = absent:Model\n"
    )
    shutil.copy(ROOT / "examples/nothing_to_train.py", "site/lab.py")
    monkeypatch.syspath_prepend(Path("site").resolve())
    monkeypatch.setattr(register._REGISTRATION, "models", dict(register._REGISTRATION.models))
    register._find_installed_models.cache_clear()
    yield
    register._find_installed_models.cache_clear()
    sys.modules.pop("lab", None)


def test_registered_and_installed_models_work_inside_recbole(planted, plain, installed_package):
    recbole_siurec.register(find_model(EXAMPLES["Pulled"]).model_cls, plain)
    from recbole.quick_start import load_data_and_model, run_recbole

    assert get_model("LightGCN").__module__.startswith("recbole.")
    config_dict = SMALL | {"data_path": str(planted.parent), "epochs": 1, "width": 8, "pull": 0.5}
    models = {}
    for name in ("Pulled", "Plain", "LabRec"):
        run_recbole(name, "planted", config_dict=config_dict)
        (saved,) = Path("saved").glob(f"{name}-*.pth")
        models[name] = load_data_and_model(str(saved))[1]
    assert [type(model).__name__ for model in models.values()] == ["Pulled", "Plain", "Cosine"]
    assert models["Pulled"].settings.pull == 0.5
    for name, label in (("LabRec", "LabRec"), ("lab:Cosine", "Cosine")):
        assert load(run(name, planted)["output"], model=name).result["model"] == label


@pytest.mark.parametrize(
    ("source", "model", "told"),
    [
        ("", "absent.py:A", "no file absent.py"),
        ("class Mine: pass", "mine.py:Mien", "Did you mean Mine"),
        ("class Mine: pass", "mine.py:Mine", "not a model class"),
        ("x = 1\nclass Mine(:", "mine.py:Mine", "line 2"),
        ("\n\n1 / 0", "mine.py:Mine", "line 3"),
        ("", "no.such.package:Mine", "No module named 'no'"),
        ("", "mine.py", "FILE.py:Class"),
        (
            "from recbole_siurec import SIURec\nclass Mine(SIURec):\n class Settings: pass",
            "mine.py:Mine",
            "must subclass SIURec.Settings",
        ),
    ],
)
def test_a_model_that_cannot_be_had_is_explained(command, source, model, told):
    Path("mine.py").write_text(source)
    status, _, messages = command("--model", model)
    assert (status, told in messages) == (2, True), messages
