"""The functions of the released `training.run`, with the arguments that they had."""

from pathlib import Path
from typing import Any

from recbole_siurec.config.settings import FREE_ON_RESUME, Settings
from recbole_siurec.data.parts import Parts
from recbole_siurec.jobs import run_folder
from recbole_siurec.storage.folder import JobFolder
from recbole_siurec.storage.run_folder import RUN

settings_yaml = Settings.as_yaml


def manifest_of(settings: Settings, parts: Parts) -> dict[str, Any]:
    return settings.manifest(parts.fingerprint())


def match_manifest(folder: Path, settings: Settings, parts: Parts) -> None:
    with JobFolder(RUN, folder, True).claimed(manifest_of(settings, parts), FREE_ON_RESUME):
        pass


def train_into(folder: Path, training: Any, parts: Parts, resume: bool, started: float) -> Any:
    return run_folder.train_into(JobFolder(RUN, folder, resume), training, parts, started)
