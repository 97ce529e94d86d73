"""Helpers that a release had and the package no longer uses, with the arguments that they had."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pydantic import create_model

from recbole_siurec import dropin
from recbole_siurec.config.catalog import find_model, our_models
from recbole_siurec.config.fields import Section
from recbole_siurec.config.settings import (
    FREE_ON_RESUME,
    Settings,
    checked_model_values,
)
from recbole_siurec.data.cells import Cells, split_cells
from recbole_siurec.data.parts import Parts
from recbole_siurec.data.report import Report
from recbole_siurec.data.text import read_utf8
from recbole_siurec.jobs import run_folder
from recbole_siurec.search.workers import uses_ray
from recbole_siurec.storage.folder import JobFolder, Kind, Output, fresh_folder
from recbole_siurec.storage.run_folder import RUN

_FIELDS: dict[str, Any] = {
    key: (field.rebuild_annotation(), ...)
    for model in our_models().values()
    for key, field in model.schema.model_fields.items()
}
ModelSettings = create_model("ModelSettings", __base__=Section, **_FIELDS)
check_model_values = checked_model_values
teach_config = teach_devices = repair_recbole = dropin._patch_recbole
run_rank = dropin._REGISTRY
settings_yaml = Settings.as_yaml


def manifest_of(settings: Settings, parts: Parts) -> dict[str, Any]:
    return settings.manifest(parts.fingerprint())


def match_manifest(folder: Path, settings: Settings, parts: Parts) -> None:
    with JobFolder(RUN, folder, True).claimed(manifest_of(settings, parts), FREE_ON_RESUME):
        pass


def train_into(folder: Path, training: Any, parts: Parts, resume: bool, started: float) -> Any:
    return run_folder.train_into(JobFolder(RUN, folder, resume), training, parts, started)


def offer(name: str, model: type) -> None:
    dropin._offer(name, find_model(model))


def read_cells(
    path: Path, encoding: str | None, separator: str | None, report: Report, ragged: bool = False
) -> Cells:
    return split_cells(path, read_utf8(path, encoding, report), separator, report, ragged)


def parquet_names(path: Path) -> list[str]:
    return pq.ParquetDataset(path).schema.names


def prepare_ray(local: bool) -> None:
    uses_ray("ray", None if local else "auto")


def check_output(output: Output, manifest: str, resume: bool) -> None:
    JobFolder(Kind(manifest, 1), output, resume).check()


def check_usable(path: Path, manifest: str, resume: bool) -> None:
    check_output(path, manifest, resume)


def output_folder(output: Output, parent: str, name: str) -> Path:
    return fresh_folder(Path(parent), name) if output is None else Path(output)


@contextmanager
def claimed(path: Path, manifest: str, resume: bool) -> Iterator[None]:
    with JobFolder(Kind(manifest, 1), path, resume).locked():
        yield


def begin_or_match(path: Path, manifest: dict[str, Any], free_keys: set[str]) -> None:
    JobFolder(Kind(path.name, manifest["format_version"]), path.parent, True).begin_or_match(
        manifest, free_keys
    )
