"""Flags and keys as users of RecBole write them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.settings import resolve
from recbole_siurec.models.general import sgl
from tests.helpers import SMALL, assemble, planted_graph, prepare, scores_of

NEEDING_RECBOLES_LOADERS = [
    {"repeatable": True},
    {"train_neg_sample_args": {"distribution": "popularity"}},
    {"train_neg_sample_args": {"dynamic": True}},
]


@pytest.mark.parametrize("short", [["-m", "BPR", "-d"], ["-m=BPR", "-d"]])
def test_short_and_hyphenated_options_work(command, planted, short):
    Path("my.yaml").write_text("epochs: 2\n")
    flags = ["--config-files=my.yaml", "--embedding-size", "5", "--output=my-run"]
    assert command(*short, planted, *flags)[0] == 0
    stored = json.loads(Path("my-run/run.json").read_text())
    assert stored["model"] == "BPR"
    assert (stored["settings"]["epochs"], stored["settings"]["embedding_size"]) == (2, 5)


@pytest.mark.parametrize(
    ("flag", "hint"),
    [
        ("--split_ratio=[8,1,1]", "eval_args.split"),
        ("--eval_setting=TO_LS", "eval_args"),
        ("--order=TO", "eval_args.order"),
        ("--config_file_list=a.yaml", "--config_files"),
        ("--sample_num=2", "train_neg_sample_args.sample_num"),
        ("--min_user_inter_num=5", "user_inter_num_interval"),
    ],
)
def test_an_old_or_nested_key_is_pointed_to_its_setting(command, flag, hint):
    status, _, messages = command(flag)
    assert status == 2
    assert f"Did you mean {hint}?" in messages


def test_recboles_keys_for_sgl_apply_to_ours(caplog):
    Path("sgl.yaml").write_text("type: ND\nssl_tau: 0.7\nssl_weight: 0.03\ndrop_ratio: 0.3\n")
    settings = resolve("SGL", "x", None, "sgl.yaml")[0].complete()
    keys = "augmentation", "temperature", "cl_weight", "drop_ratio"
    assert [settings[key] for key in keys] == ["node", 0.7, 0.03, 0.3]
    assert not caplog.text
    with pytest.raises(InputError, match="another name for temperature"):
        resolve("SGL", "x", flags={"ssl_tau": 0.1, "temperature": 0.2})


def test_recboles_keys_for_sgl_can_be_searched(planted):
    Path("hyper.test").write_text("ssl_tau choice [0.1, 5.0]\n")
    result = recbole_siurec.tune(
        "SGL", planted, params_file="hyper.test", epochs=1, output="s", **SMALL
    )
    stored = json.loads(Path("s", result["best"]["run"], "run.json").read_text())["settings"]
    assert stored["temperature"] == result["best"]["params"]["ssl_tau"]


@pytest.mark.parametrize("model", ["SIURec", "LightGCN", "TransE", "BPR"])
def test_no_epochs_evaluate_the_untrained_model(planted, model):
    result = recbole_siurec.run(model, planted, epochs=0, output="run", **SMALL)
    untrained = assemble(model, planted, **SMALL)
    assert (result["epochs_run"], result["test"]) == (0, untrained.test())
    assert torch.equal(scores_of(recbole_siurec.load("run").model), scores_of(untrained.model))


@pytest.mark.parametrize("flags", NEEDING_RECBOLES_LOADERS, ids=str)
@pytest.mark.parametrize("model", ["SIURec", "TransE"])
def test_recboles_loaders_keep_the_schedule(planted, model, flags):
    schedule = {"train_batch_size": 50, "max_batches": 5, "learning_rate": 0.01}
    schedule["rate_batch_size"] = 115 * {"SIURec": 1, "TransE": 4}[model]  # half a batch's rows
    if model == "SIURec":
        schedule["start_sweeps"] = 0  # A start from ALS has a rate of its own.
    training = assemble(
        model, planted, epochs=1, lr_schedule="constant", **schedule, **flags, **SMALL
    )
    training.fit()
    assert len(training.trainer._train_data) == 5
    assert training.trainer.history[0]["learning_rate"] == pytest.approx(0.04)


def test_dynamic_negatives_are_the_harder_ones(planted):
    def mean_score(**sampling):
        flags = {"epochs": 1, "train_neg_sample_args": sampling}
        training = assemble("LightGCN", planted, recipe="authors", **flags, **SMALL)
        training.fit()
        batch = next(iter(training.trainer._train_data))
        users, items = training.model.vectors()
        return (users[batch["user_id"]] * items[batch["neg_item_id"]]).sum(1).mean()

    assert mean_score(dynamic=True) > 10 * mean_score(dynamic=False).abs()


def test_dynamic_negatives_leave_sgl_its_graphs_for_the_epoch(planted, monkeypatch):
    def draws(**sampling):
        calls = []
        draw = sgl.SGL._draw_view
        with monkeypatch.context() as patch:
            patch.setattr(sgl.SGL, "_draw_view", lambda self: calls.append(1) or draw(self))
            flags = {"epochs": 2, "train_batch_size": 200, "train_neg_sample_args": sampling}
            assemble("SGL", planted, **flags, **SMALL).fit()
        return len(calls)

    assert draws(dynamic=True) == draws(dynamic=False) > 0


@pytest.mark.parametrize("repeatable", [False, True])
def test_popularity_is_counted_on_what_each_phase_knows(planted, repeatable):
    flags = {"train_neg_sample_args": {"distribution": "popularity"}, "repeatable": repeatable}
    loaders = assemble("BPR", planted, eval_args={"mode": "pop5"}, **flags).loaders
    sizes = np.cumsum([len(split) for split in loaders.splits.values()]).tolist()
    assert [len(loaders._sampler(name)._get_candidates_list()) for name in loaders.splits] == sizes


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ({"alias_of_item_id": ["basket"]}, "alias_of_item_id: no loaded column is named basket"),
        ({"numerical_features": ["price"]}, "numerical_features: no loaded column"),
        ({"unload_col": {"inter": ["rating"]}}, "load_col .* and unload_col"),
    ],
)
def test_a_column_that_a_setting_lacks_is_named(planted, flags, told):
    with pytest.raises(InputError, match=told):
        prepare("BPR", planted, **flags)


def test_a_run_loads_without_a_column_that_it_used_and_then_dropped(planted):
    flags = {"load_col": {"inter": ["user_id", "item_id", "rating"]}, "normalize_field": ["rating"]}
    recbole_siurec.run(
        "BPR", planted, epochs=1, output="run", unused_col={"inter": ["rating"]}, **flags
    )
    assert len(recbole_siurec.load("run").recommend(["u1"])) == 10


def test_a_table_too_wide_to_compile_takes_the_portable_path(planted):
    training = assemble("LightGCN", planted, epochs=1, embedding_size=5000)
    training.fit()
    assert training.model.kernels.name == "torch"


@pytest.mark.parametrize("model", ["DPP", "CompGCN", "AdaGCL"])
def test_square_matrices_count_toward_the_memory(command, planted, model):
    status, _, messages = command("-m", model, "-d", planted, "--embedding_size=1000000")
    assert status == 2
    assert "needs about" in messages


def test_memory_that_runs_out_is_told_in_a_line(command):
    np.savez("graph.npz", **planted_graph(24))
    status, _, messages = command("nas", "--graph=graph.npz", f"--search_width={2**50}")
    assert status == 1
    assert "error: out of memory" in messages


def test_a_name_that_is_not_utf8_is_refused(command, planted):
    status, _, messages = command("-d", planted, "--output=caf\udce9")
    assert (status, list(Path().iterdir())) == (2, [])
    assert "UTF-8" in messages
