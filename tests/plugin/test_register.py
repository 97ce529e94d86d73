"""Our models inside unmodified RecBole code. `make test` runs this on RecBole 1.2.0 and 1.2.1."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import HyperTuning, Trainer
from recbole.utils import get_model, get_trainer, init_seed
from recbole.utils.case_study import full_sort_topk

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.models.general.lightgcn import LightGCN
from recbole_siurec.models.siurec.model import SIURec
from recbole_siurec.models.siurec.trainer import SIURecTrainer
from recbole_siurec.recbole_adapter import checkpoint
from tests.helpers import (
    BRIEF,
    FITTED,
    PROGRAM,
    SMALL,
    free_port,
    known_to,
    python,
    scores_of,
    spawn,
)

each_model = pytest.mark.parametrize(
    "entry", builtin_models().values(), ids=lambda entry: entry.name
)


@pytest.fixture
def stock():
    """RecBole's entry points, which can be imported only after `register()`."""
    recbole_siurec.register()
    from recbole import quick_start

    return quick_start


@pytest.fixture
def given(planted, stock):
    return SMALL | {"data_path": str(planted.parent), "epochs": 3, "show_progress": False}


def by_hand(model, given, trainer_class=None):
    config = Config(model, "planted", config_dict=given)
    init_seed(config["seed"], config["reproducibility"])
    train, valid, test = data_preparation(config, create_dataset(config))
    init_seed(config["seed"], config["reproducibility"])
    model = get_model(config["model"])(config, train._dataset)
    trainer_class = trainer_class or get_trainer(config["MODEL_TYPE"], config["model"])
    return trainer_class(config, model), train, valid, test


@each_model
def test_a_run_by_name_is_our_run_and_loads_again(entry, stock, given, planted):
    result = stock.run_recbole(entry.name_in_recbole, "planted", config_dict=given | BRIEF)
    same_scoring = {"topk": 10, "valid_metric": "MRR@10", "epochs": 3, **SMALL, **BRIEF}
    ours = recbole_siurec.run(
        entry.name, planted, output="run", **known_to(entry.name, same_scoring)
    )
    assert (result["best_valid_result"], result["test_result"]) == (ours["valid"], ours["test"])

    (saved,) = Path("saved").glob("*.pth")
    _, model, dataset, _, _, test = stock.load_data_and_model(str(saved))
    _, items = full_sort_topk(dataset.token2id("user_id", ["u5"]), model, test, k=5)
    expected = recbole_siurec.load("run").recommend(["u5"], top=5, exclude="train,valid")
    assert dataset.id2token("item_id", items[0]).tolist() == expected["item_id"].tolist()


@each_model
def test_resuming_a_checkpoint_continues_exactly(entry, given):
    trainers = []
    for epochs in (4, 1, 4):
        settings = given | BRIEF | {"epochs": epochs, "lr_schedule": "constant", "eval_step": 1}
        trainer, train, valid, _ = by_hand(entry.name_in_recbole, settings)
        if len(trainers) == 2:
            trainer.resume_checkpoint(trainers[1].saved_model_file)
            assert trainer.start_epoch == (entry.name not in FITTED)
        trainer.fit(train, valid)
        trainers.append(trainer)
    assert torch.equal(scores_of(trainers[0].model), scores_of(trainers[2].model))


def test_names_lead_to_the_right_class_defaults_and_trainer(given):
    assert get_model("FastLightGCN") is LightGCN
    assert get_model("LightGCN").__module__.startswith("recbole.")
    assert [Config(name, "x")["n_layers"] for name in ("FastLightGCN", "LightGCN")] == [3, 2]
    assert get_trainer(SIURec.type, "SIURec") is SIURecTrainer
    with pytest.raises(InputError, match="variant"):
        Config("SIURec", "x", config_dict={"variant": "fully"})


def test_a_class_works_in_place_of_a_name(stock, given):
    class Shallow(LightGCN):
        pass

    by_name = stock.run_recbole("FastLightGCN", "planted", config_dict=given)
    for model in (LightGCN, Shallow):
        assert stock.run_recbole(model, "planted", config_dict=given) == by_name


def test_a_plain_trainer_still_gets_the_weighting(given):
    plain, train, valid, test = by_hand("SIURec", given | {"epochs": 10}, Trainer)
    plain.fit(train, valid)
    assert plain.model.solved
    assert plain.model.alpha_u != plain.config["initial_alpha_u"]
    assert plain.evaluate(test)["hit@10"] > 0.5
    plain, train, valid, _ = by_hand("SIURec", given | {"variant": "CW"}, Trainer)
    with pytest.raises(InputError, match="SIURecTrainer"):
        plain.fit(train, valid)


