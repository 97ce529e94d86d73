"""A study file: tuning, several data sets, tests against a reference, sweeps and logs."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.reports.charts import draw_charts
from recbole_siurec.reports.statistics import adjust_by_holm
from recbole_siurec.studies.labels import name_folders
from recbole_siurec.studies.plan import count_trainings
from recbole_siurec.studies.study_file import DatasetSpec, ModelSpec, StudyFile, Sweep, Tuning
from tests.helpers import ROOT, SMALL, assemble, planted_frame, planted_shop, prepare
from tests.studies.helpers import make_plan, read_json, read_scalars

QUICK = SMALL | {"epochs": 2, "learning_rate": 0.03, "train_batch_size": 512}
STUDY = {
    "datasets": {"one": {"dataset": "one.csv"}, "two_b": {"dataset": "two.csv", "seeds": 1}},
    "seeds": 2,
    "reference": "Mine+",
    "tune": {"max_evals": 2},
    "columns": ["Recall@7", "ndcg@5"],
    "settings": QUICK,
    "models": {
        "Mine+": {"model": "new_loss.py:Pulled", "window_steps": 1},
        "Mine++": {
            "model": "LightGCN",
            "tune": False,
            "learning_rate": 1e-5,
            "config_files": "deep.yaml",
        },
        "EASE": {"seeds": 1, "datasets": {"two_b": {"space": {"reg_weight": [7, 70]}}}},
    },
    "sweeps": {
        "pull": {"model": "Mine+", "values": [5], "seeds": 1},
        "train_noise": {"models": ["Mine++", "EASE"], "values": [0, 0.5]},
    },
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The study's files lie beside it, and not in the working folder."""
    folder = tmp_path_factory.mktemp("study")
    planted_frame().to_csv(folder / "one.csv", index=False)
    planted_frame(users=60, seed=1).to_csv(folder / "two.csv", index=False)
    shutil.copy(ROOT / "examples" / "new_loss.py", folder)
    (folder / "deep.yaml").write_text("n_layers: 4\n")
    (folder / "study.yaml").write_text(json.dumps(STUDY))
    return folder


@pytest.fixture(scope="module")
def result(home):
    options = {"output": home / "out", "tensorboard": home / "boards"}
    return recbole_siurec.benchmark(study=home / "study.yaml", **options)


def check_tuning(result, folder):
    models = result["datasets"]["one"]["models"]
    assert [budget["trials"] for budget in models.values()] == [2, 0, 2]
    assert models["Mine++"]["settings"]["n_layers"] == 4
    trials = read_json(folder, "tuning/ease/trials.json")["trials"]
    assert trials[0]["params"] == {"reg_weight": 250}, "the default comes first"
    best = max(trials, key=lambda trial: trial["valid"]["ndcg@10"])
    (run,) = (run for run in result["datasets"]["one"]["runs"] if run["label"] == "EASE")
    assert models["EASE"]["chosen"] == best["params"]
    assert run["valid"] == best["valid"]
    on_second_dataset = result["datasets"]["two_b"]["models"]["EASE"]
    assert on_second_dataset["space"] == [["reg_weight", "choice", [7, 70]]]
    assert on_second_dataset["at_edge"] == ["reg_weight"]


def check_statistics(dataset_result, folder):
    tests = dataset_result["tests"]
    pairs = [(metric, other) for metric in ("recall@7", "ndcg@5") for other in ("Mine++", "EASE")]
    assert [(test["metric"], test["against"]) for test in tests] == pairs
    assert {test["model"] for test in tests} == {"Mine+"}

    per_user = pd.read_csv(folder / "per_user.csv").groupby(["model", "user_id"]).mean()
    rows = [{"label": run["label"]} | run["test"] for run in dataset_result["runs"]]
    per_seed = pd.DataFrame(rows).set_index("label")
    p_values = {"p": [], "p_seeds": []}
    for metric, other in pairs:
        users = per_user[metric]
        seeds = per_seed[metric]
        p_values["p"].append(stats.ttest_rel(users["Mine+"], users[other]).pvalue)
        if other == "EASE":  # it has one seed
            over_seeds = stats.ttest_1samp(seeds["Mine+"], seeds[other])
        else:
            over_seeds = stats.ttest_ind(seeds["Mine+"], seeds[other], equal_var=False)
        p_values["p_seeds"].append(over_seeds.pvalue)
    for key, uncorrected in p_values.items():
        expected = adjust_by_holm(np.array(uncorrected))
        assert [test[key] for test in tests] == pytest.approx(expected, rel=1e-4)


