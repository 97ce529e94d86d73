"""One epoch loop, and the trainers that add to it.

The trainers build on one another, and each has one job:

    RecBole's Trainer
    └ StatefulTrainer       the weights, the best ones so far, and the state to resume from
      └ EvaluatingTrainer   metrics on held-out data
        └ LoopTrainer       epochs, validation and early stopping, for any RecBole model
          ├ GradientTrainer this package's models that have a loss
          └ FitTrainer      this package's models that are fitted without gradients

A model that needs more names a subclass of one of the last two. Their docstrings list the hooks.
"""

from functools import cache
from pkgutil import resolve_name

from recbole.model.abstract_recommender import AbstractRecommender
from recbole.trainer import Trainer
from recbole.utils import get_trainer

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.config.registry import find_model
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.loop import LoopTrainer

__all__ = ["FitTrainer", "GradientTrainer", "LoopTrainer", "declared_trainer", "trainer_for"]


def declared_trainer(model_cls: type[AbstractRecommender]) -> type[Trainer]:
    """Return the trainer that `model_cls` names, or else the default for such a model."""
    if trainer := getattr(model_cls, "trainer", None):
        return resolve_name(trainer) if isinstance(trainer, str) else trainer
    if issubclass(model_cls, PluginRecommender):
        has_loss = model_cls.overrides("loss_terms") or model_cls.overrides("calculate_loss")
        return GradientTrainer if has_loss else FitTrainer
    # For a name that it does not know, RecBole goes by the model's type.
    return get_trainer(model_cls.type, find_model(model_cls).recbole_ancestor_name or "Outside")


@cache
def trainer_for(model_cls: type[AbstractRecommender]) -> type[LoopTrainer]:
    """Return the trainer with which this package runs `model_cls`.

    One of RecBole's trainers keeps whatever it overrides, on top of this package's loop.
    """
    trainer_cls = declared_trainer(model_cls)
    if issubclass(trainer_cls, LoopTrainer):
        return trainer_cls
    if trainer_cls is Trainer:
        return LoopTrainer
    return type(trainer_cls.__name__, (trainer_cls, LoopTrainer), {})
