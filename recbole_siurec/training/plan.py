"""What a caller asks of one training, beyond its settings."""

from collections.abc import Callable
from dataclasses import dataclass

from recbole_siurec.training.interfaces import TrainerState


@dataclass(frozen=True)
class Plan:
    """A caller's wishes for one training. Whatever is `None` is left to the settings.

    Attributes:
        epochs: The number of epochs to run. A cosine schedule keeps the length of the setting.
        rates: The learning rate of each epoch, to repeat an earlier training.
        state: A trainer's `state()` to go on from.
        refit_state: The `refit_state()` of the training that is repeated.
        metric: The metric that chooses the best epoch, in place of `valid_metric`.
        after_epoch: It is called whenever the trainer's `state()` can be saved.
    """

    epochs: int | None = None
    rates: list[float] | None = None
    state: TrainerState | None = None
    refit_state: TrainerState | None = None
    metric: str | None = None
    after_epoch: Callable[[], None] | None = None