def check_tables(output):
    numbers = pd.read_csv(output / "table.csv", index_col="model", float_precision="round_trip")
    latex = (output / "table.tex").read_text()
    markdown = (output / "table.md").read_text()
    assert r"& \multicolumn{2}{c}{one} & \multicolumn{2}{c}{two\_b}" in latex
    assert list(numbers.index) == ["Mine++", "EASE", "Mine+", "Improv."]
    columns = ["one recall@7", "one ndcg@5", "two_b recall@7", "two_b ndcg@5"]
    assert (numbers[[f"{column} p" for column in columns]] < 0.05).any(axis=None)
    for column in columns:
        means = numbers[f"{column} mean"]
        assert means["Improv."] == pytest.approx(means["Mine+"] / means[:2].max() - 1)
    for label, row in numbers.iterrows():
        latex_row = re.search(rf"(?m)^{re.escape(label)} & (.*)", latex)[1].split(" & ")
        markdown_row = re.search(rf"(?m)^\| {re.escape(label)} \| (.*)", markdown)[1].split(" | ")
        for column, in_latex, in_markdown in zip(columns, latex_row, markdown_row, strict=True):
            mean = row[f"{column} mean"]
            shown = f"{100 * mean:+.2f}" if label == "Improv." else f"{mean:.4f}"
            assert shown in in_latex.replace("$-$", "-")
            assert shown in in_markdown
            differs_over_users = row[f"{column} p"] < 0.05
            differs_over_seeds = row[f"{column} p_seeds"] < 0.05
            is_best = row[f"{column} rank"] == 1
            assert ("*" in in_latex) == (r"\*" in in_markdown) == differs_over_users
            assert ("dagger" in in_latex) == ("†" in in_markdown) == differs_over_seeds
            assert ("textbf" in in_latex) == in_markdown.startswith("**") == is_best


def check_sweeps(dataset_result, folder):
    clean, _, noisy, _ = dataset_result["sweeps"]["train_noise"]
    table_runs = [run["run"] for run in dataset_result["runs"] if run["label"] == "Mine++"]
    assert clean["runs"] == table_runs
    clean_sizes = read_json(folder, clean["runs"][0], "result.json")["data"]
    noisy_sizes = read_json(folder, noisy["runs"][0], "result.json")["data"]
    assert noisy_sizes["train"] == round(1.5 * clean_sizes["train"])
    for key in ("items", "valid", "test"):
        assert noisy_sizes[key] == clean_sizes[key]
    (point,) = dataset_result["sweeps"]["pull"]
    (run,) = point["runs"]
    assert read_json(folder, run, "run.json")["settings"]["pull"] == 5


def check_reports(result, output):
    page = (output / "report.html").read_text()
    dataset_result = result["datasets"]["one"]
    assert dataset_result["fingerprint"] in page
    assert f"torch {dataset_result['versions']['torch']}" in page
    assert "(at the edge)" in page
    pdf = (output / "figures" / "one-sweep-train_noise.pdf").read_bytes()
    width_in_points = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1])
    assert width_in_points <= 7 * 72
    assert b"/Type3" not in pdf
    for chart in draw_charts(result | {"datasets": {"one": dataset_result}}):
        chart.figure.draw_without_rendering()
        for axes in chart.figure.axes:
            boxes = [
                tick.get_window_extent()
                for tick in axes.get_xticklabels(which="both")
                if tick.get_text() and not tick.get_rotation()
            ]
            assert all(box.count_overlaps(boxes) == 1 for box in boxes), chart.name


def check_tensorboard(dataset_result, folder):
    run = dataset_result["runs"][0]
    logged = read_scalars(folder / run["run"])
    for term in run["history"][0]["loss"]:
        losses = [record["loss"][term] for record in run["history"]]
        assert logged[f"loss/{term}"] == pytest.approx(losses)
    assert logged["test/mrr@5"] == pytest.approx([run["test"]["mrr@5"]])
    assert len(read_scalars(folder / "tuning/mine-/trial-2")["valid/hit@20"]) == 2


