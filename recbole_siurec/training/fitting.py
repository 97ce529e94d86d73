"""The trainer of a model that is fitted, and has nothing to learn by gradients."""

import logging
import time

from typing_extensions import override

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.training.interfaces import EvalData, TrainData, TrainerState, ValidationCallback
from recbole_siurec.training.loop import LoopTrainer, repeatable

logger = logging.getLogger(__name__)


class FitTrainer(LoopTrainer):
    """A trainer that fits the model once, validates it, and runs no epoch.

    A subclass may override `_choose_settings`.
    """

    model: PluginRecommender

    @override
    @repeatable
    def fit(
        self,
        train_data: TrainData,
        valid_data: EvalData | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: ValidationCallback | None = None,
    ) -> tuple[float, Metrics | None]:
        self._count_training_data(train_data)
        started = time.perf_counter()
        self._choose_settings(valid_data)
        self.model.fit_once()
        if verbose:
            logger.debug(f"Fitted in {time.perf_counter() - started:.1f} s")
        return self._finish_without_epochs(valid_data, saved, callback_fn)

    def _choose_settings(self, valid_data: EvalData | None) -> None:
        """Try settings on `valid_data` and leave the best in the model, before its final fit.

        `_valid_epoch` scores the model as it is. By default nothing is tried.
        """

    @override
    def load_state(self, state: TrainerState) -> None:
        # A checkpoint in format 1 also holds an epoch and an optimiser, which stand for nothing.
        self.load_weights(state)
