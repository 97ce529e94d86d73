"""What `update` trains: once on everything or, for a log that has outgrown its ranker, as `fit`."""

from pathlib import Path
from typing import Any

from recbole_siurec.commands.stages.fit import FitStages
from recbole_siurec.commands.stages.train import Result, Stages, repetition
from recbole_siurec.inference.runs.run_files import RunFiles


class UpdateStage(Stages):
    """Nothing is held out, so the result keeps the figures of the run that was tested."""

    command = "update"

    def __init__(self, *arguments: Any, old: RunFiles, facts: Result) -> None:
        super().__init__(*arguments)
        self.old = old
        self.facts = facts

    def train(self) -> Result:
        result: Result = {"baselines": {}} | self.old.result
        resumes = self.checkpoints.saved["trainer"]
        self.checkpoints.fit(
            self.training, repetition(result, None if resumes else self.old.fitted)
        )
        seconds = result["seconds"] | {"load": self.load_seconds}
        return (
            result | self.facts | {"refit": True, "data": self.parts.counts(), "seconds": seconds}
        )

    def describe(self, folder: Path, result: Result) -> None:
        """Write nothing, as a picture would be of the earlier run."""


class FitAgainStages(FitStages):
    """Everything is chosen and tested anew, so the result has new figures and a new report."""

    command = "update"

    def __init__(self, *arguments: Any, facts: Result) -> None:
        super().__init__(*arguments)
        self.facts = facts

    def train(self) -> Result:
        return super().train() | self.facts
