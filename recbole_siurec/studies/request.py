"""What the user asks of a benchmark: a study file, if there is one, and the flags beside it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from recbole_siurec.commands.train import DatasetLike
from recbole_siurec.config.settings import ConfigFiles, config_paths, dataset_name
from recbole_siurec.errors import InputError
from recbole_siurec.studies.labels import Models, label_models, require_label
from recbole_siurec.studies.study_file import StudyFile, parse_sweep, read_study

_Name = TypeVar("_Name")


@dataclass(frozen=True)
class StudyRequest:
    """A study file and the flags beside it.

    Attributes:
        study: The file's keys, under the flags that override them.
        path: The file, if there is one.
        models: Each label's entry, which is not yet checked.
        config_files: The files of settings that were given as a flag.
        settings: The settings that were given as flags.
        seeds: The flag `seeds`, if it was given. It overrides a data set's number too.
    """

    study: StudyFile
    path: Path | None
    models: dict[str, dict[str, Any]]
    config_files: list[Path]
    settings: Mapping[str, Any]
    seeds: int | None

    @classmethod
    def read(
        cls,
        models: Models = None,
        path: str | os.PathLike[str] | None = None,
        config_files: ConfigFiles = None,
        settings: Mapping[str, Any] | None = None,
        **overrides: Any,
    ) -> "StudyRequest":
        """Read the study file, and join it with the flags.

        Args:
            models: The models, which take the place of the file's.
            path: The study file.
            config_files: Files of settings for every model.
            settings: Settings for every model.
            **overrides: The flags that override keys of the file, as `read_study` takes them.

        Raises:
            InputError: The file or a flag is wrong, or the reference is not among the models.
        """
        study_path = Path(path) if path else None
        study = read_study(study_path, overrides)
        entries = label_models(models or study.models)
        if models and study.models:
            left_out = label_models(study.models).keys() - entries
            study = _without_models(
                study, left_out, keep_reference=bool(overrides.get("reference"))
            )
        if study.reference is not None:
            require_label(study.reference, entries, "reference", "models")
        files = config_paths(config_files)
        return cls(study, study_path, entries, files, settings or {}, overrides.get("seeds"))

    def listed_datasets(self) -> dict[str, dict[str, Any]]:
        """Return the entries under `datasets`, by their titles. Each has the key `dataset`."""
        datasets = self.study.datasets
        if isinstance(datasets, dict):
            return {title: {"dataset": title, **(entry or {})} for title, entry in datasets.items()}
        names = [dataset_name(self.locate(dataset)) for dataset in datasets]
        entries = {}
        for name, dataset in zip(names, datasets, strict=True):
            if datasets.count(dataset) > 1:
                raise InputError(f"datasets: {dataset} is given twice.")
            # Files of one name in different folders are told apart by their paths.
            title = name if names.count(name) == 1 else dataset
            entries[title] = {"dataset": dataset}
        return entries

    def single_dataset(self, dataset: DatasetLike | None) -> tuple[str, dict[str, Any]]:
        """Return the title and the entry of `dataset`, which by default is the file's.

        A data set that is listed under `datasets` keeps what the file says of it there.
        """
        if dataset is None:
            dataset = self.study.dataset
        listed = self.listed_datasets()
        if isinstance(dataset, str) and dataset in listed:
            return dataset, listed[dataset]
        title = dataset_name(dataset)
        return title, listed.get(title, {}) | {"dataset": dataset}

    def locate(self, name: _Name) -> _Name | str:
        """Look beside the study file for a file that the working folder lacks.

        Args:
            name: A path, `FILE.py:Class`, or anything else, such as a table.

        Returns:
            `name` inside the study file's folder, if only that has the file. Otherwise `name`.
        """
        if self.path is None or not isinstance(name, str | Path):
            return name
        text = str(name)
        file = text.rpartition(":")[0] if ".py:" in text else text
        if not Path(file).exists() and (self.path.parent / file).is_file():
            return str(self.path.parent / text)
        return name


def _without_models(study: StudyFile, left_out: set[str], keep_reference: bool) -> StudyFile:
    """Drop the file's reference and sweeps where they concern only models that are left out."""
    sweeps = {}
    for key, raw_sweep in study.sweeps.items():
        labels = parse_sweep(key, raw_sweep).model
        if not labels or not left_out.issuperset(labels):
            sweeps[key] = raw_sweep
    reference = study.reference
    if reference in left_out and not keep_reference:
        reference = None
    return study.model_copy(update={"sweeps": sweeps, "reference": reference})
