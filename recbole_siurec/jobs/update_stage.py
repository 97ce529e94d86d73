"""What `update` trains: once, on everything."""

import logging
from pathlib import Path
from typing import Any

from recbole_siurec.jobs.stages import Result, Stages, repetition
from recbole_siurec.serving.run_files import RunFiles

logger = logging.getLogger(__name__)


class UpdateStage(Stages):
    """Nothing is held out, so the result keeps the figures of the run that was tested."""

    command = "update"

    def __init__(self, *arguments: Any, old: RunFiles, added: dict[str, int]) -> None:
        super().__init__(*arguments)
        self.old, self.added = old, added

    def train(self) -> Result:
        result: Result = {"baselines": {}} | self.old.result
        resumes = self.checkpoints.saved["trainer"]
        self.checkpoints.fit(
            self.training, repetition(result, None if resumes else self.old.fitted)
        )
        return result | {
            "refit": True,
            "data": self.parts.counts(),
            "added": self.added,
            "updates": result.get("updates", 0) + 1,
            "seconds": result["seconds"] | {"load": self.load_seconds},
        }

    def describe(self, folder: Path, result: Result) -> None:
        """A picture would be of the earlier run."""
