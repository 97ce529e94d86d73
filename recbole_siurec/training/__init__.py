"""One epoch loop, and the trainers that add to it."""

from functools import cache

from recbole.trainer import Trainer
from recbole.utils import get_trainer

from recbole_siurec.models.base import VectorRecommender
from recbole_siurec.models.general.siurec import SIURec
from recbole_siurec.training.loop import LoopTrainer
from recbole_siurec.training.siurec import SIURecTrainer
from recbole_siurec.training.vector import VectorTrainer

__all__ = ["LoopTrainer", "SIURecTrainer", "VectorTrainer", "trainer_for"]


@cache
def trainer_for(model: type) -> type[LoopTrainer]:
    """A stock model keeps whatever its own trainer overrides, on top of this package's loop."""
    if issubclass(model, VectorRecommender):
        return SIURecTrainer if issubclass(model, SIURec) else VectorTrainer
    stock = get_trainer(model.type, model.__name__)  # type: ignore[attr-defined]
    return LoopTrainer if stock is Trainer else type(stock.__name__, (stock, LoopTrainer), {})
