"""A small search along one setting at a time."""

import math
from collections.abc import Callable, Mapping, Sequence

Point = dict[str, float]  # A value for each setting.

_FALLBACK_MARGIN = 0.1


class _Comparison:
    """Compares points by score. It scores each point once, and no more points than its budget."""

    def __init__(self, score: Callable[[Point], float], budget: int) -> None:
        self._score = score
        self._budget = budget
        self._scores: dict[tuple[float, ...], float] = {}

    def _look_up(self, point: Point) -> float:
        key = tuple(point.values())
        if key not in self._scores and len(self._scores) < self._budget:
            self._scores[key] = self._score(point)
        return self._scores.get(key, -math.inf)

    def beats(self, rival: Point, incumbent: Point, margin: float) -> bool:
        """Return whether the rival's score exceeds the incumbent's by more than this share."""
        score = self._look_up(incumbent)
        return self._look_up(rival) > score + margin * abs(score)


def _follow_axis(
    start: Point, name: str, axis: Sequence[float], comparison: _Comparison, margin: float
) -> Point:
    """Step back along one axis while that helps, or else forward, and return where that ends."""
    index = axis.index(start[name])
    for direction in (reversed(axis[:index]), axis[index + 1 :]):
        best = start
        for value in direction:
            rival = best | {name: value}
            if not comparison.beats(rival, best, margin):
                break
            best = rival
        if best != start:
            return best
    return start


def search_coordinates(
    axes: Mapping[str, Sequence[float]],
    start: Point,
    score: Callable[[Point], float],
    budget: int,
    margin: float = 0.0,
    fallback: Point | None = None,
) -> Point:
    """Follow each axis in turn for as long as that helps, and return the best point.

    Args:
        axes: For each setting to search, its values in order.
        start: The first point. Its values must lie on the axes.
        score: Scores a point. Higher is better.
        budget: The most points to score. With fewer than two, none is scored.
        margin: The share of the score that a step must gain.
        fallback: A point to search from instead, if it is far better than `start`.
    """
    if budget <= 1:
        return start
    comparison = _Comparison(score, budget)
    best = start
    if fallback and comparison.beats(fallback, start, _FALLBACK_MARGIN):
        best = fallback
    previous = None
    while best != previous:
        previous = best
        for name, axis in axes.items():
            best = _follow_axis(best, name, axis, comparison, margin)
    return best
