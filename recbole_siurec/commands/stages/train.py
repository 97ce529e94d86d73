"""What `train` trains: once on the training split and, with `refit`, again on more."""

import logging
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, ClassVar

from recbole_siurec.commands.stages.assessment import score_test_split
from recbole_siurec.commands.stages.checkpoints import Checkpoints, Result
from recbole_siurec.config.settings import evaluation_modes, sampled_label, trained_splits
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)


def plan_repetition(result: Result, carried_over: dict[str, Any] | None) -> Plan:
    """Return the plan that trains for as many epochs as were best, at the same learning rates.

    Args:
        result: The result of the training that is repeated.
        carried_over: What the new trainer takes over from that training, such as a ranker.
    """
    rates = [record["learning_rate"] for record in result["history"]]
    return Plan(result["best_epoch"], rates, refit_state=carried_over)


@dataclass(frozen=True)
class RunInputs:
    """What the stages of a run work with, apart from the model.

    Attributes:
        splits: The data as it was split, in RecBole's form.
        data: The same data as it is stored.
        checkpoints: Runs each training, so that it can be resumed.
        load_seconds: How long it took to read the data and build the first model.
    """

    splits: Splits
    data: RunData
    checkpoints: Checkpoints
    load_seconds: float


class Stages:
    """The trainings of one run. A subclass replaces `train`, and usually `write_report`.

    Attributes:
        command: The command that makes such runs, and so the only one that may resume them.
        training: The latest training. In the end it is the one whose model is stored.
        settings: The run's settings, without what any training has chosen.
        inputs: The data and the checkpoints.
        extra_weights: Further entries for the file of weights.
        next_item: The arrays that serve the lists of the next item, if the run has such lists.
    """

    command: ClassVar[str] = "train"

    def __init__(self, training: TrainingSetup, inputs: RunInputs) -> None:
        """Start from `training`, which is the first and has not run yet, and from `inputs`."""
        self.training = training
        self.settings = training.settings
        self.inputs = inputs
        self.extra_weights: dict[str, Any] = {}
        self.next_item: dict[str, Any] | None = None

    def train(self) -> Result:
        """Run the trainings that the checkpoint has not seen end, and return the result."""
        refit = self.settings.training.refit
        splits = self.inputs.splits
        result = self.inputs.checkpoints.resumed_result
        if result is None:
            if not self.training.valid_data and self.training.runs_epochs:
                logger.warning(
                    "There is no validation data, so all %d epochs run and the last is kept.",
                    self.settings.training.epochs,
                )
            result = self.run_first_training()
            if refit != "valid":
                result |= score_test_split(self.training, splits)
        if refit:
            self.refit(trained_splits(self.settings), result)
            if refit == "valid":  # the test is still held out, so it scores the refitted model
                result |= score_test_split(self.training, splits, refit)
        return {"baselines": {}} | result

    def run_first_training(self) -> Result:
        """Train on the training split, and return the result, whose `test` is still empty."""
        self.inputs.checkpoints.fit(self.training, Plan())
        return self.describe_first_training()

    def describe_first_training(self) -> Result:
        """Return what the result says of the first training, with an empty `test`."""
        settings = self.settings
        trainer = self.training.trainer
        history = trainer.history
        epoch_seconds = [record["seconds"] for record in history]
        valid_seconds = [record["validation_seconds"] for record in history if "valid" in record]
        return {
            "model": settings.model.label,
            "dataset": settings.dataset,
            "seed": settings.training.seed,
            "best_epoch": trainer.best["epoch"] + 1 if trainer.best else trainer.epochs,
            "epochs_run": len(history) or len(trainer.train_loss_dict),
            "valid_metric": trainer.valid_metric,
            "valid": trainer.best_valid_result or {},
            "test": {},
            "mode": evaluation_modes(settings.data.eval_args),
            "refit": settings.training.refit,
            **self.training.summary(),
            "seconds": {
                "load": self.inputs.load_seconds,
                "epoch": median(epoch_seconds or [0.0]),
                "validation": median(valid_seconds or [0.0]),
            },
            "data": self.inputs.splits.counts(),
            "backend": self.training.model.kernels.name if settings.model.is_plugin else "recbole",
            "history": history,
        }

    def refit(self, split_names: tuple[str, ...], result: Result) -> None:
        """Train a new model as the first was trained, under the settings that it chose.

        Args:
            split_names: The splits to train on.
            result: The result so far, which is kept in the checkpoint.
        """
        n_epochs = result["best_epoch"]
        duration = f" for {pluralise(n_epochs, 'epoch')}" if n_epochs else ""
        logger.info("Refitting on %s%s.", " + ".join(split_names), duration)
        checkpoints = self.inputs.checkpoints
        # In a resumed run the earlier trainer has not run, and the checkpoint has what it gave.
        carried_over = None if checkpoints.will_resume else self.training.trainer.refit_state()
        settings = self.settings.with_layer(run_folder.chosen_settings(result), "refit")
        self.training = TrainingSetup(settings, self.inputs.splits.merge_into_train(split_names))
        checkpoints.fit(self.training, plan_repetition(result, carried_over), result)

    def write_report(self, folder: Path, result: Result) -> None:
        """Write into `folder` what there is to look at of `result`: here, the learning curve."""
        from recbole_siurec.reports.curve import draw_curve  # Matplotlib, which `update` skips

        draw_curve(folder / run_folder.CURVE, result, sampled_label(result, "valid"))
