"""One trial. It is never given the test set."""

import time
from collections.abc import Callable
from typing import Any

from recbole_siurec.config.settings import Settings
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.setup import TrainingSetup

Outcome = dict[str, Any]


def with_params(settings: Settings, params: dict[str, Any]) -> Settings:
    return settings.updated(params, "trial").completed()


def run_trial(
    settings: Settings,
    params: dict[str, Any],
    parts: Splits,
    on_validation: Callable[[Outcome], None] = lambda _: None,
) -> Outcome:
    """`on_validation` gets, after each validation, what the outcome would be if pruned there."""
    started = time.perf_counter()

    def outcome(status: str) -> Outcome:
        trainer = training.trainer
        progress: Outcome = {
            "epochs_run": trainer.start_epoch,
            "seconds": time.perf_counter() - started,
        }
        if settings.machine.tensorboard or settings.machine.log_wandb:
            progress["history"] = list(trainer.history)
        return {"status": status, "valid": trainer.best_valid_result, **progress}

    try:
        training = TrainingSetup(with_params(settings, params), parts)
        if not training.fit(verbose=False, callback_fn=lambda *_: on_validation(outcome("pruned"))):
            return {"status": "failed", "error": "It ran no validation; check eval_step."}
    except Exception as error:  # whatever went wrong, the other trials go on
        return {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    return outcome("finished")
