"""What `update` trains: once on everything or, for a log that has outgrown its ranker, as `fit`."""

from pathlib import Path

from typing_extensions import override

from recbole_siurec.commands.stages.checkpoints import Result
from recbole_siurec.commands.stages.fit import FitStages
from recbole_siurec.commands.stages.next_item import NextItemStage
from recbole_siurec.commands.stages.train import RunInputs, Stages, plan_repetition
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.training.setup import TrainingSetup


class UpdateStage(Stages):
    """One training on all events. Nothing is held out, so the old run's figures are kept."""

    command = "update"

    def __init__(
        self, training: TrainingSetup, inputs: RunInputs, old_run: OpenRun, changes: Result
    ) -> None:
        """Prepare to repeat an old run's training.

        Args:
            training: The training on the old and the new events.
            inputs: The data and the checkpoints.
            old_run: The run that is updated.
            changes: The result's entries that say what the update added.
        """
        super().__init__(training, inputs)
        self._old_run = old_run
        self._changes = changes

    @override
    def train(self) -> Result:
        checkpoints = self.inputs.checkpoints
        result: Result = {"baselines": {}} | self._old_run.result
        result.pop("concentration", None)  # it is that of the old run's lists
        carried_over = None if checkpoints.will_resume else self._old_run.arrays.fitted
        if not self.settings.data.predicts_next_item_only:
            checkpoints.fit(self.training, plan_repetition(result, carried_over))
        if earlier := self._old_run.next_item_arrays:
            run = RunArrays(self.settings, self.inputs.data)
            self.next_item = NextItemStage(run, run.read_logged_events()).update(earlier)
        result |= self._changes
        return result | {
            "refit": True,
            "data": self.inputs.splits.counts(),
            "seconds": result["seconds"] | {"load": self.inputs.load_seconds},
        }

    @override
    def write_report(self, folder: Path, result: Result) -> None:
        """Write nothing, as a picture would be of the old run."""


class FitAgainStages(FitStages):
    """Everything is chosen and tested anew, so the run has new figures and a new report."""

    command = "update"

    def __init__(self, training: TrainingSetup, inputs: RunInputs, changes: Result) -> None:
        """Prepare to fit a grown log.

        Args:
            training: The first training.
            inputs: The data and the checkpoints.
            changes: The result's entries that say what the update added.
        """
        super().__init__(training, inputs)
        self._changes = changes

    @override
    def train(self) -> Result:
        return super().train() | self._changes
