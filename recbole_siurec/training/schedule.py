"""The learning rate at each moment of a training."""

import math
from dataclasses import dataclass, replace

_MOST_RATE_FACTOR = 12
_PLATEAU_FACTOR = 0.3
_PLATEAU_PATIENCE = 2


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
        """`misses` counts the validations since the best one."""
        stalled = self.kind == "plateau" and misses > 0 and misses % _PLATEAU_PATIENCE == 0
        return _PLATEAU_FACTOR * rate if stalled else rate
