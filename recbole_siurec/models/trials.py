"""What the trainers share that choose settings by trials on the validation data."""

import copy
import logging
import math
from collections.abc import Mapping

from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.training.batches import Batches
from recbole_siurec.training.interfaces import BatchSource, EvalData
from recbole_siurec.training.loop import LoopTrainer

logger = logging.getLogger(__name__)

_STEPS_PER_PROBE_EPOCH = 20


class ValidationSample:
    """Scores a trainer's model on a sample of the validation users.

    Attributes:
        trainer: The trainer, whose `valid_metric` decides.
        data: The sample. It is all the data if that is not ranked in full.
    """

    def __init__(self, trainer: LoopTrainer, valid_data: EvalData, max_users: int) -> None:
        """Draw the sample.

        Args:
            trainer: The trainer of the model that is tried.
            valid_data: All the validation data.
            max_users: The most users to rank in a trial.
        """
        self.trainer = trainer
        self.data = trainer._fastest_form(valid_data)
        if isinstance(self.data, FullRanking):
            self.data = self.data.sample(max_users)

    def objective(self, metrics: Metrics) -> float:
        """Return the deciding one of these metrics, with the sign that makes higher better."""
        value = metrics[self.trainer.valid_metric]
        return value if self.trainer.valid_metric_bigger else -value

    def score(self, settings: Mapping[str, float]) -> float:
        """Return the objective of the model as it stands, and log it as a trial of `settings`."""
        trainer = self.trainer
        score, metrics = trainer._valid_epoch(self.data)
        logger.debug(f"tried {format_settings(settings)}: {trainer.valid_metric} {score}")
        return self.objective(metrics)


def format_settings(settings: Mapping[str, float]) -> str:
    """Return numeric settings as one line for the log."""
    return ", ".join(f"{name} = {value:.3g}" for name, value in settings.items())


def plan_probe(train_data: BatchSource, probe_epochs: int) -> tuple[BatchSource, int]:
    """Size a probe, which is a short training, so that its steps do not depend on the data's size.

    Args:
        train_data: The batches of the real training. They are left as they are.
        probe_epochs: The probe's length, in epochs of 20 steps.

    Returns:
        The batches to train on, which are larger if there were many, and how many passes to make.
    """
    if isinstance(train_data, Batches) and len(train_data) > _STEPS_PER_PROBE_EPOCH:
        train_data = copy.copy(train_data)
        train_data.size *= math.ceil(len(train_data) / _STEPS_PER_PROBE_EPOCH)
    n_steps = probe_epochs * _STEPS_PER_PROBE_EPOCH
    return train_data, max(1, round(n_steps / len(train_data)))
