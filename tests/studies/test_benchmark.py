"""`benchmark`: its runs, its statistics and its files."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recbole_siurec
from recbole_siurec.config.settings import resolve
from recbole_siurec.reports.analysis import analyse
from recbole_siurec.reports.statistics import adjust_by_holm, paired_tests
from recbole_siurec.studies.planner import plan_dataset
from recbole_siurec.studies.request import StudyRequest
from recbole_siurec.training.setup import TrainingSetup
from tests.forked import RUN_PROGRAM, Forked
from tests.helpers import ROOT, SMALL, wait_for, write_planted
from tests.studies.helpers import make_plan, read_json

ODD_LABEL = "=<script>a_b|$x^$"
QUICK = SMALL | {"epochs": 4, "learning_rate": 0.03, "train_batch_size": 256}
MODELS = {
    "SIURec": None,
    ODD_LABEL: {"model": "SIURec", "variant": "FSI", "n_layers": 1},
    "TransE": None,
    "Pop": None,
    "broken": {"model": "LightGCN", "learning_rate": 1e30, "learner": "sgd"},
}


@pytest.fixture(scope="module")
def result(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark")
    return recbole_siurec.benchmark(MODELS, planted, seeds=2, output=folder, **QUICK)


def read(result, name):
    return Path(result["output"], name).read_text()


def metrics(result):
    return {(run["label"], run["seed"]): run["test"] for run in result["runs"]}


def test_runs_are_plain_runs_on_one_split_and_a_failure_stops_no_other(result, planted):
    alone = recbole_siurec.run("SIURec", planted, seed=2021, split_seed=2020, **QUICK)
    assert metrics(result)["SIURec", 2021] == alone["test"] != metrics(result)["SIURec", 2020]
    assert len(result["runs"]) == 8
    assert [failure["label"] for failure in result["failures"]] == ["broken"] * 2
    assert json.loads(read(result, "result.json"))["runs"] == result["runs"]


def test_the_analysis_adds_up_to_each_runs_metrics(result):
    for run in result["runs"]:
        means = analyse(Path(result["output"], run["run"])).per_user.mean()
        assert means.to_dict() == pytest.approx(
            {key: run["test"][key] for key in means.index}, abs=1e-4
        )
        for key in ("recall_by_activity", "recall_by_popularity"):
            groups = run["analysis"][key].values()
            assert min(groups) <= means["recall@20"] <= max(groups)
    by_label = {run["label"]: run["analysis"] for run in result["runs"]}
    assert by_label["Pop"]["coverage"] < 0.5 < by_label["SIURec"]["coverage"]
    assert [len(by_label[label]["uniformity"]) for label in ("SIURec", ODD_LABEL)] == [3, 2]


def test_tables_hold_means_and_mark_the_best(result):
    table = pd.read_csv(Path(result["output"], "table.csv"), index_col="model")
    recalls = [metrics(result)["SIURec", seed]["recall@10"] for seed in (2020, 2021)]
    assert table.loc["SIURec", "recall@10 mean"] == pytest.approx(np.mean(recalls))
    assert table.loc["SIURec", "recall@10 std"] == pytest.approx(np.std(recalls, ddof=1))
    assert "| broken | failed |" in read(result, "table.md")
    best, second, *_ = sorted({round(x, 4) for x in table["ndcg@10 mean"].dropna()}, reverse=True)
    marks = {"table.md": ("**", "<u>"), "table.tex": (r"\textbf{", r"\underline{")}
    for name, (bold, underlined) in marks.items():
        assert f"{bold}{best:.4f}" in read(result, name)
        assert f"{underlined}{second:.4f}" in read(result, name)


def test_a_label_stays_text_and_the_page_loads_nothing(result):
    page = read(result, "report.html")
    assert "<script" not in page
    assert "=&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(\w*)', page) == ["data"] * 4
    assert "'" + ODD_LABEL in read(result, "table.csv")
    assert r"=\<script>a\_b\|" in read(result, "table.md")
    assert r"a\_b\textbar{}\$x" in read(result, "table.tex")


def test_paired_tests_face_the_best_other_model_and_are_corrected():
    rng = np.random.default_rng(0)
    shared = rng.random(400)
    scores = {
        label: shared + lead + 0.05 * rng.normal(size=400)
        for label, lead in {"good": 0.05, "fair": 0, "poor": -0.01}.items()
    }
    good, fair, poor = paired_tests(
        {label: pd.DataFrame({"m": values}) for label, values in scores.items()}
    )
    assert [test["against"] for test in (good, fair, poor)] == ["fair", "good", "good"]
    expected = stats.ttest_rel(scores["poor"], scores["good"])
    assert good["p"] == fair["p"], "that is one pair, so there are two tests"
    assert poor["p"] == pytest.approx(2 * expected.pvalue, rel=1e-6, abs=0)
    assert poor["interval"] == pytest.approx(expected.confidence_interval(1 - 0.05 / 2))
    assert good["interval"][0] > 0
    adjusted = adjust_by_holm(np.array([0.04, 0.01, 0.03, 0.5]))
    assert adjusted == pytest.approx([0.09, 0.04, 0.09, 0.5])
    twins = paired_tests({label: pd.DataFrame({"m": shared}) for label in "ab"})
    assert (twins[0]["p"], twins[0]["difference"]) == (1, 0)


@pytest.mark.usefixtures("no_pictures")
def test_a_killed_benchmark_resumes_from_its_study_file(command, planted, result):
    models = {label: MODELS[label] for label in ("SIURec", ODD_LABEL)}
    Path("study.yaml").write_text(json.dumps({"seeds": 2, "models": models, "settings": QUICK}))
    arguments = ["benchmark", "--study=study.yaml", "--dataset", planted, "--output=out"]
    process = Forked(RUN_PROGRAM, *arguments)
    first = Path("out/runs/siurec-seed-2020/result.json")
    wait_for(first.exists, process)
    process.kill()
    process.wait()
    before = first.read_text()
    assert "epochs was 4" in command(*arguments, "--resume", "--epochs=5")[2]
    assert command(*arguments, "--resume")[0] == 0
    assert first.read_text() == before
    expected = {run: test for run, test in metrics(result).items() if run[0] in models}
    assert metrics(read_json("out/result.json")) == expected


def test_a_model_can_take_fewer_seeds(planted):
    plan = make_plan({"BPR": None, "Pop": {"seeds": 1}}, planted, seeds=2)
    assert [run.label for run in plan.table_runs()] == ["BPR", "Pop", "BPR"]


def test_the_studies_are_valid_and_the_recipe_lies_in_their_spaces():
    studies = ROOT / "benchmarks" / "studies"
    assert make_plan(study=studies / "ablations.yaml").table_runs()
    request = StudyRequest.read(path=studies / "table2.yaml")
    for dataset, entry in request.listed_datasets().items():
        plan = plan_dataset(request, dataset, entry)
        tuned = [contender for contender in plan.contenders if contender.space]
        assert tuned
        for contender in tuned:
            assert contender.count_trials(plan.tuning) == 4
            recipe = resolve(contender.label, dataset, "table2")[0].complete()
            chosen = {dimension.key: recipe[dimension.key] for dimension in contender.space}
            for dimension in contender.space:
                assert chosen[dimension.key] in dimension.arguments
            assert recipe.values == contender.settings.with_layer(chosen, "test").complete().values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--models"),
        (["--models=BPR,SIURek"], "Did you mean SIURec"),
        (["--models=BPR,BPR"], "twice"),
        (["--models=BPR,SIURec:omega=[1,1]:varient=FSI"], "Did you mean variant"),
        (["--models=BPR,SIURec:topk=5"], "cannot differ"),
        (["--models=BPR,GRU4Rec", "--eval_args.order=RO"], "order of time"),
        (["--models=BPR,TransE", "--keep_unlinked_items=False"], "different splits"),
    ],
    ids=str,
)
def test_a_mistake_stops_before_any_run(command, tmp_path, arguments, message):
    data = write_planted(tmp_path / "partly", linked=70)
    status, _, messages = command("benchmark", "--dataset", data, "--output=out", *arguments)
    assert status == 2
    assert message in messages
    assert not Path("out").exists()


@pytest.mark.usefixtures("no_pictures")
def test_a_model_with_a_failed_seed_gets_no_mean(command, planted, monkeypatch):
    fit = TrainingSetup.fit

    def diverge_once(training, *arguments, **options):
        if (training.settings.model.name, training.settings["seed"]) == ("BPR", 2021):
            raise recbole_siurec.TrainingError("The loss is not finite.")
        return fit(training, *arguments, **options)

    monkeypatch.setattr(TrainingSetup, "fit", diverge_once)
    flags = ["--models=BPR,Pop", "--seeds=2", "--epochs=1", "--reference=Pop", "--output=out"]
    status, printed, _ = command("benchmark", "--dataset", planted, *flags)
    assert status == 0
    assert "Runs of BPR failed" in printed
    result = read_json("out/result.json")
    assert list(result["summary"]) == ["Pop"]
    assert result["tests"] == []
    assert len(result["runs"]) == 3
