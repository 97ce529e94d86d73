"""A run's user and item vectors as files, for a nearest-neighbour index."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.database_urls import is_database_url
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.id_map import IdMap
from recbole_siurec.inference.runs.open_run import OpenRun
from recbole_siurec.storage.atomic import atomic_path, write_json

EXPORT_FORMAT_VERSION = 1


def export_vectors(run: OpenRun, folder: Path) -> dict[str, Any]:
    """Write the vectors and their ids, and return what `export.json` holds.

    Args:
        run: The run. If its scorer has no vectors, they come from its rebuilt model.
        folder: A new or empty folder. It appears whole or not at all.
    """
    if is_database_url(str(folder)):
        raise InputError(f"output: {folder} is a database, and export writes a folder.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --output.")
    vectors = run.scorer.vectors() or run.model_scorer.vectors()
    assert vectors, "the model's scorer approximates vectors where there are none"
    user_vectors, item_vectors, is_exact = vectors
    manifest = {
        "format_version": EXPORT_FORMAT_VERSION,
        "model": run.manifest.model,
        "users": len(run.vocabulary.users) - 1,
        "items": len(run.vocabulary.items) - 1,
        "width": item_vectors.shape[1],
        "score": "inner_product",
        "exact": is_exact,
    }
    target = Path(os.path.realpath(folder))
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(target) as temporary:
        temporary.mkdir()
        _write_vectors(temporary, "user", user_vectors, run.vocabulary.users)
        _write_vectors(temporary, "item", item_vectors, run.vocabulary.items)
        write_json(temporary / "export.json", manifest)
    return manifest


def _write_vectors(folder: Path, role: str, vectors: Floats, id_map: IdMap) -> None:
    """Write the users' or the items' vectors and ids, without the padding in row 0."""
    np.save(folder / f"{role}_vectors.npy", np.ascontiguousarray(vectors[1:], np.float32))
    write_json(folder / f"{role}_ids.json", id_map.all_texts[1:].tolist())