def test_hyper_tuning_visits_every_point(stock, given):
    fixed = given | {"model": "FastLightGCN", "dataset": "planted", "epochs": 1}
    Path("fixed.yaml").write_text(yaml.safe_dump(fixed))
    Path("hyper.test").write_text("n_layers choice [1,2,3]\nreg_weight\tchoice\t[0,1e-3]\n")
    search = HyperTuning(
        stock.objective_function,
        algo="exhaustive",
        early_stop=1,
        params_file="hyper.test",
        fixed_config_file_list=["fixed.yaml"],
    )
    search.run()
    search.export_result("hyper.result")
    assert len(search.params2result) == 6
    best = stock.objective_function(search.best_params, ["fixed.yaml"])
    assert best["best_valid_score"] == search.best_score


def test_a_pickled_checkpoint_opens_only_when_trusted(stock, given, monkeypatch):
    trainer, *_ = by_hand("BPR", given)
    torch.save({"config": trainer.config, "state_dict": trainer.model.state_dict()}, "old.pth")
    with pytest.raises(InputError, match="trust_checkpoints"):
        stock.load_data_and_model("old.pth")
    monkeypatch.setattr(checkpoint, "trust_pickles", False)  # restored after the test
    recbole_siurec.register(trust_checkpoints=True)
    model = stock.load_data_and_model("old.pth")[1]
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
    config = Config(name, "planted", config_dict={"data_path": folder, "epochs": 2})
    init_seed(1, True)
    train, valid, _ = data_preparation(config, create_dataset(config))
    model = get_model(name)(config, train.dataset)
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    return trainer.fit(train, valid, saved=False)[1]

folder = sys.argv.pop()
repair_stack()
before = [valid(name) for name in ("BPR", "LightGCN")]
recbole_siurec.register()
after = [valid(name) for name in ("BPR", "LightGCN")]
get_model("TransE")  # looks among the sequential models on its way
assert not torch.is_anomaly_enabled()
recbole_siurec.register(replace=True)
print(json.dumps([before, after, valid("LightGCN"), valid("FastLightGCN")]))
"""
    before, after, replaced, ours = json.loads(python(code, planted.parent))
    assert before == after
    assert replaced == ours != before[1]


def test_exec_runs_an_unedited_script(planted):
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
    assert spawn(*PROGRAM, "exec", "group.py", *flags).wait() == 7
    results = json.loads(Path("group.json").read_text())
    assert [result["test_result"]["hit@10"] > 0 for result in results.values()] == [True, True]


def test_importing_the_package_loads_nothing():
    code = "import sys, recbole_siurec; print({'torch', 'recbole', 'ray'} & set(sys.modules))"
    assert python(code).strip() == "set()"


def test_hyper_tuning_takes_quoted_lists_and_continuous_lines(stock, given):
    fixed = given | {"model": "NeuMF", "dataset": "planted", "epochs": 1}
    Path("fixed.yaml").write_text(yaml.safe_dump(fixed))
    Path("hyper.test").write_text(
        "mlp_hidden_size choice ['[8,8]','[4]']\nlearning_rate loguniform -8,-2\n"
        "mf_embedding_size choice range(4,6)\n"
    )
    seen = []

    def objective(point, files):
        result = stock.objective_function(point, files, saved=False)
        seen.append(Config(config_dict=point, config_file_list=files))
        return result

    files = {"params_file": "hyper.test", "fixed_config_file_list": ["fixed.yaml"]}
    HyperTuning(objective, algo="exhaustive", **files).run()
    points = sorted((config["mlp_hidden_size"], config["mf_embedding_size"]) for config in seen)
    assert points == [([4], 4), ([4], 5), ([8, 8], 4), ([8, 8], 5)]
    assert len({config["learning_rate"] for config in seen}) == 4


def test_recboles_keys_for_sgl_reach_ours(given):
    config = Config("FastSGL", "x", config_dict={"ssl_tau": 0.7, "type": "RW"})
    assert (config["temperature"], config["augmentation"]) == (0.7, "walk")


@pytest.mark.slow
def test_replace_reaches_spawned_ranks(planted):
    Path("script.py").write_text(
        f"""
import recbole_siurec
recbole_siurec.register(replace=__name__ == "__main__")
from recbole.quick_start import run

if __name__ == "__main__":
    given = dict(data_path={str(planted.parent)!r}, epochs=1, use_gpu=False, embedding_size=16)
    run("LightGCN", "planted", config_dict=given, nproc=2, ip="127.0.0.1", port={free_port()})
