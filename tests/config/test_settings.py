"""Settings: their layers, their types, and what a mistake is told."""

import json
import os
from pathlib import Path

import pytest

from recbole_siurec import InputError
from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.settings import resolve
from recbole_siurec.config.text import read_yaml
from recbole_siurec.recbole_adapter.model_builder import build_config
from tests.helpers import SMALL, planted_frame, prepare, python, write_atomic

BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{','.join(['*' + old] * 9)}]\n"
    for old, new in zip("abcdefg", "bcdefgh", strict=True)
)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("lerning_rate: 0.5", "Did you mean learning_rate"),
        ("eval_args: {ordr: TO}", "eval_args.ordr. Did you mean order"),
        ("eval_args: {split: {RS: [0.8, 0.2]}}", "eval_args.split"),
        ("epochs: -3", "epochs"),
        ("epochs: true", "epochs"),
        ("train_batch_size: 0", "train_batch_size"),
        ("learning_rate: .nan", "learning_rate"),
        ("learner: adan", "'adam', 'adamw', 'sgd'"),
        ("learner: sparse_adam", "dense gradients"),
        ("topk: [500]", "80 items"),
        ("metrics: [Recal]", "Recall"),
        ("train_neg_sample_args: ~", "needs negative"),
        ("n_layers: 0", "n_layers"),
        ("user_inter_num_interval: '5'", "[5,inf)"),
        ("load_col:\n  inter:[user_id]", "load_col"),
        ("epochs:3", "space after each colon"),
        ("seed: 1\nepochs: 2\nseed: 3", "line 3: the key seed is given twice"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
        ("seed: " + "[" * 5000, "nested more than 32"),
        (BOMB, "100,000 values"),
        ("#" * (2**20 + 1), "at most"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_a_file_is_named_before_training(command, planted, text, told):
    Path("my.yaml").write_text(text)
    status, _, messages = command("--dataset", planted, "--config_files=my.yaml")
    assert status == 2
    assert told in messages
    assert not Path("saved").exists()


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--model=SIURek"], "Did you mean SIURec"),
        (["--model=lightgcn"], "LightGCN"),
        (["--dataset=ml-100"], "No data set"),
        (["--recipe=papers"], "Did you mean paper"),
        (["--recipe=paper"], "It covers beauty-paper"),
        (["--gamma=2"], "not a setting of SIURec"),
        (["--model=BPR", "--embedding_size=-1"], "embedding_size"),
        (["--model=EASE", "--reg_weight=much"], "expected a number"),
        (["--seed=1", "--seed=2"], "twice"),
        (["--seed=1", "stray"], "stray"),
        (["--resume"], "--output"),
        (["--config_files=absent.yaml"], "absent.yaml"),
        (["recomend"], "Did you mean recommend"),
    ],
    ids=str,
)
def test_a_mistake_in_the_flags_is_named(command, arguments, told):
    status, _, messages = command(*arguments)
    assert status == 2
    assert told in messages


def test_a_value_that_the_models_validator_converts_is_taken():
    settings, _ = resolve("SGL", "x", flags={"augmentation": "RW"})
    assert settings.complete()["augmentation"] == "walk"
    with pytest.raises(InputError, match="augmentation cannot be 'XY'"):
        resolve("SGL", "x", flags={"augmentation": "XY"})


def test_a_near_data_set_is_suggested(command, planted):
    assert "Did you mean planted" in command("--dataset=plantd", "--data_path", planted.parent)[2]


def test_layers_apply_weakest_first():
    Path("a.yaml").write_text(
        "\ufeffepochs: 5\nlearning_rate: 1e-3\nseed: 1\ngamma: 3\nmodel: SIURec\n"
    )
    Path("b.yaml").write_text("seed: 2\nn_layers: 4\neval_args: {mode: uni10}\n")
    Path("c.yaml").write_text("# nothing\n")
    flags = parse_flags(["--n_layers", "3", "--eval_args.split.LS=valid_and_test"])
    settings, _ = resolve(None, "ml-1m", "paper", "a.yaml b.yaml c.yaml", flags)
    assert [
        settings[key] for key in ("embedding_size", "epochs", "learning_rate", "seed", "n_layers")
    ] == [32, 5, 1e-3, 2, 3]
    assert settings["eval_args"] == {
        "split": {"LS": "valid_and_test"},
        "group_by": "user",
        "order": "TO",
        "mode": "uni10",
    }
    assert "gamma" not in settings.values


def test_flags_are_never_evaluated():
    flags = parse_flags(
        ["--checkpoint_dir=2024-10-15", "--wandb_project=print(1)", "--topk=5,10", "--refit"]
    )
    config = build_config(resolve("SIURec", "x", flags=flags)[0].complete())
    assert [config[key] for key in flags] == ["2024-10-15", "print(1)", [5, 10], True]


