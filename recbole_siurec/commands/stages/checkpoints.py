"""Training so that it can be stopped at any moment, and resumed exactly."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_siurec.recbole_adapter.checkpoint import TORCH_BUILDERS, encode_torch_value
from recbole_siurec.storage import archive, run_folder
from recbole_siurec.storage.folder import Manifest
from recbole_siurec.training.distributed.process_group import send_to_followers
from recbole_siurec.training.loop import LoopTrainer
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.training.tensorboard import Board
from recbole_siurec.training.wandb_run import WandbRun

logger = logging.getLogger(__name__)

Result = dict[str, Any]  # the content of `result.json`, or as much of it as is known so far

_MAX_TIME_SHARE = 0.05  # of training's time, that goes into saving checkpoints


class Checkpoints:
    """Runs a run's trainings, and saves their state after an epoch unless that would slow them.

    A run may train several times, and has one checkpoint. It holds the state of the latest
    training, and the result of those before it.

    Attributes:
        path: The checkpoint's file.
        resumed_result: The result in the checkpoint that the run is resumed from. It is None if
            there is no checkpoint, or if the first training had not ended.
        started: The `time.perf_counter()` at which the run would have started, had it never been
            stopped.
    """

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        started: float,
        board: Board,
        wandb_run: WandbRun,
        shows_epochs: bool,
    ) -> None:
        """Read the checkpoint, if the folder has one.

        Args:
            folder: The run's folder.
            manifest: The run's manifest, to which a checkpoint must belong.
            started: The `time.perf_counter()` at which this process began to work on the run.
            board: TensorBoard's writer, which gets the epochs of every training.
            wandb_run: The Weights & Biases run, which gets the epochs of the first training.
            shows_epochs: Whether each epoch is also told in a message.
        """
        self.path = folder / run_folder.CHECKPOINT
        self.resumed_result: Result | None = None
        self.started = started
        self._resumed_state: dict[str, Any] | None = None
        self._stamp = run_folder.make_checkpoint_stamp(manifest)
        self._board = board
        self._wandb_run = wandb_run
        self._shows_epochs = shows_epochs
        self._next_save = 0.0
        if self.path.exists():
            saved = run_folder.read_stamped(self.path, manifest, self._stamp).value(TORCH_BUILDERS)
            with archive.corrupt_file_errors(self.path):
                self._resumed_state = saved["trainer"]
                self.resumed_result = saved["result"]
                self.started -= saved["seconds"]

    @property
    def will_resume(self) -> bool:
        """Whether the next call of `fit` goes on from the checkpoint, and does not start afresh."""
        return bool(self._resumed_state)

    def fit(self, training: TrainingSetup, plan: Plan, result: Result | None = None) -> None:
        """Run one training. The first in a resumed run goes on from the checkpoint.

        Args:
            training: The model, its trainer and its data.
            plan: What is asked of this training beyond its settings.
            result: The result of the earlier trainings, if this one is a refit.
        """
        trainer = training.trainer
        state = self._resumed_state
        self._resumed_state = None
        self._next_save = 0.0
        if state:
            with archive.corrupt_file_errors(self.path, "does not fit this run"):
                trainer.load_state(state)
            if training.runs_epochs:
                logger.info("Resuming after epoch %d.", trainer.start_epoch)
            else:
                logger.info("Resuming.")
        send_to_followers(training, replace(plan, state=state))
        plan = replace(plan, after_epoch=lambda: self._end_epoch(trainer, result))
        training.fit(verbose=self._shows_epochs, plan=plan)

    def _end_epoch(self, trainer: LoopTrainer, result: Result | None) -> None:
        self._board.log_epochs(trainer.history, "refit_" if result else "")
        if result is None:
            self._wandb_run.log_epochs(trainer.history)
        now = time.perf_counter()
        if now < self._next_save:
            return
        saved = {"trainer": trainer.state(), "result": result, "seconds": now - self.started}
        archive.save(self.path, saved, self._stamp, encode_torch_value)
        seconds_saving = time.perf_counter() - now
        self._next_save = now + seconds_saving / _MAX_TIME_SHARE
