"""The built-in models inside unmodified RecBole code."""

import json
import pickle
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from recbole import data
from recbole.config import Config
from recbole.trainer import HyperTuning, Trainer
from recbole.utils import get_model, get_trainer, init_seed
from recbole.utils.case_study import full_sort_topk

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.config.settings import resolve
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.trainer import SIURecTrainer
from recbole_siurec.recbole_adapter import checkpoint
from recbole_siurec.recbole_adapter.model_builder import model_class
from recbole_siurec.training import FitTrainer, trainer_for
from tests.forked import RUN_SCRIPT, Forked
from tests.helpers import BRIEF, SMALL, free_port, known_to, scores_of

internals = pytest.mark.recbole_internals
ONE_MODEL_PER_TRAINER = {
    trainer_for(model_class(entry)): entry
    for entry in (*builtin_models().values(), *map(builtin_models().get, ("LightGCN", "iALS")))
}.values()
WITHOUT_LARGE_STEPS = {"learner": "adam"}  # Under register() there are none, as with this flag.


def as_parameter(entry):
    """A model as a test's parameter. One of them stands for all on the other version of RecBole."""
    return pytest.param(entry, id=entry.name, marks=[internals] if entry.name == "LightGCN" else [])


@pytest.fixture
def quick_start():
    """RecBole's entry points, which can be imported only after `register()`."""
    recbole_siurec.register()
    return import_module("recbole.quick_start")


@pytest.fixture
def config_dict(planted, quick_start):
    return SMALL | {"data_path": str(planted.parent), "epochs": 2, "show_progress": False}


def build_trainer(model, config_dict, trainer_class=None):
    """The trainer and the three loaders, made step by step as a RecBole script does."""
    config = Config(model, "planted", config_dict=config_dict)
    init_seed(config["seed"], config["reproducibility"])
    train, valid, test = data.data_preparation(config, data.create_dataset(config))
    init_seed(config["seed"], config["reproducibility"])
    model = get_model(config["model"])(config, train._dataset)
    trainer_class = trainer_class or get_trainer(config["MODEL_TYPE"], config["model"])
    return trainer_class(config, model), train, valid, test


@pytest.mark.parametrize("entry", map(as_parameter, builtin_models().values()))
def test_a_name_brings_the_models_class_trainer_and_defaults(entry, quick_start):
    """RecBole has files of defaults under some of these names, which must not reach ours."""
    config = Config(entry.name_in_recbole, "planted")
    assert get_model(config["model"]) is model_class(entry)
    assert get_trainer(config["MODEL_TYPE"], config["model"]) is trainer_for(model_class(entry))
    direct = resolve(entry.name, "planted", flags=WITHOUT_LARGE_STEPS)[0].complete()
    for key in entry.setting_keys - {"train_neg_sample_args"}:  # RecBole rewrites that one.
        assert config[key] == direct[key], key


@pytest.mark.parametrize("entry", map(as_parameter, ONE_MODEL_PER_TRAINER))
def test_a_run_by_name_is_the_direct_run_and_loads_again(entry, quick_start, config_dict, planted):
    result = quick_start.run_recbole(
        entry.name_in_recbole, "planted", config_dict=config_dict | BRIEF
    )
    same_scoring = {"topk": 10, "valid_metric": "MRR@10", "epochs": 2, **SMALL, **BRIEF}
    same_scoring |= WITHOUT_LARGE_STEPS
    direct = recbole_siurec.run(
        entry.name, planted, output="run", **known_to(entry.name, same_scoring)
    )
    assert (result["best_valid_result"], result["test_result"]) == (direct["valid"], direct["test"])

    (saved,) = Path("saved").glob("*.pth")
    _, model, dataset, _, _, test = quick_start.load_data_and_model(str(saved))
    _, items = full_sort_topk(dataset.token2id("user_id", ["u5"]), model, test, k=5)
    expected = recbole_siurec.load("run").recommend(["u5"], top=5, exclude="train,valid")
    assert dataset.id2token("item_id", items[0]).tolist() == expected["item_id"].tolist()