@pytest.mark.usefixtures("no_pictures")  # the fixture `result` has drawn its own before
def test_a_whole_study_and_its_resumption(result, home, caplog):
    """One test, so that the study runs once however the tests are shared out."""
    output = home / "out"
    dataset_result = result["datasets"]["one"]
    folder = output / dataset_result["folder"]
    check_tuning(result, folder)
    check_statistics(dataset_result, folder)
    check_tables(output)
    check_sweeps(dataset_result, folder)
    check_reports(result, output)
    check_tensorboard(dataset_result, home / "boards" / "one")

    finished = [*folder.glob("runs/**/result.json"), *folder.glob("sweeps/**/result.json")]
    written_at = [path.stat().st_mtime_ns for path in finished]
    options = {"study": home / "study.yaml", "output": output, "resume": True}
    with pytest.raises(InputError, match="epochs was 2"):
        recbole_siurec.benchmark(**options, epochs=3)
    caplog.set_level("INFO")
    extended = recbole_siurec.benchmark(**options, max_evals=3)
    assert "at most 31 runs: 11 tuning trials, 8 for the table, 12 for sweeps" in caplog.text
    assert [text[:7] for text in caplog.messages if text.startswith("trial ")] == ["trial 3"] * 3
    assert [path.stat().st_mtime_ns for path in finished] == written_at
    assert extended["datasets"]["one"]["summary"]["Mine++"] == dataset_result["summary"]["Mine++"]


@pytest.mark.usefixtures("no_pictures")
def test_under_sampled_negatives_the_tests_are_of_the_tables_own_figures(planted):
    flags = QUICK | {"eval_args.mode": "uni9", "metrics": ["MRR", "GAUC"], "valid_metric": "MRR@10"}
    result = recbole_siurec.benchmark("LightGCN,BPR", planted, reference="BPR", **flags)
    means = pd.read_csv(Path(result["output"], "per_user.csv")).groupby("model")["mrr@10"].mean()
    assert means.to_dict() == pytest.approx(
        {run["label"]: run["test"]["mrr@10"] for run in result["runs"]}, abs=1e-4
    )
    assert [test["p"] is None for test in result["tests"]] == [False, False, True]
    assert "mrr@10 (sampled negatives: uni9)" in Path(result["output"], "tests.md").read_text()


def pairs(split):
    rows = split.inter_feat
    return set(zip(rows["user_id"].tolist(), rows["item_id"].tolist(), strict=True))


@pytest.mark.parametrize("flags", [{}, {"split_dates": "auto"}], ids=["random", "by date"])
def test_noise_and_fractions_change_the_training_pairs_alone(flags):
    events = planted_shop(500)[0]

    def read(**settings):
        return prepare("LightGCN", events, **flags, **settings)[1]

    clean = read()
    half = read(train_fraction=0.5)
    noisy = read(train_noise=0.2)
    true_pairs = pairs(clean.train)
    held_out = pairs(clean.valid) | pairs(clean.test)
    assert pairs(half.train) < pairs(read(train_fraction=0.7).train) < true_pairs
    assert true_pairs < pairs(noisy.train)
    assert len(pairs(half.train)) == round(0.5 * len(true_pairs))
    assert len(pairs(noisy.train)) == round(1.2 * len(true_pairs))
    assert {user for user, _ in pairs(half.train)} == {user for user, _ in true_pairs}
    assert held_out.isdisjoint(pairs(noisy.train) - true_pairs)
    assert pairs(noisy.train) < pairs(read(train_noise=0.3, seed=1, split_seed=2020).train)
    for changed in (half, noisy):
        assert pairs(changed.valid) == pairs(clean.valid)
        assert pairs(changed.test) == pairs(clean.test)
        assert changed.train.item_num == clean.train.item_num
        if (kept := changed.train.events) is not None:
            assert set(zip(kept.users, kept.items, strict=True)) == pairs(changed.train)
    with pytest.raises(InputError, match="must keep one"):
        read(train_fraction=0.01)


@pytest.mark.usefixtures("no_pictures")
def test_train_and_tune_log_every_term_and_metric(planted):
    flags = QUICK | {"tensorboard": "boards"}
    run = recbole_siurec.run("BPR", planted, output="run", refit=True, **flags)
    logged = read_scalars("boards/run")
    for name in run["valid"]:
        values = [record["valid"][name] for record in run["history"]]
        assert logged[f"valid/{name}"] == pytest.approx(values)
    assert len(logged["refit_loss/total"]) == run["best_epoch"]
    search = recbole_siurec.tune("LightGCN", planted, max_evals=1, output="search", **flags)
    assert len(read_scalars("boards/search/trial-1")["loss/l2"]) == 2
    assert "history" not in search["trials"][0]


def test_a_key_that_the_study_sets_is_not_searched():
    plan = make_plan("BPR,NeuMF:dropout_prob=0", "data", settings={"learning_rate": 1}, max_evals=9)
    spaces = [[dimension.key for dimension in contender.space] for contender in plan.contenders]
    assert spaces == [["weight_decay"], ["mlp_hidden_size"]]
    assert count_trainings([plan]).trials == 5 + 3


def test_a_missing_space_is_told_unless_the_model_has_no_setting(caplog):
    make_plan("Pop,Random,ENMF", "data", max_evals=2)
    assert [message.split()[0] for message in caplog.messages] == ["ENMF"]


