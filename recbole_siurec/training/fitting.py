"""The trainer of a model that is fitted, and has nothing to learn by gradients."""

import time
from collections.abc import Callable
from typing import Any

from recbole_siurec.base.recommender import PluginRecommender
from recbole_siurec.training.loop import LoopTrainer, Metrics, repeatable


class FitTrainer(LoopTrainer):
    """It runs no epoch."""

    model: PluginRecommender

    @repeatable
    def fit(
        self,
        train_data: Any,
        valid_data: Any = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], None] | None = None,
    ) -> tuple[float, Metrics | None]:
        self._count_training_data(train_data)
        started = time.perf_counter()
        self._choose_settings(valid_data)
        self.model.fit_once()
        if verbose:
            self.logger.info(f"Fitted in {time.perf_counter() - started:.1f} s")
        return self._conclude_without_epochs(valid_data, saved, callback_fn)

    def _choose_settings(self, valid_data: Any) -> None:
        """A trainer may try settings on validation before the model is fitted for good."""

    def load_state(self, state: dict[str, Any]) -> None:
        """Format 1 also holds an epoch and an optimiser, which stood for nothing."""
        self.load_weights(state)
