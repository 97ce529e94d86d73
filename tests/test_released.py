"""A program written against a release keeps working, and gets the same results.

`released/record.py` makes the records. What a release stored is in `test_stored_formats.py`.
Add to this file; never weaken it.
"""

import inspect
import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch

import recbole_siurec
from tests.forked import RUN_PROGRAM, Forked
from tests.helpers import ROOT, planted_frame, planted_graph

RECORDS = [json.loads(file.read_text()) for file in sorted(ROOT.glob("tests/released/v*.json"))]
TINY = {"embedding_size": 16, "epochs": 2}
FLAGS = ["--embedding_size=16", "--epochs", "2"]
# What CHANGELOG.md tells a program to add, where a model's defaults have changed.
UPGRADE_STEPS = {"XSimGCL": {"recipe": "authors"}, "SIURec": {"start_sweeps": 0}}
RESULT_FIELDS = {
    *("model", "dataset", "seed", "backend", "refit", "best_epoch", "epochs_run", "valid", "test"),
    *("valid_metric", "mode", "seconds", "data", "history"),
}


def recorded_cases(section):
    cases = [case for record in RECORDS for case in record.get(section, {}).items()]
    return pytest.mark.parametrize(("name", "recorded"), cases, ids=[name for name, _ in cases])


def read(path):
    return json.loads(Path(path).read_text())


@pytest.fixture
def succeed(command):
    def call(*arguments):
        status, printed, messages = command(*arguments)
        assert status == 0, messages
        return printed

    return call


@recorded_cases("parameters")
def test_functions_keep_their_parameters(name, recorded):
    assert set(recorded.split()) <= set(inspect.signature(getattr(recbole_siurec, name)).parameters)


@recorded_cases("signatures")
def test_functions_keep_the_order_and_the_defaults_of_their_parameters(name, recorded, fitted):
    owner = type(recbole_siurec.load(fitted)) if name.startswith("run.") else recbole_siurec
    parameters = inspect.signature(getattr(owner, name.removeprefix("run."))).parameters
    current = [
        str(parameter.replace(annotation=parameter.empty)) for parameter in parameters.values()
    ]
    released = [text for text in recorded if not text.startswith("*")]
    assert set(released) <= set(current)
    n_positional = next((n for n, text in enumerate(recorded) if text[0] == "*"), len(recorded))
    assert current[:n_positional] == recorded[:n_positional]
    positional = list(parameters.values())[:n_positional]
    assert all(parameter.kind == parameter.POSITIONAL_OR_KEYWORD for parameter in positional)
    added = [parameters[text.partition("=")[0]] for text in current if text[0] != "*"]
    required = {parameter.name for parameter in added if parameter.default is parameter.empty}
    assert required <= set(released)


@recorded_cases("keys")
def test_models_keep_their_keys(name, recorded):
    from recbole_siurec.config.settings import resolve

    assert set(recorded.split()) <= resolve(name, "x")[0].known_keys()


@recorded_cases("runs")
def test_seeded_runs_keep_their_results(name, recorded, planted):
    """In float32, as they were recorded. The margins are for processors that add otherwise."""
    settings = recorded["settings"] | UPGRADE_STEPS.get(name, {})
    result = recbole_siurec.run(name, planted, enable_amp=False, **settings)
    losses = [record["loss"] for record in result["history"] if record["loss"]]
    assert losses == [pytest.approx(terms, rel=2e-3, abs=1e-6) for terms in recorded["losses"]]
    assert result["test"] == pytest.approx(recorded["test"], abs=0.01)


