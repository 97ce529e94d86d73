"""What a benchmark's folder was started with. A resumed one takes that as its defaults."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from recbole_siurec.config.registry import Model, find_model, stored_model
from recbole_siurec.search.running import SEARCH
from recbole_siurec.storage import run_folder
from recbole_siurec.storage.archive import corrupt_file_errors
from recbole_siurec.storage.folder import FolderFormat, JobFolder, Manifest, read_manifest
from recbole_siurec.studies.plan import RUNS_FOLDER, SHARED_KEYS, TUNING_FOLDER, run_folder_prefix

BENCHMARK = FolderFormat("benchmark.json", 1)


def stored_folder_names(folder: JobFolder) -> dict[str, str]:
    """Return the folder's name that the benchmark in `folder` has given to each of its labels."""
    with corrupt_file_errors(Path(folder.output or "", BENCHMARK.manifest)):
        names = getattr(folder.resumed_manifest, "names", {})
        return {str(label): str(name) for label, name in names.items()}


@dataclass(frozen=True)
class EarlierWork:
    """What a benchmark's folder holds of one data set. Both are empty for a new benchmark.

    Attributes:
        folder_names: The folder's name of each model's label.
        manifests: What each run was planned or started with, by its path inside the benchmark's
            folder. A model's search is listed under the start of its runs' paths, since it has the
            settings from before the tuning.
    """

    folder_names: dict[str, str] = field(default_factory=dict)
    manifests: dict[str, Manifest] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: JobFolder) -> "EarlierWork":
        """Return what `folder` holds, which is nothing unless it is resumed."""
        if not folder.resumed_manifest:
            return cls()
        manifests = {}
        for path in folder.path.glob(f"{TUNING_FOLDER}/*/{SEARCH.manifest}"):
            manifests[run_folder_prefix(path.parent.name)] = read_manifest(path.parent, SEARCH)
        with corrupt_file_errors(folder.path / BENCHMARK.manifest):
            for name, planned in getattr(folder.resumed_manifest, "runs", {}).items():
                manifests[name] = Manifest(format_version=run_folder.FORMAT_VERSION, **planned)
        for path in folder.path.glob(f"{RUNS_FOLDER}/*/{run_folder.MANIFEST}"):
            name = f"{RUNS_FOLDER}/{path.parent.name}"
            manifests[name] = read_manifest(path.parent, run_folder.RUN)
        return cls(stored_folder_names(folder), manifests)

    def find_defaults(self, folder_name: str, model: Model) -> Manifest | None:
        """Find the stored settings from which one of the models starts.

        Args:
            folder_name: The model's name in paths.
            model: The model.

        Returns:
            The manifest of its first run. A model that is new to the benchmark gets one with only
            the settings that all models share. For a new benchmark it is `None`.
        """
        if not self.manifests:
            return None
        prefix = run_folder_prefix(folder_name)
        manifests = [stored for path, stored in self.manifests.items() if path.startswith(prefix)]
        return _with_first_seed(manifests) or self._defaults_of_new_model(model)

    def _defaults_of_new_model(self, model: Model) -> Manifest:
        entry = find_model(model)
        # Models with a knowledge graph have other defaults for reading the data.
        needs_graph = entry.abilities.needs_knowledge_graph
        similar = _with_first_seed(
            stored
            for stored in self.manifests.values()
            if stored_model(stored).abilities.needs_knowledge_graph == needs_graph
        )
        if similar is None:
            # A manifest of no model passes on only the data set's name.
            return next(iter(self.manifests.values())).model_copy(update={"model": ""})
        keys = set(SHARED_KEYS)
        reads_alike = (
            entry.abilities.learns_from_pairs and stored_model(similar).abilities.learns_from_pairs
        )
        if not reads_alike and "load_col" not in similar.given:  # it may have features of its own
            keys.remove("load_col")
        return similar.model_copy(
            update={
                "model": entry.label,
                "settings": {key: value for key, value in similar.settings.items() if key in keys},
                "given": sorted(SHARED_KEYS.intersection(similar.given)),
            }
        )


def _with_first_seed(manifests: Iterable[Manifest]) -> Manifest | None:
    return min(manifests, key=lambda manifest: manifest.settings.get("seed", 0), default=None)