def test_recboles_defaults_do_not_leak_into_a_model_of_the_same_name(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr("sys.argv", ["script", "--n_layers=9"])
    layers = [
        build_config(resolve(name, "x")[0])["n_layers"] for name in ("LightGCN", "recbole.LightGCN")
    ]
    assert layers == [3, 2]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"valid_metric": "MAP@3", "metrics": "Hit"}, ("MAP@3", ["Hit", "MAP"], [3, 10, 20])),
        ({"topk": 50, "metrics": "Recall,Hit"}, ("Recall@50", ["Recall", "Hit"], [50])),
    ],
)
def test_the_validation_metric_is_always_computed(flags, expected):
    settings = resolve("SIURec", "x", flags=flags)[0].complete()
    assert (settings["valid_metric"], settings["metrics"], settings["topk"]) == expected


@pytest.mark.parametrize("model", ["SIURec", "LightGCN", "TransE", "BPR"])
def test_divergence_stops_the_run_without_metrics(command, planted, model):
    flags = ["--learning_rate=1e30", "--learner=sgd", "--epochs=4", "--output=run"]
    flags.append("--embedding_size=16")
    status, printed, messages = command("--model", model, "--dataset", planted, *flags)
    assert (status, printed) == (1, "")
    assert "not finite" in messages
    assert "Epoch" in messages
    assert model == "BPR" or "l2" in messages.splitlines()[-1]
    assert not Path("run/result.json").exists()


def test_a_run_too_large_for_memory_is_refused(command, planted):
    status, _, messages = command("--dataset", planted, "--embedding_size=1000000000")
    assert status == 2
    assert "needs about" in messages


def test_sampled_figures_are_labelled(command, planted):
    arguments = ["--model=TransE", "--recipe=slides", "--epochs=1", "--output=run"]
    arguments.append("--embedding_size=16")
    _, printed, messages = command("--dataset", planted, *arguments)
    assert "valid (sampled negatives: uni100)" in printed
    assert all(
        word in messages.splitlines()[-1] for word in ("kg", "bpr", "l2", "sampled negatives")
    )
    assert json.loads(Path("run/result.json").read_text())["mode"] == {
        "valid": "uni100",
        "test": "full",
    }


def test_the_paper_recipe_builds_the_papers_split():
    frame = planted_frame(each=16)
    frame.loc[len(frame)] = ["u1", "rare", 1.0, 5]
    Path("dataset/ml-1m").mkdir(parents=True)
    write_atomic(Path("dataset/ml-1m/ml-1m.inter"), frame)
    settings, splits = prepare("SIURec", "ml-1m", "paper", **SMALL)
    latest = frame.sort_values("timestamp").groupby("user_id").tail(1)
    tested = [
        splits.test.id2token(field, splits.test.inter_feat[field])
        for field in ("user_id", "item_id")
    ]
    assert set(zip(*tested, strict=True)) == set(
        zip(latest["user_id"], latest["item_id"], strict=True)
    )
    assert "rare" not in splits.train.field2token_id["item_id"]
    twin, _ = resolve("SIURec", "ml-1m-paper", "paper", flags=SMALL)
    assert all(settings[key] == twin[key] for key in twin.chosen)


def test_help_mistakes_and_inspect_need_no_torch(planted):
    code = """
import sys
import recbole_siurec
assert not {"torch", "recbole", "ray", "pydantic"} & set(sys.modules)

from recbole_siurec.cli.main import main
from recbole_siurec.cli.settings_help import SETTINGS_OF_COMMANDS
from recbole_siurec.config.registry import builtin_models

successes = [["--help"], ["inspect", sys.argv[1]], ["--model=BPR", "-h"], ["-m=SGL", "-h"]]
successes += [[command, "--help"] for command in SETTINGS_OF_COMMANDS]
mistakes = [[f"--model={name}", "--n_layerz=1"] for name in builtin_models()]
mistakes += [
    ["--epochs=-1"],
    ["--model=x"],
    ["--model=DPP", "--max_basket_size=99"],
    ["--model=XSimGCL", "--contrast_layer=9"],
    ["--model=NAC", "--architecture=sim"],
    ["--model=SIURecPlus", "--omega=1,1,1"],
    ["tune", "--algo=x"],
]
for status, calls in ((0, successes), (2, mistakes)):
    for call in calls:
        assert main(call) == status, call
        assert not {"torch", "recbole"} & set(sys.modules), call
"""
    python(code, planted)


def test_a_file_read_again_gives_what_it_holds_now():
    path = Path("mine.yaml")
    path.write_text("topk: [10]")
    read_yaml(path)["topk"].append(20)
    assert read_yaml(path) == {"topk": [10]}
    path.write_text("topk: [50]")
    assert read_yaml(path) == {"topk": [50]}
