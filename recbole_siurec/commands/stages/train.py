"""The trainings of one run, each of which can be stopped at any moment: `train`'s own."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from recbole_siurec.commands.stages.assessment import held_out_figures
from recbole_siurec.config.settings import evaluation_modes, sampled_label, trained_splits
from recbole_siurec.recbole_adapter.checkpoint import TENSORS, describe
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage import archive
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.folder import Manifest
from recbole_siurec.storage.run_data import RunData
from recbole_siurec.training.distributed.team import share
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.training.tensorboard import Board
from recbole_siurec.training.wandb_run import WandbRun
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)
Result = dict[str, Any]
_MOST_TIME_ON_CHECKPOINTS = 0.05


class Checkpoints:
    """The state to resume from, saved after an epoch unless that would slow the run down."""

    def __init__(
        self, folder: Path, manifest: Manifest, started: float, board: Board, wandb_run: WandbRun
    ) -> None:
        self.board = board
        self.wandb_run = wandb_run
        self.path, self.stamp, self.due = folder / files.CHECKPOINT, files.stamp_of(manifest), 0.0
        self.saved: dict[str, Any] = {"trainer": None, "result": None, "seconds": 0}
        if self.path.exists():
            saved = files.read_stamped(self.path, manifest, self.stamp).value(TENSORS)
            with archive.corrupt_file_errors(self.path):
                self.saved = {key: saved[key] for key in self.saved}
        self.started = started - self.saved["seconds"]

    def fit(self, training: TrainingSetup, plan: Plan, result: Result | None = None) -> None:
        """`result` is the first training's, if this one is a refit."""
        trainer, state = training.trainer, self.saved.pop("trainer", None)
        self.due = 0.0

        def save() -> None:
            self.board.follow(trainer.history, "refit_" if result else "")
            if result is None:
                self.wandb_run.log_epochs(trainer.history)
            if (now := time.perf_counter()) >= self.due:
                saved = {
                    "trainer": trainer.state(),
                    "result": result,
                    "seconds": now - self.started,
                }
                archive.save(self.path, saved, self.stamp, describe)
                self.due = now + (time.perf_counter() - now) / _MOST_TIME_ON_CHECKPOINTS

        if state:
            with archive.corrupt_file_errors(self.path, "does not fit this run"):
                trainer.load_state(state)
            logger.info("Resuming%s.", f" after epoch {trainer.start_epoch}" * training.runs_epochs)
        share(training, replace(plan, state=state))
        training.fit(plan=replace(plan, after_epoch=save))


def repetition(result: Result, earlier: dict[str, Any] | None) -> Plan:
    """For as many epochs as were best, at the same rates."""
    rates = [record["learning_rate"] for record in result["history"]]
    return Plan(result["best_epoch"], rates, earlier=earlier)


class Stages:
    """`training` is always the latest, and in the end the one whose model is stored."""

    command = "train"

    def __init__(
        self,
        training: TrainingSetup,
        parts: Splits,
        data: RunData,
        checkpoints: Checkpoints,
        load: float,
    ) -> None:
        self.training, self.settings = training, training.settings
        self.parts, self.data = parts, data
        self.checkpoints, self.load_seconds = checkpoints, load
        self.extra_weights: dict[str, Any] = {}

    def train(self) -> Result:
        settings, result = self.settings, self.checkpoints.saved["result"]
        if result is None:
            if not self.training.valid_data and self.training.runs_epochs:
                logger.warning(
                    "There is no validation data, so all %d epochs run and the last is kept.",
                    settings.training.epochs,
                )
            self.checkpoints.fit(self.training, Plan())
            result = self.first_result()
            if settings.training.refit != "valid":
                result |= held_out_figures(self.training, self.parts)
        if settings.training.refit:
            self.refit(trained_splits(settings), result)
            if settings.training.refit == "valid":
                result |= held_out_figures(self.training, self.parts, "valid")
        return {"baselines": {}} | result

    def refit(self, names: tuple[str, ...], result: Result) -> None:
        length = f" for {pluralise(result['best_epoch'], 'epoch')}" if result["best_epoch"] else ""
        logger.info("Refitting on %s%s.", " + ".join(names), length)
        resumes = self.checkpoints.saved.get("trainer")
        plan = repetition(result, None if resumes else self.training.trainer.refit_state())
        settings = self.settings.updated(files.choices_of(result), "refit")
        self.training = TrainingSetup(settings, self.parts.merged(names))
        self.checkpoints.fit(self.training, plan, result)

    def first_result(self) -> Result:
        settings, trainer, model = self.settings, self.training.trainer, self.training.model
        history, ours = trainer.history, settings.model.is_plugin
        validations = [record["validation_seconds"] for record in history if "valid" in record]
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
                "load": self.load_seconds,
                "epoch": median([record["seconds"] for record in history] or [0.0]),
                "validation": median(validations or [0.0]),
            },
            "data": self.parts.counts(),
            "backend": model.kernels.name if ours else "recbole",
            "history": history,
        }

    def describe(self, folder: Path, result: Result) -> None:
        """Write what is there to look at."""
        from recbole_siurec.reports.curve import draw_curve  # Matplotlib, which `update` skips

        draw_curve(folder / files.CURVE, result, sampled_label(result, "valid"))
