"""A finished run folder, opened for serving. Only what has no ready arrays loads RecBole."""

import os
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.cached import cached
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.serving_arrays import RunVocabulary, ServingArrays
from recbole_siurec.inference.scorers import scorer_for
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.storage import run_folder as files
from recbole_siurec.storage.archive import corrupt_file_errors

if TYPE_CHECKING:
    from recbole_siurec.inference.runs.run_files import RunFiles
    from recbole_siurec.inference.torch_adapter.rebuilt import Rebuilt


class OpenRun:
    def __init__(self, folder: Path, device: str = "cpu", model: Any = None) -> None:
        # A link may be pointed elsewhere while its files are read.
        self.folder = Path(os.path.realpath(folder)) if folder.is_symlink() else folder
        self.device, self._model, self.stored = device, model, files.read_finished(self.folder)
        self.result, self.manifest = self.stored.result, self.stored.manifest
        self.of_baskets = "baskets" in self.result
        values = self.stored.weights.value(key="serving")
        self.settings = (
            self.files.settings.values if model or not values else self.manifest.settings
        )
        if not values:
            from recbole_siurec.inference.runs.packing import serving_values

            links = self.files.data.links and self.files.settings.model.ours
            values = serving_values(self.files, self.rebuilt.model if links else None)
        with corrupt_file_errors(self.stored.weights.path):
            self.pack, self.names = (
                ServingArrays.from_stored(values["pack"]),
                RunVocabulary.from_stored(values["names"]),
            )
            self.scorer = scorer_for(self.pack, lambda: self.by_model)
        written = datetime.fromtimestamp((self.folder / files.RESULT).stat().st_mtime, UTC)
        self.trained_at = self.stored.weights.metadata.get("written") or written.isoformat(
            "T", "seconds"
        )
        if device != "cpu":
            on, kind = self.rebuilt.device, (self.pack.model or {}).get("kind")
            from recbole_siurec.inference.torch_adapter.scorer import DeviceScorer

            self.scorer = DeviceScorer(self.pack, on) if kind == "vectors" else self.scorer

    def require_unchanged(self) -> None:
        """Refuse to go on if a mapped file now holds another run, or a part of one."""
        self.stored.weights.require_unchanged()
        self.stored.data.require_unchanged()

    @cached
    def files(self) -> "RunFiles":
        if not find_spec("recbole"):
            raise InputError(
                f"{self.folder}: this needs the whole package, with torch and RecBole."
            )
        from recbole_siurec.inference.runs.run_files import RunFiles

        return RunFiles(self.folder, self._model, self.stored)

    @cached
    def rebuilt(self) -> "Rebuilt":
        stored = self.files
        from recbole_siurec.inference.torch_adapter.rebuilt import Rebuilt

        return Rebuilt(stored, self.device)

    @cached
    def by_model(self) -> Scorer:
        rebuilt = self.rebuilt
        from recbole_siurec.inference.torch_adapter.scorer import ModelScorer

        return ModelScorer(self.pack, rebuilt)