@pytest.mark.parametrize("section", [StudyFile, ModelSpec, DatasetSpec, Tuning, Sweep])
def test_every_key_of_a_study_file_is_described(section):
    for key, field in section.model_fields.items():
        assert re.fullmatch(r"[A-Z].+\.", field.description or ""), key


def test_labels_that_look_alike_keep_folders_of_their_own():
    first = name_folders(["SIURec++", "siurec+", "...", "x" * 300], {})
    later = name_folders(["SIURec+", *first], first)
    assert later.items() > first.items()
    assert len(set(later.values())) == 5
    assert all(0 < len(name) < 100 for name in later.values())


def test_adagcl_shows_its_own_layers(planted):
    model = assemble("AdaGCL", planted, **SMALL).model
    rows = model.batch(next(iter(model.drawn_batches(1, 9)))).rows
    assert sum(model.layers(rows)).allclose(model.output(rows), atol=1e-6)


def test_an_absurd_number_of_seeds_is_refused_before_any_is_listed():
    with pytest.raises(InputError, match="2,000,000,000,000 runs"):
        recbole_siurec.benchmark("BPR,Pop", "data", seeds=10**12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference": "BRP"}, "Did you mean BPR"),
        ({"colums": []}, "Did you mean columns"),
        ({"columns": ["recall"]}, "expected a cut-off"),
        ({"columns": ["recall@900"]}, "more than the data's"),
        ({"tune": {"max_eval": 3}}, "Did you mean max_evals"),
        ({"tune": {"algo": "exhaustive"}}, "'bayes' or 'random'"),
        ({"datasets": ["a.csv", "missing.csv"]}, "No data set 'missing.csv'"),
        ({"datasets": ["a.csv", "a.csv"]}, "twice"),
        ({"dataset": "a.csv"}, "not both"),
        ({"sweeps": {"n_layers": [1, -1]}}, "sweeps: n_layers: n_layers cannot be '-1'"),
        ({"sweeps": {"n_layer": [1]}}, "Did you mean n_layers"),
        ({"sweeps": {"n_layers": {"model": "BPR", "values": [1]}}}, "not a setting of BPR"),
        ({"sweeps": {"n_layers": {"model": "GCN", "values": [1]}}}, "not among the models"),
        ({"sweeps": {"n_layers": {"model": "LightGCN"}}}, "values is missing"),
        ({"sweeps": {"topk": [5]}}, "cannot be swept"),
        ({"sweeps": {"train_noise": [0, 9]}}, "too dense"),
        ({"tune": True, "models": {"BPR": {"space": {"learning_rate": [1, -1]}}}}, "cannot be"),
        ({"models": {"BPR": {"config_files": "none.yaml"}}}, "none.yaml"),
        ({"models": {"BPR": {"config_files": "split.yaml"}, "Pop": None}}, "cannot differ"),
        ({"models": {"BPR": {"datasets": {"b": {}}}}}, "not among the data sets"),
        ({"settings": {"tensorboard": "a.csv/logs"}}, "tensorboard: cannot create"),
    ],
    ids=str,
)
def test_a_mistake_in_a_study_stops_before_any_run(changes, message):
    planted_frame().to_csv("a.csv", index=False)
    Path("split.yaml").write_text("eval_args: {order: TO}")
    study = {"datasets": ["a.csv"], "models": ["BPR", "LightGCN"]} | changes
    Path("study.yaml").write_text(json.dumps(study))
    with pytest.raises(InputError, match=re.escape(message)):
        recbole_siurec.benchmark(study="study.yaml", output="out")
    assert not Path("out").exists()


@pytest.mark.usefixtures("no_pictures")
def test_a_stored_study_goes_on_and_a_stored_auto_gives_its_lists(caplog):
    shutil.copytree(ROOT / "tests" / "stored" / "study-v1", ".", dirs_exist_ok=True)
    before = read_json("study/result.json")["datasets"]["tiny"]
    caplog.set_level("DEBUG", "recbole_siurec")  # a study tells its trainings at this level
    after = recbole_siurec.benchmark(study="study.yaml", output="study", resume=True)
    assert "Training" not in caplog.text
    for key in ("summary", "models", "sweeps"):
        assert after["datasets"]["tiny"][key] == before[key]
    # Not `expected.json`: that user's list is one that the spectrum's rounding errors had ordered.
    lists = recbole_siurec.load("Auto").recommend(history={"new": ["i1", "i5"]}, top=3)
    expected = pd.DataFrame(read_json("expected-from-histories.json"))
    pd.testing.assert_frame_equal(lists, expected, atol=1e-4)
