"""Choosing NormEASE's settings on validation."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from recbole_siurec.data.interactions.reader import splits_by_time
from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.models.normease.model import NormEASE
from recbole_siurec.models.normease.solver import ItemSettings
from recbole_siurec.training.coordinate_search import Point, climb
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.loop import LoopTrainer, Metrics

# item_l2 is a multiple of its start value.
_ITEM_AXES = {
    "half_life": (0, 20, 10, 5, 2.5, 1.25),
    "item_l2": tuple(2.5**power for power in range(-4, 5)),
    "item_power": (-0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.4),
    "item_dropout": (0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85),
    "user_power": (0, 0.25, 0.5, 0.75, 1),
}


def listed(settings: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:.3g}" for name, value in settings.items())


class Chooser:
    """Tries settings on a sample of the validation users, as the trainer scores its model."""

    def __init__(self, trainer: LoopTrainer, valid_data: Any, most_users: int) -> None:
        self.trainer, whole = trainer, trainer._fastest_form(valid_data)
        self.sample = whole.sample(most_users) if isinstance(whole, FullRanking) else whole

    def merit(self, result: Metrics) -> float:
        return result[self.trainer.valid_metric] * (1 if self.trainer.valid_metric_bigger else -1)

    def score(self, settings: dict[str, float]) -> float:
        """The merit of the model as it now is."""
        score, result = self.trainer._valid_epoch(self.sample)
        self.trainer.logger.info(f"tried {listed(settings)}: {self.trainer.valid_metric} {score}")
        return self.merit(result)

    def open_axes(self, axes: dict[str, Any]) -> dict[str, Sequence[float]]:
        return {name: axis for name, axis in axes.items() if self.trainer.config[name] is None}

    def choose_item_settings(self, model: NormEASE) -> None:
        axes = self.open_axes(_ITEM_AXES)
        if not splits_by_time(self.trainer.settings):
            axes.pop("half_life", None)
        start = asdict(model.item_start) | ({"item_l2": 1} if "item_l2" in axes else {})

        def use(point: Point) -> Point:
            if "item_l2" in axes:
                typical = model.item_item.typical_l2(point["user_power"])
                point = point | {"item_l2": point["item_l2"] * typical}
            model.use_item_settings(ItemSettings(**point))
            return point

        model.is_trial = True
        use(climb(axes, start, lambda point: self.score(use(point)), model.settings.item_trials))
        model.is_trial = False


class NormEASETrainer(FitTrainer):
    model: NormEASE

    def _choose_settings(self, valid_data: Any) -> None:
        if valid_data:
            chooser = Chooser(self, valid_data, self.model.settings.search_users)
            chooser.choose_item_settings(self.model)
        self.logger.info(f"Item-item settings: {listed(asdict(self.model.item_settings))}")