@pytest.mark.parametrize("entry", map(as_parameter, ONE_MODEL_PER_TRAINER))
def test_resuming_a_checkpoint_continues_exactly(entry, config_dict):
    def train(epochs, checkpoint_file=None):
        settings = (
            config_dict | BRIEF | {"epochs": epochs, "lr_schedule": "constant", "eval_step": 1}
        )
        trainer, train_data, valid_data, _ = build_trainer(entry.name_in_recbole, settings)
        if checkpoint_file:
            trainer.resume_checkpoint(checkpoint_file)
            assert trainer.start_epoch == (0 if isinstance(trainer, FitTrainer) else 1)
        trainer.fit(train_data, valid_data)
        return trainer

    uninterrupted = train(epochs=4)
    resumed = train(epochs=4, checkpoint_file=train(epochs=1).saved_model_file)
    assert torch.equal(scores_of(resumed.model), scores_of(uninterrupted.model))


@internals
def test_names_lead_to_the_right_class_defaults_and_trainer(config_dict):
    assert get_model("FastLightGCN") is LightGCN
    assert get_model("LightGCN").__module__.startswith("recbole.")
    assert [Config(name, "x")["n_layers"] for name in ("FastLightGCN", "LightGCN")] == [3, 2]
    assert get_trainer(SIURec.type, "SIURec") is SIURecTrainer
    with pytest.raises(InputError, match="variant"):
        Config("SIURec", "x", config_dict={"variant": "fully"})


@internals
def test_a_class_works_in_place_of_a_name(quick_start, config_dict):
    class Shallow(LightGCN):
        pass

    def run(model, **settings):
        return quick_start.run_recbole(model, "planted", config_dict=config_dict | settings)

    assert run(LightGCN) == run("FastLightGCN")
    assert run(Shallow) == run("FastLightGCN", enable_amp=False)  # A subclass does not inherit it.


def test_a_plain_trainer_still_gets_the_weighting(config_dict):
    plain, train, valid, test = build_trainer("SIURec", config_dict | {"epochs": 10}, Trainer)
    plain.fit(train, valid)
    assert plain.model.started
    assert plain.model.alpha_u != plain.config["initial_alpha_u"]
    assert plain.evaluate(test)["hit@10"] > 0.5
    plain, train, valid, _ = build_trainer("SIURec", config_dict | {"variant": "CW"}, Trainer)
    with pytest.raises(InputError, match="SIURecTrainer"):
        plain.fit(train, valid)


@internals
def test_hyper_tuning_visits_every_point(quick_start, config_dict):
    fixed = config_dict | {"model": "FastLightGCN", "dataset": "planted", "epochs": 1}
    Path("fixed.yaml").write_text(yaml.safe_dump(fixed))
    Path("hyper.test").write_text("n_layers choice [1,2,3]\nreg_weight\tchoice\t[0,1e-3]\n")
    search = HyperTuning(
        quick_start.objective_function,
        algo="exhaustive",
        early_stop=1,
        params_file="hyper.test",
        fixed_config_file_list=["fixed.yaml"],
    )
    search.run()
    search.export_result("hyper.result")
    assert len(search.params2result) == 6
    best = quick_start.objective_function(search.best_params, ["fixed.yaml"])
    assert best["best_valid_score"] == search.best_score


@internals
def test_a_pickled_checkpoint_opens_only_when_trusted(quick_start, config_dict, monkeypatch):
    trainer, *_ = build_trainer("BPR", config_dict)
    torch.save({"config": trainer.config, "state_dict": trainer.model.state_dict()}, "old.pth")
    with pytest.raises(InputError, match="trust_checkpoints"):
        quick_start.load_data_and_model("old.pth")
    monkeypatch.setattr(checkpoint, "trust_pickles", False)  # restored after the test
    recbole_siurec.register(trust_checkpoints=True)
    model = quick_start.load_data_and_model("old.pth")[1]
    assert torch.equal(model.user_embedding.weight, trainer.model.user_embedding.weight)
    with pytest.raises(Exception, match="Weights only load failed"):
        torch.load("old.pth")