def test_training_and_serving_in_python(planted):
    Path("my.yaml").write_text("n_layers: 1\n")
    options = {"recipe": None, "config_files": "my.yaml", "output": "run", "resume": True}
    result = recbole_siurec.run(
        model="SIURecPlus", dataset=planted, probe_epochs=1, **options, **TINY
    )
    assert result.keys() >= RESULT_FIELDS | {"output", "weights", "chosen", "parts"}
    assert result["seconds"].keys() >= {"load", "total", "epoch", "validation"}
    assert result["data"].keys() >= {"users", "items", "interactions", "train", "valid", "test"}
    assert result["history"][-1].keys() >= {"epoch", "learning_rate", "loss", "seconds", "valid"}
    assert result["weights"].keys() >= {"alpha_u", "omega"}
    assert result["parts"].keys() >= {"SIURec", "NormEASE", "blend"}
    files = "result.json run.json settings.yaml data.safetensors weights.safetensors curve.png"
    assert all(Path("run", name).is_file() for name in files.split())

    run = recbole_siurec.load("run", "cpu")
    assert (run.result["test"], run.settings["n_layers"]) == (result["test"], 1)
    assert (len(run.user_ids), len(run.item_ids)) == (120, 80)
    lists = run.recommend(
        ["u1", "new", "x"], 3, {"new": ["i1"]}, "train", diversity=0.1, candidates=9
    )
    assert list(lists) == ["user_id", "item_id", "rank", "score", "source"]
    assert list(lists["source"][::3]) == ["model", "history", "popular"]
    assert run.write_recommendations("lists.csv", users=["u1"], top=2, exclude="none") == 2
    assert list(run.complete(["i1"], top=2)) == list(run.similar("i1", top=2)) == list(lists)[1:4]
    assert run.export("vectors").keys() >= {"model", "users", "items", "width", "score", "exact"}

    users, items = run.model.vectors()
    assert (users.shape, items.shape) == ((121, 16), (81, 16))
    assert run.model.summary()["chosen"] == result["chosen"]


def test_training_and_serving_by_flags(succeed):
    planted_frame().to_csv("my.csv", sep=";", index=False, header=["a", "b", "c", "d"])
    reader = ["--format=table", "--encoding=utf-8", "--field_separator=;", "--header=True"]
    reader += ["--user_column=a", "--item_column=2", "--rating_column=c", "--time_column=d"]
    summary = json.loads(succeed("inspect", "my.csv", "--json", *reader))
    assert summary.keys() >= {"users", "items", "interactions", "density", "split", "warnings"}
    own = ["--model=NAC", "--search_steps=2", "--search_rank=16", "--refit", "--output=run"]
    succeed("--dataset=my.csv", "--eval_args.order=TO", *reader, *own, *FLAGS)
    assert read("run/result.json").keys() >= RESULT_FIELDS | {"architecture", "search_seconds"}
    succeed(
        "train", "--dataset=my.csv", "--config_files=run/settings.yaml", "--output=run", "--resume"
    )

    Path("users.txt").write_text("u1\nu2\n")
    lists = ["--top=2", "--users=users.txt", "--exclude=train,valid", "--diversity=0.2"]
    for name in ("lists.csv", "lists.parquet", "lists.jsonl"):
        assert "Wrote 4 " in succeed("recommend", "run", *lists, "--candidates=9", "--output", name)
    history = ["--history=my.csv", *reader, "--output=all.csv"]
    assert "Wrote 1,200 " in succeed("recommend", "run", *history)
    assert "item_id" in succeed("similar", "run", "i1", "--top=2")
    succeed("export", "run", "--output=vectors")
    assert np.load("vectors/item_vectors.npy").shape == (len(read("vectors/item_ids.json")), 16)


def test_tuning(succeed, planted):
    Path("hyper.test").write_text("n_layers choice [1,2]\nlearning_rate loguniform -5,-2\n")
    flags = [
        "--model=LightGCN",
        f"--dataset={planted}",
        "--params_file=hyper.test",
        "--algo=random",
    ]
    flags += ["--tool=Hyperopt", "--max_evals=2", "--cpus_per_trial=1", "--prune_after=5"]
    succeed("tune", *flags, *FLAGS, "--output=search", "--resume")
    result = read("search/result.json")
    assert result["best"].keys() >= {"params", "valid", "test", "run"}
    assert result["trials"][1].keys() >= {"params", "valid", "status"}
    files = ("best.yaml", "trials.csv", "trials.png", "search.json", "trials.json")
    assert all(Path("search", name).is_file() for name in files)
    assert recbole_siurec.load(Path("search", result["best"]["run"])).settings["epochs"] == 2


@pytest.mark.usefixtures("unrendered")
def test_comparing(succeed, planted):
    Path("study.yaml").write_text(
        f"dataset: {planted}\nseeds: 3\nsettings: {{topk: [5]}}\n"
        "models:\n  flat: {model: FastLightGCN, n_layers: 0}\n  Pop: {seeds: 1}\n"
    )
    succeed("benchmark", "--study=study.yaml", "--seeds=1", *FLAGS, "--output=both")
    result = read("both/result.json")
    assert result.keys() >= {"runs", "summary", "tests", "failures"}
    assert result["runs"][0].keys() >= RESULT_FIELDS | {"label", "run", "analysis"}
    files = ("report.html", "table.md", "table.tex", "table.csv", "tests.md")
    assert all(Path("both", name).is_file() for name in files)
    named = recbole_siurec.benchmark("recbole.LightGCN:n_layers=1,NormEASE", planted, **TINY)
    assert list(named["summary"]) == ["recbole.LightGCN:n_layers=1", "NormEASE"]


