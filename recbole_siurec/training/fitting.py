"""The trainer of a model that has nothing to learn by gradients."""

from typing import Any

from recbole_siurec.training.gradient import GradientTrainer


class FitTrainer(GradientTrainer):
    """One empty epoch, and its validation."""

    def _prepare(self, train_data: Any) -> Any:
        self.eval_step = self.epochs = 1
        return train_data

    def _train_epoch(self, *_: Any, **__: Any) -> tuple[float, ...]:
        return ()