def test_stock_models_keep_their_results_and_replace_is_opt_in(planted):
    code = """
import json, sys, torch
import recbole_siurec
from recbole_siurec.recbole_adapter import repair_stack
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer, init_seed

def valid(name):
    config = Config(name, "planted", config_dict=settings)
    init_seed(1, True)
    train, valid, _ = data_preparation(config, create_dataset(config))
    model = get_model(name)(config, train.dataset)
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    return trainer.fit(train, valid, saved=False)[1]

settings = {"data_path": sys.argv.pop(), "epochs": 2, "embedding_size": 16}
repair_stack()
before = [valid(name) for name in ("BPR", "LightGCN")]
recbole_siurec.register()
import recbole.quick_start
assert create_dataset is recbole.data.create_dataset and hasattr(create_dataset, "__wrapped__")
assert "ray" not in sys.modules
after = [valid(name) for name in ("BPR", "LightGCN")]
get_model("TransE")  # looks among the sequential models on its way
assert not torch.is_anomaly_enabled()
recbole_siurec.register(replace=True)
print(json.dumps([before, after, valid("LightGCN"), valid("FastLightGCN")]))
"""
    before, after, replaced, builtin = json.loads(Forked(code, planted.parent).output())
    assert before == after
    assert replaced == builtin != before[1]


def test_exec_runs_an_unedited_script(planted, command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("group.py").write_text(
        """
import argparse, json
from recbole.quick_start import run

parser = argparse.ArgumentParser()
parser.add_argument("--model_list")
models = parser.parse_known_args()[0].model_list.split(",")
if __name__ == "__main__":
    json.dump({name: run(name, "planted") for name in models}, open("group.json", "w"))
    raise SystemExit(7)
"""
    )
    flags = ["--model_list=SIURec,LightGCN", f"--data_path={planted.parent}", "--epochs=1"]
    status, _, _ = command("exec", "group.py", *flags, "--embedding_size=16")
    assert status == 7
    results = json.loads(Path("group.json").read_text())
    assert [result["test_result"]["hit@10"] > 0 for result in results.values()] == [True, True]


def test_hyper_tuning_takes_quoted_lists_and_continuous_lines(quick_start, config_dict):
    fixed = config_dict | {"model": "NeuMF", "dataset": "planted", "epochs": 1}
    Path("fixed.yaml").write_text(yaml.safe_dump(fixed))
    Path("hyper.test").write_text(
        "mlp_hidden_size choice ['[8,8]','[4]']\nlearning_rate loguniform -8,-2\n"
        "mf_embedding_size choice range(4,6)\n"
    )
    seen = []

    def objective(point, files):
        result = quick_start.objective_function(point, files, saved=False)
        seen.append(Config(config_dict=point, config_file_list=files))
        return result

    files = {"params_file": "hyper.test", "fixed_config_file_list": ["fixed.yaml"]}
    HyperTuning(objective, algo="exhaustive", **files).run()
    points = sorted((config["mlp_hidden_size"], config["mf_embedding_size"]) for config in seen)
    assert points == [([4], 4), ([4], 5), ([8, 8], 4), ([8, 8], 5)]
    assert len({config["learning_rate"] for config in seen}) == 4


def test_recboles_keys_for_sgl_reach_ours(config_dict):
    config = Config("FastSGL", "x", config_dict={"ssl_tau": 0.7, "type": "RW"})
    assert (config["temperature"], config["augmentation"]) == (0.7, "walk")


def test_replace_reaches_spawned_ranks(planted):
    Path("script.py").write_text(
        f"""
import recbole_siurec
recbole_siurec.register(replace=__name__ == "__main__")
from recbole.quick_start import run

if __name__ == "__main__":
    values = dict(data_path={str(planted.parent)!r}, epochs=1, use_gpu=False, embedding_size=16)
    run("LightGCN", "planted", config_dict=values, nproc=2, ip="127.0.0.1", port={free_port()})
"""
    )
    Forked(RUN_SCRIPT).output()
    (saved,) = Path("saved").iterdir()
    assert "table" in checkpoint.load_checkpoint(str(saved))["state_dict"]


def test_a_stock_models_missing_package_is_named(quick_start, config_dict, planted, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ModuleNotFoundError) as raised:
        quick_start.run_recbole("NCL", "planted", config_dict=config_dict)
    assert "pip install faiss-cpu" in raised.value.__notes__[0]
    with pytest.raises(InputError, match="pip install faiss-cpu"):
        recbole_siurec.run("NCL", planted, epochs=1)


@internals
def test_config_files_are_read_for_a_script_that_names_none(config_dict, monkeypatch):
    Path("my.yaml").write_text("epochs: 7\nseed: 1\n")
    Path("other.yaml").write_text("epochs: 9\n")
    monkeypatch.setattr("sys.argv", ["script.py", "--config_files=my.yaml", "--seed=5"])
    config = Config("BPR", "x")
    assert (config["epochs"], config["seed"]) == (7, 5)
    assert Config("BPR", "x", config_file_list=["other.yaml"])["epochs"] == 9
    monkeypatch.setattr("sys.argv", ["script.py", "--config_files=lost.yaml"])
    with pytest.raises(InputError, match="there is no file lost"):
        Config("BPR", "x")


@internals
def test_trainers_of_one_second_have_their_own_checkpoints(config_dict, monkeypatch):
    monkeypatch.setattr("recbole.utils.get_local_time", lambda: "noon")
    first, second = (build_trainer("BPR", config_dict)[0].saved_model_file for _ in range(2))
    assert first != second
    assert Path(first).name.startswith("BPR-noon-")


@internals
def test_a_dotted_key_is_refused(config_dict):
    with pytest.raises(InputError, match="no dotted key"):
        Config("BPR", "x", config_dict={"eval_args.order": "TO"})


@internals
def test_a_given_copy_of_ml_100k_is_the_one_that_is_read(config_dict, planted):
    assert "dataset_example" in Config("BPR", "ml-100k", config_dict=config_dict)["data_path"]
    Path("mine/ml-100k").mkdir(parents=True)
    shutil.copy(planted / "planted.inter", "mine/ml-100k/ml-100k.inter")
    config = Config("BPR", "ml-100k", config_dict={"data_path": "mine"})
    assert data.create_dataset(config).user_num == 121


@internals
@pytest.mark.parametrize("model", ["BPR", "SIURec"])
def test_the_split_ts_never_trains_on_the_future(config_dict, model):
    columns = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    by_time = {"eval_args": {"split": {"TS": [0.7, 0.1, 0.2]}}}
    config = Config(model, "planted", config_dict=config_dict | columns | by_time)
    assert config["eval_args"]["order"] == "TO"
    if hasattr(dataset := data.create_dataset(config), "time_based_split"):  # from RecBole 1.2.1 on
        train, _, test = (split.inter_feat["timestamp"] for split in dataset.build())
        assert train.max() < test.min()


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("unpickled").absolute(),)


