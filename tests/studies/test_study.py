"""A study file: tuning, several data sets, tests against a reference, sweeps and logs."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.registry import recbole_models_by_name
from recbole_siurec.config.settings import resolve
from recbole_siurec.config.text import read_yaml
from recbole_siurec.reports.charts import all_charts
from recbole_siurec.reports.statistics import holm
from recbole_siurec.search.space import fit_space, parse_space
from recbole_siurec.studies.labels import folder_names
from recbole_siurec.studies.plan import Request
from tests.helpers import (
    PROGRAM,
    ROOT,
    SMALL,
    assemble,
    planted_frame,
    planted_shop,
    prepare,
    spawn,
)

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


def stored(folder, name="run.json"):
    return json.loads((folder / name).read_text())


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [x.value for x in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def check_tuning(result, folder):
    models = result["datasets"]["one"]["models"]
    assert [x["trials"] for x in models.values()] == [2, 0, 2]
    assert models["Mine++"]["settings"]["n_layers"] == 4
    trials = stored(folder / "tuning/ease", "trials.json")["trials"]
    assert trials[0]["params"] == {"reg_weight": 250}, "the default comes first"
    best = max(trials, key=lambda trial: trial["valid"]["ndcg@10"])
    (run,) = (run for run in result["datasets"]["one"]["runs"] if run["label"] == "EASE")
    assert models["EASE"]["chosen"] == best["params"]
    assert run["valid"] == best["valid"]
    other = result["datasets"]["two_b"]["models"]["EASE"]
    assert (other["space"], other["at_edge"]) == (
        [["reg_weight", "choice", [7, 70]]],
        ["reg_weight"],
    )


def check_statistics(one, folder):
    users = pd.read_csv(folder / "per_user.csv").groupby(["model", "user_id"]).mean()
    seeds = pd.DataFrame([{"label": run["label"]} | run["test"] for run in one["runs"]])
    seeds = dict(iter(seeds.groupby("label")))
    pairs = [(x["model"], x["against"], x["metric"]) for x in one["tests"]]
    assert pairs == [("Mine+", x, m) for m in ("recall@7", "ndcg@5") for x in ("Mine++", "EASE")]
    over_users = [stats.ttest_rel(users[m][a], users[m][b]).pvalue for a, b, m in pairs]
    over_seeds = [
        stats.ttest_1samp(seeds[a][m], seeds[b][m].item()).pvalue
        if b == "EASE"
        else stats.ttest_ind(seeds[a][m], seeds[b][m], equal_var=False).pvalue
        for a, b, m in pairs
    ]
    for key, expected in (("p", over_users), ("p_seeds", over_seeds)):
        assert [x[key] for x in one["tests"]] == pytest.approx(holm(np.array(expected)), rel=1e-4)


def check_tables(result, out):
    numbers = pd.read_csv(out / "table.csv", index_col="model", float_precision="round_trip")
    tex, markdown = ((out / f"table.{kind}").read_text() for kind in ("tex", "md"))
    assert r"& \multicolumn{2}{c}{one} & \multicolumn{2}{c}{two\_b}" in tex
    assert list(numbers.index) == ["Mine++", "EASE", "Mine+", "Improv."]
    columns = [f"{name} {m}" for name in ("one", "two_b") for m in ("recall@7", "ndcg@5")]
    assert (numbers[[f"{x} p" for x in columns]] < 0.05).any(axis=None)
    for label, row in numbers.iterrows():
        in_tex = re.search(rf"(?m)^{re.escape(label)} & (.*)", tex)[1].split(" & ")
        in_md = re.search(rf"(?m)^\| {re.escape(label)} \| (.*)", markdown)[1].split(" | ")
        for column, first, second in zip(columns, in_tex, in_md, strict=True):
            mean, means = row[f"{column} mean"], numbers[f"{column} mean"]
            shown = f"{mean:+.2%}"[:-1] if label == "Improv." else f"{mean:.4f}"
            assert shown in first.replace("$-$", "-")
            assert shown in second
            assert ("*" in first) == (r"\*" in second) == (row[f"{column} p"] < 0.05)
            assert ("dagger" in first) == ("†" in second) == (row[f"{column} p_seeds"] < 0.05)
            assert ("textbf" in first) == second.startswith("**") == (row[f"{column} rank"] == 1)
            assert means["Improv."] == pytest.approx(means["Mine+"] / means[:2].max() - 1)


def check_sweeps(one, folder):
    clean, _, noisy, _ = one["sweeps"]["train_noise"]
    assert clean["runs"] == [run["run"] for run in one["runs"] if run["label"] == "Mine++"]
    before, after = (stored(folder / x["runs"][0], "result.json")["data"] for x in (clean, noisy))
    assert after["train"] == round(1.5 * before["train"])
    assert [after[key] - before[key] for key in ("items", "valid", "test")] == [0, 0, 0]
    ((run,),) = (point["runs"] for point in one["sweeps"]["pull"])
    assert stored(folder / run)["settings"]["pull"] == 5


def check_reports(result, out):
    page, one = (out / "report.html").read_text(), result["datasets"]["one"]
    for text in (one["fingerprint"], f"torch {one['versions']['torch']}", "(at the edge)"):
        assert text in page
    pdf = (out / "figures" / "one-sweep-train_noise.pdf").read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) <= 7 * 72
    assert b"/Type3" not in pdf
    for chart in all_charts(result | {"datasets": {"one": one}}):
        chart.figure.draw_without_rendering()
        for axes in chart.figure.axes:
            ticks = [x for x in axes.get_xticklabels(which="both") if not x.get_rotation()]
            boxes = [x.get_window_extent() for x in ticks if x.get_text()]
            assert all(box.count_overlaps(boxes) == 1 for box in boxes), chart.name


def test_a_whole_study_and_its_resumption(result, home, caplog):
    """One test, so that the study runs once however the tests are shared out."""
    out, one = home / "out", result["datasets"]["one"]
    check_tuning(result, folder := out / one["folder"])
    check_statistics(one, folder)
    check_tables(result, out)
    check_sweeps(one, folder)
    check_reports(result, out)
    run = one["runs"][0]
    logged = scalars(home / "boards" / "one" / run["run"])
    for term in run["history"][0]["loss"]:
        assert logged[f"loss/{term}"] == pytest.approx([x["loss"][term] for x in run["history"]])
    assert logged["test/mrr@5"] == pytest.approx([run["test"]["mrr@5"]])
    assert len(scalars(home / "boards/one/tuning/mine-/trial-2")["valid/hit@20"]) == 2

    times = {path: path.stat().st_mtime_ns for path in folder.glob("[rs]*/**/result.json")}
    with pytest.raises(InputError, match="epochs was 2"):
        recbole_siurec.benchmark(study=home / "study.yaml", output=out, resume=True, epochs=3)
    caplog.set_level("INFO")
    more = recbole_siurec.benchmark(study=home / "study.yaml", output=out, resume=True, max_evals=3)
    assert "at most 31 runs: 11 tuning trials, 8 for the table, 12 for sweeps" in caplog.text
    assert [text[:7] for text in caplog.messages if text.startswith("trial ")] == ["trial 3"] * 3
    assert {path: path.stat().st_mtime_ns for path in times} == times
    assert more["datasets"]["one"]["summary"]["Mine++"] == one["summary"]["Mine++"]


def test_a_study_on_ray_tunes_sweeps_and_logs(planted, safe_ray):
    models = {"LightGCN": {"space": {"n_layers": [1, 2]}}, "Pop": {"tune": False}}
    models["broken"] = {"model": "LightGCN", "learning_rate": 1e30, "learner": "sgd", "tune": False}
    sweeps = {"train_fraction": {"model": "LightGCN", "values": [0.5]}}
    study = {"tune": True, "settings": QUICK, "models": models, "sweeps": sweeps}
    Path("study.yaml").write_text(json.dumps(study))
    flags = ["--study=study.yaml", "--tool=Ray", "--output=out", "--tensorboard=boards"]
    assert spawn(*PROGRAM, "benchmark", "--dataset", planted, *flags).wait() == 0
    result = stored(Path("out"), "result.json")
    assert "not finite" in result["failures"][0]["error"]
    (stock,) = [run for run in result["runs"] if run["label"] == "Pop"]
    shared = {key: value for key, value in QUICK.items() if key not in SMALL}
    assert stock["test"] == recbole_siurec.run("Pop", planted, **shared)["test"]
    (half,) = result["sweeps"]["train_fraction"][0]["runs"]
    settings = QUICK | result["models"]["LightGCN"]["chosen"] | {"train_fraction": 0.5}
    alone = recbole_siurec.run("LightGCN", planted, **settings)
    assert stored(Path("out", half), "result.json")["test"] == alone["test"]
    for folder in (half, "tuning/lightgcn/trial-2"):
        assert len(scalars(Path("boards/out", folder))["loss/bpr"]) == 2


def test_under_sampled_negatives_the_tests_are_of_the_tables_own_figures(planted):
    flags = QUICK | {"eval_args.mode": "uni9", "metrics": ["MRR", "GAUC"], "valid_metric": "MRR@10"}
    result = recbole_siurec.benchmark("LightGCN,BPR", planted, reference="BPR", **flags)
    means = pd.read_csv(Path(result["output"], "per_user.csv")).groupby("model")["mrr@10"].mean()
    assert means.to_dict() == pytest.approx(
        {run["label"]: run["test"]["mrr@10"] for run in result["runs"]}, abs=1e-4
    )
    assert [test["p"] is None for test in result["tests"]] == [False, False, True]
    assert "mrr@10 (sampled negatives: uni9)" in Path(result["output"], "tests.md").read_text()


def pairs(part):
    return set(zip(*(part.inter_feat[x].tolist() for x in ("user_id", "item_id")), strict=True))


@pytest.mark.parametrize("flags", [{}, {"split_dates": "auto"}], ids=["random", "by date"])
def test_noise_and_fractions_change_the_training_pairs_alone(flags):
    def read(**more):
        return prepare("LightGCN", planted_shop(500)[0], **flags, **more)[1]

    clean, half, noisy = read(), read(train_fraction=0.5), read(train_noise=0.2)
    true, held_out = pairs(clean.train), pairs(clean.valid) | pairs(clean.test)
    assert pairs(half.train) < pairs(read(train_fraction=0.7).train) < true < pairs(noisy.train)
    assert [len(pairs(x.train)) for x in (half, noisy)] == [
        round(x * len(true)) for x in (0.5, 1.2)
    ]
    assert {user for user, _ in pairs(half.train)} == {user for user, _ in true}
    assert held_out.isdisjoint(pairs(noisy.train) - true)
    assert pairs(noisy.train) < pairs(read(train_noise=0.3, seed=1, split_seed=2020).train)
    for changed in (half, noisy):
        assert (pairs(changed.test), pairs(changed.valid)) == (
            pairs(clean.test),
            pairs(clean.valid),
        )
        assert changed.train.item_num == clean.train.item_num
        if (events := changed.train.events) is not None:
            assert set(zip(events.users, events.items, strict=True)) == pairs(changed.train)
    with pytest.raises(InputError, match="must keep one"):
        read(train_fraction=0.01)


def test_train_and_tune_log_every_term_and_metric(planted):
    flags = QUICK | {"tensorboard": "boards"}
    run = recbole_siurec.run("BPR", planted, output="run", refit=True, **flags)
    logged = scalars("boards/run")
    for name in run["valid"]:
        assert logged[f"valid/{name}"] == pytest.approx([x["valid"][name] for x in run["history"]])
    assert len(logged["refit_loss/total"]) == run["best_epoch"]
    search = recbole_siurec.tune("LightGCN", planted, max_evals=1, output="search", **flags)
    assert len(scalars("boards/search/trial-1")["loss/l2"]) == 2
    assert "history" not in search["trials"][0]


def test_every_default_space_fits_its_model(planted):
    for name, text in read_yaml(ROOT / "properties" / "spaces.yaml").items():
        settings = resolve(f"recbole.{name}", planted)[0]
        assert settings.model.search_space() == text
        for dimension in fit_space(parse_space(text, name), settings):
            for value in dimension.extremes():
                assert settings.updated({dimension.key: value}, name)[dimension.key] == value
    knowledge = [
        entry for entry in recbole_models_by_name().values() if entry.family == "knowledge"
    ]
    assert all(entry.search_space() for entry in knowledge)


@pytest.mark.parametrize(
    ("line", "value", "at_edge"),
    [
        ("n_layers choice [2, 1, 3]", 3, True),
        ("n_layers choice [2, 1, 3]", 2, False),
        ("weight_decay choice [0, 1e-6]", 0, False),
        ("max_batches choice [1, 9]", 1, False),
        ("learning_rate loguniform -7,-2", 0.001, True),
        ("learning_rate loguniform -7,-2", 0.003, False),
        ("learner choice [adam, sgd]", "sgd", False),
    ],
)
def test_an_edge_is_an_end_beyond_which_the_setting_could_go(line, value, at_edge):
    settings = resolve("LightGCN", "data")[0]
    (dimension,) = fit_space(parse_space(line, "space"), settings)
    assert dimension.is_at_edge(value, settings) == at_edge


def test_a_key_that_the_study_sets_is_not_searched():
    request = Request.of("BPR,NeuMF:dropout_prob=0", None, None, {"learning_rate": 1}, max_evals=9)
    comparison = request.comparison(*request.one_dataset("data"), {}, {})
    spaces = [[d.key for d in each.space] for each in comparison.contenders]
    assert spaces == [["weight_decay"], ["mlp_hidden_size"]]
    assert comparison.counts()["tuning trials"] == 5 + 3


def test_labels_that_look_alike_keep_folders_of_their_own():
    first = folder_names(["SIURec++", "siurec+", "...", "x" * 300], {})
    later = folder_names(["SIURec+", *first], first)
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
    ("changes", "told"),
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
def test_a_mistake_in_a_study_stops_before_any_run(changes, told):
    planted_frame().to_csv("a.csv", index=False)
    Path("split.yaml").write_text("eval_args: {order: TO}")
    study = {"datasets": ["a.csv"], "models": ["BPR", "LightGCN"]} | changes
    Path("study.yaml").write_text(json.dumps(study))
    with pytest.raises(InputError, match=re.escape(told)):
        recbole_siurec.benchmark(study="study.yaml", output="out")
    assert not Path("out").exists()


def test_a_stored_study_goes_on_and_a_stored_auto_gives_its_lists(caplog):
    shutil.copytree(ROOT / "tests" / "stored" / "study-v1", ".", dirs_exist_ok=True)
    before = stored(Path("study"), "result.json")["datasets"]["tiny"]
    caplog.set_level("INFO")
    after = recbole_siurec.benchmark(study="study.yaml", output="study", resume=True)
    assert "Training" not in caplog.text
    for key in ("summary", "models", "sweeps"):
        assert after["datasets"]["tiny"][key] == before[key]
    # Not `expected.json`: that user's list is one that the spectrum's rounding errors had ordered.
    lists = recbole_siurec.load("Auto").recommend(history={"new": ["i1", "i5"]}, top=3)
    expected = pd.DataFrame(stored(Path(), "expected-from-histories.json"))
    pd.testing.assert_frame_equal(lists, expected, atol=1e-4)
