"""What a shop stored with a release still opens. `stored/write_shop.py` makes the examples."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import recbole_siurec
from tests.helpers import ROOT


@pytest.fixture(autouse=True)
def stored(in_own_folder):
    shutil.copytree(ROOT / "tests" / "stored" / "shop-v2", ".", dirs_exist_ok=True)


def read_json(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("name", ["fit", "updated", "ChebyCF", "RP3beta", "iALS"])
def test_each_kind_of_scorer_gives_its_answers(name):
    run = recbole_siurec.load(name)
    answers = {
        "lists": run.recommend(["u1", "new"], top=3, history={"new": ["i1", "i5"]}, explain=True),
        "capped": run.recommend(["u1"], top=3, where={"price": "[0,5]"}, max_per={"category": 1}),
        "similar": run.similar("i1", top=3),
    }
    for key, expected in read_json("expected.json")[name].items():
        pd.testing.assert_frame_equal(answers[key], pd.DataFrame(expected), atol=1e-4)


def test_a_fit_that_stopped_after_its_test_keeps_the_test():
    result = recbole_siurec.fit(output="late", resume=True)
    assert result["test"] == read_json("expected-endings.json")["late"]
    assert recbole_siurec.evaluate("late")["test"] == result["test"]


def test_a_fit_that_stopped_among_its_periods_goes_on_from_there(caplog):
    caplog.set_level("DEBUG", "recbole_siurec")
    result = recbole_siurec.fit(output="early", resume=True)
    assert "Period 1 of" not in caplog.text
    assert "Period 2 of" in caplog.text
    assert result["test"] == pytest.approx(read_json("expected-endings.json")["early"], abs=0.03)


def test_an_updated_run_is_updated_again():
    events = pd.DataFrame({"user_id": ["new"], "item_id": ["i3"], "time": ["2024-03-27"]})
    result = recbole_siurec.update("updated", events, output="next")
    assert result["updates"] == 2
    assert result["added"] == {"events": 1, "users": 1, "items": 0}