@internals
def test_no_cache_is_unpickled_unless_trusted(quick_start, config_dict, monkeypatch):
    trainer, train, valid, _ = build_trainer("BPR", config_dict | {"epochs": 1})
    trainer.fit(train, valid)
    for name in ("planted-Dataset.pth", "planted-for-BPR-dataloader.pth"):
        Path("saved", name).write_bytes(pickle.dumps(LeavesAMark()))
    assert len(build_trainer("BPR", config_dict)[1].dataset) == len(train.dataset)
    quick_start.load_data_and_model(trainer.saved_model_file)
    for key in ("dataset_save_path", "dataloaders_save_path"):
        with pytest.raises(InputError, match=f"{key}: .*trust_checkpoints"):
            build_trainer("BPR", config_dict | {key: "saved/planted-Dataset.pth"})
    assert not Path("unpickled").exists()

    cached = config_dict | {
        "checkpoint_dir": "caches",
        "save_dataset": True,
        "save_dataloaders": True,
    }
    build_trainer("BPR", cached)
    monkeypatch.setattr(checkpoint, "trust_pickles", True)
    assert len(build_trainer("BPR", cached | {"data_path": "gone"})[1].dataset) == len(
        train.dataset
    )


@internals
def test_a_checkpoint_is_refused_once_its_data_has_changed(quick_start, config_dict, planted):
    file = Path(shutil.copytree(planted, "data/planted"), "planted.inter")
    trainer, train, valid, _ = build_trainer(
        "BPR", config_dict | {"epochs": 1, "data_path": "data"}
    )
    trainer.fit(train, valid)
    header, *rows = file.read_text().splitlines()
    file.write_text("\n".join([header, *sorted(rows)]))
    with pytest.raises(InputError, match="has changed since"):
        quick_start.load_data_and_model(trainer.saved_model_file)


@internals
def test_ldiffrec_unpickles_no_embeddings(config_dict, planted):
    folder = shutil.copytree(planted, "data/planted")
    np.save(Path(folder, "item_emb.npy"), np.array([LeavesAMark()]))
    with pytest.raises(InputError, match="plain array"):
        build_trainer("LDiffRec", config_dict | {"data_path": "data", "n_cate": 2})
    assert not Path("unpickled").exists()
