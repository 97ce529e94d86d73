"""A run folder's files, and what ties them to one another. docs/run-folders.md describes them."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from recbole_siurec.errors import InputError
from recbole_siurec.storage import archive
from recbole_siurec.storage.atomic import read_json
from recbole_siurec.storage.folder import RESULT as RESULT
from recbole_siurec.storage.folder import Kind, Manifest, read_manifest
from recbole_siurec.storage.run_data import RunData

FORMAT_VERSION = 3

MANIFEST = "run.json"
SETTINGS = "settings.yaml"
DATA = "data.safetensors"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
CURVE = "curve.png"
REPORT = "report.html"

RUN = Kind(MANIFEST, FORMAT_VERSION)
_MISMATCHES = {
    "fingerprint": f"was made from other data than {MANIFEST} names",
    "run": f"was made with another model or other settings than {MANIFEST} holds",
    "result": f"does not go with {RESULT}",
}


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def stamp_of(manifest: Manifest, result: dict[str, Any] | None = None) -> archive.Stamp:
    """For a checkpoint or, with the result, for the weights."""
    stamp = {"fingerprint": manifest.fingerprint, "run": _digest(manifest.model, manifest.settings)}
    if result is not None:
        stamp["result"] = _digest(
            *map(result.get, ("model", "seed", "best_epoch", "valid", "test"))
        )
    return stamp


def read_stamped(
    path: Path, manifest: Manifest, stamp: archive.Stamp, mapped: bool = False
) -> archive.Archive:
    found = archive.read(path, mapped)
    if found.version > 1 or manifest.format_version > 1:  # format 1 has no stamps
        for key in (key for key in stamp if found.metadata.get(key) != stamp[key]):
            raise _mismatch(path, key)
    return found


def data_of(found: archive.Archive, manifest: Manifest) -> RunData:
    data = RunData.of(found)
    if found.version == 1 and data.fingerprint() != manifest.fingerprint:
        raise _mismatch(found.path, "fingerprint")
    return data


def read_data(folder: Path, manifest: Manifest) -> RunData:
    stamp = {"fingerprint": manifest.fingerprint}
    return data_of(read_stamped(folder / DATA, manifest, stamp), manifest)


class Finished(NamedTuple):
    manifest: Manifest
    result: dict[str, Any]
    weights: archive.Archive
    data: archive.Archive


def read_finished(folder: Path) -> Finished:
    """Checked against one another, and memory-mapped."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}.")
    manifest = read_manifest(folder, RUN)
    if not (folder / RESULT).is_file():
        raise InputError(f"{folder} is not finished. Repeat its training command with --resume.")
    result = read_json(folder / RESULT)
    weights = read_stamped(folder / WEIGHTS, manifest, stamp_of(manifest, result), True)
    data = read_stamped(folder / DATA, manifest, {"fingerprint": manifest.fingerprint}, True)
    if not manifest.settings or result.get("model") != manifest.model:
        raise InputError(f"{folder}: {MANIFEST} and {RESULT} are not of one run.")
    return Finished(manifest, result, weights, data)


def _mismatch(path: Path, key: str) -> InputError:
    return InputError(f"{path} {_MISMATCHES[key]}: one of them is another run's, or was changed.")


def choices_of(result: dict[str, Any]) -> dict[str, Any]:
    """The settings that a training chose, for one that repeats it."""
    return result.get("probed", {}) | result.get("chosen", {})
