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

import recbole_siurec
from recbole_siurec import InputError, LightGCN, NormEASE, SIURec, check_model, load, run
from recbole_siurec.config.registry import find_model
from recbole_siurec.config.settings import resolve
from recbole_siurec.models.normease import solver as item_item
from recbole_siurec.training.loop import LoopTrainer
from tests.helpers import ROOT, SMALL, python, scores_of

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
def test_the_examples_keep_the_contract_and_stand_in_the_docs(name):
    assert check_model(EXAMPLES[name])["test"]["recall@10"] > 0.6
    source = Path(EXAMPLES[name].rpartition(":")[0]).read_text()
    assert source.rpartition('."""\n\n')[2] in (ROOT / "docs/own-models.md").read_text()


def test_a_new_setting_is_typed_and_has_its_effect(planted, command):
    kind = find_model(EXAMPLES["Pulled"]).given
    without, parent = run(kind, planted, pull=0, **QUICK), run(SIURec, planted, **QUICK)
    assert (without["model"], without["test"]) == ("Pulled", parent["test"])
    assert run(kind, planted, pull=5, **QUICK)["history"][0]["loss"]["pull"] > 0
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

    settings = resolve(Deeper, "x", flags={"needed": 7})[0].completed()
    keys = ("n_layers", "learning_rate", "stopping_step", "shape", "needed")
    assert [settings[key] for key in keys] == [6, 0.5, 20, [1, 2], "7"]
    assert resolve(Deep, "x")[0]["n_layers"] == 5
    with pytest.raises(InputError, match="needed: Deep needs a value"):
        resolve(Deep, "x")[0].completed()


def test_a_plain_class_serves_without_its_code(planted, plain, command):
    flags = ["--dataset", planted, "--model", plain, "--epochs=2"]
    assert "Plain reads width" in command(*flags)[2]
    assert "Did you mean width" in command(*flags, "--widht=8")[2]
    assert command(*flags, "--width=8", "--output=run")[0] == 0
    assert "--model" in command("--config_files=run/settings.yaml")[2]

    Path("imported").unlink()
    code = """
import recbole_siurec
run = recbole_siurec.load("run")
run.write_recommendations("lists.csv", history={"new": ["i1"]}, users=["u1", "new"])
run.similar("i1"), run.export("vectors")
try:
    run.model
except recbole_siurec.InputError as error:
    print(error)
"""
    assert "--model=FILE.py:Plain" in python(code)
    assert not Path("imported").exists()
    model, lists = load("run", model=plain).model, pd.read_csv("lists.csv")
    user = model.people.weight[1 + load("run").user_ids.index("u1")]
    first = model.things.weight[1 + load("run").item_ids.index(lists["item_id"][0])]
    assert lists["score"][0] == pytest.approx((user @ first).item(), rel=1e-5)
    with pytest.raises(InputError, match="not of"):
        load("run", model=LightGCN)


def test_a_subclass_of_a_stock_model_keeps_its_defaults_and_name(planted):
    class Settings(BaseModel):
        scale: float = Field(1, gt=0)

    def calculate_loss(self, interaction):
        return BPR.calculate_loss(self, interaction)

    kind = type("SIURec", (BPR,), {"Settings": Settings, "calculate_loss": calculate_loss})
    result = run(kind, planted, epochs=2, scale=2, output="run")
    assert result["test"] == run(BPR, planted, epochs=2)["test"]
    assert isinstance(load("run", model=kind).model, BPR)
    with pytest.raises(InputError, match="needs the code"):
        load("run").model  # noqa: B018


def test_methods_written_recboles_way_are_used(planted):
    class Doubled(LightGCN):
        def calculate_loss(self, interaction):
            return 2 * super().calculate_loss(interaction)

        def full_sort_predict(self, interaction):
            return -super().full_sort_predict(interaction)

    options = SMALL | {"epochs": 1, "learning_rate": 0.05, "train_batch_size": 4096}
    own, parent = (run(kind, planted, **options) for kind in (Doubled, LightGCN))
    assert own["history"][0]["loss"]["loss"] == pytest.approx(
        2 * sum(parent["history"][0]["loss"].values())
    )
    assert own["test"]["recall@10"] < parent["test"]["recall@10"] / 2


def test_a_fitted_model_runs_no_epoch_and_is_not_fitted_again(planted, command):
    result = run(EXAMPLES["Cosine"], planted, output="run", refit=True)
    assert (result["epochs_run"], result["best_epoch"], result["history"]) == (0, 0, [])
    assert "--model=FILE.py:Cosine" in command("recommend", "run", "--output=lists.csv")[2]
    with patch.object(find_model(EXAMPLES["Cosine"]).given, "fit", side_effect=AssertionError):
        flags = ["--model", EXAMPLES["Cosine"]]
        assert command("recommend", "run", "--output=lists.csv", *flags)[0] == 0
        assert command("similar", "run", "i1", *flags)[0] == 0


