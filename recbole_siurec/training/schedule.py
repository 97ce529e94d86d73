"""The learning rate at each moment of a training."""

import math
from dataclasses import dataclass, replace

_MOST_RATE_FACTOR = 12
_PLATEAU_FACTOR = 0.3
_PLATEAU_PATIENCE = 2
FRUITLESS_CUT = 2 * _PLATEAU_PATIENCE  # so many misses span a whole rate that gained nothing
_PAIRS_FOR_FULL_GAIN = 500_000


@dataclass(frozen=True)
class Schedule:
    kind: str  # constant, cosine or plateau
    peak: float
    epochs: int  # at which a cosine reaches zero
    repeated: list[float] | None = None  # an earlier training's rate in each epoch

    def for_batch(self, growth: float) -> "Schedule":
        """For a batch that is this many times the size for which `peak` was chosen."""
        return replace(self, peak=self.peak * min(_MOST_RATE_FACTOR, max(1.0, growth) ** 2))

    def before_step(self, rate: float, epochs_done: float) -> float:
        if self.kind == "cosine":
            return self.peak * (1 + math.cos(math.pi * epochs_done / self.epochs)) / 2
        return self.repeated[int(epochs_done)] if self.repeated else rate

    def after_validation(self, rate: float, misses: int) -> float:
        """`misses` counts the validations since the last gain."""
        stalled = self.kind == "plateau" and misses > 0 and misses % _PLATEAU_PATIENCE == 0
        return _PLATEAU_FACTOR * rate if stalled else rate


def gain_worth_having(min_gain: float, n_pairs: int) -> float:
    """On small data an epoch costs little, and small gains add up."""
    return min_gain * min(1, n_pairs / _PAIRS_FOR_FULL_GAIN)


def misses(merits: list[float], losses: list[float], least_gain: float, waited: int) -> int:
    """The validations since the last that gained this share. The first `waited` cannot miss.

    If the training loss has stopped falling too, the rate is spent, and one miss is enough.
    """
    mark, count = merits[0], 0
    for at, merit in enumerate(merits[1:], 1):
        if merit - mark > least_gain * abs(mark):
            mark, count = merit, 0
        elif at >= waited:
            spent = losses[at] >= losses[at - 1]
            count += _PLATEAU_PATIENCE - count % _PLATEAU_PATIENCE if spent else 1
    return count
