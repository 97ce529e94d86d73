"""Auto's `valid` comes from rankers that did not learn from the users whom they score."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import recbole_siurec
from recbole_siurec.models.auto import choices
from recbole_siurec.models.auto.pipeline import RANKER
from tests.helpers import QUICK_AUTO, assemble, planted_frame, planted_shop

QUICK = QUICK_AUTO | {"sources": "item_item,spectrum", "item_trials": 0, "ranker_steps": 30}
# Nothing can be foretold here, so whatever a ranker gains, it has learned by heart.
NOISE = planted_frame()[["user_id"]].assign(
    item_id=lambda frame: np.random.default_rng(0).integers(80, size=len(frame)).astype(str)
)


@pytest.fixture(autouse=True)
def always_the_ranker(monkeypatch):
    ranked_by = {"known_users": RANKER, "new_users": RANKER}
    monkeypatch.setattr(choices, "choose_lists", lambda *_: ranked_by)


@pytest.mark.parametrize("flags", [{}, {"metrics": ["GAUC", "NDCG"]}])
def test_what_the_ranker_learns_by_heart_does_not_count(flags):
    training = assemble("Auto", NOISE, **QUICK, **flags)
    valid = training.fit(verbose=False)
    trainer = training.trainer
    assert trainer.evaluate(training.valid_data)["ndcg@10"] == pytest.approx(
        valid["ndcg@10"], abs=0.05
    )
    trainer.cross_fitted = None
    assert trainer.evaluate(training.valid_data)["ndcg@10"] > 2 * valid["ndcg@10"]


def test_fit_without_times_reports_the_same_held_out_figures():
    result = recbole_siurec.fit(NOISE, repeats="never", output="run", **QUICK)
    training = assemble("Auto", NOISE, split_dates="auto", repeats="never", **QUICK)
    assert result["valid"] == training.fit(verbose=False)
    held_out = pytest.approx(result["valid"]["ndcg@10"], abs=0.005)
    assert result["checked"]["ndcg@10"] == held_out
    assert result["periods"][0]["model"] == held_out
    assert "spectrum" in Path("run/report.html").read_text()


def test_a_short_training_period_still_keeps_validation_from_the_ranker():
    events = planted_shop(orders=600)[0]
    is_valid = events["time"].between("2024-01-20", "2024-02-10")
    changed = events.copy()
    changed.loc[is_valid, "item_id"] = events["item_id"][is_valid].to_numpy()[::-1]
    rankers = []
    for log in (events, changed):
        flags = QUICK | {"sources": "item_item,trends", "ranker_steps": 5}
        training = assemble("Auto", log, split_dates="2024-01-20,2024-02-10", **flags)
        model = training.model
        model.context = replace(model.context, window=model.context.period)
        training.fit(verbose=False)
        rankers.append(model.pipeline.ranker)
    assert rankers[0].linear.any()
    np.testing.assert_array_equal(rankers[0].linear, rankers[1].linear)
