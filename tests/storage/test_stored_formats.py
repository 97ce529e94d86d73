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


def read(path):
    return json.loads(Path(path).read_text())


def test_run_folders_give_their_lists():
    for name, lists in read("expected.json").items():
        run = recbole_siurec.load(name)
        pd.testing.assert_frame_equal(run.recommend(["u1"], top=3), pd.DataFrame(lists), atol=1e-6)
        assert run.model.n_items == len(run.item_ids) + 1


def test_runs_of_the_later_models_give_their_lists():
    for name, lists in read("expected-from-histories.json").items():
        found = recbole_siurec.load(name).recommend(history={"new": ["i1", "i5"]}, top=3)
        pd.testing.assert_frame_equal(found, pd.DataFrame(lists), atol=1e-4)
    assert recbole_siurec.load("NAC").model.architecture == read("NAC/result.json")["architecture"]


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
        summary, result = recbole_siurec.load(name).model.summary(), read(f"{name}/result.json")
        assert (summary["chosen"], summary.get("weights")) == (
            result["chosen"],
            result.get("weights"),
        )


def test_an_unfinished_run_resumes_from_its_folder_alone():
    shutil.rmtree("dataset")
    result = recbole_siurec.run(output="unfinished", resume=True)
    assert result["test"] == read("SIURec/result.json")["test"]
    assert len(recbole_siurec.load("unfinished").recommend(["u1"])) == 10


def test_an_architecture_search_resumes():
    settings = read("nas/nas.json")["settings"]
    result = recbole_siurec.nas("graph.npz", output="nas", resume=True, **settings)
    assert result["coefficients"] == read("nas/search.json")["coefficients"]
    assert result["seconds"]["search"] == read("nas/search.json")["seconds"]


def test_an_export_is_written_as_before():
    recbole_siurec.load("SIURec").export("today")
    assert read("export/export.json").items() <= read("today/export.json").items()
    for side in ("user", "item"):
        assert read(f"export/{side}_ids.json") == read(f"today/{side}_ids.json")
        np.testing.assert_array_equal(
            *(np.load(f"{f}/{side}_vectors.npy") for f in ("export", "today"))
        )


def test_an_unfinished_run_resumes():
    files = "unfinished/settings.yaml"
    result = recbole_siurec.run(None, "tiny", config_files=files, output="unfinished", resume=True)
    whole = read("SIURec/result.json")
    assert result["weights"] == whole["weights"]
    assert result["history"][-1]["loss"] == pytest.approx(whole["history"][-1]["loss"], rel=1e-3)


def test_a_search_resumes():
    (first,), settings = (
        read("search/trials.json")["trials"],
        read("search/search.json")["settings"],
    )
    result = recbole_siurec.tune(
        "SIURec", "tiny", params_file="space.test", output="search", resume=True, **settings
    )
    assert result["trials"][0] == first
    assert result["trials"][1]["status"] == "finished"


def test_a_benchmark_is_extended():
    (before,), files = (
        read("benchmark/result.json")["runs"],
        "benchmark/runs/pop-seed-2020/settings.yaml",
    )
    result = recbole_siurec.benchmark(
        "Pop", "tiny", seeds=2, config_files=files, output="benchmark", resume=True
    )
    assert result["runs"][0]["seconds"] == before["seconds"]
    assert result["runs"][1]["seed"] == 2021


def test_a_drop_in_checkpoint_loads():
    recbole_siurec.register()
    from recbole.quick_start import load_data_and_model

    model = load_data_and_model("dropin.pth")[1]
    assert model.summary()["weights"] == read("SIURec/result.json")["weights"]


def test_a_later_format_is_refused():
    Path("SIURec/run.json").write_text(json.dumps(read("SIURec/run.json") | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        recbole_siurec.load("SIURec")


def test_a_filtered_run_remembers_what_was_rated_low():
    if not Path("filtered").exists():
        pytest.skip("format 1 has no record of it")
    rated = pd.read_csv("dataset/tiny/tiny.inter", sep="\t").set_axis([*"uirt"], axis=1)
    run = recbole_siurec.load("filtered")
    assert set(rated.query("r < 2")["i"]) & set(run.item_ids)
    lists = run.recommend(top=len(run.item_ids))
    assert lists.merge(rated, left_on=["user_id", "item_id"], right_on=["u", "i"]).empty


def test_a_run_of_fit_serves_and_is_updated():
    if not Path("fit").exists():
        pytest.skip("format 1 has no fit")
    found = recbole_siurec.load("fit").recommend(["u1", "new"], top=3)
    pd.testing.assert_frame_equal(found, pd.DataFrame(read("expected-of-fit.json")), atol=1e-4)
    assert recbole_siurec.evaluate("fit")["test"] == read("fit/result.json")["test"]
    later = pd.DataFrame({"user_id": ["new"], "item_id": ["i3"], "time": ["2024-04-01"]})
    assert recbole_siurec.update("fit", later, output="next")["added"]["users"] == 1
    events = planted_shop(orders=150)[0]
    # A run before format 3 knows an order's later lines only by the time of its first.
    is_legacy = read("fit/run.json")["format_version"] < 3
    events["time"] += pd.to_timedelta(events.groupby("order_id").cumcount(), "min") * is_legacy
    assert recbole_siurec.update("next", events, output="last")["added"]["events"] == 0
