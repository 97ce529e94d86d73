"""The search along one setting at a time."""

import pytest

from recbole_siurec.training.coordinate_search import search_coordinates


def test_climbing_finds_a_peak_within_its_budget():
    axes = {"x": range(9), "y": range(9)}
    tried = []

    def score(point):
        tried.append(point)
        return -abs(point["x"] - 6) - abs(point["y"] - 1)

    assert search_coordinates(axes, {"x": 4, "y": 4}, score, 99) == {"x": 6, "y": 1}
    for budget in (0, 1, 3):
        tried.clear()
        assert search_coordinates(axes, {"x": 4, "y": 4}, score, budget)["x"] == (
            5 if budget == 3 else 4
        )
        assert len(tried) <= budget


@pytest.mark.parametrize(("fallback_score", "expected"), [(1.05, 0), (1.5, 3)])
def test_a_climb_takes_its_fallback_only_if_that_is_far_better(fallback_score, expected):
    scores = [1, 0.5, 0.5, fallback_score]
    best = search_coordinates(
        {"x": range(4)}, {"x": 0}, lambda at: scores[at["x"]], 9, fallback={"x": 3}
    )
    assert best == {"x": expected}
