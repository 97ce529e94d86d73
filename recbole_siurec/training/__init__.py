"""One epoch loop, and the trainers that add to it."""

from functools import cache

from recbole.trainer import Trainer
from recbole.utils import get_trainer

from recbole_siurec.models.base import PluginRecommender
from recbole_siurec.models.general.adagcl import AdaGCL
from recbole_siurec.models.general.bod import BOD
from recbole_siurec.models.general.dpp import DPP
from recbole_siurec.models.general.nac import NAC
from recbole_siurec.models.general.normease import NormEASE
from recbole_siurec.models.general.siurec import SIURec
from recbole_siurec.models.general.siurecplus import SIURecPlus
from recbole_siurec.models.history import Untrained
from recbole_siurec.training.fitting import FitTrainer
from recbole_siurec.training.gradient import GradientTrainer
from recbole_siurec.training.loop import LoopTrainer
from recbole_siurec.training.trainers.alternating import AdaGCLTrainer, BODTrainer
from recbole_siurec.training.trainers.choosing import NormEASETrainer, SIURecPlusTrainer
from recbole_siurec.training.trainers.dpp import DPPTrainer
from recbole_siurec.training.trainers.nac import NACTrainer
from recbole_siurec.training.trainers.siurec import SIURecTrainer

__all__ = [
    "AdaGCLTrainer",
    "BODTrainer",
    "DPPTrainer",
    "GradientTrainer",
    "LoopTrainer",
    "NACTrainer",
    "NormEASETrainer",
    "SIURecPlusTrainer",
    "SIURecTrainer",
    "trainer_for",
]
VectorTrainer = GradientTrainer  # its released name
_TRAINERS: dict[type, type[LoopTrainer]] = {
    SIURec: SIURecTrainer,
    AdaGCL: AdaGCLTrainer,
    BOD: BODTrainer,
    DPP: DPPTrainer,
    NAC: NACTrainer,
    Untrained: FitTrainer,
    NormEASE: NormEASETrainer,
    SIURecPlus: SIURecPlusTrainer,
}


@cache
def trainer_for(model: type) -> type[LoopTrainer]:
    """A stock model keeps whatever its own trainer overrides, on top of this package's loop."""
    if issubclass(model, PluginRecommender):
        return next(
            (_TRAINERS[base] for base in model.__mro__ if base in _TRAINERS), GradientTrainer
        )
    stock = get_trainer(model.type, model.__name__)  # type: ignore[attr-defined]
    return LoopTrainer if stock is Trainer else type(stock.__name__, (stock, LoopTrainer), {})