@pytest.mark.parametrize("solver", ["dense", "iterative"])
@pytest.mark.parametrize("name", ["NormEASE", "SIURecPlus"])
def test_our_item_item_model_is_not_fitted_again(planted, name, solver):
    own = QUICK | {"blend": 0.5, "graph_trials": 0} if name == "SIURecPlus" else {}
    run(name, planted, output="run", item_solver=solver, item_trials=2, **own)
    with (
        patch.object(item_item._DenseInverse, "_invert", side_effect=AssertionError),
        patch.object(
            item_item._PolynomialInverse, "_estimate_diagonal", side_effect=AssertionError
        ),
    ):
        assert len(load("run").recommend(["u1", "new"], history={"new": ["i1"]})) == 20
    assert not list(load("run").model.parameters()) or name == "SIURecPlus"


def test_it_resumes_only_with_its_code(planted):
    with patch.object(LoopTrainer, "_log", side_effect=KeyboardInterrupt):  # noqa: SIM117
        with pytest.raises(KeyboardInterrupt):
            run(EXAMPLES["Pulled"], planted, output="run", pull=2, **QUICK)
    with pytest.raises(InputError, match="needs the code"):
        run(output="run", resume=True)
    resumed = run(EXAMPLES["Pulled"], output="run", resume=True)
    assert resumed["test"] == run(EXAMPLES["Pulled"], planted, pull=2, **QUICK)["test"]


def test_tuning_and_comparing(planted, plain, command):
    result = recbole_siurec.tune(EXAMPLES["Cosine"], planted)
    assert [trial["params"]["damping"] for trial in result["trials"]] == [0.25, 0.5, 0.75]
    models = f"--models={plain}:width=8,{EXAMPLES['Pulled']},{EXAMPLES['Cosine']}:damping=1,BPR"
    assert command("benchmark", models, "--dataset", planted, *FLAGS, "--output=all")[0] == 0
    result = json.loads(Path("all/result.json").read_text())
    assert list(result["summary"]) == ["Plain:width=8", "Pulled", "Cosine:damping=1", "BPR"]
    kind = find_model(EXAMPLES["Cosine"]).given
    for models in ([kind, NormEASE], {"Cosine": {"model": kind}, "NormEASE": NormEASE}):
        assert list(recbole_siurec.benchmark(models, planted)["summary"]) == ["Cosine", "NormEASE"]


@pytest.mark.slow
def test_rays_workers_get_the_code(planted, plain, safe_ray):
    from recbole_siurec.search.workers import cluster

    class Local(LightGCN):
        class Settings(LightGCN.Settings):
            gain: float = 1.0

        search_space = "gain choice [0.5, 2]"

        def loss_terms(self, interaction):
            return {"bpr": self.settings.gain * super().loss_terms(interaction)["bpr"]}

    def outcomes(tool):
        options = {"tool": tool, "backend": "torch", **QUICK}
        trials = recbole_siurec.tune(Local, planted, **options | {"tool": tool or "hyperopt"})[
            "trials"
        ]
        runs = recbole_siurec.benchmark(
            [f"{plain}:width=8", EXAMPLES["Pulled"]], planted, **options
        )["runs"]
        return [each["valid"] for each in (*trials, *runs)]

    with cluster(None, 1, False):
        on_ray = outcomes("ray")
    assert len(on_ray) == 4
    assert on_ray == outcomes(None)


def test_other_ranks_get_the_code(planted):
    shutil.copy(ROOT / "examples/new_encoder.py", "mine.py")
    one, two = (
        load(
            run("mine.py:Restarting", planted, nproc=n, use_gpu=False, **QUICK)["output"],
            model="mine.py:Restarting",
        )
        for n in (1, 2)
    )
    torch.testing.assert_close(scores_of(one.model), scores_of(two.model), atol=2e-3, rtol=2e-3)


def test_registered_and_installed_models_work_inside_recbole(planted, plain):
    Path("site/lab-1.dist-info").mkdir(parents=True)
    Path("site/lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("site/lab-1.dist-info/entry_points.txt").write_text(
        "[recbole_siurec.models]\nLabRec = lab:Cosine\nBroken = absent:Model\n"
    )
    shutil.copy(ROOT / "examples/nothing_to_train.py", "site/lab.py")
    code = f"""
import glob, sys
planted, sys.path[1:1] = sys.argv.pop(), ["site", "{ROOT}/examples"]
import recbole_siurec
from new_loss import Pulled
recbole_siurec.register(Pulled, "{plain}")
from recbole.quick_start import load_data_and_model, run_recbole
from recbole.utils import get_model
assert get_model("LightGCN").__module__.startswith("recbole.")

given = dict(data_path=planted + "/..", epochs=1, width=8, pull=0.5, embedding_size=16)
for name in ("Pulled", "Plain", "LabRec"):
    run_recbole(name, "planted", config_dict=given)
    config, model, *_ = load_data_and_model(*glob.glob(f"saved/{{name}}-*.pth"))
    print(type(model).__name__, getattr(model, "settings", None) is not None)
for name in ("LabRec", "lab:Cosine"):
    folder = recbole_siurec.run(name, planted)["output"]
    print(recbole_siurec.load(folder, model=name).result["model"])
"""
    assert python(code, planted).split() == [
        *("Pulled", "True", "Plain", "False", "Cosine", "True", "LabRec", "Cosine")
    ]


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
