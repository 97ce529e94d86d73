"""A run folder's files, and the stamps that tie them together. See docs/run-folders.md."""

import hashlib
import json
from pathlib import Path
from typing import Any

from recbole_siurec.errors import InputError
from recbole_siurec.storage import archive
from recbole_siurec.storage.archive import Archive, Stamp
from recbole_siurec.storage.folder import RESULT as RESULT
from recbole_siurec.storage.folder import FolderFormat, Manifest
from recbole_siurec.storage.run_data import RunData

FORMAT_VERSION = 3

MANIFEST = "run.json"
SETTINGS = "settings.yaml"
DATA = "data.safetensors"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
CURVE = "curve.png"
REPORT = "report.html"

MARKS = "live_events"  # the key, in a manifest and a result, of each store's last event in the run
RUN = FolderFormat(MANIFEST, FORMAT_VERSION)

_DIGEST_LENGTH = 32
_STAMPED_RESULT_KEYS = ("model", "seed", "best_epoch", "valid", "test")
# What it means when a file's stamp differs under each key.
_MISMATCHES = {
    "fingerprint": f"was made from other data than {MANIFEST} names",
    "run": f"was made with another model or other settings than {MANIFEST} holds",
    "result": f"does not go with {RESULT}",
}


def _digest(*values: object) -> str:
    text = json.dumps(values, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def make_data_stamp(manifest: Manifest) -> Stamp:
    """Return the stamp that ties the data file to `manifest`."""
    return {"fingerprint": manifest.fingerprint}


def make_checkpoint_stamp(manifest: Manifest) -> Stamp:
    """Return the stamp that ties a checkpoint to the data, model and settings of `manifest`."""
    return make_data_stamp(manifest) | {"run": _digest(manifest.model, manifest.settings)}


def make_weights_stamp(manifest: Manifest, result: dict[str, Any]) -> Stamp:
    """Return the stamp that ties the weights to both `manifest` and `result`."""
    outcome = [result.get(key) for key in _STAMPED_RESULT_KEYS]
    return make_checkpoint_stamp(manifest) | {"result": _digest(*outcome)}


def read_stamped(path: Path, manifest: Manifest, stamp: Stamp, mapped: bool = False) -> Archive:
    """Open one of a run's safetensors files, and check that it belongs to the run.

    Args:
        path: The file.
        manifest: The run's manifest.
        stamp: The stamp that the file must have.
        mapped: Whether a large file is memory-mapped.

    Raises:
        InputError: If the file is missing, is damaged, or is another run's.
    """
    file = archive.read(path, mapped)
    if file.version > 1 or manifest.format_version > 1:  # format 1 has no stamps
        for key, expected in stamp.items():
            if file.metadata.get(key) != expected:
                raise _make_mismatch_error(path, key)
    return file


def unpack_data(data_file: Archive, manifest: Manifest) -> RunData:
    """Return the data in `data_file`. Format 1 has no stamp, so it is compared with `manifest`."""
    data = RunData.from_archive(data_file)
    if data_file.version == 1 and data.fingerprint() != manifest.fingerprint:
        raise _make_mismatch_error(data_file.path, "fingerprint")
    return data


def read_data(folder: Path, manifest: Manifest) -> RunData:
    """Return the data of the run in `folder`, checked against its `manifest`."""
    data_file = read_stamped(folder / DATA, manifest, make_data_stamp(manifest))
    return unpack_data(data_file, manifest)


def _make_mismatch_error(path: Path, key: str) -> InputError:
    return InputError(f"{path} {_MISMATCHES[key]}: one of them is another run's, or was changed.")


def chosen_settings(result: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that the training behind `result` chose, for one that repeats it."""
    return result.get("probed", {}) | result.get("chosen", {})
