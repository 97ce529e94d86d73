"""One epoch loop, and the trainers that add to it."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from recbole.trainer import Trainer
from recbole.utils import get_trainer

from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.config.registry import find_model
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.loop import LoopTrainer

__all__ = ["FitTrainer", "GradientTrainer", "LoopTrainer", "declared_trainer", "trainer_for"]


def declared_trainer(model: Any) -> type[Trainer]:
    """The trainer that a model names, or else the one that fits its kind."""
    if named := getattr(model, "trainer", None):
        return resolve_name(named) if isinstance(named, str) else named
    if issubclass(model, PluginRecommender):
        learns = model.overrides("loss_terms") or model.overrides("calculate_loss")
        return GradientTrainer if learns else FitTrainer
    return get_trainer(model.type, find_model(model).stock_name or "Outside")


@cache
def trainer_for(model: type) -> type[LoopTrainer]:
    """One of RecBole's trainers keeps whatever it overrides, on top of this package's loop."""
    own: Any = declared_trainer(model)
    if issubclass(own, LoopTrainer):
        return own
    return LoopTrainer if own is Trainer else type(own.__name__, (own, LoopTrainer), {})