def test_baskets_and_architecture_search(succeed, planted):
    succeed("baskets", planted / "planted.inter", "--method=cooccurrence", "--output=baskets")
    result = read("baskets/result.json")
    assert result.keys() >= RESULT_FIELDS | {"method", "baselines", "baskets"}
    assert result["test"] == result["baselines"]["cooccurrence"]
    np.savez("graph.npz", **planted_graph(24))
    flags = ["--search_steps=2", "--width=16", "--epochs=2", "--output=nas"]
    succeed("nas", "--graph=graph.npz", "--method=XNAC", *flags)
    fields = {"architecture", "coefficients", "test_accuracy", "valid_accuracy", "seconds"}
    assert read("nas/result.json").keys() >= fields


def test_subclasses_of_models_and_trainers_inside_recbole(planted):
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import Trainer
    from recbole.utils import get_trainer

    from recbole_siurec import GraphRecommender, HistoryRecommender, NormEASE, SIURecPlus, XSimGCL
    from recbole_siurec.training import FitTrainer, GradientTrainer

    class Quiet(XSimGCL):
        defaults: ClassVar = {"cl_weight": 0}

    class Last(GraphRecommender):
        def output(self, rows):
            return self.layers(rows)[-1]

        def loss_terms(self, interaction):
            batch = self.batch(interaction)
            output = self.output(batch.rows)
            return {"bpr": self.kernels.bpr(output, batch.users, batch.positives, batch.negatives)}

    class Pulled(SIURecPlus):
        def ranking_terms(self, batch, output):
            pull = self.settings.cl_weight * torch.dist(*batch.pairs(output))
            return super().ranking_terms(batch, output) | {"pull": pull}

    class Neighbours(HistoryRecommender):
        def score_histories(self, histories, vectors=None):
            known = self.histories.astype(bool).astype(float)
            scores = (histories.astype(bool) @ known.T @ known).toarray()
            return torch.tensor(scores).to(self.place)

    class Counting(GradientTrainer):
        def fit(self, train_data, valid_data=None, verbose=True):
            self.epochs, self.after_epoch = 3, lambda: calls.append(self.start_epoch)
            return super().fit(train_data, valid_data, verbose)

    def trained(model, trainer_class):
        given = {
            "data_path": str(planted.parent),
            "n_layers": 1,
            "probe_epochs": 1,
            "learning_rate": 0.05,
            "train_batch_size": 128,
        }
        config = Config(model, "planted", config_dict=given | TINY)
        train, valid, test = data_preparation(config, create_dataset(config))
        trainer = trainer_class(config, model(config, train.dataset))
        trainer.fit(train, valid)
        # Of a user's 70 unseen items, about 11 are of their taste. Chance has a hit rate of 0.15.
        assert trainer.evaluate(test)["hit@10"] > 0.4
        return trainer

    calls = []
    recbole_siurec.register()
    assert trained(Quiet, Counting).history[-1]["loss"]["contrast"] == 0
    assert calls == [1, 2, 3]
    assert trained(Pulled, get_trainer(None, "SIURecPlus")).history[-1]["loss"]["pull"] > 0
    for model, trainer_class in (
        (Last, Trainer),
        (NormEASE, Trainer),
        (Neighbours, FitTrainer),
    ):
        assert trained(model, trainer_class).best_valid_score > 0.1


def test_exec_runs_a_script_with_our_models_in_the_place_of_recboles():
    Path("script.py").write_text(
        "import sys\n"
        "from recbole.utils import get_model\n"
        "print(sys.argv[1:], get_model('LightGCN').__module__.partition('.')[0])\n"
    )
    arguments = ["exec", "--replace", "--trust_checkpoints", "script.py", "--a=1"]
    printed = Forked(RUN_PROGRAM, *arguments).output()
    assert printed.splitlines()[-1] == "['--a=1'] recbole_siurec"
