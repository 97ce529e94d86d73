"""The trainer that chooses NormEASE's settings on validation."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

from typing_extensions import override

from recbole_siurec.data.interactions.reader import splits_by_time
from recbole_siurec.models.normease.model import NormEASE
from recbole_siurec.models.normease.solver import ItemSettings
from recbole_siurec.models.trials import ValidationSample, format_settings
from recbole_siurec.training.coordinate_search import Point, search_coordinates
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.interfaces import EvalData

logger = logging.getLogger(__name__)

# The values that trials may take. Those of item_l2 are multiples of its typical value.
_CANDIDATES: dict[str, Sequence[float]] = {
    "half_life": (0, 20, 10, 5, 2.5, 1.25),
    "item_l2": tuple(2.5**power for power in range(-4, 5)),
    "item_power": (-0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.4),
    "item_dropout": (0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85),
    "user_power": (0, 0.25, 0.5, 0.75, 1),
}


class NormEASETrainer(FitTrainer):
    """Chooses the settings that the user has left empty, and then fits the model."""

    model: NormEASE

    @override
    def _choose_settings(self, valid_data: EvalData | None) -> None:
        if valid_data:
            validation = ValidationSample(self, valid_data, self.model.settings.search_users)
            choose_item_settings(self.model, validation)
        logger.debug(f"Item-item settings: {format_settings(asdict(self.model.item_settings))}")


def choose_item_settings(model: NormEASE, validation: ValidationSample) -> None:
    """Search the empty settings one at a time, and leave the model with the best.

    Args:
        model: The model, which may be a part of the one that the trainer holds.
        validation: Scores each trial.
    """
    axes = {
        name: values
        for name, values in _CANDIDATES.items()
        if getattr(model.settings, name) is None
    }
    if not splits_by_time(validation.trainer.settings):  # recency says nothing of a random split
        axes.pop("half_life", None)
    start = asdict(model.start_settings)
    if "item_l2" in axes:
        start["item_l2"] = 1

    def settings_at(point: Point) -> ItemSettings:
        if "item_l2" in axes:
            typical_l2 = model.solver.typical_l2(point["user_power"])
            point = point | {"item_l2": point["item_l2"] * typical_l2}
        return ItemSettings(**point)

    def run_trial(point: Point) -> float:
        settings = settings_at(point)
        model.use_item_settings(settings)
        return validation.score(asdict(settings))

    model.is_trial = True
    best = search_coordinates(axes, start, run_trial, model.settings.item_trials)
    model.use_item_settings(settings_at(best))
    model.is_trial = False
