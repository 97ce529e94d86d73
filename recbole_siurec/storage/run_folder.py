"""A run folder's files, and what ties them to one another. docs/run-folders.md describes them."""

import hashlib
import json
from pathlib import Path
from typing import Any

from recbole_siurec.errors import InputError
from recbole_siurec.storage import archive
from recbole_siurec.storage.folder import RESULT as RESULT
from recbole_siurec.storage.folder import Kind, Manifest
from recbole_siurec.storage.run_data import RunData

FORMAT_VERSION = 2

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


def read_stamped(path: Path, manifest: Manifest, stamp: archive.Stamp) -> archive.Archive:
    found = archive.read(path)
    if found.version > 1 or manifest.format_version > 1:  # format 1 has no stamps
        for key in (key for key in stamp if found.metadata.get(key) != stamp[key]):
            raise _mismatch(path, key)
    return found


def read_data(folder: Path, manifest: Manifest) -> RunData:
    found = read_stamped(folder / DATA, manifest, {"fingerprint": manifest.fingerprint})
    data = RunData.of(found)
    if found.version == 1 and data.fingerprint() != manifest.fingerprint:
        raise _mismatch(found.path, "fingerprint")
    return data


def _mismatch(path: Path, key: str) -> InputError:
    return InputError(f"{path} {_MISMATCHES[key]}: one of them is another run's, or was changed.")
