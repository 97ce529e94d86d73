"""A small search along one setting at a time."""

from collections.abc import Callable, Mapping, Sequence

Point = dict[str, float]
_FAILURE = 0.1


def climb(
    axes: Mapping[str, Sequence[float]],
    start: Point,
    score: Callable[[Point], float],
    budget: int,
    margin: float = 0.0,
    fallback: Point | None = None,
) -> Point:
    """The best of at most `budget` points. Each axis is followed while that helps, in turn.

    A step must gain more than the share `margin`. The climb starts at `fallback` if that is far
    better than `start`.
    """
    scores: dict[tuple[float, ...], float] = {}

    def value(point: Point) -> float:
        key = tuple(point.values())
        if key not in scores and len(scores) < budget:
            scores[key] = score(point)
        return scores.get(key, float("-inf"))

    best, before = start, None
    if fallback and budget > 1 and value(start) + _FAILURE * abs(value(start)) < value(fallback):
        best = fallback
    while budget > 1 and best != before:
        before = best
        for name, axis in axes.items():
            place = axis.index(best[name])
            for direction in (axis[:place][::-1], axis[place + 1 :]):
                for candidate in direction:
                    if value(best) + margin * abs(value(best)) >= value(best | {name: candidate}):
                        break
                    best = best | {name: candidate}
                if best[name] != axis[place]:
                    break
    return best
