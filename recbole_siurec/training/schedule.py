"""The learning rate at each moment of a training."""

import math
from dataclasses import dataclass, replace

_MAX_RATE_FACTOR = 12
_PLATEAU_FACTOR = 0.3
_MISSES_PER_CUT = 2
MISSES_TO_STOP = 2 * _MISSES_PER_CUT  # So many misses span a whole rate that gained nothing.
_PAIRS_FOR_FULL_GAIN = 500_000


@dataclass(frozen=True)
class Schedule:
    """A rule for the learning rate. It holds no progress: the present rate is the optimiser's.

    Attributes:
        shape: One of constant, cosine and plateau, which cuts the rate when validation stalls.
        peak: The rate at the start.
        epochs: The number of epochs after which a cosine reaches zero.
        planned_rates: The rate of each epoch, if an earlier training is repeated.
    """

    shape: str
    peak: float
    epochs: int
    planned_rates: list[float] | None = None

    def for_larger_batch(self, growth: float) -> "Schedule":
        """Return the schedule for a batch `growth` times the size for which `peak` was chosen."""
        factor = min(_MAX_RATE_FACTOR, max(1.0, growth) ** 2)
        return replace(self, peak=self.peak * factor)

    def before_step(self, rate: float, epochs_done: float) -> float:
        """Return the next step's rate, from the present `rate` and the fractional `epochs_done`."""
        if self.shape == "cosine":
            return self.peak * (1 + math.cos(math.pi * epochs_done / self.epochs)) / 2
        if self.planned_rates:
            return self.planned_rates[int(epochs_done)]
        return rate

    def after_validation(self, rate: float, misses: int) -> float:
        """Return what `rate` becomes after so many `misses`, or validations since the last gain."""
        is_stalled = self.shape == "plateau" and misses > 0 and misses % _MISSES_PER_CUT == 0
        return _PLATEAU_FACTOR * rate if is_stalled else rate


def scale_min_gain(min_gain: float, n_pairs: int) -> float:
    """Return `min_gain`, lowered for few `n_pairs`: epochs are cheap, and small gains add up."""
    return min_gain * min(1, n_pairs / _PAIRS_FOR_FULL_GAIN)


def count_misses(scores: list[float], losses: list[float], min_gain: float, n_exempt: int) -> int:
    """Return the number of validations since the last one that gained enough.

    If the training loss has stopped falling too, the rate is spent. That miss then counts for as
    many as it takes to reach the next cut.

    Args:
        scores: The score of each validation so far. Higher is better.
        losses: The training loss at each of them.
        min_gain: The share by which a score must exceed the score at the last gain.
        n_exempt: The number of validations at the start that cannot be misses.
    """
    score_at_last_gain = scores[0]
    misses = 0
    for index in range(1, len(scores)):
        if scores[index] - score_at_last_gain > min_gain * abs(score_at_last_gain):
            score_at_last_gain = scores[index]
            misses = 0
        elif index < n_exempt:
            continue
        elif losses[index] >= losses[index - 1]:
            misses += _MISSES_PER_CUT - misses % _MISSES_PER_CUT
        else:
            misses += 1
    return misses
