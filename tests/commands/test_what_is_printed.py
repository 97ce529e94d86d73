"""`--version`, `models`, `sample`, and what only `--verbose` shows."""

import re
from pathlib import Path

import pytest

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.registry import builtin_models, shipped_models


def test_the_version(command):
    assert command("--version") == (0, f"recbole-siurec {recbole_siurec.__version__}\n", "")


def test_every_model_is_listed_under_a_name_that_selects_it(command):
    status, printed, _ = command("models")
    assert status == 0
    assert {entry.label for entry in shipped_models().values()} <= set(re.split(r"[\s,]+", printed))
    for name in builtin_models():
        assert re.search(rf"^{name} +\w.{{20,}}\.$", printed, re.MULTILINE)


def test_routine_decisions_and_trials_need_verbose(command, planted):
    details = ("separator", "header on line", "tried ", "chosen")
    arguments = ["--model=NormEASE", f"--dataset={planted}", "--item_trials=2"]
    verbose = "".join(command(*arguments, "--verbose", "--output=first")[1:])
    plain = "".join(command(*arguments, "--output=second")[1:])
    assert [detail for detail in details if detail not in verbose] == []
    assert [detail for detail in details if detail in plain] == []
    assert "ndcg@10" in plain


@pytest.mark.usefixtures("no_pictures")
def test_a_benchmark_shows_its_epochs_only_under_verbose(command, planted):
    arguments = ["benchmark", "--models=LightGCN", f"--dataset={planted}", "--epochs=1"]
    assert "epoch " in command(*arguments, "--verbose", "--output=first")[2]
    messages = command(*arguments, "--output=second")[2]
    assert "Run 1 of 1" in messages
    assert "epoch " not in messages


def test_evaluate_shows_further_metrics_when_asked(command, fitted):
    assert "mrr@10" not in command("evaluate", fitted)[1]
    assert "mrr@10" in command("evaluate", fitted, "--verbose")[1]
    assert "mrr@5" in command("evaluate", fitted, "--topk=[5]")[1]


def test_the_sample_is_always_the_same_and_overwrites_no_other_file():
    files = recbole_siurec.sample("shop")
    texts = {path: path.read_text() for path in files}
    assert recbole_siurec.sample("shop") == files
    assert {path: path.read_text() for path in files} == texts

    Path("mine").mkdir()
    Path("mine/items.csv").write_text("my own")
    with pytest.raises(InputError, match=r"items\.csv exists"):
        recbole_siurec.sample("mine")
    assert [path.read_text() for path in Path("mine").iterdir()] == ["my own"]
    with pytest.raises(InputError, match="is a file"):
        recbole_siurec.sample("mine/items.csv")