"""
    )
    python("import runpy; runpy.run_path('script.py', run_name='__main__')")
    (saved,) = Path("saved").iterdir()
    assert "table" in checkpoint.load_checkpoint(str(saved))["state_dict"]


def test_a_stock_models_missing_package_is_named(stock, given, planted, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ModuleNotFoundError) as raised:
        stock.run_recbole("NCL", "planted", config_dict=given)
    assert "pip install faiss-cpu" in raised.value.__notes__[0]
    with pytest.raises(InputError, match="pip install faiss-cpu"):
        recbole_siurec.run("NCL", planted, epochs=1)


def test_config_files_are_read_for_a_script_that_names_none(given, monkeypatch):
    Path("my.yaml").write_text("epochs: 7\nseed: 1\n")
    Path("other.yaml").write_text("epochs: 9\n")
    monkeypatch.setattr("sys.argv", ["script.py", "--config_files=my.yaml", "--seed=5"])
    config = Config("BPR", "x")
    assert (config["epochs"], config["seed"]) == (7, 5)
    assert Config("BPR", "x", config_file_list=["other.yaml"])["epochs"] == 9
    monkeypatch.setattr("sys.argv", ["script.py", "--config_files=lost.yaml"])
    with pytest.raises(InputError, match="there is no file lost"):
        Config("BPR", "x")


def test_trainers_of_one_second_have_their_own_checkpoints(given, monkeypatch):
    monkeypatch.setattr("recbole.utils.get_local_time", lambda: "noon")
    first, second = (by_hand("BPR", given)[0].saved_model_file for _ in range(2))
    assert first != second
    assert Path(first).name.startswith("BPR-noon-")


def test_a_dotted_key_is_refused(given):
    with pytest.raises(InputError, match="no dotted key"):
        Config("BPR", "x", config_dict={"eval_args.order": "TO"})


def test_a_given_copy_of_ml_100k_is_the_one_that_is_read(given, planted):
    assert "dataset_example" in Config("BPR", "ml-100k", config_dict=given)["data_path"]
    Path("mine/ml-100k").mkdir(parents=True)
    shutil.copy(planted / "planted.inter", "mine/ml-100k/ml-100k.inter")
    config = Config("BPR", "ml-100k", config_dict={"data_path": "mine"})
    assert create_dataset(config).user_num == 121


@pytest.mark.parametrize("model", ["BPR", "SIURec"])
def test_the_split_ts_never_trains_on_the_future(given, model):
    columns = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    split = {"eval_args": {"split": {"TS": [0.7, 0.1, 0.2]}}}
    config = Config(model, "planted", config_dict=given | columns | split)
    assert config["eval_args"]["order"] == "TO"
    if hasattr(dataset := create_dataset(config), "time_based_split"):  # from RecBole 1.2.1 on
        train, _, test = (part.inter_feat["timestamp"] for part in dataset.build())
        assert train.max() < test.min()


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("unpickled").absolute(),)


def test_no_cache_is_unpickled_unless_trusted(stock, given, monkeypatch):
    trainer, train, valid, _ = by_hand("BPR", given | {"epochs": 1})
    trainer.fit(train, valid)
    for name in ("planted-Dataset.pth", "planted-for-BPR-dataloader.pth"):
        Path("saved", name).write_bytes(pickle.dumps(LeavesAMark()))
    assert len(by_hand("BPR", given)[1].dataset) == len(train.dataset)
    stock.load_data_and_model(trainer.saved_model_file)
    for key in ("dataset_save_path", "dataloaders_save_path"):
        with pytest.raises(InputError, match=f"{key}: .*trust_checkpoints"):
            by_hand("BPR", given | {key: "saved/planted-Dataset.pth"})
    assert not Path("unpickled").exists()

    cached = given | {"checkpoint_dir": "own", "save_dataset": True, "save_dataloaders": True}
    by_hand("BPR", cached)
    monkeypatch.setattr(checkpoint, "trust_pickles", True)
    assert len(by_hand("BPR", cached | {"data_path": "gone"})[1].dataset) == len(train.dataset)


def test_a_checkpoint_is_refused_once_its_data_has_changed(stock, given, planted):
    file = Path(shutil.copytree(planted, "data/planted"), "planted.inter")
    trainer, train, valid, _ = by_hand("BPR", given | {"epochs": 1, "data_path": "data"})
    trainer.fit(train, valid)
    header, *rows = file.read_text().splitlines()
    file.write_text("\n".join([header, *sorted(rows)]))
    with pytest.raises(InputError, match="has changed since"):
        stock.load_data_and_model(trainer.saved_model_file)


def test_ldiffrec_unpickles_no_embeddings(given, planted):
    folder = shutil.copytree(planted, "data/planted")
    np.save(Path(folder, "item_emb.npy"), np.array([LeavesAMark()]))
    with pytest.raises(InputError, match="plain array"):
        by_hand("LDiffRec", given | {"data_path": "data", "n_cate": 2})
    assert not Path("unpickled").exists()
