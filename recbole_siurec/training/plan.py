"""What a caller asks of one training, beyond its settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Plan:
    epochs: int | None = None  # in place of the setting; a cosine keeps its shape
    rates: list[float] | None = None  # each epoch's, to repeat an earlier training
    state: dict[str, Any] | None = None  # a trainer's `state()`, to go on from
    earlier: dict[str, Any] | None = None  # the `handover()` of the training that is repeated
    metric: str | None = None  # in place of `valid_metric`
    after_epoch: Callable[[], None] | None = None
