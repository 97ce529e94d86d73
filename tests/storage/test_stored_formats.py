"""What each released format version stored still opens. `stored/write.py` makes the examples."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec import InputError
from tests.helpers import ROOT, planted_shop

VERSIONS = sorted((ROOT / "tests" / "stored").glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name, autouse=True)
def stored(request, in_own_folder):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def read_json(path):
    return json.loads(Path(path).read_text())


def test_run_folders_give_their_lists():
    for name, lists in read_json("expected.json").items():
        run = recbole_siurec.load(name)
        pd.testing.assert_frame_equal(run.recommend(["u1"], top=3), pd.DataFrame(lists), atol=1e-6)
        assert run.model.n_items == len(run.item_ids) + 1


def test_runs_of_the_later_models_give_their_lists():
    for name, lists in read_json("expected-from-histories.json").items():
        served = recbole_siurec.load(name).recommend(history={"new": ["i1", "i5"]}, top=3)
        pd.testing.assert_frame_equal(served, pd.DataFrame(lists), atol=1e-4)
    assert (
        recbole_siurec.load("NAC").model.architecture
        == read_json("NAC/result.json")["architecture"]
    )


def test_an_outside_models_run_serves_with_and_without_its_code():
    if not Path("outside").exists():
        pytest.skip("format 1 has no outside models")
    best = recbole_siurec.load("outside").recommend(["u1"], top=1, exclude="none")
    run = recbole_siurec.load("outside", model=f"{ROOT}/examples/new_loss.py:Pulled")
    users, items = run.model.vectors()
    scores = items[1:] @ users[1 + run.user_ids.index("u1")]
    assert best["score"][0] == pytest.approx(scores.max().item(), rel=1e-4)


def test_the_models_are_rebuilt_whole():
    for name in ("SIURecPlus", "NormEASE"):
        summary = recbole_siurec.load(name).model.summary()
        result = read_json(f"{name}/result.json")
        assert summary["chosen"] == result["chosen"]
        assert summary.get("weights") == result.get("weights")


def test_an_unfinished_run_resumes_from_its_folder_alone():
    shutil.rmtree("dataset")
    result = recbole_siurec.run(output="unfinished", resume=True)
    assert result["test"] == read_json("SIURec/result.json")["test"]
    assert len(recbole_siurec.load("unfinished").recommend(["u1"])) == 10


def test_an_architecture_search_resumes():
    settings = read_json("nas/nas.json")["settings"]
    result = recbole_siurec.nas("graph.npz", output="nas", resume=True, **settings)
    assert result["coefficients"] == read_json("nas/search.json")["coefficients"]
    assert result["seconds"]["search"] == read_json("nas/search.json")["seconds"]


def test_an_export_is_written_as_before():
    recbole_siurec.load("SIURec").export("today")
    assert read_json("export/export.json").items() <= read_json("today/export.json").items()
    for side in ("user", "item"):
        assert read_json(f"export/{side}_ids.json") == read_json(f"today/{side}_ids.json")
        stored_vectors = np.load(f"export/{side}_vectors.npy")
        np.testing.assert_array_equal(np.load(f"today/{side}_vectors.npy"), stored_vectors)


def test_an_unfinished_run_resumes_with_its_settings_file():
    files = "unfinished/settings.yaml"
    result = recbole_siurec.run(None, "tiny", config_files=files, output="unfinished", resume=True)
    unbroken = read_json("SIURec/result.json")
    assert result["weights"] == unbroken["weights"]
    assert result["history"][-1]["loss"] == pytest.approx(unbroken["history"][-1]["loss"], rel=1e-3)


@pytest.mark.usefixtures("unrendered")
def test_a_search_resumes():
    (first,) = read_json("search/trials.json")["trials"]
    settings = read_json("search/search.json")["settings"]
    result = recbole_siurec.tune(
        "SIURec", "tiny", params_file="space.test", output="search", resume=True, **settings
    )
    assert result["trials"][0] == first
    assert result["trials"][1]["status"] == "finished"


@pytest.mark.usefixtures("unrendered")
def test_a_benchmark_is_extended():
    (before,) = read_json("benchmark/result.json")["runs"]
    files = "benchmark/runs/pop-seed-2020/settings.yaml"
    result = recbole_siurec.benchmark(
        "Pop", "tiny", seeds=2, config_files=files, output="benchmark", resume=True
    )
    assert result["runs"][0]["seconds"] == before["seconds"]
    assert result["runs"][1]["seed"] == 2021


def test_a_drop_in_checkpoint_loads():
    recbole_siurec.register()
    from recbole.quick_start import load_data_and_model

    model = load_data_and_model("dropin.pth")[1]
    assert model.summary()["weights"] == read_json("SIURec/result.json")["weights"]


def test_a_later_format_is_refused():
    Path("SIURec/run.json").write_text(
        json.dumps(read_json("SIURec/run.json") | {"format_version": 99})
    )
    with pytest.raises(InputError, match="Upgrade"):
        recbole_siurec.load("SIURec")


def test_a_filtered_run_remembers_what_was_rated_low():
    if not Path("filtered").exists():
        pytest.skip("format 1 has no record of it")
    rated = pd.read_csv("dataset/tiny/tiny.inter", sep="\t")
    rated.columns = ["user_id", "item_id", "rating", "time"]
    run = recbole_siurec.load("filtered")
    assert set(rated.query("rating < 2")["item_id"]) & set(run.item_ids)
    lists = run.recommend(top=len(run.item_ids))
    assert lists.merge(rated, on=["user_id", "item_id"]).empty


def test_a_run_of_fit_serves_and_is_updated():
    if not Path("fit").exists():
        pytest.skip("format 1 has no fit")
    served = recbole_siurec.load("fit").recommend(["u1", "new"], top=3)
    pd.testing.assert_frame_equal(
        served, pd.DataFrame(read_json("expected-of-fit.json")), atol=1e-4
    )
    assert recbole_siurec.evaluate("fit")["test"] == read_json("fit/result.json")["test"]
    later = pd.DataFrame({"user_id": ["new"], "item_id": ["i3"], "time": ["2024-04-01"]})
    assert recbole_siurec.update("fit", later, output="next")["added"]["users"] == 1
    events = planted_shop(orders=150)[0]
    if read_json("fit/run.json")["format_version"] < 3:
        # Such a run knows an order's later lines only by the time of its first.
        events["time"] += pd.to_timedelta(events.groupby("order_id").cumcount(), "min")
    assert recbole_siurec.update("next", events, output="last")["added"]["events"] == 0
