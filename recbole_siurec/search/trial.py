"""One trial of a search: a training that is scored on validation alone."""

import time
from collections.abc import Callable
from typing import Any

from recbole_siurec.config.settings import Settings
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.setup import TrainingSetup

Params = dict[str, Any]  # a value for each setting that is searched

# How a trial ended. Its `status` is `finished`, `pruned` or `failed`. A failed trial has an
# `error`. The others have their best `valid` metrics, `epochs_run`, `seconds` and, if it is to be
# logged, the `history` of their epochs.
Outcome = dict[str, Any]


def with_params(settings: Settings, params: Params) -> Settings:
    """Return `settings` under a trial's `params`, checked and completed."""
    return settings.with_layer(params, "trial").complete()


def failure(error: str) -> Outcome:
    """Return the outcome of a trial that failed for the reason `error`."""
    return {"status": "failed", "error": error}


def run_trial(
    settings: Settings,
    params: Params,
    splits: Splits,
    on_validation: Callable[[Outcome], None] = lambda _: None,
) -> Outcome:
    """Train with one point of the space.

    Args:
        settings: The settings that all trials share.
        params: This trial's values of the searched settings.
        splits: The data, whose test split the caller has emptied.
        on_validation: Is called after each validation, with the outcome that the trial would have
            if it were pruned there.

    Returns:
        The outcome. An error is returned as an outcome too, so that the other trials go on.
    """
    started = time.perf_counter()

    def describe(status: str) -> Outcome:
        trainer = training.trainer
        outcome: Outcome = {
            "status": status,
            "valid": trainer.best_valid_result,
            "epochs_run": trainer.start_epoch,
            "seconds": time.perf_counter() - started,
        }
        if settings.machine.tensorboard or settings.machine.log_wandb:
            outcome["history"] = list(trainer.history)
        return outcome

    def after_validation(*_: object) -> None:
        on_validation(describe("pruned"))

    try:
        training = TrainingSetup(with_params(settings, params), splits)
        valid_metrics = training.fit(verbose=False, callback_fn=after_validation)
    except Exception as error:
        return failure(f"{type(error).__name__}: {error}")
    if not valid_metrics:
        return failure("It ran no validation; check eval_step.")
    return describe("finished")
